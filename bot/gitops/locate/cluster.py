"""Match the workloads of one cluster, among the roots that may feed it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from bot.gitops.cache.known import Sketch
from bot.gitops.discover.catalog import Catalog
from bot.gitops.discover.flux import applied_path
from bot.gitops.holds import HoldError
from bot.gitops.locate.candidates import Candidates
from bot.gitops.locate.ceilings import RenderedCeilings
from bot.gitops.locate.match import Ambiguities, Matcher, Origins, WorkloadMatch
from bot.gitops.locate.tracking import Tracking
from bot.gitops.render.capabilities import Capabilities
from bot.gitops.render.objects import Object
from bot.gitops.render.roots import Folder, Root
from bot.model.cluster.snapshot import Ceilings, Snapshot
from bot.model.reasons import Code, Hold
from bot.model.workload import WorkloadId

ConfiguredRoots = Mapping[str, Sequence[str]]
"""Every cluster of the config, with the paths under its `roots`."""


@dataclass(frozen=True)
class ClusterMatches:
    matches: Mapping[WorkloadId, WorkloadMatch]
    holds: Mapping[WorkloadId, Hold]
    problems: Sequence[Hold]
    awaited: Sequence[Hold]
    ambiguities: Ambiguities
    homes: Sequence[str]
    ceilings: Mapping[WorkloadId, Mapping[str, tuple[Ceilings, ...]]]
    namespaces: Mapping[str, Sequence[Object]]  # as Git declares them
    passed_over: Mapping[Root, Collection[WorkloadId]]
    is_sure: bool  # no workload that was left out could change a match


def match_cluster(
    catalog: Catalog,
    snapshot: Snapshot,
    tracking: Tracking,
    configured: ConfiguredRoots,
    earlier: Origins,
    among: Collection[WorkloadId],
) -> ClusterMatches:
    workloads = [workload for workload in snapshot.workloads if workload.id in among]
    rest = [workload for workload in snapshot.workloads if workload.id not in among]
    catalog.renderer.aim_at(Capabilities(snapshot.kube_version or "", snapshot.api_versions or ()))

    def unopened() -> list[Root]:
        parents = filter(catalog.unopened.__contains__, _scope(catalog, snapshot.cluster, configured))
        return [root for root in parents if tracking.confirmations(root) is not None]

    def attempt() -> tuple[Matcher, dict[WorkloadId, WorkloadMatch | Hold]]:
        matcher = Matcher(catalog, snapshot, workloads, tracking, _scope(catalog, snapshot.cluster, configured))
        return matcher, matcher.match(earlier)

    # Outward parents deliver only from elsewhere, so a workload that is delivered from here needs none of them.
    if names := {tracking.name_of(workload) for workload in workloads if not tracking.points_here(workload)}:
        are_named = rest and all(names)
        catalog.open(root for root in unopened() if not are_named or _may_deliver_one(catalog, root, names))
    matcher, results = attempt()
    if not rest and not matcher.is_sure(results) and catalog.open(unopened()):
        matcher, results = attempt()
    candidates, passed_over = matcher.candidates, matcher.candidates.passed_over(rest, snapshot.cluster)
    candidates.load_holders("Namespace", {workload.id.namespace for workload in workloads}, among=passed_over)
    holds = {}
    for workload in workloads:
        match = results[workload.id]
        try:
            tracking.check(
                workload,
                match.root if isinstance(match, WorkloadMatch) else None,
                bool(configured.get(snapshot.cluster)),
            )
            if isinstance(match, Hold):
                raise HoldError(match)
            matcher.check_agreement(workload, match)
        except HoldError as error:
            holds[workload.id] = error.hold
    problems, namespaces = _worth_reporting(catalog, candidates, holds), _namespaces(candidates.outputs)
    unlocated = [workload for workload in workloads if not isinstance(results[workload.id], WorkloadMatch)]
    return ClusterMatches(
        matches={workload: match for workload, match in results.items() if isinstance(match, WorkloadMatch)},
        holds=holds,
        ambiguities=matcher.ambiguities,
        homes=matcher.homes,
        problems=list(problems.values()),
        awaited=[hold for root, hold in problems.items() if any(matcher.may_wait(one, root) for one in unlocated)],
        ceilings=RenderedCeilings(candidates, catalog.known, tracking).of(workloads, results, passed_over),
        namespaces=namespaces,
        passed_over=passed_over,
        is_sure=matcher.is_sure(results),
    )


def _may_deliver_one(catalog: Catalog, parent: Root, names: Collection[str]) -> bool:
    """A guess. Where it misses, the workload is not found, and then every parent is opened."""
    is_namesake = bool(parent.name) and any(parent.name in name or name in parent.name for name in names)
    return is_namesake or catalog.names.spells(catalog.known.recipe(parent), names)


def exists(catalog: Catalog, path: str) -> bool:
    return catalog.renderer.tree.is_file(path) or catalog.renderer.tree.is_folder(path)


def named_by(catalog: Catalog, path: str) -> list[Root]:
    """A configured path may be only a part of a root, as apps/api/prod is when clusters/prod includes it."""
    if not exists(catalog, path):
        return []
    if found := catalog.within(path):
        return found
    recipe = applied_path(catalog.renderer.tree, {"path": path}) or Folder(path)
    delivered = sorted((root for root in catalog.includers(Root(recipe)) if root.name), key=repr)
    parents = delivered or [catalog.adopt(recipe)]
    return [root for parent in parents for root in catalog.below(parent) if root in catalog.roots]


def _scope(catalog: Catalog, cluster: str, configured: ConfiguredRoots) -> list[Root]:
    """The roots that the config gives this cluster, or else all that it gives to no other."""
    if paths := configured.get(cluster):
        return list(dict.fromkeys(root for path in paths for root in named_by(catalog, path)))
    claimed = {root for paths in configured.values() for path in paths for root in named_by(catalog, path)}
    return [root for root in catalog.roots if root not in claimed] or list(catalog.roots)


def _worth_reporting(catalog: Catalog, candidates: Candidates, holds: Mapping[WorkloadId, Hold]) -> dict[Root, Hold]:
    """A failed download, such as that of an unused base, matters only if a workload may be waiting for it."""
    is_waiting = any(hold.code in (Code.SOURCE_NOT_FOUND, Code.CHART_UNAVAILABLE) for hold in holds.values())
    quiet = {Code.TEMPLATED_FILE} if is_waiting else {Code.TEMPLATED_FILE, Code.CHART_UNAVAILABLE}
    return {
        root: hold for root, hold in candidates.holds.items() if root not in catalog.unlikely and hold.code not in quiet
    }


def _namespaces(outputs: Mapping[Root, Sketch]) -> dict[str, list[Object]]:
    found = defaultdict(list)
    for output in outputs.values():
        for key, namespace in output.of_kind("Namespace").items():
            found[key.name].append(namespace)
    return found
