"""The places that a chart's values come from."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.patches import merge_patches
from bot.gitops.locate.arrival import missed_chart_files
from bot.gitops.render.helm import ValuesScope
from bot.gitops.render.roots import Chart, Inline, Root
from bot.gitops.tree import MANIFEST_SUFFIXES, Edit, Position, join
from bot.model.documents.nested import KeyPath, dig, map_at, merge, nest, text_at, walk
from bot.parse.yaml_documents import load
from bot.parse.yaml_syntax import YamlError, to_data

_ENTRY_DEPTH = 3


class Layer(NamedTuple):
    """One source of a chart's values: a values file, or an inline block of the object that delivers it."""

    position: Position
    scope: ValuesScope = ()
    is_default: bool = False  # a chart's own values.yaml

    def key_of(self, position: Position) -> KeyPath | None:
        """The values key that is written at a place, if the place is in this layer."""
        depth = len(self.position.path)
        if position.document_id == self.position.document_id and position.path[:depth] == self.position.path:
            return (*self.scope, *position.path[depth:])
        return None


class Layers:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._renderer, self._tree = catalog, catalog.renderer, catalog.renderer.tree
        self.of = functools.cache(self._of)
        self.merged = functools.cache(self._merged)
        self._entries = functools.cache(self._named_entries)

    def _of(self, root: Root) -> list[Layer]:
        """Lowest precedence first."""
        chart = self._renderer.recipe(root)
        if not isinstance(chart, Chart):
            return []
        defaults = [
            (scope, join(folder, "values.yaml")) for scope, folder in self._renderer.helm.package_of(chart).charts
        ]
        layers = [Layer(self._tree.first(file)[0], scope, True) for scope, file in defaults if self._tree.is_file(file)]
        for values in chart.values:
            if isinstance(values, Inline):
                positions = (self.written_at(root.parent, values) or self._forwarded(root, values)) if root.via else []
                layers += map(Layer, positions)
            elif values != join(chart.path, "values.yaml"):
                layers.append(Layer(self._tree.first(values)[0]))
        return [*layers, *map(Layer, chart.override_values)]

    def written_at(self, parent: Root, inline: Inline) -> list[Position]:
        """Where an object of the parent's output is written: its manifest, then the patches on it."""
        positions, patches = [], merge_patches(self._catalog, parent, inline.kind, inline.name)
        for file in sorted(self._renderer.inputs(self._renderer.recipe(parent))):
            text = self._tree.peek(file)
            if inline.kind == "ConfigMap" and text.replace("\r\n", "\n") == inline.text.replace("\r\n", "\n"):
                positions.append(self._tree.first(file)[0])  # a generator's input
            elif file.endswith(MANIFEST_SUFFIXES) and inline.kind in text and not self._renderer.syntax_hold(file):
                for index, document in enumerate(self._tree.documents(file)):
                    position = Position(file, index, ())
                    if document.kind == inline.kind and text_at(document.data, "metadata", "name") == inline.name:
                        positions += [] if position in patches else [position.below(*inline.path)]
        return positions + [patch.below(*inline.path) for patch in patches]

    def _forwarded(self, root: Root, inline: Inline) -> list[Position]:
        """Where a parent chart keeps the values that it hands on to this release, as in apps[3].helmValues."""
        parents, merged = [layer for layer in self.of(root.parent) if not layer.scope], self.merged(root.parent)
        handed = loaded(inline.text)
        for path in self._entries(root.parent).get(root.name, ()):
            siblings = dig(merged, *path[:-1])
            entries = siblings.values() if isinstance(siblings, dict) else siblings
            keys = [key for each in entries for key in map_at(each) if "values" in key.lower()]
            for key in [(*path, name) for name in dict.fromkeys(keys)] + [path]:
                given = dig(merged, *key)
                if (given is None and key != path) or (
                    given and isinstance(given, dict) and merge(handed, given) == handed
                ):
                    has_list = any(isinstance(step, int) for step in path)
                    return [each.position.below(*key) for each in parents if not has_list or self._has(each, path)]
        return []

    def _has(self, layer: Layer, path: KeyPath) -> bool:
        return bool(
            self._tree.documents(layer.position.file)[layer.position.document].find((*layer.position.path, *path))
        )

    def _named_entries(self, root: Root) -> dict[str, list[KeyPath]]:
        """The maps near the top of a chart's values, by their `name` or else their key."""
        entries = defaultdict(list)
        for path, value in walk(self.merged(root)):
            if isinstance(value, dict) and 0 < len(path) <= _ENTRY_DEPTH:
                entries[text_at(value, "name") or str(path[-1])].append(path)
        return entries

    def data(self, layer: Layer) -> Any:
        node = self._tree.documents(layer.position.file)[layer.position.document].find(layer.position.path)
        return to_data(node) if node else None

    def _merged(self, root: Root) -> Any:
        merged: Any = {}
        chart = self._renderer.recipe(root)
        for layer in self.of(root):
            if layer.is_default:
                merged = merge(merged, nest(layer.scope, self.data(layer) or {}), keep_null=True)
        for values in chart.values if isinstance(chart, Chart) else ():
            given = loaded(values.text) if isinstance(values, Inline) else self._tree.first(values)[1]
            merged = merge(merged, given or {}, keep_null=True)
        for given in self._renderer.helm.override_values(chart, {}) if isinstance(chart, Chart) else ():
            merged = merge(merged, given, keep_null=True)
        return merged

    def own(self, root: Root, private: bool = True) -> list[Layer]:
        """Where this environment's values go, best first. Files are preferred to an inline block that is empty."""
        layers = self.of(root)
        given = [layer for layer in reversed(layers) if not layer.is_default]
        if not given and not root.via:
            given = [layer for layer in layers if not layer.scope]
        missed = missed_chart_files(self._renderer, root)
        given = [layer for layer in given if layer.position.file not in missed]
        given.sort(key=lambda layer: bool(layer.position.path) and not self.data(layer))
        if private:
            return [layer for layer in given if self.is_own(layer.position.file, root)]
        return [layer for layer in given if not self._tree.protection(layer.position.file)]

    def edits_for(self, root: Root, layer: Layer, values: Mapping[KeyPath, Any]) -> list[Edit]:
        """Helm replaces a list whole, so a key inside one brings a copy of the list with it."""
        edits = []
        for key, value in values.items():
            listed = list_around(key)
            if listed and not self._has(layer, listed):
                edits.append((layer.position.below(*listed), dig(self.merged(root), *listed)))
            edits.append((layer.position.below(*key), value))
        return edits

    def is_own(self, file: str, root: Root) -> bool:
        """Whether the file belongs to this environment. A vendored one does not: its next update would undo an edit."""
        is_vendored = self._tree.is_vendored(file) and not self._tree.is_vendored(self._catalog.anchor(root.outermost))
        return self._catalog.is_private(file, root) and not is_vendored


def list_around(key: KeyPath) -> KeyPath | None:
    """The outermost list that a key lies in."""
    return next((key[:depth] for depth, step in enumerate(key) if isinstance(step, int)), None)


def loaded(text: str) -> Any:
    try:
        return load(text) or {}
    except YamlError:
        return {}
