"""Render the roots that could feed a cluster, and index what they hold by kind and name."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.gitops.cache.known import Sketch
from bot.gitops.discover.catalog import Catalog
from bot.gitops.locate.environments import PathNames
from bot.gitops.locate.tracking import Tracking, is_named, release_of
from bot.gitops.render.kustomize import forced_namespace
from bot.gitops.render.objects import VALUES, Object, RenderedKey
from bot.gitops.render.roots import Chart, Recipe, Root
from bot.gitops.tree import folder_of
from bot.model.cluster.snapshot import Workload
from bot.model.reasons import Hold
from bot.model.workload import WorkloadId


class Candidate(NamedTuple):
    root: Root
    target: Object


class _Closeness(NamedTuple):
    confirmations: int
    has_cluster_name: bool


class Candidates:
    def __init__(self, catalog: Catalog, tracking: Tracking, scope: Sequence[Root], *, is_for_all: bool) -> None:
        self._catalog, self._known, self._tracking = catalog, catalog.known, tracking
        self._scope = [root for root in scope if tracking.confirmations(root) is not None]
        self._is_for_all = is_for_all
        self._ruled_out: set[Root] = set()
        self.has_every_root = catalog.unopened.isdisjoint(self._scope)
        self._by_name: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
        self._kinds_indexed: set[str] = set()
        self.outputs: dict[Root, Sketch] = {}
        self.holds: dict[Root, Hold] = {}
        self.names = functools.cache(lambda root: PathNames(self._known, root))
        self._unrendered: list[Candidate] = []

    def load(self, workloads: Sequence[Workload], cluster: str) -> None:
        """What the cluster points at is rendered first, and the rest only for workloads that are still unexplained."""
        self._render(self._closest(self._tracked_roots(workloads), cluster))
        self._render(self._tracked_roots([each for each in workloads if not self._is_explained(each)]))
        if not (rest := [each for each in workloads if not self._is_explained(each)]):
            return
        self._install_as_live(rest)
        self._render(closest := self._closest(self._makers(rest), cluster))
        placed = {
            each.id for each in rest for found in self.of(each) if found.root in closest and self.namespace_of(found)
        }
        self._render(self._makers([each for each in rest if each.id not in placed]))

    def passed_over(self, rest: Sequence[Workload], cluster: str) -> dict[Root, Sequence[WorkloadId]]:
        """The roots that `load` would render for the whole cluster, each with those of `rest` that it may make."""
        by_name: dict[str, list[Workload]] = defaultdict(list)
        for workload in rest:
            by_name[self._tracking.name_of(workload)].append(workload)
        tracked = {
            root: [one.id for name, named in by_name.items() if name and is_named(root, name) for one in named]
            for root in self._closest(self._tracked_roots(rest), cluster)
        }
        placed = {workload for made in tracked.values() for workload in made}
        unplaced = [workload for workload in rest if workload.id not in placed]
        found: dict[Root, Sequence[WorkloadId]] = dict.fromkeys(self._ruled_out, ())
        found |= dict.fromkeys(self._possible_roots(unplaced), tuple(workload.id for workload in unplaced))
        return found | tracked

    def load_holders(self, kind: str, names: Collection[str], among: Iterable[Root] | None = None) -> None:
        """Render the roots that likely hold objects of these names: of several, those with most live deliveries."""
        holders: dict[str, dict[Root, int]] = defaultdict(dict)
        for root in (self._scope if among is None else among) if names else ():
            for name in self._catalog.names.likely(self._known.recipe(root), kind, names):
                holders[name][root] = self._tracking.confirmations(root) or 0
        best = (root for found in holders.values() for root in found if found[root] == max(found.values()))
        self._render(dict.fromkeys(best))

    def load_renamers(self, kind: str, namespaces: Collection[str], among: Iterable[Root]) -> None:
        """Render the roots that may give an object of these namespaces a name that their files do not spell."""
        recipes = {root: self._known.recipe(root) for root in among} if namespaces else {}
        near = (root for root, recipe in recipes.items() if self._destination(recipe) in ("", *namespaces))
        self._render(root for root in near if self._catalog.names.may_rename(recipes[root], kind))

    def _tracked_roots(self, workloads: Sequence[Workload]) -> list[Root]:
        names = {self._tracking.name_of(each) for each in workloads} - {""}
        return [
            root
            for root in self._scope
            if root.name in names or ("{{" in root.name and any(is_named(root, name) for name in names))
        ]

    def _makers(self, workloads: Sequence[Workload]) -> list[Root]:
        """For some of a cluster's workloads, it pays to leave out the overlays that cannot give their names."""
        roots = self._possible_roots(workloads)
        if self._is_for_all:
            return roots
        names = {one.name for each in workloads for one in (each.id, each.owner) if one}
        ruled_out = {root for root in roots if self._catalog.names.rules_out(self._known.recipe(root), names)}
        self._ruled_out |= ruled_out
        return [root for root in roots if root not in ruled_out]

    def _possible_roots(self, workloads: Sequence[Workload]) -> list[Root]:
        """A release or an overlay for a namespace with none of these workloads is not worth a render."""
        namespaces = {"", *(each.id.namespace for each in workloads)}
        recipes = {root: self._known.recipe(root) for root in self._scope} if workloads else {}
        return [root for root, recipe in recipes.items() if self._destination(recipe) in namespaces]

    def _destination(self, recipe: Recipe) -> str:
        return recipe.namespace if isinstance(recipe, Chart) else forced_namespace(self._catalog.renderer.tree, recipe)

    def _closest(self, roots: list[Root], cluster: str) -> set[Root]:
        """Of one chart under several values, those that fit the cluster best: values-prod.yaml for `prod`."""
        scores = {
            root: _Closeness(self._tracking.confirmations(root) or 0, self.names(root).has_cluster(cluster))
            for root in roots
        }
        rivals: dict[Hashable, list[Root]] = defaultdict(list)
        for root in roots:
            recipe = self._known.recipe(root)
            rivals[(recipe.path, recipe.release, recipe.namespace) if isinstance(recipe, Chart) else root].append(root)
        return {root for same in rivals.values() for root in same if scores[root] == max(map(scores.__getitem__, same))}

    def _is_explained(self, workload: Workload) -> bool:
        name = self._tracking.name_of(workload)
        return bool(name) and any(
            is_named(each.root, name) for each in (*self.of(workload), *self.unrendered_for(workload))
        )

    def _install_as_live(self, workloads: Sequence[Workload]) -> None:
        """A chart that no object in Git installs has the release name and namespace of the workloads that name it."""
        releases: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for workload in workloads:
            if release := release_of(workload):
                labels = workload.labels
                words = (labels.get("helm.sh/chart") or labels.get("chart", "")).split("-")
                for name in {
                    release,
                    labels.get("app.kubernetes.io/name", ""),
                    *("-".join(words[:n]) for n in range(len(words))),
                }:
                    releases[name].add((release, workload.id.namespace))
        for root in [root for root in self._scope if root in self._catalog.guessed]:
            if isinstance(chart := root.outermost, Chart):
                parts = (
                    folder_of(file) for file in self._catalog.renderer.inputs(chart) if file.endswith("/Chart.yaml")
                )
                names = {chart.release, *map(posixpath.basename, parts)} - {""}
                found = sorted({each for name in names for each in releases.get(name, ())})
                self._scope += self._catalog.add_variants(
                    root, [replace(chart, release=release, namespace=namespace) for release, namespace in found]
                )
                if found:
                    self._scope.remove(root)

    def _render(self, roots: Iterable[Root]) -> None:
        fresh = [root for root in roots if root not in self.outputs and root not in self.holds]
        for root, output in self._known.outputs("Rendering", fresh).items():
            if isinstance(output, Hold):
                self.holds[root] = output
            else:
                self.outputs[root] = output
                self._index(root, output.workloads.values())
                if output.missing and not output.workloads:
                    self.holds[root] = output.missing
                stand_ins = output.of_kind(VALUES).values() if output.missing else ()
                self._unrendered += [Candidate(root, each) for each in stand_ins]

    def _index(self, root: Root, objects: Iterable[Object]) -> None:
        for each in objects:
            self._by_name[each.key.kind, each.key.name].append(Candidate(root, each))

    def of(self, workload: Workload) -> list[Candidate]:
        return self._named(workload.id.kind, workload.id.name, workload.id.namespace)

    def _named(self, kind: str, name: str, namespace: str) -> list[Candidate]:
        return [each for each in self._by_name.get((kind, name), ()) if self.namespace_of(each) in ("", namespace)]

    def namespace_of(self, candidate: Candidate) -> str:
        return self.namespace_in(candidate.root, candidate.target.key)

    def namespace_in(self, root: Root, key: RenderedKey) -> str:
        """Empty where Git does not say. Helm writes `default` where it was given none."""
        namespace = key.namespace
        if namespace == "default" and isinstance(recipe := self._known.recipe(root), Chart):
            return recipe.namespace and namespace
        return "" if "${" in namespace else namespace

    def owners_of(self, workload: Workload) -> list[Candidate]:
        """The custom resource whose operator writes the workload."""
        if not (owner := workload.owner):
            return []
        if owner.kind not in self._kinds_indexed:
            self._kinds_indexed.add(owner.kind)
            for root, output in self.outputs.items():
                self._index(root, output.of_kind(owner.kind).values())
        return self._named(owner.kind, owner.name, workload.id.namespace)

    def unrendered_for(self, workload: Workload) -> list[Candidate]:
        """The values of the workload's release, where its chart could not be fetched."""
        name, release = self._tracking.name_of(workload), release_of(workload)
        return [
            each
            for each in self._unrendered
            if self.namespace_of(each) in ("", workload.id.namespace)
            if (name and is_named(each.root, name)) or _is_of_release(workload, release, each.target.key.name)
        ]


def _is_of_release(workload: Workload, labelled: str, release: str) -> bool:
    return labelled == release if labelled else f"{workload.id.name}-".startswith(f"{release}-")
