"""Signs that a container used less than it needed: it waited for a CPU, or none of its pods was Ready."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bot.model.cluster import metrics
from bot.model.cluster.usage import CPU_STEP, CpuWaiting, Floats
from bot.model.units import HOUR, steps_to_cover
from bot.observe.metrics import queries
from bot.observe.metrics.batch import NamespaceBatch, TrackedContainer, UsageFields
from bot.observe.metrics.cpu import alive_steps
from bot.observe.metrics.store.splitting import PodSelection
from bot.observe.metrics.store.tracks import SeriesKey, Track, Tracks
from bot.observe.metrics.window import Window


def cpu_waiting(batch: NamespaceBatch) -> UsageFields:
    """For containers with a CPU request, which can be cut or may have been."""
    subjects = [subject for subject in batch if subject.usage.cpu and _requests_cpu(subject)]
    asked = subjects if metrics.CPU_WAITING in batch.store.collected else []
    fresh = batch.extend(queries.CPU_WAITING, asked, lambda earlier: earlier.cpu_waiting is not None)
    return {
        subject: {"cpu_waiting": _fold_waiting(fresh.get(subject, {}), subject.earlier.cpu_waiting, batch.window)}
        for subject in subjects
    }


def _requests_cpu(subject: TrackedContainer) -> bool:
    running = (live.pod.resources.get(subject.container.name) for live in subject.live_pods)
    return any(block and block.defaulted().cpu_request for block in (subject.container.resources, *running))


def _fold_waiting(fresh: Tracks, earlier: CpuWaiting | None, window: Window) -> CpuWaiting | None:
    runs_by_pod: dict[str, list[Floats]] = defaultdict(list)
    for key, track in sorted(fresh.items()):
        runs_by_pod[key.pod].append(by_hour(track, window))
    worst = by_hour(None, window)
    for runs in runs_by_pod.values():  # a pod's runs follow each other, so their waits in one hour add up
        np.fmax(worst, np.where(np.isnan(runs).all(axis=0), np.nan, np.nansum(runs, axis=0)), out=worst)
    if earlier:
        stored = Track.from_start(earlier.start, HOUR, earlier.worst)
        worst = np.where(np.isnan(worst), by_hour(stored, window), worst)
    return None if np.isnan(worst).all() else CpuWaiting(window.start, worst)


def by_hour(track: Track | None, window: Window) -> Floats:
    """One entry for each hour of the window."""
    hours = np.full(steps_to_cover(window.at - window.start, HOUR), np.nan, np.float32)
    if track and (inside := track.after(window.start)):
        offset = inside.first - 1 - window.start // HOUR
        hours[offset : offset + len(inside.values)] = inside.values[: max(0, len(hours) - offset)]
    return hours


def readiness(batch: NamespaceBatch) -> UsageFields:
    """Not for CronJobs, whose pods need no probe and turn unready as they end."""
    subjects = [subject for subject in batch if subject.usage.running_seconds and subject.workload.id.kind != "CronJob"]
    query = queries.POD_READY if metrics.POD_READY in batch.store.collected else queries.CONTAINER_READY
    asked = subjects if {metrics.POD_READY, metrics.CONTAINER_READY} & batch.store.collected else []
    window = batch.window
    always_ready = {subject for subject in asked if _is_ready_since(window.start, subject)}
    unread = [subject for subject in asked if subject.earlier.unready_seconds is None and subject not in always_ready]
    always_ready.update(_ready_by_their_controllers(batch, unread))
    in_doubt = [subject for subject in asked if subject not in always_ready]
    fresh = batch.extend(query, in_doubt, lambda earlier: earlier.unready_seconds is not None)
    fields: dict[TrackedContainer, dict[str, object]] = {subject: {"unready_seconds": 0} for subject in always_ready}
    for subject in (subject for subject in subjects if subject not in always_ready):
        if not fresh.get(subject) and subject.earlier.unready_seconds is None:
            continue
        ready = by_hour(None, window)  # the share of each hour for which the best pod was Ready
        for track in fresh.get(subject, {}).values():
            np.fmax(ready, by_hour(track, window), out=ready)
        for start, share in subject.earlier.unready_hours:
            if start >= window.start and np.isnan(ready[(start - window.start) // HOUR]):
                ready[(start - window.start) // HOUR] = 1 - share
        alive = alive_steps(subject.usage, subject.live_pods, window)
        unready = np.nan_to_num(1 - ready).clip(0, 1).astype(np.float64).round(3)
        seconds = CPU_STEP * float(np.repeat(unready, HOUR // CPU_STEP)[: len(alive)][alive].sum())
        hours = tuple((window.start + hour * HOUR, float(unready[hour])) for hour in np.flatnonzero(unready).tolist())
        fields[subject] = {"unready_seconds": round(seconds), "unready_hours": hours}
    return fields


def _is_ready_since(moment: int, subject: TrackedContainer) -> bool:
    return any(live.pod.ready_since is not None and live.pod.ready_since <= moment for live in subject.live_pods)


def _ready_by_their_controllers(batch: NamespaceBatch, subjects: list[TrackedContainer]) -> Iterator[TrackedContainer]:
    """Those that counted a Ready pod at every scrape. That is one series to scan, however many pods there were."""
    for kind, metric in metrics.READY_PODS.items():
        own = [subject for subject in subjects if subject.workload.id.kind == kind and subject.usage.runs]
        if not own or metric not in batch.store.collected:
            continue
        scope = PodSelection(tuple(sorted({subject.workload.id.namespace for subject in own})), len(own))
        fewest = batch.reader.tracks(queries.fewest_ready(kind), scope, batch.window.start, batch.window.at)
        for subject in own:
            track = fewest.get(SeriesKey(subject.workload.id.namespace, name=subject.workload.id.name))
            spans_its_runs = track and track.start < subject.usage.runs[0].first and track.end >= batch.window.at
            if track and spans_its_runs and (track.values >= 1).all():
                yield subject
