import difflib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn

import click

from bot.commands.options import format_option, shared_options
from bot.commands.output import report_problems, show, show_json
from bot.config.options import Options
from bot.model.errors import InputError, SourceError

if TYPE_CHECKING:
    from bot.model.cluster.snapshot import Snapshot
    from bot.model.workload import WorkloadId


@click.command("explain")
@click.argument("name", metavar="NS/NAME")
@shared_options()
@format_option()
def command(options: Options, name: str, output_format: str) -> None:
    """Show one workload's data, source, rules, guards and pull request."""
    from bot.commands.planning import context_of, plan_for
    from bot.pipeline import Needs
    from bot.present.reasons import distinct_sentences
    from bot.present.terminal.document import plan_document
    from bot.present.terminal.explain import explanation

    if name.count("/") != 1:
        raise InputError(f"{name!r} is not NAMESPACE/NAME. Write it like shop/checkout.")
    plan = plan_for(options, Needs(question=lambda snapshots: [one for one in _live(snapshots) if str(one) == name]))
    failures = distinct_sentences(plan.failures)
    matches = [decision for decision in plan.decisions.values() if str(decision.id) == name]  # of any kind or cluster
    if not matches:
        _refuse(name, list(map(str, _live(plan.snapshots.values()))), failures)
    parts = []
    for decision in matches:
        together = next((workloads for workloads in plan.changes if decision.id in workloads), ())
        proposed = [plan.decisions[workload] for workload in together]
        details = context_of(plan, decision.id.cluster)
        parts.append(explanation(decision, proposed, plan.changes.get(together), details, output_format == "markdown"))
    if output_format == "json":
        show_json(plan_document(matches) | {"explanation": "\n\n".join(parts)})
    else:
        show("\n\n".join(parts))
    report_problems(distinct_sentences(plan.notes), failures)


def _live(snapshots: Iterable["Snapshot"]) -> list["WorkloadId"]:
    return [workload.id for snapshot in snapshots for workload in snapshot.workloads]


def _refuse(name: str, known: Sequence[str], failures: Sequence[str]) -> NoReturn:
    if failures:
        raise SourceError("\n".join([f"{name} was not among the workloads that could be read.", *failures]))
    nearest = difflib.get_close_matches(name, known, 1)
    advice = f"Did you mean {nearest[0]}?" if nearest else "`podtailor plan --format json` lists them all."
    raise InputError(f"There is no workload {name}. {advice}")
