"""The keys of the cache: digests of all that a render, and the reading of what it delivers, depend on."""

import functools
import posixpath
from collections.abc import Iterable

from bot.gitops.cache.store import digest
from bot.gitops.holds import HoldError
from bot.gitops.render.capabilities import Capabilities
from bot.gitops.render.helm import READS_FILES
from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import Chart, Folder, Inline, Kustomization, Recipe
from bot.gitops.render.sandbox import Text
from bot.gitops.tree import MANIFEST_SUFFIXES, folder_of


class RenderKeys:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer, self._tree = renderer, renderer.tree
        self.of = functools.cache(self._of)
        self._chart = functools.cache(self._chart_digest)

    def _of(self, recipe: Recipe, cluster: Capabilities) -> str:
        """The recipe may be a sketch."""
        match recipe:
            case Folder():
                return digest(recipe, self._tree.is_folder(recipe.path), self.files(self._renderer.inputs(recipe)))
            case Kustomization():
                found = self._renderer.kustomize.gather(recipe, {})
                staged = sorted((name, self._content(source)) for name, source in found.files.items())
                stand_ins = [piece.document.text for piece in found.stand_ins]
                tools = self.tools(recipe)
                return digest(recipe, cluster, tools, staged, found.outer, stand_ins, found.missing, found.hold)
            case Chart():
                inline = [layer.text for layer in recipe.values if isinstance(layer, Inline)]
                reads_files = any(READS_FILES in text for text in (*inline, *map(self._tree.peek, recipe.files)))
                own = self.files(recipe.own_inputs)
                try:
                    chart: object = self._chart(self._renderer.helm.folder(recipe), reads_files or bool(recipe.remote))
                except HoldError as error:
                    chart = error.hold
                return digest(recipe, cluster, self.tools(recipe), chart, own)

    def tools(self, recipe: Recipe) -> list[str]:
        """The versions of those that may render it."""
        if isinstance(recipe, Folder):
            return []
        needs_helm = isinstance(recipe, Chart) or self._renderer.kustomize.gather(recipe, {}).needs_helm
        return list(map(self._renderer.sandbox.version, ["kustomize", "helm"] if needs_helm else ["kustomize"]))

    def files(self, files: Iterable[str]) -> list[tuple[str, str]]:
        return [(file, self._tree.digest(file)) for file in sorted(files)]

    def _content(self, source: str) -> str:
        return source if isinstance(source, Text) else self._tree.digest(source)

    def _chart_digest(self, folder: str, may_read_any_file: bool) -> str:
        helm = self._renderer.helm
        read = {name: self._content(source) for name, source in helm.readable_files(folder, may_read_any_file).items()}
        return digest(sorted(read.items()), helm.package(folder).missing)

    @functools.cached_property
    def surroundings(self) -> str:
        """What decides which root an Application or a Flux object points at, besides the object itself."""
        listing, neighbours = sorted([*self._tree.listing, *self._tree.links]), self._renderer.neighbours
        folders = sorted({folder_of(file) for file in listing})
        names = [file for file in listing if file.endswith((*MANIFEST_SUFFIXES, "Kustomization"))]
        overrides = self.files(file for file in names if posixpath.basename(file).startswith(".argocd-source"))
        return digest(neighbours.origin, sorted(neighbours.self_managed), folders, names, overrides)
