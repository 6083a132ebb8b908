"""What locating and editing hand to the layers above. Plain data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from bot.model.cluster.settings import Settings
from bot.model.cluster.snapshot import Ceilings
from bot.model.reasons import Hold, Reason
from bot.model.resources import Field, Resources
from bot.model.workload import ContainerId, WorkloadId

Resizes = Mapping[ContainerId, Resources]
"""The whole block that each container should end with. A field that becomes None is removed."""
NewAmounts = Mapping[Field, int | None]
"""The new number of each field that changes. None removes the field."""

MANY_READERS = 10


def can_set_once(changing: int, readers: int) -> bool:
    """Whether one edit of a default beats an override each, given that the other readers then need one to stay."""
    return changing >= max(MANY_READERS, 2 * (readers - changing))


@dataclass(frozen=True, slots=True)
class Location:
    """Where a live workload comes from, once Git and the cluster are known to agree."""

    root: Reason  # its name, such as "apps/api/overlays/prod" or "charts/api with values-prod.yaml"
    files: tuple[str, ...]  # where its numbers are written today, relative to the repository
    containers: frozenset[str]  # those that Git declares
    # Other containers that read the same value, where no override can separate them. One may not be live, as a hook.
    shared_with: Mapping[tuple[str, Field], frozenset[ContainerId]] = field(default_factory=dict)
    # With itself, where many take all their numbers from one chart's defaults and one layer could set those for all.
    on_same_defaults: frozenset[WorkloadId] = frozenset()
    annotations: Mapping[str, str] = field(default_factory=dict)  # podtailor's own, on the workload in Git
    namespace_annotations: Mapping[str, str] = field(default_factory=dict)
    rendered: bool = True  # False: matched by its numbers, because the chart or operator could not be run
    # By container, as its render shows them. Several, where it is not known which ConfigMap it gets.
    ceilings: Mapping[str, tuple[Ceilings, ...]] = field(default_factory=dict)
    misplaced_settings: Settings = ()  # also those on the objects that deliver it, such as its HelmRelease
    namespace_misplaced_settings: Settings = ()

    def following(self, changes: Iterable[tuple[str, Resources, Resources]]) -> dict[ContainerId, NewAmounts]:
        """What the other readers of its values get, when each named container goes from one block to the next."""
        amounts: dict[ContainerId, dict[Field, int | None]] = {}
        for name, before, after in changes:
            for moving in before.differences(after):
                for reader in self.shared_with.get((name, moving), ()):
                    amounts.setdefault(reader, {})[moving] = after[moving]
        return dict(amounts)


@dataclass(frozen=True, slots=True)
class Declared:
    """What Git says about a container, whether or not the cluster agrees."""

    resources: Resources
    places: Mapping[Field, tuple[str, int]]  # the file and line of each value that could be traced


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    before: bytes | None  # None for a new file
    after: bytes


class DerivedValue(NamedTuple):
    """A number that a chart computes from an edited one, such as GOMEMLIMIT."""

    container: str
    name: str  # of the environment variable, or else `args` or `command`
    before: str | None  # a quantity or a flag with one. None for any other text, which may be secret
    after: str | None


class LineComment(NamedTuple):
    """A comment on a changed line, or right above it. It may give the reason for the old number."""

    file: str
    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Change:
    """A proved edit of the repository as it was read. Changes do not build on each other."""

    files: tuple[FileChange, ...]
    patches: Mapping[WorkloadId, list[dict[str, Any]]]  # RFC 6902, on the rendered workload
    proof: Reason  # how it was proved, for the reviewer
    derived: Mapping[WorkloadId, tuple[DerivedValue, ...]] = field(default_factory=dict)
    comments: tuple[LineComment, ...] = ()
    followers: tuple[ContainerId, ...] = ()  # not sized, as a hook is not, and changed because they read the same value
    defaults_set_in: tuple[str, ...] = ()  # the files in which it sets a chart's default for many workloads at once


class RenderedContainer(NamedTuple):
    kind: str
    name: str
    container: str


@dataclass(frozen=True, slots=True)
class SetResult:
    """What `set` did for one container."""

    kind: str
    name: str
    status: Literal["edited", "unchanged", "refused"]
    reason: Reason
    files: tuple[str, ...] = ()
    also_changes: tuple[RenderedContainer, ...] = ()  # the other containers of the same root

    @property
    def hold(self) -> Hold | None:
        return self.reason if isinstance(self.reason, Hold) else None
