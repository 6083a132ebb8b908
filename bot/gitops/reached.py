"""Which live workloads a change of the repository can reach. Only the roots that it changes are rendered to tell."""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import replace

from bot.gitops.locate.located import Located, made_by
from bot.gitops.render.roots import Root
from bot.model.cluster.delivery import Delivery
from bot.model.cluster.snapshot import Snapshot
from bot.model.reasons import Hold
from bot.model.workload import WorkloadId


def as_repointed(before: Located, after: Located, snapshots: Sequence[Snapshot]) -> list[Snapshot] | None:
    """The clusters once they follow a change that points a delivery at other paths. None if it points none."""
    twins = {_way_to(root): root for root in after.catalog.roots if root.via}
    pairs = [(root, twins[way]) for root in before.catalog.roots if root.via and (way := _way_to(root)) in twins]
    followed = []
    for snapshot, old, new in zip(snapshots, before.trackings, after.trackings, strict=True):
        moved = {
            id(live): _pointed_as(live, written.delivery)
            for root, twin in pairs
            if not new.agreeing(twin) and (written := after.catalog.known.delivered(twin))
            for live in old.agreeing(root)
        }
        deliveries = tuple(moved.get(id(live), live) for live in snapshot.deliveries)
        followed.append(replace(snapshot, deliveries=deliveries) if moved else snapshot)
    return None if all(map(operator.is_, followed, snapshots)) else followed


def _way_to(root: Root) -> Hashable:
    """Without the number in a set, which changes when an element is added."""
    return root.outermost, *((step.delivery, step.name) for step in root.via)


def _pointed_as(live: Delivery, written: Delivery) -> Delivery:
    """Git may not say the URL of a Flux object's source."""
    url, revision = live.sources[0].url, live.sources[0].revision
    sources = (source if source.url else replace(source, url=url, revision=revision) for source in written.sources)
    return replace(live, sources=tuple(sources))


def reached_by_change(before: Located, after: Located, snapshots: Sequence[Snapshot]) -> set[WorkloadId] | None:
    """Of two versions of the tree, in which no workload was matched. None where it may be any."""
    sides = before, after
    if before.catalog.renderer.neighbours.referable != after.catalog.renderer.neighbours.referable:
        return None  # an unopened parent may take values from one of those objects
    while True:
        old, new = map(_render_keys, sides)
        changed = {root for root in old.keys() | new.keys() if old.get(root) != new.get(root)}
        if not [side for side in sides if side.catalog.open(changed)]:
            break
    reached: set[WorkloadId] = set()
    for side in sides:
        roots = [root for root in side.catalog.roots if root in changed]
        outputs = side.catalog.known.outputs("Rendering", roots)
        # Only the live workloads tell the release names of a guessed chart, and so the names that it gives them.
        if any(isinstance(one, Hold) or one.missing or root.is_guessed_release for root, one in outputs.items()):
            return None
        reached |= made_by(roots, side.catalog, snapshots, side.trackings)
    return reached


def _render_keys(located: Located) -> dict[Root, str | Hold]:
    catalog = located.catalog
    roots = [root for root in catalog.roots if located.may_feed_a_cluster(root)]
    return catalog.renderer.in_parallel("Comparing", roots, catalog.known.key)
