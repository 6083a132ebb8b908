"""What was decided for a workload, with the evidence. `sizing/decision.py` makes these, and nothing patches one."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

from bot.model.cluster.snapshot import Container, VpaContainer, Workload
from bot.model.plan.location import Location, Resizes
from bot.model.plan.policy import Policy
from bot.model.reasons import HELD_CURE, Hold, Reason
from bot.model.resources import Field, Resources
from bot.model.workload import ContainerId, WorkloadId

Status = Literal["proposed", "right-sized", "held", "ignored", "unknown"]
Band = Literal["none", "low", "unknown", "medium", "high"]
BANDS: tuple[Band, ...] = ("none", "low", "unknown", "medium", "high")  # rising
RiskKind = Literal["oom", "eviction", "throttle", "autoscaling"]
TRIVIAL = 0.05  # as a `Freed.worth`: about a dollar a month


class Urgency(IntEnum):
    """The order of the queue. All but a routine change are cures."""

    ROLLBACK = 0
    OOM_FIX = 1
    THROTTLING_FIX = 2
    ROUTINE = 3


class MeasuredTime(NamedTuple):
    hours: float = 0
    days: int = 0  # those with an hour or more
    span: float = 0  # in days, from the first of those to the last


@dataclass(frozen=True, slots=True)
class Evidence:
    """A container's history in figures: millicores and bytes. None means not measured."""

    first_seen: int | None = None
    replicas: float | None = None  # the window's average
    runs: int = 0  # pods seen
    cpu_days: float = 0  # from the first sample to the last
    cpu_time: MeasuredTime = MeasuredTime()  # noqa: RUF009
    cpu_until: int | None = None
    cpu_coverage: float | None = None  # the share of running time that has samples
    cpu_mean: float | None = None  # of one pod
    cpu_p95: float | None = None  # of the busiest pod, as is the peak
    cpu_peak: float | None = None
    cpu_startup: float | None = None
    cpu_daily_peaks: tuple[float | None, ...] = ()  # oldest first; the last day ends now
    memory_days: float = 0
    memory_time: MeasuredTime = MeasuredTime()  # noqa: RUF009
    memory_until: int | None = None
    memory_coverage: float | None = None
    memory_mean: int | None = None  # of one pod's hourly peaks
    memory_peak: int | None = None
    memory_peak_at: int | None = None
    memory_daily_peaks: tuple[float | None, ...] = ()
    rss_peak: int | None = None
    high_water: int | None = None  # the kernel's own peak, page cache included
    hidden_spike: int | None = None  # the same, where neither the working set nor page cache explains it
    leak_per_day: int | None = None  # set where memory climbs through every run
    throttled_ratio: float | None = None  # at today's CPU limit
    oom_kills: int | None = None  # in the whole window
    oom_kills_at_limit: int = 0  # those that today's memory limit would not have prevented
    killed_at: int | None = None  # the highest limit that it reached, whatever the scrapes saw
    restarts: int | None = None


@dataclass(frozen=True, slots=True)
class Bound:
    """One guard's limit on one number, as the pod gets it. It limits a change: today's number may always stay.

    Floor and ceiling are levels (`Field.level`), so a floor of infinity on a limit means that none may be added.
    """

    container: ContainerId
    field: Field
    reason: Reason  # a Hold is shown to the user; a plain Reason only names what set the number
    floor: float = 0
    ceiling: float = math.inf

    @property
    def is_pin(self) -> bool:
        return self.floor == self.ceiling

    def allows(self, amount: int | None) -> bool:
        return self.floor <= self.field.level(amount) <= self.ceiling


@dataclass(frozen=True, slots=True)
class Risk:
    band: Band
    replay: tuple[Reason, ...]  # what the window's history does against the new numbers
    inherited: bool = False  # the change does not add to it
    is_eased: bool = False  # and makes it smaller
    cause: Reason | None = None  # where one part of the replay alone sets the band


@dataclass(frozen=True, slots=True)
class Cure:
    urgency: Urgency
    harm: Reason  # such as "app had 5 OOM kills"
    hold: Hold | None  # None: the proposal cures it

    @property
    def as_hold(self) -> Hold | None:
        """It keeps the code and the remedy of what stops it, and leads with the harm."""
        return self.hold and Hold(self.hold.code, HELD_CURE, harm=self.harm, hold=self.hold)


@dataclass(frozen=True, slots=True)
class ContainerDecision:
    container: Container
    evidence: Evidence
    vpa: VpaContainer | None
    recommended: Resources | None  # from usage and policy alone; None for a container that is not sized
    guarded: Resources  # within its own bounds, before thresholds and shared values
    proposed: Resources | None  # None: left alone
    basis: Mapping[Field, Reason]  # what set each number
    risks: Mapping[RiskKind, Risk]  # with the numbers after the change
    running: Resources | None  # what its pods run, where that is not what the template says
    holds: tuple[Hold, ...]  # what stopped a part of the change
    notes: tuple[Reason, ...]

    @property
    def name(self) -> str:
        return self.container.name

    @property
    def current(self) -> Resources:
        return self.container.resources

    @property
    def after(self) -> Resources:
        return self.proposed or self.current


@dataclass(frozen=True, slots=True)
class Freed:
    """Requests given back over all pods. Negative where more is reserved."""

    millicores: int = 0
    bytes: int = 0

    def __add__(self, other: "Freed") -> "Freed":
        return Freed(self.millicores + other.millicores, self.bytes + other.bytes)

    def __sub__(self, other: "Freed") -> "Freed":
        return Freed(self.millicores - other.millicores, self.bytes - other.bytes)

    @property
    def worth(self) -> float:
        """In cores, for ranking: clouds price a core like about 8 GiB."""
        return self.millicores / 1000 + self.bytes / (8 << 30)


@dataclass(frozen=True, slots=True)
class Decision:
    workload: Workload
    policy: Policy
    location: Location | None
    status: Status
    reason: Reason  # a Hold where the status is held or unknown
    containers: tuple[ContainerDecision, ...]  # app containers and native sidecars
    bounds: tuple[Bound, ...]  # of the guards, on any numbers for these containers
    urgency: Urgency
    cures: tuple[Cure, ...]  # all that are due, the most urgent first
    strength: float  # the guarded change over the threshold for a restart: 1 or more is proposed
    replicas: float  # the window's average
    freed: Freed  # by the proposed change; by the guarded one where none is proposed
    freed_a_pod: Freed
    restart: Reason  # what merging does to the pods
    disruptive: bool
    has_downtime: bool  # no pod serves for a while
    # Set where a cure is due beside other changes, in it or in a workload that shares its values. This part goes
    # first, in a pull request of its own. Its status is not "proposed" where the cure leaves this workload alone.
    cure_alone: "Decision | None" = None
    has_common_numbers: bool = False  # the same as many others on its chart's defaults get, so that one edit serves all

    @property
    def id(self) -> WorkloadId:
        return self.workload.id

    @property
    def hold(self) -> Hold | None:
        return self.reason if isinstance(self.reason, Hold) else None

    @property
    def motive(self) -> Reason:
        """Why it is proposed, without the held cure that its reason leads with."""
        motive: Reason = self.reason.facts.get("motive", self.reason)
        return motive

    @property
    def is_cure(self) -> bool:
        return self.urgency != Urgency.ROUTINE

    @property
    def held_cures(self) -> list[Hold]:
        """They lead wherever the workload is shown."""
        return [hold for cure in self.cures if (hold := cure.as_hold)]

    @property
    def changed(self) -> list[ContainerDecision]:
        return [container for container in self.containers if container.proposed]

    @property
    def following_inits(self) -> dict[str, Resources]:
        """The new blocks of its init containers that read a changed value, and so change although not sized."""
        changes = ((container.name, container.current, container.after) for container in self.changed)
        following = self.location.following(changes) if self.location else {}
        return {
            init.name: init.resources.updated(amounts)
            for init in self.workload.containers
            if init.role == "init" and (amounts := following.get(ContainerId(self.id, init.name)))
        }

    @property
    def resizes(self) -> Resizes:
        return {ContainerId(self.id, container.name): container.after for container in self.changed}

    @property
    def risk(self) -> Band:
        """The worst risk that the change itself brings. A restart is never free of risk."""
        risks = [risk for container in self.changed for risk in container.risks.values()]
        bands: list[Band] = ["low" if risk.inherited else risk.band for risk in risks]
        is_unseen = any(container.evidence.first_seen is None for container in self.changed)
        if is_unseen and not self.is_cure:
            bands.append("unknown")
        if self.changed and (self.has_downtime or self.is_large_raise or self.is_unrendered):
            bands.append("medium")
        return max(bands, key=BANDS.index, default="none")

    @property
    def is_unrendered(self) -> bool:
        """Its block was matched by its numbers alone, so a person must check that it is this workload's."""
        return self.location is not None and not self.location.rendered

    @property
    def is_large_raise(self) -> bool:
        """A core or 8 GiB more for each pod, or four times that in all. The nodes may not have it free."""
        return -self.freed_a_pod.worth > 1 or -self.freed.worth > 4


def total_freed(decisions: Iterable[Decision]) -> Freed:
    return sum((decision.freed for decision in decisions), Freed())


def resizes_of(decisions: Iterable[Decision]) -> Resizes:
    return {container: block for decision in decisions for container, block in decision.resizes.items()}
