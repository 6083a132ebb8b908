"""The one path from a cluster and a repository to a plan, which every command takes.

    observe, locate  ->  decide  ->  edit and prove  ->  reconcile
    (reads)              (pure)      (scratch space)     (pure)

It writes nothing. `plan` prints the result, `apply` writes its edits to the working tree, and `run` publishes it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bot.config.options import Options
from bot.config.resolve import unmatched_rules
from bot.config.sections import Config
from bot.gitops.locate.located import Located
from bot.gitops.merges import trial_merges
from bot.gitops.repository import Repository
from bot.lifecycle.clusters import notes_on_orphans
from bot.lifecycle.dashboard.ticks import notes_on_ticks
from bot.lifecycle.facts import LifecycleFacts
from bot.lifecycle.merged import follow_all
from bot.lifecycle.overrule import overruled_decisions
from bot.lifecycle.past.pauses import workload_histories
from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.actions import ActionPlan
from bot.model.plan.decision import Decision
from bot.model.plan.location import Change
from bot.model.plan.prices import Prices, node_prices
from bot.model.progress import Progress
from bot.model.reasons import Code, Reason
from bot.model.workload import WorkloadId
from bot.pipeline.actions import lifecycle_facts, planned_actions
from bot.pipeline.inputs import Inputs, Question, read_fleet, read_for_question, with_due_traced
from bot.pipeline.proofs import Afresh, Proofs, proved_changes, with_proofs
from bot.sizing.decide import decide
from bot.sizing.facts import WorkloadFacts
from bot.workspace import Workspace


@dataclass(frozen=True)
class Needs:
    """What a command needs of a plan. The less it needs, the less is rendered and read."""

    afresh: Afresh = "changes"
    proofs: bool = True  # without, a decision whose edit would fail still reads as proposed
    all_files: bool = True  # without, a workload with no change due may lack the files that hold its numbers
    question: Question | None = None  # with one, the plan may lack the workloads that it does not name


@dataclass(frozen=True, eq=False)
class Plan:
    now: int
    config: Config
    revision: str | None
    snapshots: Mapping[str, Snapshot]  # by cluster
    located: Located
    facts: Sequence[WorkloadFacts]
    decisions: Mapping[WorkloadId, Decision]  # in order. A change that must wait for a past pull request shows as held
    changes: Mapping[tuple[WorkloadId, ...], Change]  # for each set of proposed workloads that change together
    lifecycle: LifecycleFacts
    action_plan: ActionPlan
    pushes: Mapping[str, Change]  # by branch, for each action that pushes
    failures: tuple[Reason, ...]  # with any, the plan is incomplete
    notes: tuple[Reason, ...]

    @property
    def has_several_clusters(self) -> bool:
        return max(len(self.config.clusters), len(self.snapshots)) > 1

    def prices(self, cluster: str) -> Prices | None:
        """The config's, else the nodes' own."""
        return self.config.configured_prices or node_prices(self.snapshots[cluster].known_nodes)


def build_plan(
    workspace: Workspace, repository: Repository, options: Options, progress: Progress, needs: Needs
) -> Plan:
    if needs.question:
        inputs = read_for_question(workspace, repository, options, progress, needs.question)
    else:
        inputs = read_fleet(workspace, repository, options, progress, trace=needs.all_files)
        inputs = inputs if needs.all_files else with_due_traced(inputs)
    workspace, config, located, facts = inputs.workspace, workspace.config, inputs.located, inputs.facts
    decisions = {decision.id: decision for decision in decide(facts)}
    if workspace.history.in_state("merged"):
        facts, decisions = _after_verdicts(facts, lifecycle_facts(inputs, repository, decisions))
    proofs = Proofs(repository, located, needs.afresh) if needs.proofs else None
    if proofs:
        facts, decisions = with_proofs(facts, decisions, proofs, inputs.snapshots)

    lifecycle = lifecycle_facts(inputs, repository, decisions)
    merges = trial_merges(workspace.history, located, proofs.of) if proofs and _may_merge(inputs) else {}
    lifecycle = replace(lifecycle, merges=merges, clusters=tuple(config.clusters), renamed=inputs.renamed)
    lifecycle, action_plan, pushes = planned_actions(lifecycle, workspace, None if needs.question else proofs)
    decisions |= overruled_decisions(lifecycle, action_plan)
    notes = (*inputs.reading.notes, *located.notes, *_idle_rules(inputs), *notes_on_orphans(lifecycle))
    return Plan(
        now=inputs.reading.now,
        config=config,
        revision=workspace.checkout.revision,
        snapshots=inputs.snapshots,
        located=located,
        facts=facts,
        decisions=decisions,
        changes=proved_changes(decisions, proofs) if proofs and needs.afresh == "changes" else {},
        lifecycle=lifecycle,
        action_plan=action_plan,
        pushes=pushes,
        failures=inputs.failures,
        notes=(*notes, *notes_on_ticks(lifecycle, action_plan), *workspace.notes),
    )


def _after_verdicts(
    fleet: list[WorkloadFacts], lifecycle: LifecycleFacts
) -> tuple[list[WorkloadFacts], dict[WorkloadId, Decision]]:
    """A rollout or a verdict that this run finds changes the bounds, so it is decided again with those."""
    notes, followed = follow_all(lifecycle)
    news = {workload for note in notes for workload in note.marker.workloads}
    if not news:
        return fleet, dict(lifecycle.decisions)
    histories = workload_histories(followed.history, followed.snapshots, followed.now)
    fleet = [replace(one, history=histories[one.workload.id]) if one.workload.id in news else one for one in fleet]
    return fleet, {decision.id: decision for decision in decide(fleet)}


def _may_merge(inputs: Inputs) -> bool:
    """Whether the open pull requests are tried on today's base. A question needs that only if it is about one."""
    asked, pulls = inputs.in_question, inputs.workspace.history.in_state("open")
    is_needed = asked is None or any(not asked.isdisjoint(pull.marker.workloads) for pull in pulls)
    return is_needed and not inputs.workspace.is_behind


def _idle_rules(inputs: Inputs) -> list[Reason]:
    """Only a run that saw everything can tell that a rule matches nothing."""
    config, snapshots = inputs.workspace.config, inputs.snapshots
    saw_a_part = inputs.in_question is not None or any(snapshot.scope for snapshot in snapshots.values())
    if inputs.reading.failures or saw_a_part or not snapshots.keys() >= config.clusters.keys():
        return []
    numbers = unmatched_rules(config, (facts.policy for facts in inputs.facts))
    return [Reason(Code.NOTE, "idle-rule", number=number) for number in numbers]
