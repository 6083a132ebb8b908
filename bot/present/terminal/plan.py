"""The plan as text for a terminal, and as Markdown for a job summary."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.decision import Decision, total_freed
from bot.model.quantity import RESOURCES
from bot.model.reasons import Code
from bot.model.workload import WorkloadId
from bot.present.changes import in_order, motive, summary
from bot.present.escape import code, fenced, markdown, one_line
from bot.present.figures import capacity, count, date_range
from bot.present.layout import Table, bullets, folded, markdown_table, terminal_table
from bot.present.reasons import sentence
from bot.present.remedies import HARMED, REMEDIES

AFTER_PLAN = "Nothing was written. Next: podtailor run    Details: podtailor explain NS/NAME"
AFTER_RUN = "Details: podtailor explain NS/NAME"
_QUEUED_SHOWN = 15
_LISTED_IN_FULL = 3  # workloads of a queued batch, in a terminal
_LABELS = {"waiting": "watching", "blocked": "held"}  # scripts read the verbs, and people need fewer words
_HEADER = ("Action", "Workload", "CPU", "Memory", "Why")


@dataclass(frozen=True, slots=True)
class PlanStep:
    """One line of a plan."""

    verb: str
    workloads: tuple[WorkloadId, ...]
    why: str = ""
    url: str | None = None
    decisions: tuple[Decision, ...] = ()  # where they differ from the plan's, as a cure does without its cuts

    @property
    def label(self) -> str:
        return _LABELS.get(self.verb, self.verb)


def heading(snapshots: Sequence[Snapshot], revision: str | None) -> str:
    workloads = sum(len(snapshot.workloads) for snapshot in snapshots)
    windows = (
        date_range(snapshot.at - snapshot.window, snapshot.at - 1) for snapshot in snapshots if snapshot.has_prometheus
    )
    facts = [next(windows, "VPA alone"), *filter(None, [revision])]
    clusters = ", ".join(snapshot.cluster for snapshot in snapshots)
    return f"Read {count(workloads, 'workload')} in {clusters} ({', '.join(facts)})"


def after_apply(files: int) -> str:
    return f"Wrote {count(files, 'file')}. Next: git diff" if files else "Nothing was written."


def saved(snapshot: Snapshot, path: str) -> str:
    text = f"Saved {count(len(snapshot.workloads), 'workload')} of {snapshot.cluster} to {path}"
    return f"{text}, incomplete" if snapshot.failures else text


def plan_page(heading: str, failures: Sequence[str], notes: Sequence[str], plan: str, diffs: Sequence[str]) -> str:
    remarks = bullets([*(f"**Error:** {markdown(failure)}" for failure in failures), *map(markdown, notes)])
    parts = ["## podtailor", markdown(heading), remarks, plan, *(fenced(text, "diff") for text in diffs)]
    return "\n\n".join(filter(None, parts))


def plan_text(decisions: Sequence[Decision], steps: Sequence[PlanStep]) -> str:
    parts = []
    if held_cures := list(_held_cures(decisions, steps)):
        lines = [f"  {one_line(name)}: {one_line(why)}\n    Remedy: {remedy}" for name, why, remedy in held_cures]
        parts.append("\n".join([f"{HARMED} ({len(held_cures)})", *lines]))
    queued = [step for step in steps if step.verb == "queued"]
    shown = [step for step in steps if step.verb != "queued"] + queued[:_QUEUED_SHOWN]
    if shown:
        lines = terminal_table(Table.of(_HEADER, _rows(decisions, shown)))
        if len(queued) > _QUEUED_SHOWN:
            lines.append(f"... and {len(queued) - _QUEUED_SHOWN} more queued; --format markdown lists them")
        parts.append("\n".join(lines))
    if groups := _held_groups(decisions, steps):
        rows = [[str(len(held)), hold, f"{_some(held)}: {REMEDIES[hold]}"] for hold, held in groups.items()]
        lines = terminal_table(Table.of(["", "", ""], rows, right=[0]), indent="  ")
        parts.append("\n".join([f"Held ({sum(map(len, groups.values()))})", *lines]))
    return "\n\n".join([*parts, _tally(decisions, steps)])


def plan_markdown(decisions: Sequence[Decision], steps: Sequence[PlanStep]) -> str:
    parts = [f"**{_tally(decisions, steps)}**".replace("\n", "**\n\n**")]
    if held_cures := list(_held_cures(decisions, steps)):
        listed = bullets(f"{code(name)}: {markdown(why)} Remedy: {remedy}." for name, why, remedy in held_cures)
        parts.insert(0, f"**{HARMED}**\n\n{listed}")
    if steps:
        rows = _rows(decisions, steps, with_urls=False)
        parts.append(markdown_table(Table.of(_HEADER, rows)))
    if links := bullets(f"{step.label}: <{step.url}>" for step in steps if step.url):
        parts.append(links)
    for hold, held in _held_groups(decisions, steps).items():
        reasons = bullets(f"{code(decision.id)}: {markdown(sentence(decision.reason))}" for decision in held)
        parts.append(folded(f"Held, {hold} ({len(held)})", f"{reasons}\n\nRemedy: {REMEDIES[hold]}"))
    return "\n\n".join(parts)


def _rows(decisions: Sequence[Decision], steps: Sequence[PlanStep], with_urls: bool = True) -> Iterator[list[str]]:
    by_id = {decision.id: decision for decision in decisions}
    several = len({decision.id.cluster for decision in decisions}) > 1
    for step in steps:
        if with_urls and step.verb == "queued" and len(step.decisions) > _LISTED_IN_FULL:
            names = f"{in_order(step.decisions)[0].id} and {len(step.decisions) - 1} more"
            yield [step.verb, one_line(names), "", "", step.why or capacity(total_freed(step.decisions))]
            continue
        own = {decision.id: decision for decision in in_order(step.decisions)}
        for position, workload in enumerate(own or step.workloads):
            decision = (own or by_id).get(workload)
            moves = [(summary(decision, resource) if decision else None) or "-" for resource in RESOURCES]
            why = step.why or (motive(decision) if decision and decision.status == "proposed" else "")
            if with_urls and step.url and not position:
                why = f"{why}  {step.url}"
            name = f"{workload.cluster}:{workload}" if several else str(workload)
            yield ["  with" if position else step.label, one_line(name), *moves, one_line(why)]


def _held_cures(decisions: Sequence[Decision], steps: Sequence[PlanStep]) -> Iterator[tuple[WorkloadId, str, str]]:
    """Without those of a workload whose fix is merged or in review, which its own step tells of."""
    unlisted = {decision.id for decision in _without_a_step(decisions, steps)}
    for decision in decisions:
        if decision.status == "proposed" or decision.id in unlisted:
            yield from ((decision.id, sentence(hold), REMEDIES[hold.code]) for hold in decision.held_cures)


def _held_groups(decisions: Sequence[Decision], steps: Sequence[PlanStep]) -> dict[Code, list[Decision]]:
    """By the code of their hold, the largest group first."""
    groups: dict[Code, list[Decision]] = {}
    for decision in _without_a_step(decisions, steps):
        if decision.hold:
            groups.setdefault(decision.hold.code, []).append(decision)
    return {hold: groups[hold] for hold in sorted(groups, key=lambda hold: (-len(groups[hold]), hold))}


def _without_a_step(decisions: Sequence[Decision], steps: Sequence[PlanStep]) -> list[Decision]:
    """So that a workload that waits for its rollout is not counted as held too."""
    listed = {workload for step in steps for workload in step.workloads}
    return [decision for decision in decisions if decision.id not in listed or decision.status == "unknown"]


def _some(decisions: Sequence[Decision]) -> str:
    return one_line(decisions[0].id) + (f" and {len(decisions) - 1} more" if len(decisions) > 1 else "")


def _tally(decisions: Sequence[Decision], steps: Sequence[PlanStep]) -> str:
    verbs = Counter(step.label for step in steps)
    statuses = Counter(decision.status for decision in _without_a_step(decisions, steps))
    statuses["held"] += verbs.pop("held", 0)
    due = ("open", "update", "close", "merge", "roll back", "comment")
    parts = [f"{number} to {verb}" if verb in due else f"{number} {verb}" for verb, number in verbs.items()]
    listed = len({workload for step in steps if step.label != "held" for workload in step.workloads})
    if listed > verbs.total():  # those count pull requests, and the rest count workloads
        parts[-1] += f" (with {count(listed, 'workload')} in all)"
    parts += [f"{statuses[each]} {each}" for each in ("right-sized", "held", "ignored", "unknown") if statuses[each]]
    line = " · ".join(parts) or "No workloads"
    if proposed := [decision for decision in decisions if decision.status == "proposed"]:
        line += f"\nAll that is proposed {capacity(total_freed(proposed))}."
    return line
