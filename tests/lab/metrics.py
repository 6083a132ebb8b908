"""A workload's cAdvisor and kube-state-metrics series, labelled as kube-prometheus-stack labels them.

tests/node/test_lab_shapes.py holds them to what a real kubelet reports.
"""

import functools
import itertools

import numpy as np
from kubernetes.utils import parse_quantity

from tests.lab.timeline import CLOCKS, GIB, MIB, MINUTE, Series
from tests.lab.workloads import NODES, runtime_id, sample, terminations

KSM = {"job": "kube-state-metrics", "instance": "10.244.0.9:8080", "service": "kube-state-metrics", "endpoint": "http"}
KSM_PHASE_MS = 17_000
PERIODS_PER_SECOND = 10
WAITING_WHEN_THROTTLED = 0.7  # seconds a second, with every period throttled
FINISHED_POD_KEPT = 10 * MINUTE

CPU = "container_cpu_usage_seconds_total"
WORKING_SET = "container_memory_working_set_bytes"
RSS = "container_memory_rss"
CACHE = "container_memory_cache"
HIGH_WATER = "container_memory_max_usage_bytes"
OOM_EVENTS = "container_oom_events_total"
WAITING = "container_pressure_cpu_waiting_seconds_total"
PERIODS = "container_cpu_cfs_periods_total"
THROTTLED = "container_cpu_cfs_throttled_periods_total"
READY_PODS = {
    "Deployment": "kube_deployment_status_replicas_available",
    "StatefulSet": "kube_statefulset_status_replicas_ready",
    "DaemonSet": "kube_daemonset_status_number_ready",
}

PAUSE_IMAGE = "registry.invalid/pause:3.10"
PAUSE_BYTES = 220 * 1024
PAUSE = {CPU: 0, WORKING_SET: PAUSE_BYTES, RSS: 0, CACHE: 0, HIGH_WATER: 4 * MIB, OOM_EVENTS: 0, WAITING: 0}


def kubelet_labels(node):
    target = {"job": "kubelet", "metrics_path": "/metrics/cadvisor", "endpoint": "https-metrics", "service": "kubelet"}
    return target | {"node": f"node-{node}", "instance": f"10.0.0.{node + 10}:10250"}


def node_series(timeline):
    for node in range(NODES):
        yield Series("machine_cpu_cores", kubelet_labels(node), timeline.span(), 64.0)
        yield Series("machine_memory_bytes", kubelet_labels(node), timeline.span(), 256.0 * GIB)


def workload_series(workload, timeline):
    owners, ready_pods = {}, np.zeros(timeline.total)
    for pod in workload.pods:
        if span := timeline.span(pod.start, pod.stop):
            state = StateSeries(workload, pod, timeline, span)
            yield from state
            yield from CadvisorSeries(workload, pod, timeline, span)
            owners.setdefault(pod.owner, []).append(state.span)
            ready_pods[state.span.start : state.span.stop] += state.is_ready
    if owners and workload.kind in READY_PODS:
        span = range(min(span.start for spans in owners.values() for span in spans), timeline.total)
        labels = KSM | {"namespace": workload.namespace, workload.kind.lower(): workload.name}
        yield Series(READY_PODS[workload.kind], labels, span, ready_pods[span.start :], KSM_PHASE_MS)
    if workload.pod_owner_kind == workload.kind:
        return
    metric, label = {"ReplicaSet": ("replicaset", "replicaset"), "Job": ("job", "job_name")}[workload.pod_owner_kind]
    for name, spans in owners.items():
        stop = max(span.stop for span in spans) if metric == "job" else timeline.total  # old ReplicaSets are kept
        labels = KSM | {"namespace": workload.namespace, label: name} | owned_by(workload.kind, workload.name)
        yield Series(f"kube_{metric}_owner", labels, range(min(span.start for span in spans), stop), 1.0, KSM_PHASE_MS)


def owned_by(kind, name):
    return {"owner_kind": kind, "owner_name": name, "owner_is_controller": "true"}


def restarts_in(span, container, pod, timeline):
    """The scrape of `span` that first shows each restart, and each one's reason."""
    ends = terminations(container, pod, timeline.start + span.stop * timeline.scrape)
    return [max(0, timeline.index(time) - span.start) for time, _ in ends], [reason for _, reason in ends]


class StateSeries:
    """What kube-state-metrics says of one pod. A Job's pod is still listed for a while after its `life`."""

    def __init__(self, workload, pod, timeline, life):
        self.workload, self.pod, self.timeline, self.life = workload, pod, timeline, life
        finishes = workload.pod_owner_kind == "Job" and pod.stop
        self.span = timeline.span(pod.start, pod.stop + FINISHED_POD_KEPT) if finishes else life
        self.is_running = np.arange(len(self.span)) < len(life)
        self.is_ready = np.all([self.ready(container) for container in pod.containers], axis=0)

    def __iter__(self):
        yield self.series("kube_pod_owner", 1.0, **owned_by(self.workload.pod_owner_kind, self.pod.owner))
        has_failed = any(container.exit_reason != "Completed" for container in self.pod.containers)
        yield self.series("kube_pod_status_phase", self.is_running, phase="Running")
        yield self.series("kube_pod_status_phase", ~self.is_running, phase="Failed" if has_failed else "Succeeded")
        yield self.series("kube_pod_status_ready", self.is_ready, condition="true")
        yield self.series("kube_pod_status_ready", ~self.is_ready, condition="false")
        for container in self.pod.containers:
            yield from self.container_series(container)

    def series(self, name, values, **labels):
        identity = {"namespace": self.workload.namespace, "pod": self.pod.name, "uid": self.pod.uid}
        if np.min(values) == np.max(values):
            values = float(np.min(values))
        return Series(name, KSM | identity | labels, self.span, values * 1.0, KSM_PHASE_MS)

    def ready(self, container):
        ready = self.is_running.copy()
        ready[: len(self.life)] = sample(container.ready, self.timeline, self.life)
        return ready

    def container_series(self, container):
        prefix = "kube_pod_init_container" if container.role in ("init", "sidecar") else "kube_pod_container"
        series = functools.partial(self.series, container=container.name)
        image = container.image_status
        yield series(f"{prefix}_info", 1.0, image=image["image"], image_id=image["imageID"], image_spec=container.image)
        for block, amounts in (("requests", container.limits | container.requests), ("limits", container.limits)):
            for resource, amount in amounts.items():
                unit = "core" if resource == "cpu" else "byte"
                labels = {"node": f"node-{self.pod.node}", "resource": resource, "unit": unit}
                yield series(f"{prefix}_resource_{block}", float(parse_quantity(amount)), **labels)
        yield series(f"{prefix}_status_ready", self.ready(container))
        if container.role == "init":
            yield series(f"{prefix}_status_restarts_total", 0.0)
            yield series(f"{prefix}_status_terminated_reason", 1.0, reason="Completed")
            return
        offsets, reasons = restarts_in(self.life, container, self.pod, self.timeline)
        restarts = np.searchsorted(offsets, np.arange(len(self.span)), side="right") if offsets else 0
        yield series(f"{prefix}_status_restarts_total", restarts)
        for reason in sorted(set(reasons) - {""}):
            is_last = np.array([np.nan, *(1.0 if each == reason else np.nan for each in reasons)])
            yield series(f"{prefix}_status_last_terminated_reason", is_last[restarts], reason=reason)
        if self.span != self.life:
            has_ended = np.where(self.is_running, np.nan, 1.0)
            yield series(f"{prefix}_status_terminated_reason", has_ended, reason=container.exit_reason)


class CadvisorSeries:
    """One pod's rows: its own cgroup, its pause container, and each run of each container.

    No series is marked stale, so a dead run answers instant queries for five more minutes, beside its successor.
    A *usage* holds, by metric and for each scrape: a gauge's value, a counter's rate, the peak, or the OOM events.
    """

    def __init__(self, workload, pod, timeline, span):
        self.pod, self.timeline, self.span = pod, timeline, span
        where = {"namespace": workload.namespace, "pod": pod.name, "id": f"/kubepods/burstable/pod{pod.uid}"}
        self.labels = where | kubelet_labels(pod.node)
        self.phase_ms = 5_000 + pod.node * 11_000
        self.sample = functools.partial(sample, timeline=timeline, span=span)

    def __iter__(self):
        running = [container for container in self.pod.containers if container.role != "init"]
        usages = [self.usage(container) for container in running]
        whole_life = [slice(0, len(self.span))]
        pod_usage = self.pod_usage(running, usages)
        yield from self.row(self.labels, pod_usage, whole_life, clock_of(runtime_id(self.pod, "", "pod")))
        pause = self.container_labels(runtime_id(self.pod, "", "pause"), PAUSE_IMAGE)
        missed = np.isnan(pod_usage[WORKING_SET])
        for name, value in PAUSE.items():  # a node's pause rows share a clock, so that they are encoded once
            values = np.where(missed, np.nan, value) if missed.any() else float(value)
            yield self.series(name, pause, self.span, values, clock=self.pod.node)
        for container, usage in zip(running, usages, strict=True):
            offsets, _ = restarts_in(self.span, container, self.pod, self.timeline)
            lives = list(itertools.starmap(slice, itertools.pairwise(sorted({0, *offsets, len(self.span)}))))
            for run, group in enumerate([lives] if container.keeps_series else [[life] for life in lives]):
                name = runtime_id(self.pod, container.name, run)
                labels = self.container_labels(name, container.runtime_image) | {"container": container.name}
                yield from self.row(labels, usage, group, clock_of(name))

    def container_labels(self, name, image):
        return self.labels | {"image": image, "name": name, "id": f"{self.labels['id']}/{name}"}

    def events(self, times):
        """How many of `times` each scrape is the first to follow."""
        scrapes = np.array([self.timeline.index(time) - self.span.start for time in times], dtype=int)
        return np.bincount(scrapes[(scrapes >= 0) & (scrapes < len(self.span))], minlength=len(self.span))

    def usage(self, container):
        memory = self.sample(container.memory)
        rss = memory if container.rss is None else self.sample(container.rss)
        cache = np.maximum(memory - rss, 0) if container.cache is None else self.sample(container.cache)
        child_kills = self.events(container.child_kills)
        peaks = np.fmax(np.fmax(memory, rss + cache), self.sample(container.spikes))
        usage = {
            CPU: self.sample(container.cpu),
            WORKING_SET: memory,
            RSS: rss,
            CACHE: cache,
            HIGH_WATER: np.fmax(peaks, (child_kills > 0) * memory_limit(container)),
            OOM_EVENTS: child_kills,  # a kill that ends the container takes its counter with it
            WAITING: self.sample(container.waiting),
        }
        if "cpu" in container.limits:
            throttled = self.sample(container.throttled)
            usage |= {PERIODS: self.sample(PERIODS_PER_SECOND), THROTTLED: throttled * PERIODS_PER_SECOND}
            usage[WAITING] = usage[WAITING] + throttled * WAITING_WHEN_THROTTLED
        return usage

    def pod_usage(self, containers, usages):
        """The pod's mark alone shows the spike that killed a container. It has a CPU quota only if each of them has."""
        shared = [name for name in usages[0] if all(name in usage for usage in usages)]
        total = {name: sum(usage[name] for usage in usages) for name in shared}
        for name in {PERIODS, THROTTLED} & set(shared):
            total[name] = np.max([usage[name] for usage in usages], axis=0)
        peaks = 0
        for container, usage in zip(containers, usages, strict=True):
            is_killed = self.events(container.oom_kills) > 0
            is_killed[-1] |= container.exit_reason == "OOMKilled"
            peaks = peaks + np.fmax(usage[HIGH_WATER], is_killed * memory_limit(container))
        working_set = total[WORKING_SET] + PAUSE_BYTES
        return total | {WORKING_SET: working_set, HIGH_WATER: np.fmax(peaks, working_set), OOM_EVENTS: self.events(())}

    def row(self, labels, usage, lives, clock):
        """Counters and the mark start again with each of `lives`."""
        whole = slice(lives[0].start, lives[-1].stop)
        missed = np.isnan(usage[WORKING_SET][whole])
        stamps = self.timeline.stamps_ms(self.span, self.phase_ms, clock)
        seconds = np.diff(stamps, prepend=stamps[0] - self.timeline.scrape * 1000) / 1000
        for name, values in usage.items():
            if name == HIGH_WATER:
                runs = [np.fmax.accumulate(values[life]) for life in lives]
            elif name == OOM_EVENTS:
                runs = [np.cumsum(values[life]) for life in lives]
            elif name.endswith("_total"):
                runs = [np.round(np.nancumsum(values[life] * seconds[life]), 6) for life in lives]
            else:
                runs = [values[whole]]
            yield self.series(name, labels, self.span[whole], np.where(missed, np.nan, np.concatenate(runs)), clock)

    def series(self, name, labels, span, values, clock):
        return Series(name, labels | ({"cpu": "total"} if name == CPU else {}), span, values, self.phase_ms, clock)


def clock_of(name):
    return int(name, 16) % CLOCKS


def memory_limit(container):
    return float(parse_quantity(container.limits.get("memory", "0")))
