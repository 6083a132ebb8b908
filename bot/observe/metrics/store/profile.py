"""A first look at a metrics store: how large each namespace is, how often it is scraped, and what it collects."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bot.model.cluster import metrics
from bot.model.cluster.snapshot import Labels, Node
from bot.model.cluster.usage import CPU_STEP
from bot.model.units import HOUR, MINUTE
from bot.observe.metrics import queries
from bot.observe.metrics.store.errors import QueryError, TooLargeError
from bot.observe.metrics.store.labels import CLUSTER_LABELS, ClusterLabels
from bot.observe.metrics.store.prometheus import Prometheus, Series
from bot.observe.metrics.store.tracks import floor
from bot.observe.workers import background

_USUAL_SCRAPES = (5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 300)
_LATELY = "15m"  # holds a sample at every supported scrape interval


@dataclass(frozen=True)
class StoreProfile:
    sizes: Mapping[str, int]  # containers lately, by namespace
    scrape_seconds: int
    rate_seconds: int  # the range that makes `rate` span five minutes here
    collected: frozenset[str]  # those of `queries.OPTIONAL` that have a series lately


def profile_store(
    client: Prometheus, clusters: ClusterLabels, scope: Sequence[str], since: int, at: int
) -> StoreProfile:
    match = queries.matchers(clusters.selector, scope)
    usage = f"{metrics.CPU_USAGE}{{{_joined(match, queries.CONTAINERS)}}}"
    counts = _count(client, usage, at)  # alone, so that a wrong address or token costs one request
    if not counts and (last := _last_seen(client, usage, since, at)):
        counts, at = _count(client, usage, last), last
    clusters.check([each.labels for each in counts])
    collected = background(lambda: _collected(client, match, at))
    reaches_back = background(lambda: _rate_reaches_back(client, at))
    sizes: Counter[str] = Counter()
    for each in counts:
        sizes[each.labels.get("namespace", "")] += int(np.nan_to_num(each.samples.values[-1], posinf=0))
    del sizes[""]
    scrape = _scrape_seconds(client, usage, at)
    return StoreProfile(
        sizes=sizes,
        scrape_seconds=scrape,
        # Prometheus rates span only the samples inside the range, which is one scrape short of it.
        rate_seconds=CPU_STEP if reaches_back.result() else CPU_STEP + scrape,
        collected=collected.result(),
    )


def has_usage(client: Prometheus, selector: Labels, at: int) -> bool:
    match = _joined(queries.matchers(selector), queries.CONTAINERS)
    return any(_count(client, f"{metric}{{{match}}}", at) for metric in metrics.USAGE.values())


def with_prices(client: Prometheus, selector: Labels, nodes: Sequence[Node], at: int) -> tuple[Node, ...]:
    """OpenCost and Kubecost publish the same two metrics."""
    if not nodes:
        return ()
    core_hour = _prices(client, metrics.CORE_HOUR_PRICE, selector, at)
    gib_hour = _prices(client, metrics.GIB_HOUR_PRICE, selector, at)
    return tuple(
        replace(node, core_hour_price=core_hour.get(node.name), gib_hour_price=gib_hour.get(node.name))
        for node in nodes
    )


def _prices(client: Prometheus, metric: str, selector: Labels, at: int) -> dict[str, float]:
    by_node: dict[str, float] = {}
    with contextlib.suppress(QueryError):  # without prices there is no money, and all else stands
        for series in client.instant(f"avg_over_time({metric}{{{queries.matchers(selector)}}}[1h])", at):
            labels, price = series.labels, series.samples.values.item(-1)
            # A scrape job that sets `node` itself renames the exporter's label.
            name = labels.get("exported_node") or labels.get("node") or labels.get("instance", "")
            if 0 < price < np.inf:
                by_node[name] = max(price, by_node.get(name, 0))
    return by_node


def _joined(*terms: str) -> str:
    return ",".join(filter(None, terms))


def _ask(client: Prometheus, query: str, at: int) -> list[Series]:
    try:
        return [each for each in client.instant(query, at) if len(each.samples.values)]
    except TooLargeError:  # the real queries split themselves, and the cluster gives the sizes
        return []


def _count(client: Prometheus, selector: str, at: int) -> list[Series]:
    return _ask(client, f"count by (namespace,{','.join(CLUSTER_LABELS)}) (count_over_time({selector}[{_LATELY}]))", at)


def _collected(client: Prometheus, match: str, at: int) -> frozenset[str]:
    counts = (
        f'label_replace(count(count_over_time({name}{{{_joined(match, more)}}}[{_LATELY}])),"metric","{name}","","")'
        for name, more in queries.OPTIONAL.items()
    )
    try:
        return frozenset(series.labels.get("metric", "") for series in client.instant(" or ".join(counts), at))
    except TooLargeError:  # a store too large to ask may have any of them
        return frozenset(queries.OPTIONAL.keys() - queries.LAST_REASON_METRICS)


def _last_seen(client: Prometheus, selector: str, since: int, at: int) -> int | None:
    with contextlib.suppress(TooLargeError):
        for each in client.range(f"count({selector})", floor(since, HOUR), floor(at, HOUR), HOUR):
            return int(each.samples.last_time) if len(each.samples.values) else None
    return None


def _scrape_seconds(client: Prometheus, selector: str, at: int) -> int:
    """From the gaps between the samples of the series that has the most."""
    for best in _ask(client, f"topk(1, count_over_time({selector}[{_LATELY}]))", at):
        labels = {name: value for name, value in best.labels.items() if name.isidentifier() and name != "__name__"}
        for each in _ask(client, f"{metrics.CPU_USAGE}{{{queries.matchers(labels)}}}[1h]", at):
            gaps = np.sort(np.diff(each.samples.times()))
            if len(gaps):
                typical = max(float(gaps[len(gaps) // 2]), 1)
                return min(_USUAL_SCRAPES, key=lambda usual: max(usual / typical, typical / usual))
    return MINUTE


def _rate_reaches_back(client: Prometheus, at: int) -> bool:
    """VictoriaMetrics also uses the last sample before the range, so it has a rate where the range holds one."""
    try:
        return bool(client.instant("rate(vector(time())[30s:1m])", floor(at, MINUTE) - MINUTE))
    except QueryError:
        return False
