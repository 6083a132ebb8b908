"""Decide every workload: solve each alone, then together with those that share its values, then admit it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from bot.model.plan.decision import Bound, Decision, Urgency
from bot.model.reasons import Code, Hold, Reason
from bot.model.workload import WorkloadId
from bot.sizing.alone import Alone, solve_alone
from bot.sizing.bounds.guards import GUARDS, Guard
from bot.sizing.bounds.passes import PASSES
from bot.sizing.cluster.admission import Claims, claims, refusal
from bot.sizing.cures import cures_of
from bot.sizing.decision import conclude
from bot.sizing.facts import WorkloadFacts
from bot.sizing.links import linked
from bot.sizing.shared.defaults import with_common_numbers
from bot.sizing.shared.readers import STAYS, SharedReading
from bot.sizing.shared.values import shared_values
from bot.sizing.solve import Answer, FieldId, Solution, blocks_of, solve
from bot.sizing.thresholds import strength, worth_a_restart


def decide(fleet: Sequence[WorkloadFacts], guards: Sequence[Guard] = GUARDS) -> list[Decision]:
    """Sorted by workload. The order of `fleet` and of `guards` changes nothing."""
    alone = {facts.workload.id: solve_alone(facts, guards) for facts in fleet}
    values_of: dict[WorkloadId, list[list[FieldId]]] = defaultdict(list)
    links = [{workload} for workload in alone]
    for value in shared_values(fleet):
        if readers := {container.workload for container, _ in value} & alone.keys():
            values_of[min(readers)].append(value)
            links.append(readers)
    groups = [
        _Group([alone[workload] for workload in group], [value for key in group for value in values_of[key]])
        for group in linked(links)
    ]
    claimed: dict[str, Claims] = defaultdict(Claims)  # by cluster
    decisions = [decision for group in sorted(groups, key=_Group.priority) for decision in group.decide(claimed)]
    snapshots = {facts.snapshot.cluster: facts.snapshot for facts in fleet}
    return with_common_numbers(sorted(decisions, key=lambda decision: decision.id), snapshots)


def is_due(facts: WorkloadFacts) -> bool:
    """Whether it could start a change, by itself or of a value that it shares with workloads of more replicas."""
    alone = solve_alone(facts, GUARDS)
    strengths = (strength(answer.facts, answer.pair, answer.cures, pods_restart=True) for answer in alone.guarded)
    return alone.may_change and max(strengths, default=0) >= 1


class _Group:
    """Workloads that share values, or else one workload."""

    def __init__(self, members: Sequence[Alone], values: Sequence[Sequence[FieldId]]) -> None:
        self._members = sorted(members, key=_priority)
        self._holds = {member: member.hold for member in members if member.hold}
        self._reading = SharedReading(members, values)
        self._passes = PASSES if values else (*PASSES, worth_a_restart)
        self._solution = members[0].solution
        if values:  # what a pass allowed one workload alone says nothing of the shared number, so they are asked afresh
            asked = self._reading.asked()
            self._solution = solve(asked, list(self._reading.bounds(asked)), self._passes, self._reading.values)
            while too_small := [pin for pin in self._reading.too_small(self._solution) if self._is_new(pin)]:
                self._solution = self._solved_with(too_small)

    def priority(self) -> tuple[bool, Urgency]:
        return _priority(self._members[0])

    def decide(self, claimed: Mapping[str, Claims]) -> Iterator[Decision]:
        """All raises of a namespace must fit its quota together, so this adds the group's to `claimed`."""
        while refused := self._first_refused(claimed):
            self._take_back(*refused)
        if waiting := [bound for member in self._members for bound in self._behind_a_held_cure(member)]:
            self._solution = self._solved_with(waiting)
            while refused := self._first_refused(claimed):
                self._take_back(*refused)
        cure = self._cure_alone(claimed)
        for member in self._members:
            claimed[member.facts.workload.id.cluster].update(self._claims(member))
            if not self._is_free(member):
                yield conclude(member, member.solution.answers, self._holds.get(member))
                continue
            whole = conclude(member, _answers_of(member, self._solution), None)
            first = conclude(member, _answers_of(member, cure), None) if cure else None
            yield replace(whole, cure_alone=first) if first and whole.status == "proposed" else whole

    def _cure_alone(self, claimed: Mapping[str, Claims]) -> Solution | None:
        """A cure's pull request should be safe to merge at a glance, so it carries no cut.

        None where there is no cure, where the cure is the whole change, or where it cannot go alone.
        """
        answers = self._solution.answers
        if all(answer.cures == Urgency.ROUTINE for answer in answers):
            return None
        asked = [answer.asked.only_its_cure() for answer in answers]
        no_cuts = [floor for answer in answers for floor in answer.facts.floors(STAYS)]
        cure = solve(asked, [*self._solution.bounds, *no_cuts], self._passes, self._reading.values)
        is_all = all(part.pair == whole.pair for part, whole in zip(cure.answers, answers, strict=True))
        still_cures = all(part.cures == whole.cures for part, whole in zip(cure.answers, answers, strict=True))
        free = (member for member in self._members if self._is_free(member))
        is_refused = any(_refusal(member, cure, claimed[member.facts.workload.id.cluster]) for member in free)
        return None if is_all or is_refused or not still_cures else cure

    def _is_new(self, bound: Bound) -> bool:
        return bound not in self._solution.bounds

    def _is_free(self, member: Alone) -> bool:
        """Whether nothing holds the whole workload, by itself or through admission."""
        return member.may_change and member not in self._holds

    def _behind_a_held_cure(self, member: Alone) -> Iterator[Bound]:
        """What is being harmed is not tuned meanwhile. It may still follow a raise of a value that it shares."""
        cures = cures_of(member.facts, _answers_of(member, self._solution), None) if self._is_free(member) else []
        if not cures or not all(cure.hold for cure in cures):
            return
        for facts in member.facts.resources:
            yield from facts.floors(STAYS) if self._reading.is_shared(facts) else facts.pins(STAYS)

    def _first_refused(self, claimed: Mapping[str, Claims]) -> tuple[Alone, Hold, Claims] | None:
        pending: dict[str, Claims] = defaultdict(Claims)
        for member in self._members:
            cluster = member.facts.workload.id.cluster
            taken = claimed[cluster] + pending[cluster]
            changes = self._is_free(member) and any(answer.changed for answer in _answers_of(member, self._solution))
            if changes and (hold := _refusal(member, self._solution, taken)):
                return member, hold, taken
            pending[cluster].update(self._claims(member))
        return None

    def _take_back(self, member: Alone, hold: Hold, taken: Claims) -> None:
        """Go on with the largest part of its change that is admitted, or else hold it."""
        for solution in self._smaller_changes(member, hold):
            if not _refusal(member, solution, taken):
                self._solution = solution
                return
        self._holds[member] = hold
        self._solution = self._solved_with(_pins(member, STAYS))

    def _smaller_changes(self, member: Alone, hold: Hold) -> Iterator[Solution]:
        raises = [answer for answer in _answers_of(member, self._solution) if answer.pair.raises(answer.facts.today)]
        beside_cures = _beside_cures(raises, hold)
        for pins in beside_cures:
            yield self._solved_with(pins)
        # Memory may go ahead without the CPU. The reverse would restart pods and leave them short of memory.
        cpu_raises = [answer for answer in raises if answer.facts.resource == "cpu"]
        cpu_pins = [pin for answer in cpu_raises for pin in answer.facts.pins(hold)]
        is_its_own_raise = any(answer.asked.raises for answer in cpu_raises)
        for pins in ([], *beside_cures) if cpu_raises else ():
            without_cpu = self._solved_with([*cpu_pins, *pins])
            if is_its_own_raise or any(answer.changed for answer in _answers_of(member, without_cpu)):
                yield without_cpu

    def _solved_with(self, more: Collection[Bound]) -> Solution:
        asked = [answer.asked for answer in self._solution.answers]
        return solve(asked, [*self._solution.bounds, *more], self._passes, self._reading.values)

    def _claims(self, member: Alone) -> Claims:
        """What its raises take from each quota: those proposed now, or those in review if they are larger."""
        facts = member.facts
        if not facts.namespace.quotas:
            return Claims()
        proposed = blocks_of(_answers_of(member, self._solution)) if self._is_free(member) else {}
        return claims(facts.workload, proposed, facts.namespace) | claims(
            facts.workload, facts.history.in_review, facts.namespace
        )


def _beside_cures(raises: Sequence[Answer], hold: Hold) -> list[list[Bound]]:
    """Ever more pins on what a cure can do without: routine raises, and then the request under a limit that cures."""
    cures = [answer for answer in raises if answer.cures != Urgency.ROUTINE]
    own_routine = [answer for answer in raises if answer not in cures and answer.asked.raises]  # not another reader's
    routine = [pin for answer in own_routine for pin in answer.facts.pins(hold)]
    steps = [routine] if cures and routine else []
    if hold.code != Code.QUOTA:  # where no node has room for the request, a higher limit would only exhaust the node
        return steps
    by_limit = [answer for answer in cures if not answer.asked.tied and answer.pair.raises_limit(answer.facts.today)]
    requests = [answer.facts.pin(answer.facts.fields[0], hold) for answer in by_limit if answer.request_change > 0]
    return [*steps, [*routine, *requests]] if requests else steps


def _priority(member: Alone) -> tuple[bool, Urgency]:
    """Open pull requests have first call on a quota, and then cures."""
    urgency = min((answer.cures for answer in member.solution.answers), default=Urgency.ROUTINE)
    return not member.facts.history.in_review, urgency


def _answers_of(member: Alone, solution: Solution) -> list[Answer]:
    return [answer for answer in solution.answers if answer.facts.owner is member.facts]


def _refusal(member: Alone, solution: Solution, taken: Claims) -> Hold | None:
    return refusal(member.facts.workload, blocks_of(_answers_of(member, solution)), member.facts.snapshot, taken)


def _pins(member: Alone, reason: Reason) -> list[Bound]:
    return [pin for facts in member.facts.resources for pin in facts.pins(reason)]
