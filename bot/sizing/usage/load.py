"""Whether today's load is above what the window's percentiles show."""

import math
from typing import NamedTuple

import numpy as np

from bot.model.cluster.snapshot import Workload
from bot.model.cluster.usage import CPU_STEP, CpuHistory, Floats
from bot.model.units import DAY, HOUR
from bot.sizing.usage.series import in_rows, percentiles

NEW_LEVEL = 1.25  # times the usual level: less may just be the time of day
_STEPS_AN_HOUR = HOUR // CPU_STEP
_STEPS_A_DAY = DAY // CPU_STEP
_FEWEST_STEPS = 3  # one or two high steps are a start-up or a burst
_LONGEST_ROLLOUT = 6  # hours: a canary or a blue-green preview adds pods for a while, and no work
_ELASTIC_FALLS = 3  # a count that falls this often is scaled on a schedule, and will rise again


class FewerPods(NamedTuple):
    before: int
    now: int
    since: int
    level: float  # the p95 of one pod, in cores, had today's pods carried all the work


def risen_level(cpu: CpuHistory) -> float | None:
    """In cores: the level of the last hour, or of the busiest six hours of the last day, where that is new.

    Both end with its last sample, since a workload that is off for the night will wake to the load that it left.
    """
    until_last = cpu.busiest[: np.flatnonzero(~np.isnan(cpu.busiest))[-1] + 1]
    (usual,) = percentiles(cpu.busiest, 95)
    spans = until_last[-_STEPS_AN_HOUR:], until_last[-_STEPS_A_DAY:]
    levels = [percentiles(span, 75)[0] for span in spans if np.count_nonzero(~np.isnan(span)) >= 2 * _FEWEST_STEPS]
    level = max(levels, default=0)
    return level if level > NEW_LEVEL * usual else None


def fewer_pods(cpu: CpuHistory, workload: Workload) -> FewerPods | None:
    """Set where the replicas were lowered for good within the last week, so that each pod now gets more work."""
    most = workload.hpa.max_replicas if workload.hpa else workload.replicas
    if workload.id.kind in ("CronJob", "DaemonSet") or not most:
        return None
    counts = _hourly_counts(cpu)
    hours = np.flatnonzero(counts > 0)
    had_more = counts[hours] >= NEW_LEVEL * most
    falls = np.count_nonzero(had_more[:-1] & ~had_more[1:])
    if np.count_nonzero(had_more) <= _LONGEST_ROLLOUT or falls >= _ELASTIC_FALLS:
        return None
    hours_ago = len(counts) - 1 - int(hours[had_more][-1])
    if hours_ago * HOUR > 7 * DAY:
        return None
    (level,) = percentiles(np.where(cpu.pods > 0, cpu.total / most, math.nan), 95)
    since = cpu.start + len(cpu.busiest) * CPU_STEP - hours_ago * HOUR
    return FewerPods(int(np.median(counts[hours][had_more])), most, since, level)


def was_scaled(cpu: CpuHistory) -> bool:
    """Whether something changed the number of pods in the window, more often than a person would."""
    counts = _hourly_counts(cpu)
    since_first = counts[int((counts > 0).argmax()) :]
    return bool(np.count_nonzero(np.diff(since_first)) >= _ELASTIC_FALLS)


def _hourly_counts(cpu: CpuHistory) -> Floats:
    """The median, so that the extra pods of a rollout do not count."""
    counts: Floats = np.sort(np.fmax(in_rows(cpu.pods.astype(np.float32), _STEPS_AN_HOUR), 0), axis=1)
    return counts[:, _STEPS_AN_HOUR // 2 - 1]
