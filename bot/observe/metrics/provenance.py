"""Whose figures are these? Compare a store with an earlier snapshot, and with the pods that run now."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from bot.model.cluster.snapshot import Labels, Pod, Snapshot
from bot.model.cluster.usage import Life
from bot.model.errors import InputError, few
from bot.model.units import HOUR, MINUTE
from bot.observe.cluster.inventory import Inventory
from bot.observe.metrics import queries
from bot.observe.metrics.batch import NamespaceBatch
from bot.observe.metrics.memory import series_of
from bot.observe.metrics.store.errors import TooLargeError
from bot.observe.metrics.store.labels import ClusterLabels
from bot.observe.metrics.store.prometheus import Prometheus
from bot.observe.metrics.store.splitting import PodSelection, SeriesReader
from bot.observe.metrics.window import settled

_NAMESPACES_COMPARED = 10
_SAME_FIGURE = 0.05  # two replicas of one Prometheus scrape at different moments
# These differ within one cluster, so none of them can select it.
_OWN_LABELS = frozenset({*queries.RUN, "image", "node", "instance", "job", "metrics_path", "__name__"})


def store_digest(address: str, tenant: str | None) -> str:
    """`address` holds no credential."""
    return hashlib.sha256(f"{address}\n{tenant or ''}".encode()).hexdigest()[:16]


def is_same_store(client: Prometheus, clusters: ClusterLabels, earlier: Snapshot, digest: str | None) -> bool:
    """By the runs and peaks of the snapshot's last whole hour: a port-forward moves a store, or swaps it in place.

    The address decides only where the store has nothing for that hour. Version 1 kept none, and is believed.
    """
    end = settled(min(earlier.history_until.values(), default=earlier.at))
    end = max((min(life.end, end) for _, _, life in _lives(earlier) if life.start < end), default=end)
    expected: dict[tuple[str, ...], float] = {}
    for namespace, container, life in _lives(earlier):
        if peak := life.peak_at(end):
            expected[namespace, life.pod, container, series_of(life)] = peak
    sizes = dict(Counter(key[0] for key in expected).most_common(_NAMESPACES_COMPARED))
    scope = PodSelection.of(dict(sorted(sizes.items())))
    reader = SeriesReader(client, clusters, lambda names: sorted({key[1] for key in expected if key[0] in names}))
    tracks = reader.once(queries.MEMORY, scope, end - HOUR, end) if sizes else {}
    if not tracks:
        return earlier.store in (None, digest)
    agreeing = {
        run
        for key, track in tracks.items()
        if (run := (key.namespace, key.pod, key.container, key.run)) in expected
        and math.isclose(track.values[0], expected[run], rel_tol=_SAME_FIGURE)
    }
    return 2 * len(agreeing) > scope.size


def _lives(snapshot: Snapshot) -> Iterator[tuple[str, str, Life]]:
    for workload in snapshot.workloads:
        for container in workload.containers:
            yield from ((workload.id.namespace, container.name, life) for life in container.usage.lives)


def refuse_other_clusters(client: Prometheus, selector: Labels, batch: NamespaceBatch, inventory: Inventory) -> None:
    """Raises InputError if the store shows these workloads running in pods that the cluster does not have."""
    at = batch.window.at
    live = {(pod.namespace, pod.pod.name): pod.pod for subject in batch for pod in subject.live_pods}
    if any((pod.started or 0) > at + 5 * MINUTE for pod in live.values()):
        return  # with an `--at` in the past, today's pods say nothing of those that ran then
    match = queries.matchers(selector, batch.scope.namespaces)
    try:
        running = client.instant(queries.RUNNING.text(match, 2 * batch.store.scrape_seconds + 30), at)
    except TooLargeError:
        return
    nodes = {node.name for node in inventory.snapshot.known_nodes}
    nodes |= {pod.pod.node for pods in inventory.pods.values() for pod in pods if pod.pod.node}
    ours, foreign = _ours_and_the_rest([series.labels for series in running], batch, live)
    if ours and (label := _telling_label(ours, foreign, nodes)):
        name, value = label
        example = f"clusters: {{NAME: {{prometheus: {{selector: {{{name}: {value}}}}}}}}}"
        raise InputError(
            f"{client} holds several clusters: pods that this cluster does not have differ from its own in the label "
            f"`{name}`. Select it in the config, like `{example}`."
        )
    elsewhere = {labels["pod"]: labels["node"] for labels in foreign if labels.get("node", "") not in (*nodes, "")}
    # A node that has just left takes a few pods with it. Another cluster has about as many as this one.
    if ours and inventory.snapshot.known_nodes and len(elsewhere) >= max(2, len(live) / 2):
        raise InputError(
            f"{client} seems to hold several clusters: it shows pods of these workloads on nodes that this cluster "
            f"does not have ({few(sorted(set(elsewhere.values())))}), and no label tells them apart. Give each "
            "cluster's Prometheus an external label, and set `prometheus.selector` to it."
        )


def _ours_and_the_rest(
    rows: Sequence[Labels], batch: NamespaceBatch, live: Mapping[tuple[str, str], Pod]
) -> tuple[list[Labels], list[Labels]]:
    """A StatefulSet's pods have the same names in every cluster, so a name that runs twice is not surely ours."""
    runs: dict[tuple[str, str, str], list[Labels]] = defaultdict(list)
    for labels in rows:
        runs[labels.get("namespace", ""), labels.get("pod", ""), labels.get("container", "")].append(labels)
    ours, rest = [], []
    for (namespace, name, container), found in runs.items():
        if batch.subject(namespace, name, container):
            pod = live.get((namespace, name))
            on_its_node = [row for row in found if pod and (pod.node in row.values() or "node" not in row)]
            sure = on_its_node if len(_values(on_its_node, "id")) <= 1 else []
            ours += sure
            rest += [row for row in found if row not in sure]
    return ours, rest


def _telling_label(ours: Sequence[Labels], foreign: Sequence[Labels], nodes: Collection[str]) -> tuple[str, str] | None:
    """One that has a single value on this cluster's pods, and another on the rest. With that value."""
    our_nodes = {labels.get("node") for labels in ours} - {None}
    # A pod that was just deleted from another of our nodes differs in that node's own labels, such as its zone.
    telling = [
        row for row in foreign if row.get("node") in our_nodes or not any(node in nodes for node in row.values())
    ]
    for name in sorted({name for labels in ours for name in labels} - _OWN_LABELS):
        values = _values(ours, name)
        others = _values(telling, name) - values
        if len(values) == 1 and others and not any(value in nodes for value in values):
            return name, next(iter(values))
    return None


def _values(rows: Sequence[Labels], name: str) -> set[str]:
    return {labels[name] for labels in rows if labels.get(name)}
