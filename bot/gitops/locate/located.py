"""Locate the live workloads of some clusters in the repository. The result is all that an edit needs to know."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.gitops.cache.known import Sketch
from bot.gitops.cache.traces import KnownTraces
from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.choices import EditChoices
from bot.gitops.locate.cluster import ClusterMatches, ConfiguredRoots, exists, match_cluster, named_by
from bot.gitops.locate.environments import path_of
from bot.gitops.locate.match import Ambiguities, Origins, WorkloadMatch
from bot.gitops.locate.sharing import Readers
from bot.gitops.locate.trace import Tracer
from bot.gitops.locate.tracking import Branches, Tracking, add_undeclared, is_named
from bot.gitops.locate.unseen import UnseenReaders
from bot.gitops.render.objects import Object
from bot.gitops.render.roots import BlockId, Root, describe
from bot.model.cluster.settings import Settings, misplaced_settings, settings_of
from bot.model.cluster.snapshot import Snapshot
from bot.model.documents.nested import map_at
from bot.model.plan.location import Location
from bot.model.reasons import Code, Hold, Reason
from bot.model.workload import ContainerId, WorkloadId


@dataclass(frozen=True, eq=False)
class Located:
    """Where each live workload is written. It has a catalog of its own, so other results do not disturb it."""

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
    # Where only some workloads were matched: the roots of none of them, with the others that each may make.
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
    add_undeclared(catalog, trackings)
    paths = dict.fromkeys(path for listed in configured.values() for path in listed)
    catalog.confirm(root for path in paths for root in catalog.within(path))
    for path in paths:
        named_by(catalog, path)  # before any scope is taken, because it may replace a guess
    clusters = {
        snapshot.cluster: match_cluster(catalog, snapshot, tracking, configured, earlier, among)
        for snapshot, tracking in zip(snapshots, trackings, strict=True)
    }
    matches = {workload: match for cluster in clusters.values() for workload, match in cluster.matches.items()}
    matched = {match.root for match in matches.values()}
    catalog.settle_variants(matched)
    ambiguities = {
        workload: blocks for cluster in clusters.values() for workload, blocks in cluster.ambiguities.items()
    }
    listed = {name: {root for path in own for root in named_by(catalog, path)} for name, own in configured.items()}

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
        if root not in matched:
            passed_over[root] += workloads
    missed = left_out
    if left_out and all(cluster.is_sure for cluster in clusters.values()):
        missed &= made_by(matched, catalog, snapshots, trackings)
    return Located(
        locations=locations,
        problems=tuple(dict.fromkeys(problems)),
        awaited=frozenset(awaited),
        missing_roots=tuple(path for path in paths if not exists(catalog, path)),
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
        missed=missed,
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


def _readers(matches: Mapping[WorkloadId, WorkloadMatch]) -> Readers:
    readers: dict[BlockId, list[ContainerId]] = {}
    for workload, match in matches.items():
        for name, block_id in match.block_ids.items():
            readers.setdefault(block_id, []).append(ContainerId(workload, name))
    return readers


def _location(workload: WorkloadId, cluster: ClusterMatches, catalog: Catalog) -> Location:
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
