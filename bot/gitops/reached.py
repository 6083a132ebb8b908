"""Which live workloads a change of the repository can reach. Only the roots that it changes are rendered to tell."""

from collections.abc import Sequence

from bot.gitops.locate.located import Located, made_by
from bot.gitops.render.roots import Root
from bot.model.cluster.snapshot import Snapshot
from bot.model.reasons import Hold
from bot.model.workload import WorkloadId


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
