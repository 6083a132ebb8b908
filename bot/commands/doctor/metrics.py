"""Whether Prometheus has each metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template
from typing import Literal

from bot.commands.doctor.stacks import check_stack
from bot.model.cluster import metrics
from bot.model.cluster.snapshot import Labels
from bot.model.plan.findings import Diagnosis
from bot.model.reasons import Code, Reason
from bot.observe.metrics import queries
from bot.observe.metrics.store.labels import CLUSTER_LABELS, ClusterLabels
from bot.observe.metrics.store.prometheus import CONCURRENT_QUERIES, Prometheus
from bot.observe.workers import in_parallel

_LATELY = "15m"
_LAST_RUNS = "1d"  # a Job's series go with it, and a nightly one has none by day
_OF_JOBS = (metrics.JOB_OWNER, metrics.TERMINATED_REASON)


@dataclass(frozen=True)
class _ExpectedMetric:
    name: str
    if_absent: Literal["warn", "fail"] = "warn"
    # Some exist only once there is something to report. Their absence is a fault only where this has series.
    expected_with: str | None = None


_CPU_LIMITED = metrics.LIMITS + '{$match,resource="cpu"}'
_RESTARTED = metrics.RESTARTS + "{$match} > 0"
_JOB_PODS = metrics.POD_OWNER + '{$match,owner_kind="Job"}'
_RAN = f"count_over_time({_JOB_PODS}[{_LAST_RUNS}])"
_FINISHED = f'kube_pod_status_phase{{$match,phase="Succeeded"}} > 0 or ({_RAN} unless {_JOB_PODS})'
# A native sidecar runs in a pod that kube-state-metrics knows, but is not among that pod's containers.
_SIDECARS = (
    f"({metrics.WORKING_SET}{{$match,{queries.CONTAINERS}}} and on (namespace,pod) {metrics.RESTARTS}{{$match}})"
    f" unless on (namespace,pod,container) {metrics.RESTARTS}{{$match}}"
)
_METRICS = (
    _ExpectedMetric(metrics.CPU_USAGE, "fail"),
    _ExpectedMetric(metrics.WORKING_SET, "fail"),
    _ExpectedMetric(metrics.RSS),
    _ExpectedMetric(metrics.CFS_PERIODS, expected_with=_CPU_LIMITED),
    _ExpectedMetric(metrics.CFS_THROTTLED, expected_with=_CPU_LIMITED),
    _ExpectedMetric(metrics.POD_OWNER),
    _ExpectedMetric(metrics.REPLICA_SET_OWNER, expected_with=metrics.POD_OWNER + '{$match,owner_kind="ReplicaSet"}'),
    _ExpectedMetric(metrics.JOB_OWNER, expected_with=_RAN),
    _ExpectedMetric(metrics.LIMITS, expected_with=metrics.CFS_PERIODS + "{$match}"),
    _ExpectedMetric(metrics.RESTARTS),
    _ExpectedMetric(metrics.LAST_TERMINATED_REASON, expected_with=_RESTARTED),
    _ExpectedMetric(metrics.TERMINATED_REASON, expected_with=_FINISHED),
    _ExpectedMetric(metrics.for_sidecars(metrics.RESTARTS), expected_with=_SIDECARS),
    _ExpectedMetric(
        metrics.for_sidecars(metrics.LAST_TERMINATED_REASON), expected_with=metrics.for_sidecars(_RESTARTED)
    ),
)
# Many clusters lack these, so their absence is no warning.
_EXTRAS = (metrics.OOM_EVENTS, metrics.HIGH_WATER, metrics.CPU_WAITING)
_READINESS = (metrics.POD_READY, metrics.CONTAINER_READY)  # either will do


class _SeriesCounter:
    """Counts series. In an expression, `$match` picks the cluster and its namespaces, and `$selector` the cluster."""

    def __init__(self, client: Prometheus, selector: Labels, scope: Sequence[str], at: int) -> None:
        self._client, self._at, self._clusters = client, at, ClusterLabels(str(client), selector)
        self._match = queries.matchers(selector, scope) or 'namespace!=""'
        self._selector = queries.matchers(selector) or 'job=~".*"'

    def series(self, expression: str) -> int:
        rows = self._client.instant(f"count by ({','.join(CLUSTER_LABELS)}) ({self._fill(expression)})", self._at)
        self._clusters.check([each.labels for each in rows])
        return sum(int(each.samples.values[-1]) for each in rows)

    def lately(self, metric: str, matchers: str = "") -> int:
        containers = f",{queries.CONTAINERS}" if metric in metrics.CADVISOR else ""
        span = _LAST_RUNS if metric in _OF_JOBS else _LATELY
        return self.series(f"count_over_time({metric}{{$match{containers}{matchers}}}[{span}])")

    def has_any(self, selector: str) -> bool:
        """The store's series about itself may carry another cluster's label, which is no fault."""
        return bool(self._client.instant(f"count(count_over_time({self._fill(selector)}[{_LATELY}]))", self._at))

    def _fill(self, expression: str) -> str:
        return Template(expression).substitute(match=self._match, selector=self._selector)


def check_metrics(client: Prometheus, selector: Labels, scope: Sequence[str], at: int) -> Iterator[Diagnosis]:
    counter = _SeriesCounter(client, selector, scope, at)
    # The first goes alone, so that a wrong address or token costs one request.
    first, *others = [metric.name for metric in _METRICS] + [*_EXTRAS, *_READINESS]
    counts = {first: counter.lately(first)}
    yield Diagnosis("ok", "Prometheus", Reason(Code.CHECKUP, "answers", address=client.address))
    counts.update(zip(others, in_parallel(counter.lately, others, CONCURRENT_QUERIES), strict=True))

    missing, unseen = [], []
    for metric in _METRICS:
        if found := counts[metric.name]:
            yield Diagnosis("ok", "metric", Reason(Code.CHECKUP, "metric", metric=metric.name, series=found))
        elif metric.expected_with and not counter.series(metric.expected_with):
            unseen.append(metric.name)
            yield Diagnosis("ok", "metric", Reason(Code.CHECKUP, "metric-not-expected", metric=metric.name))
        else:
            missing.append(metric.name)
            absent = Reason(Code.CHECKUP, "metric-absent", metric=metric.name, has_selector=bool(selector))
            yield Diagnosis(metric.if_absent, "metric", absent)
    if not any(counts[name] for name in _READINESS):
        missing.append(metrics.POD_READY)
        absent = Reason(Code.CHECKUP, "metric-absent", metric=metrics.POD_READY, has_selector=bool(selector))
        yield Diagnosis("warn", "metric", absent)
    merges_runs = 0 < counts[metrics.WORKING_SET] == counter.lately(metrics.WORKING_SET, ',id="",name=""')
    if merges_runs:
        yield Diagnosis("warn", "metric", Reason(Code.CHECKUP, "merged-runs"))
    absent_extras = [name for name in _EXTRAS if not counts[name]]
    yield Diagnosis("ok", "extras", Reason(Code.CHECKUP, "extras", absent=absent_extras))
    yield from check_stack(counter.has_any, missing, [*unseen, *absent_extras], merges_runs)
