"""The ways to give one container new numbers, in the order that a maintainer would try them."""

import functools
import re
from collections.abc import Collection, Hashable, Iterator, Sequence

from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.defaults import CommonLayer, CommonLayers
from bot.gitops.edit.keys import shape_of
from bot.gitops.edit.overrides import Overrides, at_block, block_around, changes_at, value_of
from bot.gitops.edit.separations import Separations
from bot.gitops.edit.trials import EditChoice, EditExtent, edits_of
from bot.gitops.holds import HoldError
from bot.gitops.locate.arrival import Arrival, LiveDeliveries
from bot.gitops.locate.trace import Tracer, ValueSource, ValueSources
from bot.gitops.render.roots import BlockId, Chart, Kustomization, Root
from bot.gitops.tree import Edit
from bot.gitops.yaml.splice import ANYWHERE, APPEND
from bot.model.plan.location import NewAmounts
from bot.model.reasons import Code, Hold
from bot.model.resources import Field

_VARIABLE_QUANTITY = re.compile(r"""(?i)(cpu|memory)\w*: *["']?\$\{""")
_COMMENTED_ACTION = re.compile(r"(?m)^ *# *\{\{-? *(if|range|with|end)\b")


class EditChoices:
    def __init__(
        self,
        catalog: Catalog,
        tracer: Tracer,
        uncertain_parents: Collection[Root] = (),
        clusters: Sequence[LiveDeliveries] = (),
    ) -> None:
        """`uncertain_parents`: roots that several objects deliver. The live one is unknown, so none is edited."""
        self._catalog, self._renderer, self._tracer = catalog, catalog.renderer, tracer
        self._tree, self._uncertain_parents = catalog.renderer.tree, frozenset(uncertain_parents)
        self._overrides = Overrides(catalog, tracer, self._uncertain_parents)
        self._layers, self._arrival = self._overrides.layers, Arrival(self._renderer, clusters)
        self.separations = Separations(self._renderer, tracer, self._overrides, self._arrival)
        self.has_own_layer = self._overrides.has_own_layer
        self.common_layers = functools.cache(CommonLayers(self._renderer, tracer, self._layers).of)

    def check(self, block_id: BlockId, fields: list[Field]) -> None:
        """Hold where no edit should even be tried."""
        target, sources = self._tracer.object(block_id.root, block_id.key), self._tracer.sources(block_id)
        self._arrival.check(block_id, target, fields)
        if target.position and _COMMENTED_ACTION.search(self._tree.text(target.position.file)):
            raise HoldError(Hold(Code.TEMPLATED_FILE, "outside-chart", file=target.position.file))
        recipes = [self._renderer.recipe(stage) for stage in block_id.root.chain]
        declared = target.resources(block_id.name)
        for field in (field for field in fields if declared[field] is not None):
            for recipe in (
                recipe for recipe in recipes if isinstance(recipe, Kustomization) and recipe.variables is not None
            ):
                if source := sources.get(field):
                    path = source.position.path
                    substituted = "postBuild" in path or (len(path) == 2 and path[0] == "data")
                else:
                    substituted = any(
                        _VARIABLE_QUANTITY.search(self._tree.peek(f)) for f in self._renderer.inputs(recipe)
                    )
                if substituted:
                    raise HoldError(Hold(Code.SUBSTITUTED_VALUE, "flux", field=field, object=str(block_id.key)))

    def circumstances(self, root: Root) -> object:
        """What the clusters add to the choices for a root. With the same, and the same files, they are the same."""
        live = [self._arrival.live(root, stage) for stage in root.chain]
        return live, root in self._uncertain_parents

    def extent(self, block_id: BlockId, choice: EditChoice) -> EditExtent:
        root, sources = block_id.root, self._tracer.sources(block_id)
        position = self._tracer.object(root, block_id.key).position
        identities: set[Hashable] = {source.identity for source in sources.values()}
        in_this_root: set[Hashable] = {(root, identity) for identity in identities or [None]}
        extent = EditExtent({block_id.object_id}, identities | in_this_root | {root})
        extent.writes |= {position.document_id} if position else set()
        for written, _ in edits_of([choice]):
            document, path = written.document_id, written.path
            if APPEND not in path and ANYWHERE not in path:
                extent.writes.add((document, path[:-2]))  # the whole `resources` block
            extent.writes |= {
                (document, "below", reader.alias.path) for reader in self._overrides.alias_readers(written)
            }
            extent.reads |= {(document, "below", path[:depth]) for depth in range(len(path) + 1)}
        if choice.in_place or choice.last_resort:
            extent.writes |= identities
        if choice.keeps_may_spread or self._sets_fallback(block_id, choice):
            extent.writes.add(root)
        if key := choice.own_key:
            extent.overrides = dict.fromkeys(in_this_root, shape_of(key))
        elif isinstance(self._renderer.recipe(root), Chart):
            extent.writes |= in_this_root
        return extent

    def _sets_fallback(self, block_id: BlockId, choice: EditChoice) -> bool:
        """Whether it starts to use a key that any other container may fall back on, whatever that reads now."""
        layers = self._layers.of(block_id.root)
        if choice.own_key:
            return self._overrides.keys.may_reach_others(block_id.root, self._overrides.scope(block_id), choice.own_key)
        if not layers:
            return False
        keys_read = self._overrides.keys_read(layers, self._tracer.sources(block_id), self._overrides.scope(block_id))
        blocks_read = {key[:-2] for key in keys_read.values()}
        for position, _ in choice.edits:
            keys = {key[:-2] for layer in layers if (key := layer.key_of(position))}
            if keys.isdisjoint(blocks_read) and (keys or not choice.in_place):
                return True
        return False

    def for_block(self, block_id: BlockId, amounts: NewAmounts, together: Collection[BlockId]) -> Iterator[EditChoice]:
        """Those that the engines would deliver. Holds if there are others only."""
        missed, dropped, is_any_left = self._arrival.missed_files(block_id.root), [], False
        for choice in self._all_for_block(block_id, amounts, together):
            if holds := [missed[position.file] for position, _ in choice.edits if position.file in missed]:
                dropped += holds
            else:
                is_any_left = True
                yield choice
        if dropped and not is_any_left:
            raise HoldError(dropped[0])

    def _all_for_block(
        self, block_id: BlockId, amounts: NewAmounts, together: Collection[BlockId]
    ) -> Iterator[EditChoice]:
        """In place in the root's own files, then as an override there, and last in files that other roots read.

        An item that shares a chart's default, or declares nothing, first tries a key of its own.
        """
        if not self._tracer.sources(block_id) or self.separations.other_readers(block_id, amounts, together):
            yield from self._at_own_key(block_id, amounts)
        target, sources = self._tracer.object(block_id.root, block_id.key), self._tracer.sources(block_id)
        own = {field: source for field, source in sources.items() if self._is_own(source, block_id.root)}
        kept = self._in_place(block_id, amounts, own)
        rest = {field: amount for field, amount in amounts.items() if field not in kept}
        private = [edit for edits in kept.values() for edit in edits]
        if not rest:
            yield EditChoice(private, in_place=True)
            yield from self._pinned(block_id, amounts, own)
        elif kept:
            yield from (
                EditChoice(private + edits, in_place=True)
                for edits in self._overrides.of(block_id, target, rest, private=True)
            )
        yield from map(EditChoice, self._overrides.of(block_id, target, amounts, private=True))
        writable = {
            field: source for field, source in sources.items() if not self._tree.protection(source.position.file)
        }
        shared = [
            EditChoice(edits, last_resort=True)
            for edits in self._overrides.of(block_id, target, amounts, private=False)
        ]
        if rest and len(anywhere := self._in_place(block_id, amounts, writable)) == len(amounts):
            shared.insert(
                0, EditChoice([edit for edits in anywhere.values() for edit in edits], in_place=True, last_resort=True)
            )
        yield from sorted(shared, key=self._roots_reached)

    def _roots_reached(self, choice: EditChoice) -> int:
        affected = self._catalog.affected(position.file for position, _ in choice.edits)
        return len(self._catalog.without_outward_children(affected))

    def in_common_layer(self, block_id: BlockId, amounts: NewAmounts, common: CommonLayer) -> EditChoice | None:
        """None where the engines would not deliver it."""
        if common.layer.position.file in self._arrival.missed_files(block_id.root):
            return None
        values = changes_at(common.key, amounts)
        return EditChoice(self._layers.edits_for(block_id.root, common.layer, values), in_place=True, sets_default=True)

    def _at_own_key(self, block_id: BlockId, amounts: NewAmounts) -> Iterator[EditChoice]:
        root, scope = block_id.root, self._overrides.scope(block_id)
        if not (layers := self._layers.own(root)) or not (key := self.separations.own_key(block_id)):
            return
        key_sets = list(at_block(key, self._tracer.object(root, block_id.key).block(block_id.name), amounts))
        if not self._overrides.keys.merges_blocks(root, scope):
            key_sets.reverse()
        for values in key_sets:
            yield from (EditChoice(self._layers.edits_for(root, layer, values), own_key=key) for layer in layers)

    def _is_own(self, source: ValueSource, root: Root) -> bool:
        """A chart's templates and defaults belong to all who may install it, not to one environment."""
        file = source.position.file
        in_chart = self._tree.is_chart_defaults(file)
        if in_chart and not any(layer.position.file == file for layer in self._layers.own(root.chain[0])):
            return False
        if isinstance(self._renderer.recipe(root), Kustomization):
            objects = {reader.key for reader in self._tracer.readers_in(root).get(source.identity, ())}
            if len(objects) > 1:  # such as a base that is included twice
                return False
        layers = self._layers.of(root)
        if any(layer.position.file == file for layer in layers) and not any(
            layer.key_of(source.position) for layer in layers
        ):
            return False  # in a parent's file but outside this release's entry, so other releases may read it
        return self._layers.is_own(file, root) and not self._tree.is_template(file)

    def _in_place(self, block_id: BlockId, amounts: NewAmounts, usable: ValueSources) -> dict[Field, list[Edit]]:
        """A field that is not declared goes beside one that is."""
        target, edits = self._tracer.object(block_id.root, block_id.key), {}
        declared = target.resources(block_id.name)
        blocks = [
            source.position._replace(path=key)
            for f, source in usable.items()
            if (key := block_around(source.position.path, f))
        ]
        if (
            target.position
            and (usable or not self._tracer.sources(block_id))
            and not self._tree.protection(target.position.file)
        ):
            blocks = [target.position.below(*target.blocks[block_id.name])]
        for field, amount in amounts.items():
            if source := usable.get(field):
                edits[field] = [(source.position, value_of(field, amount, source.implied_unit))]
            elif blocks and declared[field] is None:
                edits[field] = [(blocks[0].below(field.side, field.resource), value_of(field, amount))]
        return edits

    def _pinned(self, block_id: BlockId, amounts: NewAmounts, own: ValueSources) -> Iterator[EditChoice]:
        """Where a limit is an alias of its request, or the reverse, write out the one that stays."""
        declared = self._tracer.object(block_id.root, block_id.key).resources(block_id.name)
        moving = {own[field].identity for field in amounts if field in own}
        tied = [field for field, source in own.items() if field not in amounts and source.identity in moving]
        for field in tied[:1]:
            if block := own[field].position.path[:-2]:
                position, whole = (
                    own[field].position._replace(path=block),
                    {f: declared[f] for f in tied} | dict(amounts),
                )
                edits = [(position.below(f.side, f.resource), value_of(f, amount)) for f, amount in whole.items()]
                yield EditChoice(edits, in_place=True)
