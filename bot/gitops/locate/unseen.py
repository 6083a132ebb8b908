"""Who may read a live workload's block, though this run cannot see them do it. They keep its values from being cut."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from bot.gitops.discover.catalog import Catalog
from bot.gitops.locate.environments import PathNames
from bot.gitops.locate.match import Ambiguities, WorkloadMatch
from bot.gitops.locate.sharing import Readers
from bot.gitops.render.roots import Root
from bot.model.cluster.snapshot import Snapshot
from bot.model.workload import ContainerId, WorkloadId


class UnseenReaders:
    """Only those who would read the very same root. The proof of an edit finds the readers of another."""

    def __init__(self, catalog: Catalog, snapshots: Sequence[Snapshot], listed: Mapping[str, Collection[Root]]) -> None:
        """`listed`: each cluster of the config, with what its `roots` name. That is empty where it has none."""
        self._catalog, self._listed = catalog, listed
        self._snapshots = {snapshot.cluster: snapshot for snapshot in snapshots}
        self._named_after = functools.cache(self._roots_named_after)

    def of(self, matches: Mapping[WorkloadId, WorkloadMatch], ambiguities: Ambiguities) -> Readers:
        namesakes: dict[tuple[str, str], list[WorkloadId]] = defaultdict(list)
        for workload in (*ambiguities, *(left for snapshot in self._snapshots.values() for left in snapshot.left_out)):
            namesakes[workload.kind, workload.name].append(workload)
        located = {(workload.cluster, workload.kind, workload.name) for workload in matches}
        readers = {}
        for workload, match in matches.items():
            others = [
                other
                for other in namesakes[workload.kind, workload.name]
                if self._may_be_made_from(other, match, ambiguities)
            ]
            others += [
                replace(workload, cluster=cluster)
                for cluster in self._blind_to(workload, match)
                if (cluster, workload.kind, workload.name) not in located
            ]
            others = [other for other in dict.fromkeys(others) if self._may_read(other.cluster, workload, match.root)]
            for name, block_id in match.block_ids.items() if others else ():
                readers[block_id] = [ContainerId(other, name) for other in others]
        return readers

    def _may_be_made_from(self, namesake: WorkloadId, match: WorkloadMatch, ambiguities: Ambiguities) -> bool:
        if namesake in ambiguities:
            return not {*match.block_ids.values()}.isdisjoint(ambiguities[namesake])
        return not _fixes_namespace(match)

    def _blind_to(self, workload: WorkloadId, match: WorkloadMatch) -> Iterator[str]:
        """The other clusters that may run it where this run did not look."""
        for cluster in sorted({*self._listed, *self._snapshots} - {workload.cluster}):
            snapshot = self._snapshots.get(cluster)
            may_be_elsewhere = snapshot and (snapshot.scope or snapshot.unread) and not _fixes_namespace(match)
            if snapshot is None or may_be_elsewhere or not snapshot.covers(replace(workload, cluster=cluster)):
                yield cluster

    def _may_read(self, cluster: str, workload: WorkloadId, root: Root) -> bool:
        """A cluster with no `roots` may read any root, unless folders with the clusters' names show otherwise."""
        if cluster == workload.cluster:
            return True
        if listed := self._listed.get(cluster):
            return root in listed
        its_own = self._named_after(cluster)
        if not its_own or root in its_own:
            return True
        if root in self._named_after(workload.cluster):
            return False
        return not any(self._catalog.known.may_hold(own, workload.name) for own in its_own)

    def _roots_named_after(self, cluster: str) -> set[Root]:
        return {root for root in self._catalog.roots if PathNames(self._catalog.known, root).has_cluster(cluster)}


def _fixes_namespace(match: WorkloadMatch) -> bool:
    """A chart that nothing in Git installs is rendered into the live workload's namespace, and may go in any."""
    return bool(match.target.key.namespace) and not match.root.is_guessed_release
