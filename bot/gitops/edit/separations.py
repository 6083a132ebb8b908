"""Whether a block can be parted from the others that read its values, and how those then keep today's numbers."""

import functools
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from bot.gitops.edit.layers import Layer
from bot.gitops.edit.overrides import Overrides, value_of, whole_block
from bot.gitops.edit.trials import EditChoice, edits_of
from bot.gitops.holds import HoldError
from bot.gitops.locate.arrival import Arrival
from bot.gitops.locate.trace import Tracer
from bot.gitops.render.objects import VALUES
from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import BlockId, Chart, Root
from bot.gitops.yaml.splice import HAND_ON_ANCHOR, REMOVE, can_write_out
from bot.model.documents.nested import KeyPath
from bot.model.plan.location import NewAmounts
from bot.parse.yaml_syntax import to_data


class Separation(NamedTuple):
    """Whether a block can be parted from the others of its root that read the same value."""

    is_possible: bool
    group: Hashable  # it cannot be parted from those of the same group, as they have the same key of their own


class Separations:
    def __init__(self, renderer: Renderer, tracer: Tracer, overrides: Overrides, arrival: Arrival) -> None:
        self._renderer, self._tree, self._tracer = renderer, renderer.tree, tracer
        self._overrides, self._layers, self._arrival = overrides, overrides.layers, arrival
        self.of = functools.cache(self._find_separation)
        self.own_key = functools.cache(self._find_own_key)
        self._values_layer = functools.cache(self._find_values_layer)
        self._can_leave_aliases = functools.cache(self._try_leaving_aliases)

    def look_ahead(self, block_ids: Iterable[BlockId]) -> None:
        """For blocks that share a value with another of their root, and so will be asked for a key of their own."""
        in_charts = (block_id for block_id in block_ids if self._values_layer(block_id.root))
        probes = dict.fromkeys((block_id.root, self._overrides.scope(block_id)) for block_id in in_charts)
        self._overrides.keys.probe_ahead(probe for probe in probes if self._overrides.keys.has_unset_key(*probe))

    def can_separate(self, block_id: BlockId, other: BlockId) -> bool:
        """Whether a value that both read can be overridden for the first alone. A forecast: the proof decides."""
        if block_id.root != other.root:
            return self.can_leave_other_roots(block_id)
        own = self.of(block_id)
        return own.is_possible and own.group != self.of(other).group

    def can_leave_other_roots(self, block_id: BlockId) -> bool:
        return not self._is_hard_coded(block_id) and self._overrides.has_own_layer(block_id.root)

    def _is_hard_coded(self, block_id: BlockId) -> bool:
        if block_id.key.kind == VALUES or not isinstance(self._renderer.recipe(block_id.root), Chart):
            return False
        return any(self._tree.is_template(source.position.file) for source in self._tracer.sources(block_id).values())

    def _find_separation(self, block_id: BlockId) -> Separation:
        root, alone = block_id.root, (block_id.key, block_id.name)
        is_chart = isinstance(self._renderer.recipe(root), Chart)
        if block_id.key.kind == VALUES:
            return Separation(False, alone)
        if not is_chart:
            return Separation(self._overrides.has_own_layer(root) or self._can_leave_aliases(block_id), alone)
        if not self._values_layer(root):
            return Separation(False, alone)
        # With a key of its own, either this one leaves the value, or the other is given today's numbers there.
        return Separation(not self._is_hard_coded(block_id), (self._overrides.scope(block_id), self.own_key(block_id)))

    def _find_values_layer(self, root: Root) -> Layer | None:
        layers, missed = (
            self._layers.own(root) or self._layers.own(root, private=False),
            self._arrival.missed_files(root),
        )
        return next((layer for layer in layers if layer.position.file not in missed), None)

    def _find_own_key(self, block_id: BlockId) -> KeyPath | None:
        """A values key that would reach the container, and that its numbers do not come from today."""
        root, sources, scope = block_id.root, self._tracer.sources(block_id), self._overrides.scope(block_id)
        if not isinstance(self._renderer.recipe(root), Chart) or block_id.key.kind == VALUES:
            return None
        is_aliased = any(self._overrides.alias_readers(source.position) for source in sources.values())
        key = (
            self._overrides.keys.key_for(block_id, scope)
            if is_aliased or self._overrides.keys.has_unset_key(root, scope)
            else None
        )
        read = self._overrides.keys_read(self._layers.of(root), sources, scope).values()
        return key if all(field_key[:-2] != key for field_key in read) else None

    def _try_leaving_aliases(self, block_id: BlockId) -> bool:
        """Whether a plain manifest's block can change alone, once it or its aliases are written out."""
        target, sources = self._tracer.object(block_id.root, block_id.key), self._tracer.sources(block_id)
        if not target.position or not sources:
            return False
        edits = [(source.position, value_of(field, 1)) for field, source in sources.items()]
        try:
            self._tree.edited(edits_of([self.keeping_aliases(EditChoice(edits))]))
        except HoldError:
            return False
        return True

    def other_readers(self, block_id: BlockId, amounts: NewAmounts, together: Collection[BlockId]) -> list[BlockId]:
        """The containers of the same release that read a value which is to change, and are not to change with it."""
        if not isinstance(self._renderer.recipe(block_id.root), Chart):
            return []
        sources, readers = self._tracer.sources(block_id), self._tracer.readers_in(block_id.root)
        moving = [sources[field] for field in amounts] if sources.keys() >= amounts.keys() else sources.values()
        found = (other for source in moving for other in readers.get(source.identity, ()))
        return [other for other in dict.fromkeys(found) if other not in together]

    def keeping_readers(
        self, block_id: BlockId, amounts: NewAmounts, choice: EditChoice, together: Collection[BlockId]
    ) -> EditChoice:
        readers = [] if choice.own_key else self.other_readers(block_id, amounts, together)
        return self.keeping(block_id, choice, readers)

    def keeping(self, block_id: BlockId, choice: EditChoice, others: Iterable[BlockId]) -> EditChoice:
        """Give today's numbers to those of the same release that have a key of their own, such as each cron task."""
        layer, keeps, may_spread = self._values_layer(block_id.root), list(choice.keeps), choice.keeps_may_spread
        aliases = [
            reader.path[:-2] for position, _ in choice.edits for reader in self._overrides.alias_readers(position)
        ]
        for other in (other for other in others if layer and other.root == block_id.root):
            key = self.own_key(other)
            if layer and key and key != self.own_key(block_id) and layer.position.below(*key).path not in aliases:
                block = self._tracer.object(other.root, other.key).block(other.name)
                keeps += self._layers.edits_for(other.root, layer, whole_block(key, block, {}))
                may_spread |= self._overrides.keys.may_reach_others(other.root, self._overrides.scope(other), key)
        return choice._replace(keeps=keeps, keeps_may_spread=may_spread)

    def reaches_other_blocks(self, choice: EditChoice) -> bool:
        """Through an alias that stands for the same field, and not for an environment variable or the like."""
        readers = (
            (position, reader) for position, _ in choice.edits for reader in self._overrides.alias_readers(position)
        )
        return any(reader.path[-2:] == position.path[-2:] for position, reader in readers)

    def keeping_aliases(self, choice: EditChoice) -> EditChoice:
        """Let the aliases of what changes keep today's value: by moving a small anchor, or else value by value."""
        keeps = list(choice.keeps)
        for position, _ in choice.edits:
            if not (readers := self._overrides.alias_readers(position)):
                continue
            document, anchor = self._tree.documents(position.file)[position.document], readers[0].anchor
            is_plain = all(reader.anchor == anchor and not reader.alias.is_merged for reader in readers)
            if is_plain and can_write_out(readers[0].alias.node):
                keeps.append((position._replace(path=anchor), HAND_ON_ANCHOR))
            else:
                node = document.find(position.path)
                old = to_data(node) if node else REMOVE
                keeps += [(position._replace(path=reader.path), old) for reader in readers]
        return choice._replace(keeps=keeps)
