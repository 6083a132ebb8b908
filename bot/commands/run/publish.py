"""Build the plan on the base branch as origin has it, and carry out its actions."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from bot.commands.planning import context_of, plan_on
from bot.config.options import Options
from bot.forge.connection import Connection
from bot.forge.dashboard import keep_dashboard
from bot.forge.errors import ForgeDown, ForgeError
from bot.forge.merging import NotMerged
from bot.forge.publisher import Overtaken, Publisher, PullRequestText
from bot.forge.remote import BranchLocked
from bot.lifecycle.dashboard.update import dashboard_update
from bot.lifecycle.merging.choose import after_merging
from bot.lifecycle.reconcile import reconcile
from bot.model.errors import InputError, SourceError
from bot.model.plan.actions import Action, MergePull, Open, Rebuild
from bot.model.plan.history import History, OwnPullRequest
from bot.model.progress import Progress
from bot.model.reasons import QUOTED, Code, Reason
from bot.model.units import HOUR
from bot.pipeline import Needs, Plan
from bot.present.lifecycle.commit import conventional
from bot.present.lifecycle.merging import merge_outlook, not_merged
from bot.present.lifecycle.rollback import rollback_body, rollback_title
from bot.present.lifecycle.steps import done_step, failed_step, idle_steps, skipped_step
from bot.present.pull_request.headline import title
from bot.present.pull_request.text import body
from bot.present.terminal.plan import PlanStep
from bot.workspace import on_base_branch

OLDEST_SNAPSHOT = 6 * HOUR


@dataclass
class Published:
    """What became of a plan's actions."""

    plan: Plan = field(repr=False)  # a whole fleet would take minutes to print
    steps: list[PlanStep] = field(default_factory=list)
    notes: list[Reason] = field(default_factory=list)
    failures: list[Reason] = field(default_factory=list)
    is_cut_short: bool = False  # the forge is down, so nothing more is tried


def run(options: Options, progress: Progress, *, all_files: bool = False) -> Published:
    if options.snapshots and not options.at:  # their own time must not hide their age
        options = replace(options, at=int(time.time()))
    with on_base_branch(options) as workspace:
        plan = plan_on(workspace, options, progress, Needs("pushes", all_files=all_files))
        _refuse_stale_snapshots(plan)
        assert workspace.connection
        return _publish(plan, workspace.connection, options, progress)


def _refuse_stale_snapshots(plan: Plan) -> None:
    for snapshot in plan.snapshots.values():
        if (age := plan.now - snapshot.at) > OLDEST_SNAPSHOT:
            raise InputError(
                f"The snapshot of {snapshot.cluster} is stale: {age // HOUR:,} hours old, and `run` takes at most "
                f"{OLDEST_SNAPSHOT // HOUR}. Take a new one with `podtailor observe`."
            )


def _publish(plan: Plan, connection: Connection, options: Options, progress: Progress) -> Published:
    settings, actions = plan.config.pull_requests, plan.action_plan.actions
    texts = {action.proposal.branch: _text(action, plan) for action in actions if isinstance(action, Open | Rebuild)}
    publisher = Publisher(connection, settings, plan.now, plan.pushes, texts, plan.lifecycle.history)
    published = Published(plan)
    for done, action in enumerate(actions):
        progress("Publishing", done, len(actions))
        apply: Callable[[], str | None] = partial(publisher.apply, action)
        if isinstance(action, MergePull) and _merged_since(plan, publisher.history):
            apply = partial(_merge_on_new_base, action, publisher, options, progress)
        published.steps.append(_attempt(action, apply, published))
    published.steps += idle_steps(plan.action_plan)
    published.notes += publisher.notes
    if settings.dashboard and not published.is_cut_short:
        try:
            if note := _update_dashboard(plan, connection, publisher.history):
                published.notes.append(note)
        except SourceError as error:
            published.failures.append(Reason(Code.SOURCE_FAILED, "dashboard", error=str(error)))
    return published


def _merged_since(plan: Plan, history: History) -> list[OwnPullRequest]:
    were_open = {pull.number for pull in plan.lifecycle.history.in_state("open")}
    return [pull for pull in history.in_state("merged") if pull.number in were_open]


def _merge_on_new_base(action: MergePull, first: Publisher, options: Options, progress: Progress) -> str | None:
    """An earlier merge of this run has moved the base, which voids every proof. So all is read and proved anew."""
    number = action.pull.number
    with on_base_branch(options) as workspace:
        plan = plan_on(workspace, options, progress, Needs("pushes", all_files=False))
        for again in plan.action_plan.actions:
            if isinstance(again, MergePull) and (again.pull.number, again.pull.head) == (number, action.pull.head):
                assert workspace.connection
                publisher = replace(first, to=workspace.connection, history=plan.lifecycle.history)
                url = publisher.apply(again)
                merged = next(pull for pull in publisher.history.own if pull.number == number)
                first.history = first.history.with_pull(merged)
                return url
    raise NotMerged(plan.action_plan.merge_stops.get(number) or Reason(Code.ACTION, "merge-base-moved"))


def _update_dashboard(plan: Plan, connection: Connection, history: History) -> Reason | None:
    """From the history as this run leaves it, so that the next run finds the dashboard already right."""
    merges = {branch: trial for branch, trial in plan.lifecycle.merges.items() if branch not in plan.pushes}
    facts = replace(plan.lifecycle, history=history, merges=merges)
    facts = after_merging(_merged_since(plan, history), facts)
    update = partial(dashboard_update, facts, reconcile(facts), list(map(plan.prices, plan.snapshots)))
    return keep_dashboard(connection.forge, connection.trust(plan.config.pull_requests), update)


def _attempt(action: Action, apply: Callable[[], str | None], published: Published) -> PlanStep:
    """One action's failure does not stop the others."""
    if published.is_cut_short:
        return skipped_step(action)
    try:
        return done_step(action, url=apply())
    except NotMerged as stop:
        return skipped_step(action, not_merged(stop.reason))
    except (Overtaken, BranchLocked) as error:
        return skipped_step(action, str(error))
    except SourceError as error:
        published.failures.append(Reason(Code.SOURCE_FAILED, QUOTED, text=str(error)))
        # Opening comes last, and where it is forbidden each further try would leave one more branch.
        is_forbidden = isinstance(action, Open) and isinstance(error, ForgeError) and error.status == 403
        published.is_cut_short = isinstance(error, ForgeDown) or is_forbidden
        return failed_step(action)


def _text(action: Open | Rebuild, plan: Plan) -> PullRequestText:
    proposal = action.proposal
    change, context = plan.pushes[proposal.branch], context_of(plan, proposal.workloads[0].cluster)
    if proposal.rolls_back:
        heading = rollback_title(proposal, context.names_cluster)
        text = rollback_body(proposal, proposal.rolls_back, change.proof, plan.snapshots)
    else:
        heading, text = title(proposal.decisions, context.names_cluster), body(proposal.decisions, change, context)
    if plan.config.pull_requests.titles == "conventional":
        heading = conventional(heading, proposal.urgency)
    if outlook := merge_outlook(action.marker, plan.lifecycle):
        text += f"\n\n{outlook}"
    return PullRequestText(heading, text)
