"""All that sizing may know about a workload, and about the CPU or the memory of one of its containers."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from bot.model.cluster.snapshot import (
    Ceilings,
    Container,
    Heap,
    Namespace,
    Snapshot,
    StoreCeiling,
    Vpa,
    VpaContainer,
    Workload,
)
from bot.model.plan.decision import Bound, Evidence
from bot.model.plan.history import WorkloadHistory
from bot.model.plan.location import Location
from bot.model.plan.policy import FLOORS, Policy, ResourcePolicy
from bot.model.quantity import RESOURCES, Resource
from bot.model.reasons import Amount, Hold, Reason
from bot.model.resources import LIMIT, REQUEST, Field, Resources
from bot.model.units import MINUTE
from bot.model.workload import ContainerId
from bot.sizing.cluster.pod import admitted, qos_class
from bot.sizing.usage.ceilings import heaps_of, stores_of
from bot.sizing.usage.evidence import weigh
from bot.sizing.usage.load import was_scaled

SETTLED = 15 * MINUTE  # by this age a pod has started, passed its probes and been scraped
_ROUNDING = 0.05  # the kubelet reads CPU back from the cgroup, which stores it coarsely
_UNRELIABLE_VPA = frozenset({"NoPodsMatched", "ConfigUnsupported", "FetchingHistory", "LowConfidence"})


class Pair(NamedTuple):
    """The request and the limit of one resource as the pod gets them, defaults included."""

    request: int | None
    limit: int | None

    @classmethod
    def of(cls, block: Resources, resource: Resource) -> "Pair":
        return cls(block[REQUEST[resource]], block[LIMIT[resource]])

    def at(self, field: Field) -> int | None:
        return self.request if field.side == "requests" else self.limit

    def cuts_request(self, before: "Pair") -> bool:
        return (self.request or 0) < (before.request or 0)

    def cuts_limit(self, before: "Pair") -> bool:
        """Adding a limit is a cut too."""
        return self.limit is not None and (before.limit is None or self.limit < before.limit)

    def raises_limit(self, before: "Pair") -> bool:
        """Removing a limit is no raise: it reserves nothing."""
        return self.limit is not None and before.limit is not None and self.limit > before.limit

    def cuts(self, before: "Pair") -> bool:
        return self.cuts_request(before) or self.cuts_limit(before)

    def raises(self, before: "Pair") -> bool:
        return before.cuts_request(self) or self.raises_limit(before)


@dataclass(frozen=True, eq=False)
class WorkloadFacts:
    workload: Workload
    snapshot: Snapshot
    policy: Policy
    location: Location | Hold
    history: WorkloadHistory
    now: int
    unprovable: Mapping[tuple[str, Field], Hold] = dataclasses.field(default_factory=dict)  # no edit of these passed

    @cached_property
    def namespace(self) -> Namespace:
        return self.snapshot.namespace_of(self.workload)

    @cached_property
    def pod(self) -> Mapping[str, Resources]:
        """Today's numbers as the pod gets them, by container."""
        return admitted(self.workload, {}, self.namespace)

    @cached_property
    def is_guaranteed(self) -> bool:
        return qos_class(self.pod.values()) == "Guaranteed"

    @cached_property
    def running(self) -> Mapping[str, Resources]:
        """The highest numbers that pods run, for each container whose pods do not all run the template's.

        Webhooks and in-place resizes cause that. A CronJob's pods may be from before its template changed.
        """
        differing = {}
        for name, template in self.pod.items() if self.workload.id.kind != "CronJob" else ():
            blocks = {pod.resources[name].defaulted() for pod in self.workload.pods if name in pod.resources}
            numbers = {field: _unlike(field, template[field], blocks) for field in Field}
            if others := {field: max(found, key=field.level) for field, found in numbers.items() if found}:
                differing[name] = template.updated(others)
        return differing

    @cached_property
    def vpa(self) -> Vpa | None:
        """The oldest VPA whose recommendation can be believed."""
        return next((vpa for vpa in self.workload.vpas if not vpa.conditions & _UNRELIABLE_VPA), None)

    @cached_property
    def resources(self) -> tuple["ResourceFacts", ...]:
        """CPU, then memory, of each app container and native sidecar. Other containers are counted and left alone."""
        found = []
        for container in self.workload.containers:
            if container.role in ("app", "sidecar"):
                block = self.pod[container.name]
                evidence = weigh(container, self.snapshot, block)
                for resource in RESOURCES:
                    policy, today = self.policy.containers[container.name][resource], Pair.of(block, resource)
                    found.append(ResourceFacts(self, container, resource, evidence, policy, today))
        return tuple(found)

    @cached_property
    def replicas(self) -> float:
        """Today's count where it is fixed. Where it moves, or the workload is off now, the window's average."""
        workload, histories = self.workload, (facts.container.usage.cpu for facts in self.resources)
        is_fixed = (
            workload.id.kind != "CronJob" and not workload.hpa and not any(map(was_scaled, filter(None, histories)))
        )
        if is_fixed and workload.replicas:
            return workload.replicas
        measured = [facts.evidence.replicas for facts in self.resources if facts.evidence.replicas is not None]
        today = len(self.workload.pods) if self.workload.id.kind == "CronJob" else self.workload.replicas
        return max(measured, default=today)


def _unlike(field: Field, amount: int | None, blocks: Iterable[Resources]) -> list[int | None]:
    tolerance = _ROUNDING if field.resource == "cpu" else 0.001
    level = field.level(amount)
    return [block[field] for block in blocks if not math.isclose(field.level(block[field]), level, rel_tol=tolerance)]


@dataclass(frozen=True, eq=False)
class ResourceFacts:
    """The CPU or the memory of one container. Its last methods are how a guard words its bounds."""

    owner: WorkloadFacts
    container: Container
    resource: Resource
    evidence: Evidence
    policy: ResourcePolicy
    today: Pair

    @cached_property
    def id(self) -> ContainerId:
        return ContainerId(self.owner.workload.id, self.container.name)

    @property
    def name(self) -> str:
        return self.container.name

    @property
    def fields(self) -> tuple[Field, Field]:
        return REQUEST[self.resource], LIMIT[self.resource]

    @property
    def running_limit(self) -> int | None:
        """The highest that its pods run. It is today's, unless a webhook or a resize has changed it."""
        running = self.owner.running.get(self.name)
        return running[LIMIT[self.resource]] if running else self.today.limit

    @property
    def heaps(self) -> list[Heap]:
        return list(dict.fromkeys(heap for one in self._ceilings_in_git for heap in heaps_of(self.container, one)))

    @property
    def stores(self) -> list[StoreCeiling]:
        return list(dict.fromkeys(store for one in self._ceilings_in_git for store in stores_of(self.container, one)))

    @property
    def _ceilings_in_git(self) -> tuple[Ceilings, ...]:
        location = self.owner.location
        return (location.ceilings if isinstance(location, Location) else {}).get(self.name, (Ceilings(),))

    @property
    def is_opted_out(self) -> bool:
        return self.owner.policy.containers[self.name].ignored

    @property
    def vpa(self) -> VpaContainer | None:
        return self.owner.vpa.containers.get(self.name) if self.owner.vpa else None

    @property
    def resident_peak(self) -> int | None:
        """The most that cannot have been page cache. RSS leaves out shared memory, such as PostgreSQL's buffers."""
        rss, peak = self.evidence.rss_peak, self.evidence.memory_peak
        shared = [found.size for found in self.stores if found.is_shared_memory]
        sizes = [size for size in shared if isinstance(size, int)]
        if rss is None or sizes != shared:
            return None
        return min(rss + max(sizes), peak or rss) if sizes else rss

    @cached_property
    def cpu_pool(self) -> tuple["ResourceFacts", ...]:
        """It, and the containers of its pod whose CPU request is the same value in Git.

        The kernel shares CPU out by pod first. So three that use 300m, 400m and 800m all get that on a full node with
        a request of 500m each. That needs their limits to stay, and all to be measured.
        """
        location, owner = self.owner.location, self.owner
        readers = location.shared_with.get((self.name, Field.CPU_REQUEST), ()) if isinstance(location, Location) else ()
        if self.resource != "cpu" or not readers or owner.is_guaranteed:
            return (self,)
        pool = [other for other in owner.resources if other.resource == "cpu" and other.id in (self.id, *readers)]
        is_alike = all(other.is_measured and other.policy == self.policy for other in pool)
        return tuple(pool) if is_alike else (self,)

    @property
    def is_measured(self) -> bool:
        """A kill counts: it shows that memory reached the limit."""
        if self.resource == "cpu":
            return self.evidence.cpu_peak is not None
        return bool(self.evidence.memory_peak or self.evidence.killed_at)

    @property
    def can_be_sized(self) -> bool:
        """VPA's target serves only where there is no Prometheus."""
        has_target = self.vpa is not None and bool(self.vpa.target.get(self.resource))
        return self.is_measured or (has_target and not self.owner.snapshot.has_prometheus)

    @property
    def is_under_chosen_floor(self) -> bool:
        """A floor that the user chose is worth a restart. The default one only bounds a change."""
        return self.policy.min > max(self.today.request or 0, FLOORS[self.resource])

    def amount(self, value: float | None) -> Amount:
        return Amount(self.resource, value)

    def floor(self, field: Field, reason: Reason, at: int | None = None) -> Bound:
        """The field falls no lower than `at`, and by default not at all. A floor never causes a raise."""
        today = field.level(self.today.at(field))
        return Bound(self.id, field, reason, floor=today if at is None else min(at, today))

    def floors(self, reason: Reason, at: int | None = None) -> list[Bound]:
        return [self.floor(field, reason, at) for field in self.fields]

    def ceiling(self, field: Field, reason: Reason, at: int) -> Bound:
        """A ceiling never causes a cut."""
        return Bound(self.id, field, reason, ceiling=max(at, field.level(self.today.at(field))))

    def pin(self, field: Field, reason: Reason) -> Bound:
        today = field.level(self.today.at(field))
        return Bound(self.id, field, reason, today, today)

    def pins(self, reason: Reason) -> list[Bound]:
        return [self.pin(field, reason) for field in self.fields]
