"""What each reader of a shared value asks of it, and what it allows.

A service that runs all day sets the number. A Job may keep it from falling, and never raises it or stops a raise.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from bot.model.plan.decision import Bound, Urgency
from bot.model.reasons import Code, Hold, Reason
from bot.model.resources import Field
from bot.model.workload import ContainerId
from bot.sizing.alone import Alone
from bot.sizing.facts import ResourceFacts
from bot.sizing.recommend.container import recommend
from bot.sizing.recommend.memory import MARGIN
from bot.sizing.recommend.recommendation import Number, Recommendation
from bot.sizing.rounding import round_up
from bot.sizing.solve import Answer, FieldId, Solution
from bot.sizing.thresholds import TOO_SMALL, strength
from bot.sizing.usage.evidence import weigh
from bot.sizing.usage.sufficiency import THIN_DATA, thin_data

STAYS = Reason(Code.SHARED_VALUE, "held")
SHORT_LIVED = ("CronJob", "Job", "Pod")
MOST_EXCESS = 2  # times its own need: what a raise for another's sake may leave a service with


class SharedReading:
    """The workloads of one group, and the values that link them."""

    def __init__(self, members: Sequence[Alone], values: Sequence[Sequence[FieldId]]) -> None:
        self._members, self._all_values = members, values
        resources = (facts for member in members for facts in member.facts.resources)
        self._own = {(facts.id, field): facts for facts in resources for field in facts.fields}
        self.values = [[key for key in value if key in self._own] for value in values]
        self._readers = {key: [self._own[reader] for reader in value] for value in self.values for key in value}

    def is_shared(self, facts: ResourceFacts) -> bool:
        return any((facts.id, field) in self._readers for field in facts.fields)

    def asked(self) -> list[Recommendation]:
        asked = list(self._asked_by_each())
        killed = [own.facts for own in asked if own.cures == Urgency.OOM_FIX and own.tied and not own.is_withheld]
        beside = {reader for facts in killed for reader in self._readers.get(_request_of(facts), ())}
        return [replace(own, shares_oom_fix=True) if own.facts in beside else own for own in asked]

    def _asked_by_each(self) -> Iterator[Recommendation]:
        for member in self._members:
            for guarded, answer in zip(member.guarded, member.solution.answers, strict=True):
                # Whether a shared change is worth a restart is asked of all its readers together.
                asked = _asking_for(guarded if self.is_shared(answer.facts) else answer, member.may_change)
                yield self._for_a_shared_request(asked) if _request_of(asked.facts) in self._readers else asked

    def bounds(self, asked: Sequence[Recommendation]) -> Iterator[Bound]:
        for member in self._members:
            yield from filter(None, map(self._as_a_reader, member.bounds))
            if not member.may_change:
                yield from (pin for facts in member.facts.resources for pin in facts.pins(STAYS))
        for value in self._all_values:
            for reader, field in (key for key in value if key not in self._own):
                owners = (self._own[key] for key in value if key in self._own)
                yield from (bound for facts in owners for bound in _for_unsized(reader, field, facts))
        yield from (bound for own in asked if own.follows for bound in _above_what_was_seen(own.facts))
        yield from self._against_inflation({recommendation.facts: recommendation for recommendation in asked})

    def too_small(self, solution: Solution) -> Iterator[Bound]:
        """Pins for each shared value whose change is worth a restart to none of its readers."""
        answers = {answer.facts: answer for answer in solution.answers}
        for value in self.values:
            moved = [answers[self._own[key]] for key in value if answers[self._own[key]].changed]
            if moved and all(strength(answer.facts, answer.pair, answer.cures) < 1 for answer in moved):
                yield from (self._own[key].pin(key[1], TOO_SMALL) for key in value)

    def _for_a_shared_request(self, asked: Recommendation) -> Recommendation:
        facts, request = asked.facts, asked.pair.request or 0
        others = [other for other in self._readers[_request_of(facts)] if other is not facts]
        service = next((other for other in others if not _is_short_lived(other)), None)
        for_a_job = None
        if service and _is_short_lived(facts):
            for_a_job = Hold(Code.SHARED_VALUE, "for-a-job", field=facts.fields[0], other=service.id)
        # A slow Job still ends, and a killed one does not.
        if for_a_job and asked.tied and asked.cures == Urgency.THROTTLING_FIX:
            return asked.withheld(for_a_job)
        if self._follows(facts):
            return replace(asked, follows=True)
        is_cure = asked.cures != Urgency.ROUTINE
        if request <= (facts.today.request or 0) or not others or (asked.tied and is_cure):
            return asked
        if is_cure and asked.pair.raises_limit(facts.today):  # the limit alone cures it
            return replace(asked, request=Number(facts.today.request, Reason(Code.BASIS, "beside-a-fix")))
        return asked.with_request(facts.today.request, for_a_job).with_hold(for_a_job) if for_a_job else asked

    def _follows(self, facts: ResourceFacts) -> bool:
        """A Job with too little history takes the request that its measured neighbours need."""
        readers = self._readers.get(_request_of(facts), ())
        has_guide = any(other.can_be_sized and not thin_data(other) for other in readers)
        return _is_short_lived(facts) and has_guide and thin_data(facts) is not None

    def _as_a_reader(self, bound: Bound) -> Bound | None:
        """Too little data is a reason not to cut, and no reason to stop another's raise."""
        key = (bound.container, bound.field)
        facts = self._own[key]
        if bound.reason.code not in THIN_DATA or not self.is_shared(facts):
            return bound
        return None if key == _request_of(facts) and self._follows(facts) else facts.floor(bound.field, bound.reason)

    def _against_inflation(self, asked: Mapping[ResourceFacts, Recommendation]) -> Iterator[Bound]:
        """One busy container must not make twenty idle pods reserve its need. A cure passes."""
        for key, readers in self._readers.items():
            facts = self._own[key]
            is_cure = any(asked[reader].cures != Urgency.ROUTINE and asked[reader].tied for reader in readers)
            if key != _request_of(facts) or is_cure or _is_short_lived(facts) or thin_data(facts):
                continue
            use = facts.evidence.cpu_p95 if facts.resource == "cpu" else facts.evidence.memory_peak
            most = max(round_up(facts.resource, MOST_EXCESS * (use or 0)), asked[facts].pair.request or 0)
            if use is not None and not any(reader.is_under_chosen_floor for reader in readers):
                hold = Hold(Code.SHARED_VALUE, "wasted", field=key[1], container=facts.name)
                yield facts.ceiling(key[1], hold, at=most)


def _request_of(facts: ResourceFacts) -> FieldId:
    return facts.id, facts.fields[0]


def _is_short_lived(facts: ResourceFacts) -> bool:
    return facts.id.workload.kind in SHORT_LIVED


def _for_unsized(reader: ContainerId, field: Field, facts: ResourceFacts) -> Collection[Bound]:
    """A hook's limit stays, as a few short runs prove little. So does every number of a service that was not seen."""
    snapshot = facts.owner.snapshot
    if reader.workload.kind not in SHORT_LIVED or not snapshot.covers(reader.workload):
        return [facts.floor(field, Hold(Code.SHARED_VALUE, "unobserved", field=field, other=reader))]
    if field.side == "limits":
        return [facts.floor(field, Hold(Code.SHARED_VALUE, "hook", field=field, other=reader))]
    peaks = [weigh(container, snapshot).memory_peak or 0 for container in snapshot.one_off_containers(reader)]
    if field != Field.MEMORY_REQUEST or not any(peaks):
        return []
    hold = Hold(Code.SHARED_VALUE, "hook-peak", field=field, other=reader, peak=facts.amount(max(peaks)))
    return [facts.floor(field, hold, at=round_up("memory", max(peaks) * (1 + MARGIN)))]


def _above_what_was_seen(facts: ResourceFacts) -> Iterator[Bound]:
    """A few runs do not prove that a Job needs no more. They do show that it needs this much."""
    seen = recommend(facts).request
    if facts.is_measured and seen.basis:
        yield facts.floor(facts.fields[0], seen.basis, at=seen.amount)


def _asking_for(answer: Answer, may_change: bool) -> Recommendation:
    """A container asks of a shared value what it would get alone."""
    asked, today = answer.asked, answer.facts.today
    keeps_own_limit = asked.tied or (asked.own_limit is not None and answer.limit.amount != today.limit)
    return replace(
        asked,
        request=answer.request,
        own_limit=answer.limit if keeps_own_limit else None,
        cures=answer.cures,
        is_withheld=not (answer.changed and may_change),
        holds=answer.holds,
    )
