"""How the commands build a plan and show it. It is imported only once one of them runs, as it is slow to load."""

import os
from collections.abc import Sequence

from bot.commands.output import job_summary, progress_bars, report_problems, show, show_json
from bot.config.options import Options
from bot.model.cluster.snapshot import Container, Workload
from bot.model.progress import Progress
from bot.model.reasons import Reason
from bot.observe.metrics.spot_checks import spot_checks
from bot.pipeline import Needs, Plan, build_plan
from bot.present.changes import diff
from bot.present.pull_request.text import BodyDetails
from bot.present.reasons import distinct_sentences
from bot.present.terminal.document import plan_document, steps_document
from bot.present.terminal.plan import PlanStep, heading, plan_markdown, plan_page, plan_text
from bot.workspace import Workspace, on_checkout


def plan_on(workspace: Workspace, options: Options, progress: Progress, needs: Needs) -> Plan:
    with workspace.repository(options, progress) as repository:
        return build_plan(workspace, repository, options, progress, needs)


def plan_for(options: Options, needs: Needs) -> Plan:
    """The plan for the working tree."""
    with progress_bars() as progress, on_checkout(options) as workspace:
        return plan_on(workspace, options, progress, needs)


def context_of(plan: Plan, cluster: str) -> BodyDetails:
    snapshot = plan.snapshots[cluster]

    def queries(workload: Workload, container: Container) -> dict[str, str]:
        return spot_checks(workload, container, plan.snapshots[workload.id.cluster])

    return BodyDetails(snapshot.at, queries, plan.prices(cluster), plan.revision, plan.has_several_clusters)


def show_plan(
    plan: Plan,
    steps: Sequence[PlanStep],
    output_format: str,
    closing: str,
    *,
    notes: Sequence[Reason] = (),
    failures: Sequence[Reason] = (),
    with_diff: bool = False,
) -> None:
    """Print a plan, add it to the job summary, and exit 1 if a source failed."""
    note_texts = distinct_sentences((*plan.notes, *notes))
    failure_texts = distinct_sentences((*plan.failures, *failures))
    decisions, title = list(plan.decisions.values()), heading(list(plan.snapshots.values()), plan.revision)
    diffs = [diff(change.files) for change in plan.changes.values()] if with_diff else []
    page = ""
    if output_format == "markdown" or os.environ.get("GITHUB_STEP_SUMMARY"):
        page = plan_page(title, failure_texts, note_texts, plan_markdown(decisions, steps), diffs)
        job_summary(page)
    if output_format == "json":
        extras = {"actions": steps_document(steps), "notes": note_texts, "failures": failure_texts}
        show_json(plan_document(decisions) | extras | ({"diffs": diffs} if with_diff else {}))
    elif output_format == "markdown":
        show(page)
    else:
        show("\n\n".join([title, *diffs, plan_text(decisions, steps)]) + f"\n{closing}")
    report_problems(note_texts, failure_texts)
