"""Tell from a parent's text that all it can deliver is charts from elsewhere, which read no file of this repository.

Such a parent need not be rendered to learn who reads a file. Any doubt counts as a no.
"""

import posixpath
import re

from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import Chart, Inline, Kustomization, Recipe

_READS_GIT = re.compile(
    r"ApplicationSet|GitRepository|ExternalArtifact|\b(?:Bucket|HelmChart)\b|kustomize\.toolkit\.fluxcd\.io/v"
)
_URL_KEY = re.compile(r"""(?<![.\w])repoURL["']?:?""")
# Written out, or handed on whole. One that is put together from parts may be this repository's.
_WHOLE_URL = re.compile(
    r""" +(["']?)(?:[\w@:/.~+-]+|\{\{-? *\$?\.[\w.]+ *(?:\| *quote *)?-?\}\})\1(?=[,)}]| *(?:[#)"]|\r?$))""", re.M
)


def is_outward(renderer: Renderer, recipe: Recipe) -> bool:
    """The recipe must be whole, and no sketch."""
    name = posixpath.basename(renderer.neighbours.origin)
    texts = [*map(renderer.tree.peek, renderer.inputs(recipe, fetch=True)), *_handed_down(recipe)]
    if any(map(_READS_GIT.search, texts)):
        return False
    urls = [_WHOLE_URL.match(text, key.end()) for text in texts if "repoURL" in text for key in _URL_KEY.finditer(text)]
    may_be_named = not name or any(name in text.lower() for text in texts)
    return not urls or (all(urls) and not may_be_named)


def _handed_down(recipe: Recipe) -> list[str]:
    if isinstance(recipe, Chart):
        return [*(layer.text for layer in recipe.values if isinstance(layer, Inline)), *recipe.flags, recipe.patches]
    if isinstance(recipe, Kustomization):
        return [recipe.outer, *(value for _, value in recipe.variables or ())]
    return []
