"""Add a cluster's usage history to its snapshot, a few namespaces at a time."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace

from bot.model.cluster import metrics
from bot.model.cluster.snapshot import Labels, Snapshot, Workload
from bot.model.cluster.usage import CPU_STEP
from bot.model.errors import SourceError, few
from bot.observe.cluster.fields import NamespacedKey
from bot.observe.cluster.inventory import Inventory
from bot.observe.cluster.workloads import key_of
from bot.observe.metrics import queries
from bot.observe.metrics.measure import BatchUsage, UsageSources, from_status_alone, measure
from bot.observe.metrics.provenance import is_same_store
from bot.observe.metrics.store.errors import QueryError
from bot.observe.metrics.store.labels import ClusterLabels
from bot.observe.metrics.store.profile import has_usage, profile_store, with_prices
from bot.observe.metrics.store.prometheus import Prometheus
from bot.observe.metrics.store.splitting import PodSelection
from bot.observe.metrics.window import Window, whole_until, window_for
from bot.observe.workers import background, in_parallel

_BATCHES_AT_ONCE = 2
_POINTS_A_BATCH = 1_500_000
_CONTAINERS_A_BATCH = 400
_NAMESPACES_A_BATCH = 40
_WHOLE_CLUSTER = ""  # in place of a namespace's name
_NOT_ASKED = "Its history was not read."


@dataclass(frozen=True)
class UsageScope:
    """Whose usage to read, and over what time."""

    at: int
    seconds: int
    namespaces: tuple[str, ...]  # empty for all
    selector: Labels
    earlier: Snapshot | None = None
    store: str | None = None  # its digest
    asked: frozenset[NamespacedKey] | None = None  # the workloads whose usage is needed; None for all

    @property
    def earlier_one_offs(self) -> tuple[Workload, ...]:
        return self.earlier.one_offs if self.earlier else ()

    def window(self, namespace: str) -> Window:
        return window_for(namespace, self.at, self.seconds, self.earlier)


def without_usage(inventory: Inventory, wanted: UsageScope) -> Snapshot:
    snapshot, window = inventory.snapshot, wanted.window(_WHOLE_CLUSTER)
    workloads = (
        from_status_alone(workload, inventory.pods[key_of(workload.id)], window) for workload in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))


def read_usage(
    client: Prometheus, inventory: Future[Inventory], wanted: UsageScope, progress: Callable[[int, int], None]
) -> Snapshot:
    """Prometheus names the namespaces itself, so that its work starts while the cluster is still being listed."""
    clusters, start = ClusterLabels(str(client), wanted.selector), wanted.window(_WHOLE_CLUSTER).start
    try:
        store = profile_store(client, clusters, wanted.namespaces, start, wanted.at)
        is_foreign = wanted.earlier is not None and not is_same_store(client, clusters, wanted.earlier, wanted.store)
    except SourceError as error:
        return with_failure(inventory.result(), wanted, str(error))
    history = wanted  # what a failure passes on
    if is_foreign:
        wanted = replace(wanted, earlier=None)
    earlier = {key_of(workload.id): workload for workload in wanted.earlier.workloads} if wanted.earlier else {}
    sources = UsageSources(client, clusters, store, inventory, earlier, wanted.earlier_one_offs)
    nodes = background(lambda: with_prices(client, wanted.selector, inventory.result().snapshot.known_nodes, wanted.at))
    results = _measure_all(sources, store.sizes, wanted, progress)
    snapshot = inventory.result().snapshot
    # The store counted no container lately in these namespaces, so the cluster gives their sizes.
    quiet = Counter(
        workload.id.namespace for workload in snapshot.workloads if workload.id.namespace not in store.sizes
    )
    for workload in snapshot.workloads:
        if workload.id.namespace in quiet:
            quiet[workload.id.namespace] += len(workload.pods) * len(workload.containers)
    results |= _measure_all(sources, quiet, wanted, progress)
    if not nodes.exception() and nodes.result():
        snapshot = replace(snapshot, nodes=nodes.result())
    snapshot = replace(snapshot, unused_history="other-store" if is_foreign else None)
    snapshot = _assemble(snapshot, results, wanted)
    if wanted.asked is not None and _found_nothing(results):  # only the others can tell whether the store is wrong
        return read_usage(client, inventory, replace(history, asked=None), progress) if results else snapshot
    if _lacks_usage(client, snapshot, results, wanted):
        among = f" with {queries.matchers(wanted.selector)}" if wanted.selector else ""
        return with_failure(
            inventory.result(),
            history,
            f"{client} has no usage{among} for any workload of {snapshot.cluster}. Check that it is this cluster's, "
            f"and that it collects {metrics.CPU_USAGE} with namespace, pod and container labels.",
        )
    return snapshot


def with_failure(inventory: Inventory, wanted: UsageScope, message: str) -> Snapshot:
    snapshot = inventory.snapshot
    return _assemble(
        snapshot,
        {workload.id.namespace: message for workload in snapshot.workloads} | {_WHOLE_CLUSTER: message},
        wanted,
    )


def _measure_all(
    sources: UsageSources, sizes: Mapping[str, int], wanted: UsageScope, progress: Callable[[int, int], None]
) -> dict[str, BatchUsage | str]:
    """By namespace: its batch's result, or why it failed."""
    results: dict[str, BatchUsage | str] = {}
    lock = threading.Lock()
    # The batches are those of a whole read, so that each answer and each check of the store is too.
    needed = set(sizes) if wanted.asked is None else {namespace for namespace, _, _ in wanted.asked}
    batches = [names for names in _batches(sizes, wanted) if not needed.isdisjoint(names)]

    def attempt(names: tuple[str, ...]) -> None:
        result: BatchUsage | str
        try:
            scope = PodSelection.of({name: sizes[name] for name in names})
            result = measure(sources, scope, wanted.window(names[0]), wanted.asked)
        except SourceError as error:
            sources.inventory.result()  # where the cluster failed, that is the error
            if isinstance(error, QueryError) and len(names) > 1:  # one namespace should not fail its neighbours
                for half in (names[: len(names) // 2], names[len(names) // 2 :]):
                    attempt(half)
                return
            result = str(error)
        with lock:
            results.update(dict.fromkeys(names, result))
            progress(len(results), sum(map(len, batches)))

    in_parallel(attempt, batches, _BATCHES_AT_ONCE)
    return results


def _batches(sizes: Mapping[str, int], wanted: UsageScope) -> Iterator[tuple[str, ...]]:
    """Namespaces that share a window, in groups small enough to hold in memory."""
    by_window = sorted(sizes, key=lambda name: (wanted.window(name), name))
    for window, names in itertools.groupby(by_window, wanted.window):
        most = min(_POINTS_A_BATCH * CPU_STEP // (window.at - window.since), _CONTAINERS_A_BATCH)
        batch: list[str] = []
        for name in names:
            if batch and (len(batch) == _NAMESPACES_A_BATCH or sum(sizes[each] for each in (*batch, name)) > most):
                yield tuple(batch)
                batch = []
            batch.append(name)
        yield tuple(batch)


def _assemble(snapshot: Snapshot, results: Mapping[str, BatchUsage | str], wanted: UsageScope) -> Snapshot:
    batches = list({id(result): result for result in results.values() if isinstance(result, BatchUsage)}.values())
    measured = {workload.id: workload for batch in batches for workload in batch.workloads}
    needed = {_WHOLE_CLUSTER, *(workload.id.namespace for workload in snapshot.workloads)}
    failed = {name: result for name, result in sorted(results.items()) if isinstance(result, str) and name in needed}
    earlier = {workload.id: workload for workload in wanted.earlier.workloads} if wanted.earlier else {}
    workloads = tuple(
        measured.get(workload.id)
        or _failed(workload, failed.get(workload.id.namespace, _NOT_ASKED), earlier.get(workload.id))
        for workload in snapshot.workloads
    )
    one_offs = [workload for batch in batches for workload in batch.one_offs]
    one_offs += [one_off for one_off in wanted.earlier_one_offs if one_off.id.namespace in failed]
    until = whole_until(wanted.earlier)
    incomplete = {workload.id.namespace for workload in snapshot.workloads if workload.failure} | snapshot.unread
    lacks_owners = any(batch.has_usage for batch in batches) and not any(batch.has_owners for batch in batches)
    return replace(
        snapshot,
        workloads=workloads,
        one_offs=tuple(sorted(one_offs, key=lambda one_off: one_off.id)),
        has_prometheus=True,
        store=wanted.earlier.store if wanted.earlier and not measured else wanted.store,
        selector=wanted.selector,
        history_until={
            name: until[name] if name in failed else wanted.at
            for name in snapshot.namespaces
            if name not in incomplete and (name not in failed or name in until)
        },
        has_owners=not lacks_owners,
        failures=(*snapshot.failures, *_summaries(failed, is_everywhere=not measured)),
    )


def _failed(workload: Workload, message: str, earlier: Workload | None) -> Workload:
    """Nothing is concluded from it, but it keeps the earlier usage, which may be past the store's retention."""
    if earlier:
        before = {container.name: container.usage for container in earlier.containers}
        containers = tuple(
            replace(container, usage=before.get(container.name, container.usage)) for container in workload.containers
        )
        workload = replace(workload, containers=containers, evicted_pods=earlier.evicted_pods)
    return replace(workload, failure=workload.failure or message)


def _summaries(failed: Mapping[str, str], is_everywhere: bool) -> list[str]:
    """One message: the first cause stands for the rest, which mostly repeat it."""
    if not failed:
        return []
    first = next(iter(failed.values()))
    return [first if is_everywhere else f"No history for {few(list(failed))}. {first}"]


def _found_nothing(results: Mapping[str, BatchUsage | str]) -> bool:
    return not any(isinstance(result, str) or result.has_usage for result in results.values())


def _lacks_usage(
    client: Prometheus, snapshot: Snapshot, results: Mapping[str, BatchUsage | str], wanted: UsageScope
) -> bool:
    if not snapshot.workloads or not _found_nothing(results):
        return False
    usages = [container.usage for workload in snapshot.workloads for container in workload.containers]
    # Containers that die at start, and workloads at zero replicas, leave no samples in a healthy store.
    is_explained = any(usage.oom_kills for usage in usages) or not any(workload.pods for workload in snapshot.workloads)
    try:
        return not (is_explained and has_usage(client, wanted.selector, wanted.at))
    except SourceError:
        return True
