"""Get the snapshots that a command works on: from files, or from live clusters."""

import functools
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bot.config.options import Options
from bot.config.resolve import policy_for
from bot.config.sections import ClusterConfig, Config
from bot.model.cluster.snapshot import Snapshot, Workload
from bot.model.errors import InputError, SourceError
from bot.model.plan.policy import HealthCheck
from bot.model.progress import Progress
from bot.model.reasons import Code, Reason
from bot.model.workload import WorkloadId
from bot.observe.notes import notes_on
from bot.observe.shards import checked_scope, combined, narrowed
from bot.observe.workers import in_parallel, share_one_heap

if TYPE_CHECKING:
    from bot.observe.live import Observation

CLUSTERS_AT_ONCE = 4


@dataclass(frozen=True)
class Reading:
    now: int
    snapshots: tuple[Snapshot, ...]
    failures: tuple[str, ...]  # the snapshots' own included
    notes: tuple[Reason, ...]


class Sources(Protocol):
    """Each method raises SourceError if no cluster could be read at all."""

    def objects(self) -> Reading:
        """It may lack all usage."""

    def with_usage(self, asked: frozenset[WorkloadId] | None = None) -> Reading:
        """With `asked`, any other workload may come back with a `failure` in place of its usage."""


def open_sources(options: Options, config: Config, progress: Progress) -> Sources:
    """Live clusters are listed in the background from here on."""
    return _SnapshotFiles(options) if options.snapshots else _LiveSources(options, config, progress)


def read_sources(options: Options, config: Config, progress: Progress) -> Reading:
    return open_sources(options, config, progress).with_usage()


def chosen_clusters(options: Options, config: Config) -> Mapping[str | None, ClusterConfig]:
    """The clusters to read, with the command line applied. One that the config does not name has the key None."""
    clusters: dict[str | None, ClusterConfig] = dict(config.clusters.items()) or {None: ClusterConfig()}
    if len(clusters) > 1:
        clusters = {
            name: cluster.model_copy(update={"context": cluster.context or name}) for name, cluster in clusters.items()
        }
    if context := options.context:
        matches = {name: cluster for name, cluster in clusters.items() if context in (cluster.context, name)}
        if not matches and any(cluster.context for cluster in clusters.values()):
            known = ", ".join(str(cluster.context) for cluster in clusters.values())
            raise InputError(f"No cluster in the config has the context {context!r}. Add it, or choose from: {known}.")
        clusters = {
            name: cluster.model_copy(update={"context": cluster.context or context})
            for name, cluster in (matches or clusters).items()
        }
    for name, cluster in clusters.items():
        if options.prometheus and (len(clusters) == 1 or not cluster.prometheus.url):
            prometheus = cluster.prometheus.model_copy(update={"url": options.prometheus})
            clusters[name] = cluster.model_copy(update={"prometheus": prometheus})
    _refuse_one_store_for_two(clusters)
    return clusters


def _refuse_one_store_for_two(clusters: Mapping[str | None, ClusterConfig]) -> None:
    readers: dict[object, str | None] = {}
    for name, cluster in clusters.items():
        store = cluster.prometheus
        if store.url and not store.url.startswith("service://"):
            key = (store.url.rstrip("/"), store.tenant, store.env_prefix, frozenset(store.selector.items()))
            if (other := readers.setdefault(key, name)) != name:
                raise InputError(
                    f"Clusters {other} and {name} would read the same series. "
                    "Give each its own `prometheus.url`, `selector` or `tenant`."
                )


class _SnapshotFiles:
    def __init__(self, options: Options) -> None:
        scope = checked_scope(options.namespaces)
        loaded = [_load(path) for path in dict.fromkeys(options.snapshots)]
        snapshots = [narrowed(snapshot, scope) for snapshot in combined(loaded)]
        self._reading = _reading(options.at or max(snapshot.at for snapshot in snapshots), snapshots, narrowed_to=scope)

    def objects(self) -> Reading:
        return self._reading

    def with_usage(self, asked: frozenset[WorkloadId] | None = None) -> Reading:
        return self._reading


class _LiveSources:
    def __init__(self, options: Options, config: Config, progress: Progress) -> None:
        from bot.observe.live import LiveCluster, Observation  # the clients are slow to import

        share_one_heap()
        scope, clusters = checked_scope(options.namespaces), chosen_clusters(options, config)
        self._now, self._names, self._progress = options.at or int(time.time()), list(clusters), progress

        def health_checks(workload: Workload, snapshot: Snapshot) -> tuple[HealthCheck, ...]:
            return policy_for(config, workload, snapshot).health if any(rule.health for rule in config.rules) else ()

        @functools.cache
        def observe(name: str | None) -> Observation:
            return Observation(
                LiveCluster(name, clusters[name], options.kubeconfig, scope, self._now, config.window, health_checks)
            )

        self._observe, self._starting = observe, threading.Lock()
        for name in self._names[:CLUSTERS_AT_ONCE]:
            observe(name)
        self._earlier, self._notes = _histories(options.history)

    def _observation(self, name: str | None) -> "Observation":
        """Each cluster is listed once, whichever thread asks first."""
        with self._starting:
            return self._observe(name)

    def objects(self) -> Reading:
        return self._of_each_cluster(lambda name: self._observation(name).objects())

    def with_usage(self, asked: frozenset[WorkloadId] | None = None) -> Reading:
        return self._of_each_cluster(
            lambda name: self._observation(name).snapshot(self._earlier, self._progress, asked)
        )

    def _of_each_cluster(self, read: Callable[[str | None], Snapshot]) -> Reading:
        def attempt(name: str | None) -> Snapshot | SourceError:
            try:
                return read(name)
            except SourceError as error:
                return error

        results = in_parallel(attempt, self._names, CLUSTERS_AT_ONCE)
        failures = [str(result) for result in results if isinstance(result, SourceError)]
        if len(failures) == len(results):
            raise SourceError("\n".join(failures))
        snapshots = [result for result in results if isinstance(result, Snapshot)]
        return _reading(self._now, snapshots, failures=failures, notes=self._notes)


def _load(path: Path) -> Snapshot:
    from bot.observe.snapshot_file import load_snapshot

    return load_snapshot(path)


def _histories(paths: Sequence[Path]) -> tuple[list[Snapshot], list[Reason]]:
    snapshots, notes = [], []
    for path in paths:
        try:
            snapshots.append(_load(path))
        except InputError:
            if path.exists():
                notes.append(Reason(Code.NOTE, "history-unreadable", path=str(path)))
            else:
                notes.append(Reason(Code.NOTE, "history-missing", path=str(path)))
    return snapshots, notes


def _reading(
    now: int,
    snapshots: Sequence[Snapshot],
    *,
    failures: Sequence[str] = (),
    notes: Sequence[Reason] = (),
    narrowed_to: Sequence[str] = (),
) -> Reading:
    """Adds each snapshot's own notes and failures. With several clusters, they say which one they are about."""
    all_failures, all_notes = list(failures), list(notes)
    for snapshot in snapshots:
        lacking = [name for name in narrowed_to if name not in snapshot.namespaces]
        own_notes = list(notes_on(snapshot))
        own_notes += [Reason(Code.NOTE, "namespace-not-in-snapshot", namespace=name) for name in lacking]
        if len(snapshots) > 1:
            all_notes += [Reason(Code.NOTE, "of-cluster", cluster=snapshot.cluster, note=note) for note in own_notes]
            all_failures += [f"{snapshot.cluster}: {message}" for message in snapshot.failures]
        else:
            all_notes += own_notes
            all_failures += snapshot.failures
    by_cluster = sorted(snapshots, key=lambda snapshot: snapshot.cluster)
    return Reading(now, tuple(by_cluster), tuple(all_failures), tuple(all_notes))
