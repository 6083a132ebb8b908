"""Several workloads in one table, a row each, with enough to judge it by."""

from collections.abc import Sequence

from bot.model.plan.decision import Decision
from bot.model.plan.ticks import box, leave_out
from bot.model.quantity import RESOURCES, Resource
from bot.present.changes import effect, in_order, move
from bot.present.escape import code, markdown
from bot.present.figures import count, measured
from bot.present.layout import Table, folded, markdown_table
from bot.present.pull_request.evidence import RISK_NAMES
from bot.present.reasons import sentence

_MOST_ROWS = 150


def overview(decisions: Sequence[Decision], names_cluster: bool) -> str:
    """The largest change first."""
    shown = in_order(decisions)[:_MOST_ROWS]
    rows = [
        [
            name(each, names_cluster),
            *(_move(each, resource) for resource in RESOURCES),
            effect(each),
            _risk(each),
        ]
        for each in shown
    ]
    table = markdown_table(Table.of(["Workload", "CPU", "Memory", "Effect", "Risk"], rows), escaped=True)
    left_out = len(decisions) - len(shown)
    return f"{table}\n\nAnd {count(left_out, 'more workload')}." if left_out else table


def leave_out_boxes(decisions: Sequence[Decision], names_cluster: bool) -> str:
    lines = (f"{box(leave_out(decision.id))}Leave out {name(decision, names_cluster)}" for decision in decisions)
    advice = (
        "Tick a workload, and the next run rebuilds this pull request without it and any that share its values. "
        "Wait for that before you merge. The dashboard can bring it back."
    )
    return folded("Leave a workload out", "\n".join([advice, "", *lines]))


def name(decision: Decision, names_cluster: bool) -> str:
    named = f"{decision.id.kind} {code(decision.id)}"
    return f"{named} in {code(decision.id.cluster)}" if names_cluster else named


def _move(decision: Decision, resource: Resource) -> str:
    """A line for each container that changes, with the use to judge it by."""
    lines = []
    for container in decision.changed:
        if text := move(decision, container, resource):
            evidence, whose = container.evidence, f"{code(container.name)} " if len(decision.containers) > 1 else ""
            label, use = ("p95", evidence.cpu_p95) if resource == "cpu" else ("peak", evidence.memory_peak)
            lines.append(f"{whose}{text} ({'not measured' if use is None else f'{label} {measured(resource, use)}'})")
    return "<br>".join(lines)


def _risk(decision: Decision) -> str:
    band = "low" if decision.risk == "none" else decision.risk
    risks = [(kind, risk) for container in decision.changed for kind, risk in container.risks.items()]
    causes = [RISK_NAMES[kind] for kind, risk in risks if band != "low" and risk.band == band and not risk.inherited]
    if decision.is_large_raise:
        causes.append("Needs room on the nodes")
    if decision.is_unrendered:
        causes.append("Not rendered")
    if decision.disruptive:
        causes.append(markdown(sentence(decision.restart).rstrip(".")))
    return ". ".join([band if band == "low" else f"**{band}**", *dict.fromkeys(causes)])
