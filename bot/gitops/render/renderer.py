"""Render any root, with or without edits. A render is repeated only when something that it reads has changed."""

import contextlib
import fnmatch
import functools
import math
import os
import posixpath
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from bot.gitops.discover.argo import argo_children
from bot.gitops.discover.flux import Flux
from bot.gitops.discover.neighbours import Neighbours
from bot.gitops.holds import HoldError
from bot.gitops.render.capabilities import ASKS_CLUSTER, UNSTATED, Capabilities, asked_for
from bot.gitops.render.fetch import Fetcher
from bot.gitops.render.helm import Helm
from bot.gitops.render.kustomize import Kustomize
from bot.gitops.render.objects import DELIVERY_KINDS, Output, Piece
from bot.gitops.render.roots import Chart, Delivered, DeliveryRef, Folder, Inline, Kustomization, Recipe, Root, label_of
from bot.gitops.render.sandbox import Sandbox
from bot.gitops.render.together import MOST_RELEASES
from bot.gitops.tree import MANIFEST_SUFFIXES, UNEDITED, NewTexts, Position, Tree, unparsable
from bot.model.progress import Progress, no_progress
from bot.model.reasons import Code, Hold, Reason
from bot.model.workload import POD_TEMPLATE_PATHS
from bot.parse.yaml_syntax import YamlError

_READ_KINDS = {*POD_TEMPLATE_PATHS, *DELIVERY_KINDS, "List", ""}
_ACTION = re.compile(r"""(?m)^[^"'\n]*\{\{-? *(?:[.$]|if |range |with |end\b|\w+ *[|}"])|^ *\{%""")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

Returned = TypeVar("Returned")


class _Job(NamedTuple):
    """One render: a recipe, with the new text of each edited file that it reads."""

    recipe: Recipe
    edited: frozenset[tuple[str, str]]

    @property
    def texts(self) -> NewTexts:
        return dict(self.edited)


class Renderer:
    def __init__(
        self,
        tree: Tree,
        origin: str | None,
        offline: bool,
        charts: Mapping[str, Path],
        progress: Progress = no_progress,
    ) -> None:
        self.tree = tree
        self.sandbox = Sandbox(self.tree)
        fetcher = Fetcher(self.tree, self.sandbox, offline, charts)
        self.helm = Helm(self.tree, self.sandbox, fetcher)
        self.kustomize = Kustomize(self.tree, self.sandbox, fetcher, self.helm)
        self.neighbours = Neighbours(self.tree, origin)
        self.flux = Flux(self.neighbours)
        self._progress = progress
        self._inputs: dict[tuple[Recipe, bool], frozenset[str]] = {}
        self._outputs: dict[_Job, Output | Hold] = {}
        self._locks: dict[Recipe, threading.Lock] = defaultdict(threading.Lock)
        self._children: dict[Output, dict[DeliveryRef, Delivered]] = {}
        self._delivered: dict[Root, Delivered | None] = {}
        self._cluster = UNSTATED
        self._settled: dict[Root, Capabilities] = {}
        self.asks_cluster = functools.cache(self._find_asks_cluster)
        self._file_asks = functools.cache(lambda file: bool(ASKS_CLUSTER.search(self.tree.peek(file))))

    def aim_at(self, cluster: Capabilities) -> None:
        """Render for this cluster from now on, but for the roots that are settled."""
        self._cluster = cluster

    def settle(self, root: Root) -> None:
        """Keep rendering the root as now: it feeds this cluster, or what it delivers is in the catalog."""
        self._settled.setdefault(root, self._cluster)

    def inputs(self, recipe: Recipe, fetch: bool = False) -> frozenset[str]:
        """The files that the root reads, found without rendering. With `fetch`, remote ones too."""
        key = (recipe, fetch and not isinstance(recipe, Folder))
        if key not in self._inputs:
            self._inputs[key] = frozenset(filter(None, map(self.tree.real, self.named_inputs(recipe, fetch))))
        return self._inputs[key]

    def named_inputs(self, recipe: Recipe, fetch: bool = False) -> Iterable[str]:
        """As the root names them, with links not resolved."""
        match recipe:
            case Folder():
                return self._manifests(recipe)
            case Kustomization():
                return self.kustomize.gather(recipe, {}, fetch).inputs
            case Chart():
                try:
                    return self.helm.package_of(recipe, fetch).inputs | recipe.own_inputs
                except HoldError:
                    return recipe.own_inputs

    def _manifests(self, recipe: Folder) -> list[str]:
        if not self.tree.is_folder(recipe.path):
            return [recipe.path]
        names = {posixpath.relpath(file, recipe.path): file for file in self.tree.files_under(recipe.path)}
        return [
            file
            for name, file in names.items()
            if name.endswith(MANIFEST_SUFFIXES) and (recipe.recurse or "/" not in name) and not self.tree.is_bulk(file)
            if _globbed(name, recipe.include or "*") and not _globbed(name, recipe.exclude)
        ]

    def recipe(self, root: Root, texts: NewTexts = UNEDITED) -> Recipe:
        if not root.via:
            return root.outermost
        if found := self.delivered_by(root.parent, texts).get(root.via[-1]) if texts else self.delivered(root):
            return found.recipe
        raise HoldError(Hold(Code.PROOF_FAILED, "removes", object=str(root.via[-1].delivery)))

    def delivered(self, root: Root) -> Delivered | None:
        """With the object in Git that delivers it, if there is one."""
        if root.via and root not in self._delivered:
            self._delivered[root] = self.delivered_by(root.parent).get(root.via[-1])
        return self._delivered.get(root)

    def children(self, root: Root, texts: NewTexts = UNEDITED) -> dict[DeliveryRef, Recipe]:
        return {ref: child.recipe for ref, child in self.delivered_by(root, texts).items()}

    def delivered_by(self, root: Root, texts: NewTexts = UNEDITED) -> dict[DeliveryRef, Delivered]:
        output = self.output(root, texts)
        if output not in self._children:
            children: dict[DeliveryRef, Delivered] = {}
            for delivery in output.of_kind(*DELIVERY_KINDS).values():
                children.update(argo_children(delivery, self.neighbours))
                children.update(self.flux.children(delivery, output))
            self._children[output] = children
        if self._children[output]:
            self.settle(root)
        return self._children[output]

    def output(self, root: Root, texts: NewTexts = UNEDITED) -> Output:
        """Raises HoldError if the root, or a root above it, does not render."""
        return self.output_of(root, self.recipe(root, texts), texts)

    def output_of(self, root: Root, recipe: Recipe, texts: NewTexts = UNEDITED) -> Output:
        """Of a variant of the root's recipe."""
        return self._output(self._for_cluster(root, recipe), texts)

    def cluster_for(self, root: Root, recipe: Recipe) -> Capabilities:
        """What the root's render is told of its cluster, where it asks."""
        return self._settled.get(root, self._cluster) if self.asks_cluster(recipe) else UNSTATED

    def _find_asks_cluster(self, recipe: Recipe) -> bool:
        if isinstance(recipe, Folder):
            return False
        if isinstance(recipe, Kustomization) and not self.kustomize.gather(recipe, {}).needs_helm:
            return False
        values = recipe.values if isinstance(recipe, Chart) else ()
        is_asked_inline = any(isinstance(layer, Inline) and ASKS_CLUSTER.search(layer.text) for layer in values)
        return is_asked_inline or any(map(self._file_asks, self.inputs(recipe, fetch=True)))

    def _for_cluster(self, root: Root, recipe: Recipe) -> Recipe:
        """With the versions that Helm is to be told. One that asks for none is rendered once for all clusters."""
        unedited = self.recipe(root)
        if isinstance(recipe, Folder) or not self.asks_cluster(unedited):
            return recipe
        cluster = self._settled.get(root, self._cluster)
        if cluster == UNSTATED:
            try:
                self._output(unedited, UNEDITED)
            except HoldError:
                cluster = asked_for(map(self.tree.peek, sorted(self.inputs(unedited, fetch=True))))
        return replace(recipe, capabilities=recipe.capabilities.over(cluster))

    def _job(self, recipe: Recipe, texts: NewTexts) -> _Job:
        read = self.inputs(recipe, fetch=True) & texts.keys() if texts else set()
        if read and isinstance(recipe, Kustomization):  # the edit may have added a patch file to its inputs
            read = {*filter(None, map(self.tree.real, self.kustomize.gather(recipe, texts).inputs))} & texts.keys()
        return _Job(recipe, frozenset((file, texts[file]) for file in read))

    def _output(self, recipe: Recipe, texts: NewTexts) -> Output:
        job = self._job(recipe, texts)
        if job not in self._outputs:
            with self._locks[recipe]:
                if job not in self._outputs:
                    self._outputs[job] = self._attempt(recipe, job.texts)
        output = self._outputs[job]
        if isinstance(output, Hold):
            raise HoldError(output)
        return output

    def render_ahead(self, step: str, roots: Iterable[Root], texts: Callable[[Root], NewTexts] = lambda _: {}) -> None:
        """Render the releases of each chart in few processes, so that `output` has them ready."""

        def job_of(root: Root) -> _Job | None:
            if not isinstance(self.recipe(root), Chart):
                return None
            return self._job(self._for_cluster(root, self.recipe(root, texts(root))), texts(root))

        charts = [root for root in roots if root.via or isinstance(root.outermost, Chart)]
        jobs = self.in_parallel(step, charts, job_of).values() if len(charts) > 1 else ()
        batches = list(self._batches(job for job in jobs if isinstance(job, _Job) and job not in self._outputs))
        with _pool() as pool:
            for done, _ in enumerate(pool.map(self._render_batch, batches), 1):
                self._progress(step, done, len(batches))

    def _batches(self, jobs: Iterable[_Job]) -> Iterator[dict[_Job, Chart]]:
        alike: dict[Hashable, dict[_Job, Chart]] = defaultdict(dict)
        for job in jobs:
            if isinstance(job.recipe, Chart) and (batch := self.helm.batch_of(job.recipe, job.texts)):
                alike[batch][job] = job.recipe
        for charts in (list(found.items()) for found in alike.values()):
            count = math.ceil(len(charts) / MOST_RELEASES)
            yield from (dict(charts[start::count]) for start in range(count))

    def _render_batch(self, batch: Mapping[_Job, Chart]) -> None:
        outputs = self.helm.render_together([(chart, job.texts) for job, chart in batch.items()])
        for job, output in zip(batch, outputs, strict=True):
            if output:
                self._outputs.setdefault(job, output)

    def _attempt(self, recipe: Recipe, texts: NewTexts) -> Output | Hold:
        try:
            output = self._render(recipe, texts)
            output.of_kind(*POD_TEMPLATE_PATHS)
            return output
        except HoldError as error:
            if error.hold.code == Code.RENDER_FAILED and not texts:  # a file that does not parse is the better message
                read = (file for file in sorted(self.inputs(recipe)) if file.endswith((".yaml", ".yml")))
                return next(filter(None, map(self.syntax_hold, read)), error.hold)
            return error.hold

    def fresh(self, root: Root) -> Output:
        """Render again, whatever is cached."""
        return self._render(self._for_cluster(root, self.recipe(root)), UNEDITED)

    def _render(self, recipe: Recipe, texts: NewTexts) -> Output:
        assert isinstance(recipe, Folder) or not recipe.withheld, "a sketch cannot be rendered"
        match recipe:
            case Kustomization():
                return self.kustomize.render(recipe, texts)
            case Chart():
                return self.helm.render(recipe, texts)
            case Folder():
                pieces = []
                is_folder = self.tree.is_folder(recipe.path)
                for file in sorted(self.inputs(recipe)) or ([] if is_folder else [recipe.path]):
                    try:
                        pieces += self._pieces(file, texts)
                    except HoldError:
                        if not is_folder:  # in a folder, it blocks only its own workloads
                            raise
                return Output(pieces, recipe.namespace)

    def _pieces(self, file: str, texts: NewTexts) -> list[Piece]:
        documents = self.tree.documents(file, texts)
        for index, document in enumerate(documents):
            try:
                document.check(fully=document.kind in _READ_KINDS)
            except YamlError as error:
                if _ACTION.search(document.text):
                    raise HoldError(Hold(Code.TEMPLATED_FILE, "outside-chart", file=file)) from None
                raise unparsable(file, documents[:index], error) from None
        return [Piece(document, Position(file, index, ())) for index, document in enumerate(documents)]

    def syntax_hold(self, file: str) -> Hold | None:
        try:
            if self.tree.is_file(file):
                self._pieces(file, {})
        except HoldError as error:
            return error.hold
        return None

    def in_parallel(
        self, step: str, roots: Iterable[Root], work: Callable[[Root], Returned]
    ) -> dict[Root, Returned | Hold]:
        """Do the work for every root, on all cores where it takes a subprocess."""

        def attempt(root: Root) -> Returned | Hold:
            try:
                return work(root)
            except HoldError as error:
                return error.hold

        slow = {root: bool(root.via) or not isinstance(root.outermost, Folder) for root in roots}
        with _pool() as pool:
            futures = {root: pool.submit(attempt, root) for root in slow if slow[root] and len(slow) > 1}
            results = {}
            for done, root in enumerate(slow, 1):
                results[root] = futures[root].result() if root in futures else attempt(root)
                if root in futures:
                    self._progress(step, done, len(slow))
            return results

    def may_hold(self, root: Root, name: str) -> bool:
        """Whether a workload could come from the root, judged without rendering it."""
        recipe = self.recipe(root)
        if isinstance(recipe, Chart) and (recipe.release in name or (recipe.remote or Path(recipe.path)).name in name):
            return True
        named = re.compile(rf"""\b(?:name|releaseName)"?: *["']?{re.escape(name)}(?![\w.-])""")
        is_its_file = (
            isinstance(recipe, Folder) and not self.tree.peek(recipe.path) and name in posixpath.basename(recipe.path)
        )
        return is_its_file or any(named.search(self.tree.peek(file)) for file in self.inputs(recipe))

    def label(self, root: Root) -> Reason:
        return label_of(root, self.recipe(root))


@contextlib.contextmanager
def _pool() -> Iterator[ThreadPoolExecutor]:
    """It is not waited for, so that a signal ends the run at once."""
    pool = ThreadPoolExecutor(min(16, _CORES + 1))
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _globbed(name: str, patterns: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern.strip()) for pattern in patterns.strip("{}").split(","))
