"""Queries that a reviewer can paste into Prometheus, each of which gives one figure of a pull request."""

import json
import re

from bot.model.cluster import metrics
from bot.model.cluster.snapshot import Container, Snapshot, Workload
from bot.model.units import HOUR
from bot.observe.metrics.queries import matchers
from bot.sizing.usage.evidence import SOME_THROTTLING, throttled_ratio

_SUFFIXES = {"StatefulSet": "[0-9]+", "DaemonSet": "[a-z0-9]{5}"}
_GENERATED = "[a-z0-9]+-[a-z0-9]{5}"  # a ReplicaSet's hash or a Job's time, then the pod's own letters
_LONGEST_BASE = 58  # Kubernetes cuts a generated name here, and adds five letters


def spot_checks(workload: Workload, container: Container, snapshot: Snapshot) -> dict[str, str]:
    """By what each shows. They are pinned to the snapshot's time, so they give the same figure on a later day."""
    if not container.usage.lives:
        return {}
    scope = matchers(snapshot.selector, [workload.id.namespace])
    match = f"{scope},pod=~{json.dumps(_pods(workload, container))},container={json.dumps(container.name)}"
    series, window, at = f"{{{match}}}", f"{snapshot.window // HOUR}h", snapshot.at
    queries = {
        "CPU p95 of the busiest pod, in cores": (
            f"quantile_over_time(0.95, max(rate({metrics.CPU_USAGE}{series}[5m]))[{window}:5m] @ {at})"
        ),
        "Memory peak, in MiB": f"max(max_over_time({metrics.WORKING_SET}{series}[{window}] @ {at})) / 2^20",
    }
    if (throttled_ratio(container.usage.cfs or ()) or 0) >= SOME_THROTTLING:
        throttled, periods = (
            f"sum(increase({metric}{series}[{window}] @ {at}))"
            for metric in (metrics.CFS_THROTTLED, metrics.CFS_PERIODS)
        )
        queries["Share of CPU periods throttled, under any limit"] = f"{throttled} / {periods}"
    if container.usage.oom_kills:
        reasons = f'{metrics.LAST_TERMINATED_REASON}{{{match},reason="OOMKilled"}}[{window}] @ {at}'
        killed = f"max by (pod) (max_over_time({reasons}))"
        restarts = f"max by (pod) (max_over_time({metrics.RESTARTS}{series}[{window}] @ {at})) and {killed}"
        queries["Restarts of each pod that was OOM-killed"] = (
            metrics.for_sidecars(restarts) if container.role == "sidecar" else restarts
        )
    return queries


def _pods(workload: Workload, container: Container) -> str:
    """A pattern for the usual names, and by name any measured pod that has another."""
    suffix = _SUFFIXES.get(workload.id.kind, _GENERATED)
    patterns = [f"{_literal(name)}-{suffix}" for name in filter(None, (workload.id.name, workload.primary))]
    for pod in sorted({life.pod for life in container.usage.lives}):
        if not re.fullmatch("|".join(patterns), pod):
            patterns.append(_cut_short(pod, workload.id.name) if len(pod) == _LONGEST_BASE + 5 else _literal(pod))
    return "|".join(patterns)


def _cut_short(pod: str, workload: str) -> str:
    """The cut may fall inside the hash or the time, which then runs into the pod's own letters."""
    stem = pod[: min(len(workload) + 1, _LONGEST_BASE)]
    stem = pod[:_LONGEST_BASE] if "-" in pod[len(stem) :] else stem
    return f"{_literal(stem)}[a-z0-9]{{{len(pod) - len(stem)}}}"


def _literal(name: str) -> str:
    return re.escape(name).replace(r"\-", "-")
