"""The ways to give a container numbers in a layer above those that it reads today: a values key, or a patch."""

import functools
import itertools
from collections.abc import Collection, Iterator
from typing import Any

from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.keys import ValuesKeys, scope_of
from bot.gitops.edit.layers import Layer, Layers
from bot.gitops.edit.patches import Overlay, Values, extended_patches, new_patches, overlays_in, written_namespaces
from bot.gitops.locate.trace import Tracer, ValueSources
from bot.gitops.render.helm import ValuesScope
from bot.gitops.render.objects import VALUES, Object, RenderedKey
from bot.gitops.render.roots import BlockId, Chart, Folder, Inline, Kustomization, Root
from bot.gitops.tree import Edit, Position, folder_of, is_under
from bot.gitops.yaml.aliases import AliasReader, alias_readers
from bot.gitops.yaml.spelling import Quantity
from bot.gitops.yaml.splice import REMOVE
from bot.model.documents.nested import KeyPath, map_at, text_at, walk
from bot.model.plan.location import NewAmounts
from bot.model.resources import Field
from bot.parse.yaml_syntax import to_data

_INNER_OVERLAYS = 3


class Overrides:
    def __init__(self, catalog: Catalog, tracer: Tracer, uncertain_parents: Collection[Root]) -> None:
        self._catalog, self._renderer, self._tracer = catalog, catalog.renderer, tracer
        self._tree, self._uncertain_parents = catalog.renderer.tree, uncertain_parents
        self.layers = Layers(catalog)
        self.keys = ValuesKeys(self._renderer, self.layers)
        self.scope = functools.cache(lambda block_id: scope_of(tracer.object(block_id.root, block_id.key)))
        self.has_own_layer = functools.cache(self._has_own_layer)
        self._written_namespaces = functools.cache(functools.partial(written_namespaces, catalog))

    def _has_own_layer(self, root: Root) -> bool:
        if isinstance(self._renderer.recipe(root), Chart):
            return any(self.layers.own(stage) for stage in self._stages(root)) or bool(self._delivery_overlays(root))
        return bool(self._overlays(root, {}))

    def of(self, block_id: BlockId, target: Object, amounts: NewAmounts, private: bool) -> Iterator[list[Edit]]:
        recipe = self._renderer.recipe(block_id.root)
        if isinstance(recipe, Chart):
            yield from self._values_overrides(block_id, target, amounts, private)
        elif target.key.kind != VALUES:
            values = {(*target.blocks[block_id.name], f.side, f.resource): value_of(f, n) for f, n in amounts.items()}
            overlays = self._overlays(block_id.root, self._tracer.sources(block_id), private, target.key)
            yield from self._patched(block_id.root, overlays, target, values)

    def _stages(self, root: Root) -> list[Root]:
        return [root] if root in self._uncertain_parents else root.chain[::-1]

    def _patched(self, root: Root, overlays: list[Overlay], target: Object, values: Values) -> Iterator[list[Edit]]:
        for overlay in reversed(overlays):
            for edits in extended_patches(self._tree, overlay, target, values):
                file, kustomization = edits[0][0].file, overlay.position.file
                is_as_local = self._tree.is_vendored(kustomization) or not self._tree.is_vendored(file)
                if is_as_local and self._catalog.readers(file) <= self._catalog.readers(kustomization):
                    yield edits
        others = self._renderer.output(root).of_kind(target.key.kind)
        namesakes = sum(key.name == target.key.name for key in others) > 1
        for overlay in overlays:
            yield from new_patches(self._tree, overlay, target, values, namesakes, self._written_namespaces(root))

    def _overlays(
        self, root: Root, sources: ValueSources, private: bool = True, key: RenderedKey | None = None
    ) -> list[Overlay]:
        """The overlays that include the object, best first.

        First the one that sets its namespace, then the others from the inside out, then the object that delivers them.
        With `private` off, only the outermost, and only if other roots read it too.
        """
        recipe, files = self._renderer.recipe(root), {source.position.file for source in sources.values()}
        overlays = [
            overlay
            for overlay in overlays_in(self._catalog, root)
            if overlay.data and overlay.data.get("kind") != "Component"
        ]
        overlays = [
            overlay for overlay in overlays if self._includes(folder_of(overlay.position.file), recipe.path, files, key)
        ]
        if not private:
            shared = (overlay for overlay in overlays[-1:] if not self.layers.is_own(overlay.position.file, root))
            return [overlay for overlay in shared if not self._tree.protection(overlay.position.file)]
        overlays = [overlay for overlay in overlays if self.layers.is_own(overlay.position.file, root)]
        stated = [
            overlay
            for overlay in overlays
            if key and key.namespace and text_at(overlay.data, "namespace") == key.namespace
        ]
        overlays = (
            stated[:1]
            + [overlay for overlay in overlays[:-1] if not text_at(overlay.data, "namespace")][:_INNER_OVERLAYS]
            + overlays[-1:]
        )
        return list({overlay.position: overlay for overlay in overlays}.values()) + self._deliverers(root)

    def _includes(self, folder: str, outer: str, files: set[str], key: RenderedKey | None) -> bool:
        """An object with no value to trace is looked for by name, within the environment's own folder."""
        if folder == outer:
            return True
        if files:
            return files <= self._renderer.inputs(Kustomization(folder), fetch=True)
        return bool(key and is_under(folder, outer) and self._renderer.may_hold(Root(Kustomization(folder)), key.name))

    def _deliverers(self, root: Root) -> list[Overlay]:
        if not root.via or root in self._uncertain_parents:
            return []
        ref = root.via[-1]
        is_argo = ref.delivery.kind != "Kustomization"
        if is_argo and isinstance(self._renderer.recipe(root), Folder):
            return []
        path = (*ref.spec_path, "kustomize") if is_argo else ref.spec_path
        overlays = []
        for position in self.layers.written_at(root.parent, Inline("", ref.delivery.kind, ref.delivery.name, path))[:1]:
            node = self._tree.documents(position.file)[position.document].find(position.path)
            overlays += (
                [Overlay(position, node and to_data(node))] if self._catalog.is_private(position.file, root) else []
            )
        return overlays

    def _delivery_overlays(self, root: Root) -> list[Overlay]:
        is_patchable = root.via and root not in self._uncertain_parents
        return self._overlays(root.parent, {}) if is_patchable and not self.layers.of(root.parent) else []

    def _values_overrides(
        self, block_id: BlockId, target: Object, amounts: NewAmounts, private: bool
    ) -> Iterator[list[Edit]]:
        """Set the values key that is read today, or else one that a probe finds. Then try the parent charts' values."""
        sources, block = self._tracer.sources(block_id), target.block(block_id.name)
        for stage in self._stages(block_id.root):
            is_leaf = stage == block_id.root
            layers, scope = self.layers.own(stage), scope_of(target) if is_leaf else ()
            shared = [] if layers else self.layers.own(stage, private=False)[:1]
            key_sets = _key_sets(block, amounts, self.keys_read(self.layers.of(stage), sources, scope), sources)
            if is_leaf and target.key.kind != VALUES and (layers or shared):
                key_sets = itertools.chain(key_sets, self._probed(block_id, scope, amounts))
            for values in key_sets:
                yield from (self.layers.edits_for(stage, layer, values) for layer in (layers if private else shared))
                if is_leaf and private and not layers:
                    yield from self._patched_delivery(stage, values)

    def keys_read(self, layers: list[Layer], sources: ValueSources, scope: ValuesScope) -> dict[Field, KeyPath]:
        """The values key of each traced field. One subchart may be mounted under many aliases."""
        fitting = sorted(layers, key=lambda layer: layer.scope != scope[: len(layer.scope)], reverse=True)
        keys: dict[Field, KeyPath] = {}
        for field, source in sources.items():
            aliases = [source.position._replace(path=reader.path) for reader in self.alias_readers(source.position)]
            positions = [*aliases, source.position]  # the anchor may lie in another release's values
            if found := [key for position in positions for layer in fitting if (key := layer.key_of(position))]:
                keys[field] = found[-1]
        return keys

    def _probed(self, block_id: BlockId, scope: ValuesScope, amounts: NewAmounts) -> Iterator[Values]:
        if key := self.keys.key_for(block_id, scope):
            yield from at_block(key, self._tracer.object(block_id.root, block_id.key).block(block_id.name), amounts)

    def _patched_delivery(self, root: Root, values: Values) -> Iterator[list[Edit]]:
        """Patch the HelmRelease or Application from the overlay that includes it."""
        chart, overlays = self._renderer.recipe(root), self._delivery_overlays(root)
        if overlays and isinstance(chart, Chart) and isinstance(inline := chart.values[-1], Inline) and inline.path[-1]:
            delivery = self._tracer.object(root.parent, root.via[-1].delivery)
            nulled = {(*inline.path, *key): None if value is REMOVE else value for key, value in values.items()}
            yield from self._patched(root.parent, overlays, delivery, nulled)

    def alias_readers(self, position: Position) -> list[AliasReader]:
        if not self._tree.is_file(position.file):
            return []
        return alias_readers(self._tree.documents(position.file)[position.document], position.path)


def value_of(field: Field, amount: int | None, implied_unit: str = "") -> Any:
    return REMOVE if amount is None else Quantity(field.resource, amount, implied_unit)


def block_around(path: KeyPath, field: Field) -> KeyPath | None:
    return path[:-2] if path[-2:] == (field.side, field.resource) else None


def _key_sets(block: Any, amounts: NewAmounts, keys: dict[Field, KeyPath], sources: ValueSources) -> Iterator[Values]:
    if keys.keys() >= amounts.keys():
        yield {keys[f]: None if n is None else value_of(f, n, sources[f].implied_unit) for f, n in amounts.items()}
    for key in dict.fromkeys(filter(None, (block_around(key, field) for field, key in keys.items()))):
        yield from at_block(key, block, amounts)


def at_block(key: KeyPath, block: Any, amounts: NewAmounts) -> Iterator[Values]:
    """The changed values alone, then the whole block: a partial one would drop the rest of a preset or a fallback."""
    yield changes_at(key, amounts)
    yield whole_block(key, block, amounts)


def changes_at(key: KeyPath, amounts: NewAmounts) -> dict[KeyPath, Any]:
    return {(*key, f.side, f.resource): None if n is None else value_of(f, n) for f, n in amounts.items()}


def whole_block(key: KeyPath, block: Any, amounts: NewAmounts) -> Values:
    old = {(*key, *path): value for path, value in walk(map_at(block)) if len(path) == 2}
    return {path: value for path, value in (old | changes_at(key, amounts)).items() if value is not None}
