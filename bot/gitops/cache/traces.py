"""What is known of where each root's values are written, and of how its edits fared.

Such a fact rests on more than the root's render: on where the files around it write resources. So it outlives a change
of a sibling's setting or number in a shared values file, and not a new block, anchor, reader or template.
"""

import bisect
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from bot.gitops.cache.store import Entry, digest
from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.choices import EditChoices
from bot.gitops.edit.prove import amounts_between
from bot.gitops.edit.separations import Separation
from bot.gitops.edit.trials import BlockResizes
from bot.gitops.locate.trace import Tracer, mentions_resources
from bot.gitops.render.kustomize import KUSTOMIZATION_NAMES
from bot.gitops.render.roots import BlockId, Chart, Root
from bot.gitops.tree import Position
from bot.model.resources import Field

_LANDMARK = re.compile(r"[&*][\w-]+|cpu|mem|ram\b|cores|resources|requests|limits")
_NUMBER = re.compile(r"\d[\d.]*")


class BlockOrigins(NamedTuple):
    files: tuple[str, ...]
    # Equal for the blocks that read a field from one place, or would if it were added. None: its own place.
    by_field: Mapping[Field, Hashable]


class KnownTraces:
    def __init__(self, catalog: Catalog, tracer: Tracer, choices: EditChoices) -> None:
        """The catalog must be final."""
        self._catalog, self._tracer, self._choices = catalog, tracer, choices
        self._separations = choices.separations
        self._known, self._renderer, self._tree = catalog.known, catalog.renderer, catalog.renderer.tree
        self._key = functools.cache(self._find_key)
        self._layout = functools.cache(self._layout_digest)
        self._entry = functools.cache(self._find_entry)
        self._stage = functools.cache(self._stage_digest)
        self._readers = functools.cache(self._readers_digest)
        self._shapes = functools.cache(lambda files: digest([(file, self._shape(file)) for file in sorted(files)]))
        self._shape = functools.cache(self._shape_of)
        self._landmarks = functools.cache(self._find_landmarks)

    def _find_entry(self, root: Root) -> Entry:
        return Entry({}) if self._known.is_plain(root) else self._known.store.entry(self._key(root))

    def _find_key(self, root: Root) -> str:
        return digest(self._layout(root), self._known.key(root), list(map(self._known.recipe, root.chain)))

    def _layout_digest(self, root: Root) -> str:
        """All that a fact rests on, but for the content of the root's own render."""
        return digest(root, list(map(self._stage, root.chain)), self._choices.circumstances(root))

    def _stage_digest(self, stage: Root) -> str:
        recipe, tree = self._known.recipe(stage), self._tree
        files = sorted(self._renderer.inputs(recipe, fetch=True))
        logic = (file for file in files if tree.is_template(file) or posixpath.basename(file) in KUSTOMIZATION_NAMES)
        readers = [self._readers(frozenset(self._catalog.readers(file))) for file in files]
        rights = [(tree.protection(file), tree.is_vendored(file)) for file in files]
        delivered = self._known.delivered(stage)
        made_by = self._known.keys.tools(recipe), self._known.keys.files(logic), self._shapes(frozenset(files))
        return digest(delivered and delivered.delivery, made_by, readers, rights)

    def _readers_digest(self, readers: frozenset[Root]) -> str:
        catalog, inputs = self._catalog, self._renderer.inputs
        below = {root for reader in readers for root in catalog.below(reader)} & catalog.roots.keys()
        roots = catalog.without_outward_children(below)
        return digest(sorted((repr(root), self._shapes(inputs(catalog.roots[root]))) for root in roots))

    def _find_landmarks(self, file: str) -> list[re.Match[str]]:
        text = self._tree.peek(file)
        return list(_LANDMARK.finditer(_lower(text))) if mentions_resources(text) else []

    def _shape_of(self, file: str) -> str:
        """Which resource keys, anchors and aliases it holds, in their order, and not with which numbers."""
        return digest([found[0] for found in self._landmarks(file)])

    def _place(self, position: Position, offset: int) -> Hashable:
        """Told by the landmarks before it, so that it stays the same for as long as the file's shape does."""
        documents, landmarks = self._tree.documents(position.file), self._landmarks(position.file)
        offset += sum(len(document.text) for document in documents[: position.document])
        before = bisect.bisect_right(landmarks, offset, key=lambda found: found.start())
        since = landmarks[before - 1].start() if before else 0
        return position.file, before, len(_NUMBER.findall(self._tree.text(position.file), since, offset))

    def trace(self, block_ids: Iterable[BlockId]) -> None:
        """Do at once the renders that `origins` would do one by one."""
        self._tracer.trace(block_id for block_id in block_ids if self._lacks("origins", block_id))

    def look_ahead(self, block_ids: Iterable[BlockId]) -> None:
        """Do at once the renders that `separation` would do one by one."""
        self._separations.look_ahead(block_id for block_id in block_ids if self._lacks("separation", block_id))

    def is_known(self, block_ids: Iterable[BlockId]) -> bool:
        """Whether tracing them takes no render."""
        return all(self._known.is_plain(one.root) or not self._lacks("origins", one) for one in block_ids)

    def _lacks(self, fact: str, block_id: BlockId) -> bool:
        return (fact, block_id.key, block_id.name) not in self._entry(block_id.root).facts

    def origins(self, block_id: BlockId) -> BlockOrigins:
        root, key, name = block_id
        return self._entry(root).recall(("origins", key, name), lambda: self._find_origins(block_id))

    def _find_origins(self, block_id: BlockId) -> BlockOrigins:
        sources = self._tracer.sources(block_id)
        places = {field: self._place(source.position, source.offset) for field, source in sources.items()}
        block: Hashable = None
        if sibling := next(iter(sources.values()), None):
            position = sibling.position
            around = self._tree.documents(position.file)[position.document].find(position.path[:-2])
            block = len(position.path), self._place(position, around.start if around else sibling.offset)
        elif written := self._tracer.object(block_id.root, block_id.key).position:
            block = written, block_id.name
        files = tuple(sorted({source.position.file for source in sources.values()}))
        return BlockOrigins(files, {field: places.get(field, block) for field in Field})

    def separation(self, block_id: BlockId) -> Separation:
        root, key, name = block_id
        return self._entry(root).recall(("separation", key, name), lambda: self._separations.of(block_id))

    def common_layers(self, block_id: BlockId) -> list[tuple[str, str]]:
        """The file of each, and its place there."""

        def find() -> list[tuple[str, str]]:
            positions = (common.layer.position for common in self._choices.common_layers(block_id))
            return [(position.file, repr(position)) for position in positions]

        root, key, name = block_id
        return self._entry(root).recall(("common", key, name), find)

    def can_leave_other_roots(self, block_id: BlockId) -> bool:
        root, key, name = block_id
        return self._entry(root).recall(
            ("leaves", key, name), lambda: self._separations.can_leave_other_roots(block_id)
        )

    def may_be_tied_to_other_roots(self, root: Root) -> bool:
        """Told without tracing it: it has no layer of its own, or a template may hold its numbers."""

        def may_be() -> bool:
            is_chart = isinstance(recipe := self._known.recipe(root), Chart)
            templates = filter(self._tree.is_template, self._renderer.inputs(recipe, fetch=True) if is_chart else ())
            return any(map(self._tracer.has_quantities, templates)) or not self._choices.has_own_layer(root)

        return self._entry(root).recall("tied", may_be)

    def edit_key(self, resizes: BlockResizes, *, by_layout: bool = False) -> str | None:
        """The same while the same fields change, whatever their new numbers. None where a proof renders nothing.

        `by_layout` is for how edits that each pass get along in one file, which no other setting of theirs changes.
        """
        basis = self._layout if by_layout else self._key
        if all(self._known.is_plain(block_id.root) for block_id in resizes):
            return None
        changes, numbers = [], defaultdict(set)
        for block_id, wanted in resizes.items():
            declared = self._known.output(block_id.root).get(block_id.key)
            assert declared, "block ids are made from this same render"
            amounts = amounts_between(declared.resources(block_id.name), wanted)
            fields = [(field, amount is None) for field, amount in amounts.items()]
            changes.append(repr((basis(block_id.root), block_id.key, block_id.name, fields)))
            for field, amount in amounts.items():
                if place := self.origins(block_id).by_field[field]:
                    numbers[place, field.resource].add(amount)
        parted = [repr(place) for place, amounts in numbers.items() if len(amounts) > 1]
        return digest(sorted(changes), sorted(parted))


def _lower(text: str) -> str:
    """With every offset kept, which `lower` does not do for all letters."""
    lower = text.lower()
    return lower if len(lower) == len(text) else text.encode("ascii", "replace").decode().lower()
