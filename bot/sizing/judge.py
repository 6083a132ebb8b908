"""Judge a person's change to `resources` by the evidence, bounds and admission rules that bind podtailor's own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bot.model.plan.decision import Bound, ContainerDecision, Decision, Risk, RiskKind
from bot.model.plan.findings import CheckedResize, Finding, Level
from bot.model.plan.location import Resizes
from bot.model.reasons import Code, Hold, Reason
from bot.model.resources import LIMIT, REQUEST, Field, Resources
from bot.model.units import MIB
from bot.model.workload import ContainerId, WorkloadId
from bot.sizing.bounds.guards import bounds_for
from bot.sizing.cluster.admission import Claims, claims, refusal
from bot.sizing.cluster.pod import with_defaults
from bot.sizing.facts import Pair, ResourceFacts, WorkloadFacts
from bot.sizing.recommend.recommendation import LEAST_CURE
from bot.sizing.risk import replay
from bot.sizing.usage.evidence import OVER_REQUEST
from bot.sizing.usage.sufficiency import THIN_DATA, thin_data

_GROSS_EXCESS = {"cpu": 250, "memory": 256 * MIB}  # of one pod: less is not worth a reviewer's time
# Breaking one of these is known to do harm. Any other bound only says that podtailor would not risk it.
_HARMFUL = (Code.UNDER_PEAK, Code.ROLLED_BACK)


def judge(
    before: Resizes, after: Resizes, fleet: Sequence[WorkloadFacts], decisions: Mapping[WorkloadId, Decision]
) -> list[CheckedResize]:
    """One result for each live container whose block differs. One that `before` lacks is compared with the live."""
    claimed: dict[str, Claims] = defaultdict(Claims)  # the raises of one change share each cluster's quotas
    checked: list[CheckedResize] = []
    for facts in sorted(fleet, key=lambda facts: facts.workload.id):
        workload = facts.workload
        live = {ContainerId(workload.id, container.name): container.resources for container in workload.containers}
        old = {key.name: before.get(key, block) for key, block in live.items() if key in after}
        new = {key.name: after[key] for key in live if key in after}
        if any(old[name].differences(new[name]) for name in new):
            checked += _judge_workload(facts, decisions[workload.id], old, new, claimed[workload.id.cluster])
    return checked


def _judge_workload(
    facts: WorkloadFacts,
    decision: Decision,
    old: Mapping[str, Resources],
    new: Mapping[str, Resources],
    claimed: Claims,
) -> Iterator[CheckedResize]:
    sized = {container.name: container for container in decision.containers}
    risks = replay(facts.workload, new, facts.snapshot, {name: container.evidence for name, container in sized.items()})
    refused = _refusal(facts, old, new, claimed)
    claimed.update(claims(facts.workload, new, facts.namespace))
    for name in new:
        changed = old[name].differences(new[name])
        if not changed:
            continue
        findings = _against_usage(facts, sized[name], old[name], new[name], risks[name]) if name in sized else []
        if decision.status == "ignored":  # the way to insist on a number that history speaks against
            findings = [
                replace(finding, level="warning") if finding.level == "error" else finding for finding in findings
            ]
        findings = [*refused.get(name, ()), *(_on_a_changed_field(finding, changed) for finding in findings)]
        evidence = sized[name].evidence if name in sized else None
        yield CheckedResize(ContainerId(decision.id, name), old[name], new[name], evidence, tuple(findings))


def _on_a_changed_field(finding: Finding, changed: Sequence[Field]) -> Finding:
    """A lone limit is the request too, so a finding on one field can stem from another."""
    if finding.field in changed:
        return finding
    related = [field for field in changed if finding.field and field.resource == finding.field.resource]
    return replace(finding, field=(related or changed)[0])


def _refusal(
    facts: WorkloadFacts, old: Mapping[str, Resources], new: Mapping[str, Resources], claimed: Claims
) -> dict[str, list[Finding]]:
    """Laid at the changed field whose undoing would lift it, else at the first."""
    hold = refusal(facts.workload, new, facts.snapshot, claimed)
    if hold is None:
        return {}

    def lifts(name: str, field: Field) -> bool:
        undone = {**new, name: new[name].updated({field: old[name][field]})}
        return refusal(facts.workload, undone, facts.snapshot, claimed) != hold

    changes = [(name, field) for name in new for field in old[name].differences(new[name])]
    name, field = next((change for change in changes if lifts(*change)), changes[0])
    return {name: [Finding("error", hold.code, Reason(Code.CHECK, "refused", hold=hold), field)]}


def _against_usage(
    owner: WorkloadFacts, sized: ContainerDecision, before: Resources, after: Resources, risks: Mapping[RiskKind, Risk]
) -> list[Finding]:
    if failure := owner.workload.failure:
        changed = before.differences(after)[0]
        return [Finding("error", Code.SOURCE_FAILED, Reason(Code.CHECK, "unread", failure=failure), changed)]
    old, new = with_defaults(before, owner.namespace), with_defaults(after, owner.namespace)
    # The change starts from what Git says, which the cluster may not have yet.
    changes = {
        replace(facts, today=Pair.of(old, facts.resource)): Pair.of(new, facts.resource)
        for facts in owner.resources
        if facts.name == sized.name and Pair.of(old, facts.resource) != Pair.of(new, facts.resource)
    }
    findings: list[Finding] = []
    by_guards: list[Finding] = []
    for facts, pair in changes.items():
        broken = [bound for bound in bounds_for(facts) if _is_cut_under(bound, facts, pair)]
        too_low = _memory_too_low if facts.resource == "memory" else _cpu_too_low
        thin = _thin(facts, pair)
        findings += [*too_low(facts, pair, broken, sized)] or thin or [*_too_high(facts, pair, sized)]
        by_guards += _by_guards([bound for bound in broken if not thin or bound.reason.code in _HARMFUL])
    return [*findings, *_replayed(changes, risks, findings), *by_guards]


def _is_cut_under(bound: Bound, facts: ResourceFacts, pair: Pair) -> bool:
    return bound.field.level(pair.at(bound.field)) < min(bound.floor, bound.field.level(facts.today.at(bound.field)))


def _by_guards(broken: Sequence[Bound]) -> Iterator[Finding]:
    fields: dict[Reason, Field] = {}
    for bound in broken:
        if isinstance(bound.reason, Hold) and bound.reason.code not in {*THIN_DATA, Code.RESTING}:
            fields.setdefault(bound.reason, bound.field)
    for hold, field in fields.items():
        level: Level = "error" if hold.code in _HARMFUL else "warning"
        yield Finding(level, hold.code, Reason(Code.CHECK, "held", hold=hold), field)


def _memory_peak(facts: ResourceFacts) -> tuple[int, Reason]:
    """A killed container reached its limit, whatever the scrapes saw. Zero where nothing was measured."""
    evidence = facts.evidence
    peak, killed_at = evidence.memory_peak or 0, evidence.killed_at or 0
    if killed_at > peak:
        return killed_at, Reason(Code.CHECK, "killed-at", limit=facts.amount(killed_at))
    rss = None if evidence.rss_peak is None else facts.amount(evidence.rss_peak)
    return peak, Reason(Code.CHECK, "peak", peak=facts.amount(peak), at=evidence.memory_peak_at or 0, rss=rss)


def _memory_too_low(
    facts: ResourceFacts, pair: Pair, broken: Sequence[Bound], sized: ContainerDecision
) -> Iterator[Finding]:
    """A cut breaks a bound, and fails. A raise that falls short breaks none: it is still a step forward."""
    (peak, seen), killed_at = _memory_peak(facts), facts.evidence.killed_at
    # A shared request may be as high as its other readers allow, and still under this one's peak.
    proposed = sized.after.defaulted().memory_request or 0
    enough = min(peak, proposed) if proposed > (facts.today.request or 0) else peak
    cut_under_peak = {bound.field for bound in broken if bound.reason.code == Code.UNDER_PEAK}
    if pair.limit and pair.limit != facts.today.limit and pair.limit < peak:
        field, reason = Field.MEMORY_LIMIT, Reason(Code.UNDER_PEAK, "limit", limit=facts.amount(pair.limit), seen=seen)
    elif killed_at and pair.raises_limit(facts.today) and (pair.limit or 0) < LEAST_CURE * killed_at:
        limit, advice = facts.amount(pair.limit), _advice(facts, sized, Field.MEMORY_LIMIT)
        field = Field.MEMORY_LIMIT
        reason = Reason(Code.UNDER_PEAK, "near-kills", limit=limit, killed_at=facts.amount(killed_at), advice=advice)
    elif pair.request != facts.today.request and (pair.request or 0) < enough:
        request, advice = facts.amount(pair.request or None), _advice(facts, sized, Field.MEMORY_REQUEST)
        field, reason = (
            Field.MEMORY_REQUEST,
            Reason(Code.UNDER_PEAK, "request", request=request, seen=seen, advice=advice),
        )
    else:
        return
    yield Finding("error" if field in cut_under_peak else "warning", Code.UNDER_PEAK, reason, field)


def _cpu_too_low(
    facts: ResourceFacts, pair: Pair, broken: Sequence[Bound], sized: ContainerDecision
) -> Iterator[Finding]:
    peak = facts.evidence.cpu_peak
    mean = sum(member.evidence.cpu_mean or 0 for member in facts.cpu_pool) / len(facts.cpu_pool)
    if any(bound.reason.code == Code.THROTTLING for bound in broken):
        reason = Reason(Code.THROTTLING, "limit", limit=facts.amount(pair.limit), peak=facts.amount(peak))
        yield Finding("warning", reason.code, reason, Field.CPU_LIMIT)
    elif pair.cuts_request(facts.today) and mean and (pair.request or 0) < mean:
        reason = Reason(Code.UNDER_REQUEST, mean=facts.amount(mean))
        yield Finding("warning", reason.code, reason, Field.CPU_REQUEST)


def _thin(facts: ResourceFacts, pair: Pair) -> list[Finding]:
    """Silence would read as a pass."""
    field = (REQUEST if pair.request != facts.today.request else LIMIT)[facts.resource]
    level: Level = "warning" if pair.cuts(facts.today) else "notice"
    if not facts.owner.snapshot.has_prometheus:
        return [Finding(level, Code.NO_USAGE, Reason(Code.CHECK, "no-prometheus"), field)]
    hold = thin_data(facts)
    return [Finding(level, hold.code, Reason(Code.CHECK, "thin", hold=hold), field)] if hold else []


def _too_high(facts: ResourceFacts, pair: Pair, sized: ContainerDecision) -> Iterator[Finding]:
    field, request = REQUEST[facts.resource], pair.request or 0
    use: float
    if facts.resource == "cpu":
        use = facts.evidence.cpu_p95 or 0
        seen = Reason(Code.CHECK, "p95", p95=facts.amount(use))
    else:
        use, seen = _memory_peak(facts)
    # A heap, an HPA or another reader of the value can call for a high request.
    justified = max(block.defaulted()[field] or 0 for block in (sized.guarded, sized.proposed or sized.guarded))
    is_gross = request > max(OVER_REQUEST * use, use + _GROSS_EXCESS[facts.resource], justified)
    if is_gross and request != facts.today.request:
        shown, times, advice = facts.amount(request), request / max(use, 1), _advice(facts, sized, field)
        reason = Reason(Code.OVER_REQUEST, field=field, request=shown, times=times, seen=seen, advice=advice)
        yield Finding("warning", reason.code, reason, field)


def _advice(facts: ResourceFacts, sized: ContainerDecision, field: Field) -> Reason | None:
    amount = (sized.proposed or sized.guarded).defaulted()[field]
    was_kept = amount == sized.current.defaulted()[field] and sized.holds  # which says nothing of the need
    if was_kept or not amount or not sized.recommended:
        return None
    return Reason(Code.CHECK, "advice", amount=facts.amount(amount))


def _replayed(
    changes: Mapping[ResourceFacts, Pair], risks: Mapping[RiskKind, Risk], said: Sequence[Finding]
) -> Iterator[Finding]:
    cuts_memory_limit = any(
        facts.resource == "memory" and pair.cuts_limit(facts.today) for facts, pair in changes.items()
    )
    if (
        cuts_memory_limit
        and risks["oom"].band == "high"
        and all(finding.field != Field.MEMORY_LIMIT for finding in said)
    ):
        yield Finding("warning", Code.OOM_RISK, Reason(Code.OOM_RISK, replay=risks["oom"].replay), Field.MEMORY_LIMIT)
    moved = [facts.resource for facts, pair in changes.items() if pair.request != facts.today.request]
    if moved and risks["autoscaling"].band in ("medium", "high"):
        reason = Reason(Code.CHECK, "replayed", replay=risks["autoscaling"].replay)
        yield Finding("warning", Code.HPA, reason, REQUEST[moved[0]])
