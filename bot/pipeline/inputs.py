"""Read the clusters and the repository side by side, and gather the facts on each workload."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from bot.config.options import Options
from bot.config.resolve import policy_for
from bot.gitops.locate.located import Located
from bot.gitops.locate.question import with_traces
from bot.gitops.repository import Repository
from bot.lifecycle.clusters import former_names, with_todays_names
from bot.lifecycle.past.pauses import workload_histories
from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.history import WorkloadHistory
from bot.model.progress import Progress
from bot.model.reasons import QUOTED, Code, Reason
from bot.model.workload import WorkloadId
from bot.observe.sources import Reading, open_sources
from bot.observe.workers import background
from bot.pipeline.ties import narrowed, with_twins
from bot.sizing.decide import is_due
from bot.sizing.facts import WorkloadFacts
from bot.workspace import Workspace

Question = Callable[[Sequence[Snapshot]], Collection[WorkloadId]]
"""Picks the workloads that a command is about, from snapshots that may have no usage yet."""


@dataclass(frozen=True, eq=False)
class Inputs:
    workspace: Workspace  # its history has the clusters under today's names
    reading: Reading
    located: Located
    facts: list[WorkloadFacts]  # of the workloads to decide
    renamed: Mapping[str, str]  # today's name of a cluster, by each earlier one
    in_question: set[WorkloadId] | None = None  # with all that are tied to them

    @property
    def snapshots(self) -> dict[str, Snapshot]:
        return {snapshot.cluster: snapshot for snapshot in self.reading.snapshots}

    @property
    def failures(self) -> tuple[Reason, ...]:
        quoted = (Reason(Code.SOURCE_FAILED, QUOTED, text=text) for text in self.reading.failures)
        return *quoted, *self.workspace.failures


def read_fleet(
    workspace: Workspace, repository: Repository, options: Options, progress: Progress, *, trace: bool
) -> Inputs:
    """The repository is rendered while Prometheus answers."""
    sources = open_sources(options, workspace.config, progress)
    usage = background(sources.with_usage)
    repository.prepare()
    snapshots = sources.objects().snapshots
    if usage.done():
        usage.result()  # a wrong setting is told at once
    located = repository.locate(snapshots) if trace else repository.match(snapshots)
    workspace, renamed = _under_todays_names(workspace, snapshots)
    reading = usage.result()
    return Inputs(workspace, reading, located, _facts(workspace, reading, located, located.locations), renamed)


def with_due_traced(inputs: Inputs) -> Inputs:
    """Those that may change, or have a pull request. The locations of the others may lack their files."""
    located, history = inputs.located, inputs.workspace.history
    matches, is_known = located.matches, located.traces.is_known
    costly = {workload for workload, match in matches.items() if not is_known(match.block_ids.values())}
    costly.difference_update(history.latest)
    idle = {facts.workload.id for facts in inputs.facts if facts.workload.id in costly and not is_due(facts)}
    located = with_traces(located, matches.keys() - idle if idle else None)
    facts = [replace(facts, location=located.locations[facts.workload.id]) for facts in inputs.facts]
    return replace(inputs, located=located, facts=facts)


def read_for_question(
    workspace: Workspace, repository: Repository, options: Options, progress: Progress, question: Question
) -> Inputs:
    """Whose usage is needed shows only once the workloads in question are traced."""
    sources = open_sources(options, workspace.config, progress)
    repository.prepare()
    snapshots = sources.objects().snapshots
    workspace, renamed = _under_todays_names(workspace, snapshots)
    located, in_question = narrowed(repository, snapshots, question(snapshots), workspace.history)
    to_decide = {*in_question, *workspace.history.latest}
    reading = sources.with_usage(with_twins(to_decide, snapshots))
    return Inputs(workspace, reading, located, _facts(workspace, reading, located, to_decide), renamed, in_question)


def _under_todays_names(workspace: Workspace, snapshots: Sequence[Snapshot]) -> tuple[Workspace, dict[str, str]]:
    renamed = former_names(workspace.history, snapshots, workspace.config.clusters)
    return replace(workspace, history=with_todays_names(workspace.history, renamed)), renamed


def _facts(
    workspace: Workspace, reading: Reading, located: Located, wanted: Collection[WorkloadId]
) -> list[WorkloadFacts]:
    histories = workload_histories(workspace.history, reading.snapshots, reading.now)
    fleet = []
    for snapshot in reading.snapshots:
        for workload in (workload for workload in snapshot.workloads if workload.id in wanted):
            location = located.locations[workload.id]
            policy = policy_for(workspace.config, workload, snapshot, location)
            history = histories.get(workload.id, WorkloadHistory())
            fleet.append(WorkloadFacts(workload, snapshot, policy, location, history, reading.now))
    return fleet
