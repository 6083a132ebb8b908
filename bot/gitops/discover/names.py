"""What a root's files tell of the names in its render, without rendering it."""

import functools
import re
from collections.abc import Collection

from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import Chart, Kustomization, Recipe

_RENAMES = re.compile(r"namePrefix|nameSuffix|replacements|transformers|generators|helmChart|\bvars\b|\$\{")
_NAME = re.compile(r"""\bname["']?: *["']?([a-z0-9.-]+)""")


class WrittenNames:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer, self._tree = renderer, renderer.tree
        self._beside = functools.cache(self._find_beside)

    def spells(self, recipe: Recipe, names: Collection[str]) -> bool:
        """Whether its files have one of the names, alone or as words of a longer one."""
        spelt = re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(names)))})\b")
        return any(spelt.search(self._tree.peek(file)) for file in self._renderer.inputs(recipe, fetch=True))

    def rules_out(self, recipe: Recipe, names: Collection[str]) -> bool:
        """Whether it is certain that no object has one of the names. That is known only of an overlay."""
        if not isinstance(recipe, Kustomization) or recipe.outer or recipe.withheld:
            return False
        texts = map(self._tree.peek, self._renderer.inputs(recipe, fetch=True))
        is_broken = self._renderer.kustomize.gather(recipe, {}).hold is not None
        return not (is_broken or any(map(_RENAMES.search, texts)) or self.spells(recipe, names))

    def likely(self, recipe: Recipe, kind: str, names: Collection[str]) -> set[str]:
        """Those that stand in a file with an object of that kind, or start with the name of a release that has one."""
        written = [found for file in self._renderer.inputs(recipe) if (found := self._beside(file, kind)) is not None]
        likely = {name for found in written for name in found if name in names}
        if isinstance(recipe, Chart) and (written or recipe.remote):
            likely.update(name for name in names if name.startswith(recipe.release))
        return likely

    def may_rename(self, recipe: Recipe, kind: str) -> bool:
        """Whether it has an object of that kind, and a way to change the name that is written."""
        files = self._renderer.inputs(recipe)
        if all(self._beside(file, kind) is None for file in files):
            return False
        return isinstance(recipe, Chart) or any(_RENAMES.search(self._tree.peek(file)) for file in files)

    def _find_beside(self, file: str, kind: str) -> set[str] | None:
        text, kind = self._tree.peek(file), kind.lower()
        lower = text.lower()  # many times faster than a search that ignores case
        has_kind = re.search(rf"""kind"?: *["']?{kind}\b""", lower) or f"{kind}generator" in lower
        return set(_NAME.findall(text)) if has_kind else None
