"""The name of every metric that podtailor reads. docs/metrics.md says what each is for."""

from collections.abc import Mapping

from bot.model.quantity import Resource

# From the kubelet's cAdvisor.
CPU_USAGE = "container_cpu_usage_seconds_total"
WORKING_SET = "container_memory_working_set_bytes"
RSS = "container_memory_rss"
CFS_PERIODS = "container_cpu_cfs_periods_total"
CFS_THROTTLED = "container_cpu_cfs_throttled_periods_total"
OOM_EVENTS = "container_oom_events_total"
HIGH_WATER = "container_memory_max_usage_bytes"
CACHE = "container_memory_cache"
CPU_WAITING = "container_pressure_cpu_waiting_seconds_total"
CADVISOR = frozenset(
    {CPU_USAGE, WORKING_SET, RSS, CFS_PERIODS, CFS_THROTTLED, OOM_EVENTS, HIGH_WATER, CACHE, CPU_WAITING}
)
USAGE: Mapping[Resource, str] = {"cpu": CPU_USAGE, "memory": WORKING_SET}

# From kube-state-metrics.
POD_OWNER = "kube_pod_owner"
REPLICA_SET_OWNER = "kube_replicaset_owner"
JOB_OWNER = "kube_job_owner"
POD_STATUS_REASON = "kube_pod_status_reason"
POD_READY = "kube_pod_status_ready"
CONTAINER_READY = "kube_pod_container_status_ready"
LIMITS = "kube_pod_container_resource_limits"
RESTARTS = "kube_pod_container_status_restarts_total"
LAST_TERMINATED_REASON = "kube_pod_container_status_last_terminated_reason"
TERMINATED_REASON = "kube_pod_container_status_terminated_reason"
# A controller's count of its Ready pods, by kind. The label with its name is the kind in lower case.
READY_PODS: Mapping[str, str] = {
    "Deployment": "kube_deployment_status_replicas_available",
    "StatefulSet": "kube_statefulset_status_replicas_ready",
    "DaemonSet": "kube_daemonset_status_number_ready",
}

# From applications. Any of these shows which runtime a container runs.
RUNTIMES: Mapping[str, tuple[str, ...]] = {
    "JVM": ("jvm_memory_used_bytes", "jvm_memory_bytes_used"),
    "Node": ("nodejs_heap_size_total_bytes",),
    ".NET": ("dotnet_total_memory_bytes", "process_runtime_dotnet_gc_heap_size_bytes"),
}

# From OpenCost or Kubecost.
CORE_HOUR_PRICE = "node_cpu_hourly_cost"
GIB_HOUR_PRICE = "node_ram_hourly_cost"


def for_sidecars(text: str) -> str:
    """A metric's name, or a query, for native sidecars: kube-state-metrics reports them as init containers."""
    return text.replace("kube_pod_container_", "kube_pod_init_container_")
