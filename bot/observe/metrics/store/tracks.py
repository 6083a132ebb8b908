"""A series on a fixed grid. Grids are counted from the Unix epoch, so that every run's points line up."""

import hashlib
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bot.model.cluster.usage import Floats
from bot.model.units import steps_to_cover
from bot.observe.metrics.store.replies import Samples

_LARGEST = 2.0**63


@dataclass(frozen=True, slots=True, eq=False)
class Track:
    """Entry i covers the step that ends at `(first + i) * step`. Gaps are NaN; the two ends never are."""

    first: int
    step: int
    values: Floats

    @classmethod
    def of(cls, samples: Samples, step: int, start: int, end: int, compact: bool = False) -> Self | None:
        """The samples after `start` and up to `end` that a usage figure can be: not NaN, infinite or negative."""
        values, dtype = samples.values, np.float32 if compact else np.float64
        if start < samples.first_time <= samples.last_time <= end:
            first, last = math.ceil(samples.first_time / step), math.ceil(samples.last_time / step)
            if (
                last - first + 1 == len(values)
                and values.item(values.argmin()) >= 0
                and values.item(values.argmax()) < _LARGEST
            ):
                return cls(first, step, values.astype(dtype))  # the usual case: no gap, and nothing to leave out
        times = samples.times()
        usable = (times > start) & (times <= end) & (values >= 0) & (values < _LARGEST)
        if not usable.any():
            return None
        slots = np.ceil(times[usable] / step).astype(np.int64)
        first = int(slots.min())
        dense: Floats = np.full(int(slots.max()) - first + 1, np.nan, dtype)
        dense[slots - first] = values[usable]
        return cls(first, step, dense)

    @classmethod
    def from_start(cls, start: int, step: int, values: Floats) -> Self:
        """Of an array that a snapshot stored, whose first step begins at `start`."""
        return cls(start // step + 1, step, values)

    @property
    def stop(self) -> int:
        return self.first + len(self.values)

    @property
    def start(self) -> int:
        """When its first step begins."""
        return (self.first - 1) * self.step

    @property
    def end(self) -> int:
        return (self.stop - 1) * self.step

    def peak(self, after: int, until: int) -> float:
        """The highest value between two moments, or 0."""
        return max((self.at(moment) or 0 for moment in range(until, after, -self.step)), default=0)

    def points(self) -> tuple[NDArray[np.int64], Floats]:
        """The end of each step that has a value, and the values."""
        present = np.flatnonzero(~np.isnan(self.values))
        return (present + self.first) * self.step, self.values[present]

    def items(self) -> list[tuple[int, float]]:
        return [(slot * self.step, value) for slot, value in enumerate(self.values.tolist(), self.first) if value >= 0]

    def at(self, moment: int) -> float | None:
        index = steps_to_cover(moment, self.step) - self.first
        return None if not 0 <= index < len(self.values) or np.isnan(self.values[index]) else float(self.values[index])

    def highest(self, other: "Track | None") -> "Track":
        if other is None:
            return self
        if other.stop == self.first:  # the next part of a split query
            return Track(other.first, self.step, np.concatenate((other.values, self.values)))
        first = min(self.first, other.first)
        values = np.full(max(self.stop, other.stop) - first, np.nan, self.values.dtype)
        values[self.first - first : self.stop - first] = self.values
        shared = values[other.first - first : other.stop - first]
        np.fmax(shared, other.values, out=shared)
        return Track(first, self.step, values)

    def after(self, moment: int) -> "Track | None":
        skipped = max(0, moment // self.step + 1 - self.first)
        if not skipped:
            return self
        present = np.flatnonzero(~np.isnan(self.values[skipped:]))
        index = skipped + int(present[0]) if len(present) else None
        return None if index is None else Track(self.first + index, self.step, self.values[index:])


class SeriesKey(NamedTuple):
    """The labels that tell a query's series apart. One that is not in the query's `key` is empty."""

    namespace: str = ""
    pod: str = ""
    container: str = ""
    id: str = ""  # the path of the run's cgroup
    name: str = ""  # the container runtime's name for the run, or a controller's own
    image: str = ""
    uid: str = ""  # the pod's
    reason: str = ""
    runtime: str = ""

    @property
    def run(self) -> str:
        """A short name for one run of the container. Snapshots store it."""
        return hashlib.blake2s((self.id or self.name).encode(), digest_size=5).hexdigest()


Tracks = dict[SeriesKey, Track]
NO_ID = SeriesKey().run  # of a series that may span several runs


def by_pod(tracks: Tracks) -> dict[str, Track]:
    """The highest of each pod's series: a dead run lingers beside its successor, and only one of them runs."""
    merged: dict[str, Track] = {}
    for key, track in sorted(tracks.items()):
        merged[key.pod] = track.highest(merged.get(key.pod))
    return merged


def without_second_scrape(tracks: Tracks) -> Tracks:
    """The kubelet's /metrics/resource repeats cAdvisor's usage with no id, name or image. It only fills gaps."""
    bare = [key for key in tracks if not (key.id or key.name or key.image)]
    if len(bare) in (0, len(tracks)):
        return tracks
    kept = {key: track for key, track in tracks.items() if key.id or key.name or key.image}
    labelled = by_pod(kept)
    for key in bare:
        track, twin = tracks[key], labelled.get(key.pod)
        times, values = track.points()
        # Their clocks differ, so one may reach a step further than the other.
        covered = [twin.points()[0] + shift for shift in (-twin.step, 0, twin.step)] if twin else []
        alone = Samples.of(np.column_stack((times, values))[~np.isin(times, covered)])
        if rest := Track.of(alone, track.step, track.start, track.end, compact=values.dtype == np.float32):
            kept[key] = rest
    return kept


def is_usable(value: float) -> bool:
    return 0 <= value < _LARGEST


def floor(moment: int, step: int) -> int:
    return moment // step * step
