"""The body of a right-sizing pull request. The headline comes first: it may be read in an email."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bot.model.cluster.snapshot import Container, Workload
from bot.model.plan.decision import ContainerDecision, Decision, Urgency
from bot.model.plan.location import Change
from bot.model.plan.prices import Prices
from bot.model.quantity import Resource
from bot.model.reasons import Code, Hold
from bot.model.resources import LIMIT, REQUEST, Field
from bot.model.units import DAY
from bot.model.workload import WorkloadId
from bot.present.changes import changed_fields, in_order
from bot.present.escape import code, fenced, markdown, one_line
from bot.present.figures import capitalised, count, date_range
from bot.present.layout import bullets, folded
from bot.present.pull_request import evidence
from bot.present.pull_request.batch import leave_out_boxes, name, overview
from bot.present.pull_request.diff import edit_remarks
from bot.present.pull_request.headline import headline
from bot.present.reasons import sentence
from bot.sizing.shared.values import changing_together

MAX_CHARACTERS = 56_000  # GitHub's limit is 65,536, and the marker needs room
_IN_FULL = 2  # workloads; more get a table and fold their evidence away
_AFTER_A_CUT = (
    "**Merge**, and I report here after 7 days or propose a rollback. "
    "**Close**, and it returns only if the gain doubles, or to fix new harm."
)
_AFTER_A_CURE = "**Merge**, and I report here whether it helped. **Close**, and it returns only to fix new harm."
_OWN_NUMBERS = "**Push your own numbers**, and I leave the branch alone."


@dataclass(frozen=True, slots=True)
class BodyDetails:
    """What a body tells beside the decisions and their change."""

    now: int
    queries: Callable[[Workload, Container], Mapping[str, str]] = lambda *_: {}  # by what each shows
    prices: Prices | None = None
    revision: str | None = None
    names_cluster: bool = False  # the repository feeds several


def body(decisions: Sequence[Decision], change: Change, details: BodyDetails) -> str:
    decisions = in_order(decisions)
    sets = changing_together(decisions)
    partners = {
        decision.id: [other.id for other in together if other is not decision]
        for together in sets
        for decision in together
    }
    is_cure = any(decision.is_cure for decision in decisions)
    head = headline(decisions, details.prices)
    tail = f"{_not_seen(decisions, details)}\n{_AFTER_A_CURE if is_cure else _AFTER_A_CUT} {_OWN_NUMBERS}"
    if len(sets) > 1:
        tail += f"\n\n{leave_out_boxes(decisions, details.names_cluster)}"
    if remarks := edit_remarks(change, names_workload=len(decisions) > 1):
        head += f"\n\n{bullets(remarks)}"
    if len(decisions) <= _IN_FULL:
        sections = [_evidence(decision, partners[decision.id], details, charts=True) for decision in decisions]
        if len(decisions) > 1:
            sections = [
                f"### {name(each, details.names_cluster)}\n\n{text}"
                for each, text in zip(decisions, sections, strict=True)
            ]
    else:
        sections = [overview(decisions, details.names_cluster)]
        sections += [
            folded(markdown(decision.id), _evidence(decision, partners[decision.id], details, charts=False))
            for decision in decisions
        ]
    method = folded("How the numbers were chosen", "\n\n".join(_method(decisions, change, details)))
    room = MAX_CHARACTERS - len(head) - len(tail) - 200
    kept = []
    for section in [*sections, method]:
        room -= len(section) + len("\n\n")
        if room < 0:
            kept.append("The rest does not fit here. `podtailor explain NAMESPACE/NAME` prints it for each workload.")
            return "\n\n".join([head, *kept, tail])
        kept.append(section)
    return "\n\n".join([head, *sections, tail, method])


def _evidence(decision: Decision, partners: Sequence[WorkloadId], details: BodyDetails, charts: bool) -> str:
    parts = []
    for position, container in enumerate(decision.changed):
        parts.append(evidence.numbers_table(container))
        if position == 0 or any(risk.band not in ("none", "low") for risk in container.risks.values()):
            parts.append(evidence.risk_table(container))
        else:
            parts.append(f"All risks for {code(container.name)} are low.")
    parts.append(_restarts(decision))
    if remarks := list(dict.fromkeys(_remarks(decision, partners))):
        parts.append(bullets(map(markdown, remarks)))
    if charts and (drawn := _chart(decision, details)):
        parts.append(drawn)
    return "\n\n".join(parts)


def _restarts(decision: Decision) -> str:
    counted = {each.name: each.evidence.restarts for each in decision.containers if each.evidence.restarts is not None}
    if not counted:
        return "Restarts are not recorded."
    restarted = [f"{count(restarts, 'restart')} of {code(name)}" for name, restarts in counted.items() if restarts]
    return f"{capitalised(', '.join(restarted)) or 'No restarts'} in that time."


def _remarks(decision: Decision, partners: Sequence[WorkloadId]) -> Iterator[str]:
    if decision.is_unrendered:
        yield "The block was matched by its numbers and not rendered."
    if partners:
        others = ", ".join(map(str, partners[:5]))
        yield f"It reads the same value in Git as {others}, so all get the number that the hungriest needs."
    for container in decision.containers:
        holds = _without_repeats(container.holds)
        if container.proposed:
            yield from map(sentence, (*holds, *container.notes))
        elif holds:
            yield f"Container {container.name} stays as it is. {sentence(holds[-1])}"


def _without_repeats(holds: Sequence[Hold]) -> list[Hold]:
    """One for each reader that stands in the way. That readers change together is said once, for all."""
    kept: dict[object, Hold] = {}
    for hold in holds:
        if hold.code != Code.SHARED_VALUE:
            kept[hold] = hold
        elif hold.case != "gets":
            kept.setdefault(hold.facts.get("other"), hold)
    return list(kept.values())


def _chart(decision: Decision, details: BodyDetails) -> str | None:
    """One chart: of what the change cures, else of memory, as that is what can kill."""
    order: tuple[Resource, ...] = ("cpu", "memory") if decision.urgency == Urgency.THROTTLING_FIX else ("memory", "cpu")
    sides = (LIMIT, REQUEST) if decision.is_cure else (REQUEST, LIMIT)
    for field in (side[resource] for resource in order for side in sides):
        for container in sorted(decision.changed, key=lambda each: -(each.after[field] or 0)):
            drawn = field in changed_fields(container) and evidence.chart(container, field.resource, field, details.now)
            if drawn:
                return drawn
    return None


def _not_seen(decisions: Sequence[Decision], details: BodyDetails) -> str:
    starts = [
        c.evidence.first_seen for decision in decisions for c in decision.changed if c.evidence.first_seen is not None
    ]
    if not starts:
        return "**Not seen:** any history of its use, so no peak is known."
    example = ", such as month end" if details.now - max(starts) < 31 * DAY else ""
    window = date_range(max(starts), details.now - 1)
    unseen = dict.fromkeys(gap for each in decisions for container in each.changed for gap in _unscraped(container))
    return f"**Not seen:** {'; '.join([*unseen, f'anything outside {window}{example}'])}."


def _unscraped(container: ContainerDecision) -> Iterator[str]:
    """The series that many clusters lack, where the change would have rested on one."""
    usage, cuts = container.container.usage, container.current.cuts_to(container.after)
    if any(field.resource == "memory" for field in cuts):
        if usage.high_water is None:
            yield "memory spikes between scrapes (the high-water mark)"
        if usage.high_water is None and not usage.startups:
            yield "a start-up"
        if not usage.has_oom_events:
            yield "kills of child processes (OOM events)"
    if Field.CPU_REQUEST in cuts and usage.cpu_waiting is None:
        yield "waits for a busy node's CPU (pressure)"


def _method(decisions: Sequence[Decision], change: Change, details: BodyDetails) -> Iterator[str]:
    lines = []
    for decision in decisions:
        for container in decision.changed:
            subject = code(f"{decision.id} {container.name}" if len(decisions) > 1 else container.name)
            for field in changed_fields(container):
                basis = container.basis.get(field)
                bound = sentence(basis).rstrip(".") if basis else "kept as the pod has it today"
                lines.append(f"{subject} {field.label}: {markdown(bound)}.")
            lines.append(f"{subject} data: {evidence.coverage(container.evidence)}.")
    files = ", ".join(code(each.path) for each in change.files[:20])
    base = f" on {markdown(details.revision)}" if details.revision else ""
    lines.append(f"Edit: {files}{base}. {markdown(sentence(change.proof))}")
    rules = sorted({number for decision in decisions for number in decision.policy.rules})
    lines.append(f"Config: {'rule ' + ', '.join(map(str, rules)) if rules else 'the defaults'}.")
    lines.append("To opt out, annotate the workload with `podtailor/mode: ignore` or `podtailor/pause-until: DATE`.")
    yield bullets(lines)
    if queries := "\n\n".join(query for decision in decisions[:_IN_FULL] for query in queries_of(decision, details)):
        yield f"To check a figure, paste its query into Prometheus:\n\n{fenced(queries, 'promql')}"
        if len(decisions) > _IN_FULL:
            yield "`podtailor explain NAMESPACE/NAME` prints the queries of the others."
    unrendered = {decision.id for decision in decisions if decision.is_unrendered}
    for workload, patch in sorted(change.patches.items()):
        operations = "[\n" + ",\n".join(f"  {json.dumps(operation)}" for operation in patch) + "\n]"
        target = "what Git declares for" if workload in unrendered else "the rendered"
        yield f"JSON patch on {target} {code(workload)}:\n\n{fenced(operations, 'json')}"


def queries_of(decision: Decision, details: BodyDetails) -> Iterator[str]:
    for container in decision.changed or decision.containers:
        for figure, query in details.queries(decision.workload, container.container).items():
            yield f"# {one_line(f'{decision.id} {container.name}')}: {figure}\n{query}"
