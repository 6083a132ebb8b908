"""Locate the live workloads of some clusters in the repository. The result is all that an edit needs to know."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.gitops.cache.known import Sketch
from bot.gitops.cache.traces import KnownTraces
from bot.gitops.discover.catalog import Catalog
from bot.gitops.discover.flux import applied_path
from bot.gitops.edit.choices import EditChoices
from bot.gitops.holds import HoldError
from bot.gitops.locate.candidates import Candidates
from bot.gitops.locate.ceilings import RenderedCeilings
from bot.gitops.locate.environments import path_of
from bot.gitops.locate.match import Ambiguities, Matcher, Origins, WorkloadMatch
from bot.gitops.locate.sharing import Readers
from bot.gitops.locate.trace import Tracer
from bot.gitops.locate.tracking import Branches, Tracking, is_named
from bot.gitops.locate.unseen import UnseenReaders
from bot.gitops.render.capabilities import Capabilities
from bot.gitops.render.objects import Object
from bot.gitops.render.roots import BlockId, Folder, Root, describe
from bot.model.cluster.settings import Settings, misplaced_settings, settings_of
from bot.model.cluster.snapshot import Ceilings, Snapshot
from bot.model.documents.nested import map_at
from bot.model.plan.location import Location
from bot.model.reasons import Code, Hold, Reason
from bot.model.workload import ContainerId, WorkloadId

ConfiguredRoots = Mapping[str, Sequence[str]]
"""Every cluster of the config, with the paths under its `roots`."""


@dataclass(frozen=True, eq=False)
class Located:
    """Where each live workload is written. Nothing changes it, so results for other clusters do not disturb it."""

    locations: Mapping[WorkloadId, Location | Hold]
    problems: tuple[Hold, ...]  # one for each file that does not parse, and each root that does not render
    awaited: frozenset[Hold]  # those of the problems that may hide a live workload's source
    missing_roots: tuple[str, ...]  # named in the config
    ambiguities: Ambiguities
    homes: Mapping[str, Sequence[str]]  # by cluster: the paths that most of its workloads come from, or may
    # The rest is for `Repository.edit` and `Repository.declared`.
    catalog: Catalog  # the roots in Git, with those that these clusters revealed
    choices: EditChoices
    traces: KnownTraces
    unseen: Readers
    matches: Mapping[WorkloadId, WorkloadMatch]  # also of the workloads that are held because Git differs
    readers: Readers
    trackings: Sequence[Tracking]
    idle_lenders: frozenset[WorkloadId]  # they hold a Rollout's template, and have no pods to size
    traced: frozenset[WorkloadId] = frozenset()  # of the others, a location lacks the files and the shared values
    # Where only some workloads were matched: the roots that were not rendered, with the workloads that each may make.
    passed_over: Mapping[Root, Collection[WorkloadId]] = field(default_factory=dict)
    left_out: frozenset[WorkloadId] = frozenset()
    missed: frozenset[WorkloadId] = frozenset()  # those left out on which the others' results depend

    @property
    def notes(self) -> list[Reason]:
        return self._notes(problem for problem in self.problems if problem in self.awaited)

    @property
    def all_notes(self) -> list[Reason]:
        """Also on the roots that no live workload waits for."""
        return self._notes(self.problems)

    def _notes(self, problems: Iterable[Hold]) -> list[Reason]:
        missing = [Reason(Code.NOTE, "root-missing", path=path) for path in self.missing_roots]
        return [*map(self.note_on, problems), *missing]

    @property
    def origins(self) -> Origins:
        matched = {workload: {(match.root, match.target.key)} for workload, match in self.matches.items()}
        return matched | {
            workload: {block.object_id for block in blocks} for workload, blocks in self.ambiguities.items()
        }

    def may_feed_a_cluster(self, root: Root) -> bool:
        return any(tracking.confirmations(root) is not None for tracking in self.trackings)

    def roots_for(self, cluster: str) -> list[str]:
        """What its `roots` should list: its one home, and the roots of the workloads that come from elsewhere."""
        if len(homes := self.homes[cluster]) != 1:
            return []
        at_home = set(self.catalog.within(homes[0]))
        matched = {match.root for workload, match in self.matches.items() if workload.cluster == cluster}
        others = {path_of(root) for root in matched - at_home}
        return [homes[0], *sorted(others - {homes[0]})] if "" not in others else []

    @staticmethod
    def note_on(problem: Hold) -> Reason:
        return Reason(Code.NOTE, "root-held", hold=problem)


@dataclass(frozen=True)
class _ClusterMatches:
    matches: Mapping[WorkloadId, WorkloadMatch]
    holds: Mapping[WorkloadId, Hold]
    problems: Sequence[Hold]
    awaited: Sequence[Hold]
    ambiguities: Ambiguities
    homes: Sequence[str]
    ceilings: Mapping[WorkloadId, Mapping[str, Ceilings]]
    namespaces: Mapping[str, Sequence[Object]]  # as Git declares them
    passed_over: Mapping[Root, Collection[WorkloadId]]
    missed: Collection[WorkloadId]


def locate(
    in_git: Catalog,
    tracer: Tracer,
    snapshots: Sequence[Snapshot],
    configured: ConfiguredRoots,
    branches: Branches,
    earlier: Origins,
    among: Collection[WorkloadId],
) -> Located:
    """Match the workloads `among`, and trace none. The result stands only if it has `missed` none of the others."""
    catalog = in_git.copy()
    trackings = [Tracking(catalog, snapshot, branches) for snapshot in snapshots]
    catalog.discover_charts(live=(recipe for tracking in trackings for recipe in tracking.recipes))
    for tracking in trackings:
        tracking.add_undeclared()
    paths = dict.fromkeys(path for listed in configured.values() for path in listed)
    catalog.confirm(root for path in paths for root in catalog.within(path))
    for path in paths:
        _named_by(catalog, path)  # before any scope is taken, because it may replace a guess
    clusters = {
        snapshot.cluster: _match_cluster(catalog, snapshot, tracking, configured, earlier, among)
        for snapshot, tracking in zip(snapshots, trackings, strict=True)
    }
    matches = {workload: match for cluster in clusters.values() for workload, match in cluster.matches.items()}
    catalog.settle_variants({match.root for match in matches.values()})
    ambiguities = {
        workload: blocks for cluster in clusters.values() for workload, blocks in cluster.ambiguities.items()
    }
    listed = {name: {root for path in own for root in _named_by(catalog, path)} for name, own in configured.items()}

    # Each file's readers are final from here on, so what is derived from them can be cached.
    uncertain = {match.root for match in matches.values() if match.is_one_of_several}
    choices = EditChoices(catalog, tracer, uncertain, [tracking.delivering for tracking in trackings])
    readers = _readers(matches)
    locations: dict[WorkloadId, Location | Hold] = {}
    for snapshot in snapshots:
        cluster = clusters[snapshot.cluster]
        for live in (workload.id for workload in snapshot.workloads if workload.id in among):
            locations[live] = cluster.holds.get(live) or _location(live, cluster, catalog)
    problems = [hold for hold in catalog.broken.values() if hold.code != Code.TEMPLATED_FILE]
    awaited = [*problems, *(hold for cluster in clusters.values() for hold in cluster.awaited)]
    problems += [hold for cluster in clusters.values() for hold in cluster.problems]
    left_out = frozenset(one.id for snapshot in snapshots for one in snapshot.workloads).difference(locations)
    passed_over: dict[Root, list[WorkloadId]] = defaultdict(list)
    for root, workloads in (pair for cluster in clusters.values() for pair in cluster.passed_over.items()):
        passed_over[root] += workloads
    missed = {workload for cluster in clusters.values() for workload in cluster.missed}
    missed |= made_by({match.root for match in matches.values()}, catalog, snapshots, trackings) if left_out else set()
    return Located(
        locations=locations,
        problems=tuple(dict.fromkeys(problems)),
        awaited=frozenset(awaited),
        missing_roots=tuple(path for path in paths if not _exists(catalog, path)),
        ambiguities=ambiguities,
        homes={name: cluster.homes for name, cluster in clusters.items()},
        catalog=catalog,
        choices=choices,
        traces=KnownTraces(catalog, tracer, choices),
        unseen=UnseenReaders(catalog, snapshots, listed).of(matches, ambiguities),
        matches=matches,
        readers=readers,
        trackings=trackings,
        idle_lenders=frozenset(lender for snapshot in snapshots for lender in snapshot.idle_lenders),
        passed_over=passed_over,
        left_out=left_out,
        missed=left_out & missed,
    )


def made_by(
    roots: Collection[Root], catalog: Catalog, snapshots: Sequence[Snapshot], trackings: Sequence[Tracking]
) -> set[WorkloadId]:
    """The live workloads that may come from these roots, by what they say of themselves or by their names."""
    outputs = [
        output for output in catalog.known.outputs("Rendering", list(roots)).values() if isinstance(output, Sketch)
    ]
    names = functools.cache(lambda kind: {key.name for output in outputs for key in output.of_kind(kind)})
    return {
        workload.id
        for snapshot, tracking in zip(snapshots, trackings, strict=True)
        for workload in snapshot.workloads
        if ((delivery := tracking.name_of(workload)) and any(is_named(root, delivery) for root in roots))
        or any(one.name in names(one.kind) for one in (workload.id, workload.template_from, workload.owner) if one)
    }


def _exists(catalog: Catalog, path: str) -> bool:
    return catalog.renderer.tree.is_file(path) or catalog.renderer.tree.is_folder(path)


def _named_by(catalog: Catalog, path: str) -> list[Root]:
    """A configured path may be only a part of a root, as apps/api/prod is when clusters/prod includes it."""
    if not _exists(catalog, path):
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
        return list(dict.fromkeys(root for path in paths for root in _named_by(catalog, path)))
    claimed = {root for paths in configured.values() for path in paths for root in _named_by(catalog, path)}
    return [root for root in catalog.roots if root not in claimed] or list(catalog.roots)


def _match_cluster(
    catalog: Catalog,
    snapshot: Snapshot,
    tracking: Tracking,
    configured: ConfiguredRoots,
    earlier: Origins,
    among: Collection[WorkloadId],
) -> _ClusterMatches:
    workloads = [workload for workload in snapshot.workloads if workload.id in among]
    rest = [workload for workload in snapshot.workloads if workload.id not in among]
    catalog.renderer.aim_at(Capabilities(snapshot.kube_version or "", snapshot.api_versions or ()))

    def open_parents(is_wanted: Callable[[Root], bool]) -> bool:
        parents = filter(catalog.unopened.__contains__, _scope(catalog, snapshot.cluster, configured))
        return catalog.open(root for root in parents if tracking.confirmations(root) is not None and is_wanted(root))

    def attempt() -> tuple[Matcher, dict[WorkloadId, WorkloadMatch | Hold]]:
        matcher = Matcher(catalog, snapshot, workloads, tracking, _scope(catalog, snapshot.cluster, configured))
        return matcher, matcher.match(earlier)

    if names := {tracking.name_of(workload) for workload in workloads if not tracking.points_here(workload)}:
        open_parents(lambda root: not rest or catalog.known.mentions(root, names))
    matcher, results = attempt()
    if not rest and not matcher.is_sure(results) and open_parents(lambda _: True):
        matcher, results = attempt()
    passed_over = matcher.candidates.passed_over(rest, snapshot.cluster)
    ceilings = RenderedCeilings(matcher.candidates, catalog.known)
    matcher.candidates.load_holders(passed_over, "ConfigMap", ceilings.config_maps_of(results) if rest else ())
    matcher.candidates.load_holders(passed_over, "Namespace", {workload.id.namespace for workload in workloads})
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
    problems = _worth_reporting(catalog, matcher.candidates, holds)
    unlocated = [workload for workload in workloads if not isinstance(results[workload.id], WorkloadMatch)]
    return _ClusterMatches(
        matches={workload: match for workload, match in results.items() if isinstance(match, WorkloadMatch)},
        holds=holds,
        ambiguities=matcher.ambiguities,
        homes=matcher.homes,
        problems=list(problems.values()),
        awaited=[hold for root, hold in problems.items() if any(matcher.may_wait(one, root) for one in unlocated)],
        ceilings=ceilings.of(workloads, results),
        namespaces=_namespaces(matcher.candidates.outputs),
        passed_over=passed_over,
        # Each workload helps to tell the others' environment, unless the cluster itself says where they come from.
        missed=[] if matcher.is_sure(results) else [workload.id for workload in rest],
    )


def _worth_reporting(catalog: Catalog, candidates: Candidates, holds: Mapping[WorkloadId, Hold]) -> dict[Root, Hold]:
    """A failed download, such as that of an unused base, matters only if a workload may be waiting for it."""
    is_waiting = any(hold.code in (Code.SOURCE_NOT_FOUND, Code.CHART_UNAVAILABLE) for hold in holds.values())
    quiet = {Code.TEMPLATED_FILE} if is_waiting else {Code.TEMPLATED_FILE, Code.CHART_UNAVAILABLE}
    return {
        root: hold for root, hold in candidates.holds.items() if root not in catalog.unlikely and hold.code not in quiet
    }


def _readers(matches: Mapping[WorkloadId, WorkloadMatch]) -> Readers:
    readers: dict[BlockId, list[ContainerId]] = {}
    for workload, match in matches.items():
        for name, block_id in match.block_ids.items():
            readers.setdefault(block_id, []).append(ContainerId(workload, name))
    return readers


def _location(workload: WorkloadId, cluster: _ClusterMatches, catalog: Catalog) -> Location:
    match = cluster.matches[workload]
    written = match.target.position
    own, namespaces = (match.target, match.borrower or match.target), cluster.namespaces.get(workload.namespace, ())
    above = (catalog.known.output(stage.parent).get(stage.via[-1].delivery) for stage in match.root.chain[1:])
    deliveries = [delivery for delivery in above if delivery]
    on_deliveries = tuple(pair for delivery in deliveries for pair in _annotations(delivery))
    return Location(
        root=describe(catalog.known.recipe(match.root)),
        files=(written.file,) if written and catalog.renderer.tree.is_own(written.file) else (),
        containers=frozenset(match.block_ids),
        annotations=dict(pair for target in own for pair in _annotations(target)),
        namespace_annotations=dict(pair for namespace in namespaces for pair in _annotations(namespace)),
        misplaced_settings=(*_misplaced([*own, *deliveries]), *on_deliveries),
        namespace_misplaced_settings=_misplaced(namespaces),
        rendered=match.rendered,
        ceilings=cluster.ceilings.get(workload, {}),
    )


def _annotations(target: Object) -> Settings:
    return settings_of(map_at(target.data, "metadata", "annotations"))


def _misplaced(objects: Iterable[Object]) -> Settings:
    return tuple(pair for target in objects for pair in misplaced_settings(target.data, target.key.kind))


def _namespaces(outputs: Mapping[Root, Sketch]) -> dict[str, list[Object]]:
    found = defaultdict(list)
    for output in outputs.values():
        for key, namespace in output.of_kind("Namespace").items():
            found[key.name].append(namespace)
    return found
