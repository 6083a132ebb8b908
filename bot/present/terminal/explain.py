"""Everything about one workload, for `podtailor explain`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.model.plan.decision import ContainerDecision, Decision
from bot.model.plan.history import WATCH_CODES
from bot.model.plan.location import Change
from bot.model.quantity import RESOURCES
from bot.model.reasons import Code, Reason
from bot.model.resources import LIMIT, REQUEST
from bot.present.changes import diff
from bot.present.escape import fenced, one_line
from bot.present.figures import declared, measured
from bot.present.layout import Table, terminal_table
from bot.present.pull_request import evidence
from bot.present.pull_request.headline import title
from bot.present.pull_request.text import BodyDetails, body, queries_of
from bot.present.reasons import sentence, sentences
from bot.present.remedies import REMEDIES


def explanation(
    decision: Decision, proposed: Sequence[Decision], change: Change | None, details: BodyDetails, as_markdown: bool
) -> str:
    """With its diff and pull request, where it has a change. `proposed` holds it and those that change with it."""
    plain = _account(decision, [] if change else list(queries_of(decision, details)))
    if change is None:
        return fenced(plain) if as_markdown else plain
    plain += f"\n\n{diff(change.files)}"
    if any(each.cure_alone for each in proposed) and any(each.is_cure for each in proposed):
        plain += "\n\nThe fix goes first, in the pull request below. The rest of this diff follows it."
        firsts = (each.cure_alone or each for each in proposed)
        proposed, change = [each for each in firsts if each.status == "proposed"], replace(change, patches={})
    pull_request = f"# {title(proposed, details.names_cluster)}\n\n{body(proposed, change, details)}"
    return f"{fenced(plain) if as_markdown else plain}\n\n{pull_request}"


def _account(decision: Decision, queries: Sequence[str]) -> str:
    identity, policy, location = decision.id, decision.policy, decision.location
    outcome = f"{decision.status} ({decision.hold.code})" if decision.hold else decision.status
    if decision.hold and decision.hold.code in WATCH_CODES:  # as the log and the dashboard have it
        outcome = "watching"
    facts = [["Outcome", f"{outcome}: {sentence(decision.reason)}"]]
    if decision.hold:
        facts.append(["Remedy", REMEDIES[decision.hold.code]])
    if location:
        facts += [
            ["Root", sentence(location.root)],
            ["Source", ", ".join(location.files) or "no numbers are written yet"],
        ]
    rules = ", ".join(map(str, policy.rules)) or "none"
    facts += [["Policy", f"{policy.mode}, from {sentence(policy.mode_source)}; matching rules: {rules}"]]
    facts += [["Restart", sentence(decision.restart)]]
    parts = ["\n".join([one_line(f"{identity.kind} {identity} in {identity.cluster}"), *_labelled(facts)])]
    parts += ["\n".join(_container(container)) for container in decision.containers]
    for container in decision.workload.containers:
        if container.name in decision.following_inits:
            parts.append(one_line(sentence(Reason(Code.NOTE, "init-follows", container=container.name))))
        elif container.role in ("init", "injected"):
            why = "runs once, before the others" if container.role == "init" else "is injected, and not in Git"
            parts.append(one_line(f"Container {container.name} {why}: it is counted, and left alone."))
    parts += queries
    return "\n\n".join(parts)


def _container(container: ContainerDecision) -> Iterator[str]:
    yield one_line(f"Container {container.name}: {evidence.coverage(container.evidence)}")
    rows = []
    for resource in RESOURCES:
        for field in (REQUEST[resource], LIMIT[resource]):
            blocks = container.current, container.recommended, container.proposed
            amounts = [declared(resource, block[field]) if block else "-" for block in blocks]
            seen = evidence.observed(container.evidence, field) if any(b and b[field] for b in blocks) else "-"
            rows.append(
                [field.label, *amounts, seen, sentence(container.basis[field]) if field in container.basis else "-"]
            )
    yield from terminal_table(Table.of(["", "Now", "Recommended", "Proposed", "Measured", "Set by"], rows), "  ")
    yield ""
    remarks = [
        [f"VPA {REQUEST[resource].label}", text]
        for resource in RESOURCES
        if (text := evidence.vpa_figures(container, resource))
    ]
    if (startup := container.evidence.cpu_startup) is not None:
        remarks.append(["Start-up CPU", measured("cpu", startup)])
    remarks += [
        [evidence.RISK_NAMES[kind], f"{risk.band}: {sentences(risk.replay)}"] for kind, risk in container.risks.items()
    ]
    remarks += [[f"Guard {hold.code}", sentence(hold)] for hold in container.holds]
    yield from _labelled([*remarks, *(["Note", sentence(note)] for note in container.notes)])


def _labelled(rows: Sequence[Sequence[str]]) -> list[str]:
    return terminal_table(Table.of(["", ""], rows), "  ")
