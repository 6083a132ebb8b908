"""A change for people to read: in a few words for titles and tables, or as a diff."""

import difflib
from collections.abc import Iterable, Sequence

from bot.model.plan.decision import ContainerDecision, Decision, Freed, Urgency
from bot.model.plan.location import FileChange
from bot.model.quantity import RESOURCES, Resource
from bot.model.resources import LIMIT, REQUEST, Field, Resources
from bot.present.figures import capacity, declared
from bot.present.reasons import sentence


def changed_fields(container: ContainerDecision) -> list[Field]:
    return container.current.differences(container.after)


def arrow(field: Field, before: Resources, after: Resources) -> str:
    return f"{declared(field.resource, before[field])} → {declared(field.resource, after[field])}"


def by_weight(decision: Decision) -> list[Resource]:
    """The resources that change: that of a cure first, and else the one that costs or saves most."""
    worth = {
        "cpu": Freed(millicores=decision.freed.millicores).worth,
        "memory": Freed(bytes=decision.freed.bytes).worth,
    }
    changed = [resource for resource in RESOURCES if summary(decision, resource)]
    return sorted(changed, key=lambda resource: (not _is_cure(decision, resource), -abs(worth[resource])))


def summary(decision: Decision, resource: Resource) -> str | None:
    """Such as `250m → 130m`, `1 → 300m in nginx` or `2050m → 490m over 2 containers`."""
    moves = {container.name: text for container in decision.containers if (text := move(decision, container, resource))}
    moving = [container for container in decision.containers if container.name in moves]
    if not moving:
        return None
    if len(moving) == 1:
        return moves[moving[0].name] + ("" if moving[0] is _main(decision) else f" in {moving[0].name}")
    if len(set(moves.values())) == 1:
        return f"{moves[moving[0].name]} in {len(moving)} containers"
    sides = [("", REQUEST[resource]), ("limit ", LIMIT[resource])]
    for label, field in reversed(sides) if _is_cure(decision, resource) else sides:
        before = sum(container.current.defaulted()[field] or 0 for container in moving)
        after = sum(container.after.defaulted()[field] or 0 for container in moving)
        if before != after:
            totals = " → ".join(declared(resource, total or None) for total in (before, after))
            return f"{label}{totals} over {len(moving)} containers"
    return f"moved between {len(moving)} containers"


def move(decision: Decision, container: ContainerDecision, resource: Resource) -> str | None:
    """The request. The limit leads where it is the cure or all that moves: `limit 1 → 2 and request 10m → 1100m`."""
    request, limit = REQUEST[resource], LIMIT[resource]
    before, after = container.current.defaulted(), container.after.defaulted()
    requests, limits = (
        arrow(field, before, after) if before[field] != after[field] else None for field in (request, limit)
    )
    are_equal = all(block[request] == block[limit] for block in (before, after))  # the limit needs no name of its own
    if not limits or are_equal or (requests and not _is_cure(decision, resource)):
        return requests
    return f"limit {limits} and request {requests}" if requests else f"limit {limits}"


def _is_cure(decision: Decision, resource: Resource) -> bool:
    return decision.urgency == (Urgency.THROTTLING_FIX if resource == "cpu" else Urgency.OOM_FIX)


def _main(decision: Decision) -> ContainerDecision:
    """The container that people mean by the workload's name."""
    return max(decision.containers, key=lambda each: (each.container.role == "app", each.evidence.memory_peak or 0))


def motive(decision: Decision) -> str:
    return sentence(decision.reason) if decision.is_cure or decision.held_cures else effect(decision)


def effect(decision: Decision) -> str:
    """A CronJob's average over time would not match the numbers beside it."""
    if decision.id.kind == "CronJob" and decision.freed_a_pod != Freed():
        return f"{capacity(decision.freed_a_pod)} while it runs"
    return capacity(decision.freed)


def in_order(decisions: Iterable[Decision]) -> list[Decision]:
    """The most urgent first, and then the one that costs or saves most."""
    return sorted(decisions, key=lambda decision: (decision.urgency, -abs(decision.freed.worth)))


def diff(edits: Sequence[FileChange]) -> str:
    lines: list[str] = []
    for edit in edits:
        old, new = ((each or b"").decode(errors="replace").splitlines() for each in (edit.before, edit.after))
        source = "/dev/null" if edit.before is None else f"a/{edit.path}"
        lines += difflib.unified_diff(old, new, source, f"b/{edit.path}", n=2, lineterm="")
    return "\n".join(lines)
