"""Whose decisions bear on a workload's: through a shared value, a quota or an open pull request."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from bot.gitops.locate.located import Located
from bot.gitops.repository import Repository
from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.history import History
from bot.model.plan.location import Location
from bot.model.workload import WorkloadId
from bot.sizing.links import linked


def narrowed(
    repository: Repository, snapshots: Sequence[Snapshot], asked: Collection[WorkloadId], history: History
) -> tuple[Located, set[WorkloadId]]:
    """The asked workloads and all that are tied to them, traced. Those with a past pull request are only matched."""
    in_scope, located = set(asked), repository.match(snapshots, {*asked, *history.latest})
    while True:
        located = repository.trace(located, snapshots, in_scope)
        ties = Ties(located, snapshots)
        sharing, reached = ties.sharing_with(in_scope), ties.tied_to(in_scope)
        for pull in history.in_state("open"):
            reached.update(() if reached.isdisjoint(pull.marker.workloads) else pull.marker.workloads)
        if reached == sharing:
            return replace(located, traced=located.traced & reached), reached
        in_scope = reached


class Ties:
    def __init__(self, located: Located, snapshots: Sequence[Snapshot]) -> None:
        self._shared = [
            {workload, *location.on_same_defaults}
            | {other.workload for others in location.shared_with.values() for other in others}
            for workload, location in located.locations.items()
            if isinstance(location, Location)
        ]
        quotas: dict[tuple[str, str], set[WorkloadId]] = defaultdict(set)
        for snapshot in snapshots:
            for workload in (workload for workload in snapshot.workloads if snapshot.namespace_of(workload).quotas):
                quotas[snapshot.cluster, workload.id.namespace].add(workload.id)
        self._under_one_quota = list(quotas.values())

    def sharing_with(self, workloads: set[WorkloadId]) -> set[WorkloadId]:
        """Those, and all that a chain of shared values or defaults ties to them."""
        return _linked_to(workloads, self._shared)

    def tied_to(self, workloads: set[WorkloadId]) -> set[WorkloadId]:
        """Also through quotas."""
        return _linked_to(workloads, [*self._shared, *self._under_one_quota])


def _linked_to(workloads: set[WorkloadId], links: Iterable[set[WorkloadId]]) -> set[WorkloadId]:
    return workloads.union(*(group for group in linked(links) if not workloads.isdisjoint(group)))


def with_twins(workloads: set[WorkloadId], snapshots: Sequence[Snapshot]) -> frozenset[WorkloadId]:
    """A standby is sized for the usage of the one that serves."""
    twins = (
        twin.id
        for snapshot in snapshots
        for workload in snapshot.workloads
        if workload.id in workloads
        for twin in snapshot.twins_of(workload)
    )
    return frozenset((*workloads, *twins))
