"""Prove an edit: the intended change is a JSON patch, and the new render must equal the old one, patched."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jsonpatch
import orjson

from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.derived import derived_values
from bot.gitops.holds import HoldError
from bot.gitops.render.objects import DELIVERY_KINDS, Object, Output, RenderedKey, objects_in
from bot.gitops.render.roots import BlockId, Chart, Folder, Inline, Root
from bot.gitops.tree import NewTexts
from bot.gitops.yaml.splice import REMOVE, changed
from bot.model.documents.nested import ABSENT, KeyPath, differences, dig
from bot.model.plan.location import DerivedValue, NewAmounts
from bot.model.quantity import RESOURCES, format_amount
from bot.model.reasons import Code, Hold
from bot.model.resources import Resources

_DIGEST = re.compile(r"[0-9a-f]{32,} [0-9a-f]{32,}")
_NOISE_RENDERS = 3


class Operation(NamedTuple):
    """One step of an RFC 6902 patch."""

    verb: Literal["add", "replace", "remove"]
    path: KeyPath
    value: Any = None

    def as_json(self) -> dict[str, Any]:
        step = {"op": self.verb, "path": pointer(self.path)}
        return step if self.verb == "remove" else step | {"value": self.value}


Patches = Mapping[BlockId, Sequence[Operation]]
"""The intended change of each wanted block. It is empty for a block that must stay as it is."""


class _Stray(NamedTuple):
    """A difference that is no CPU or memory quantity. With no path, the object came or went."""

    key: RenderedKey
    path: KeyPath


@dataclass
class Effect:
    """What an edit does to one root."""

    unmet: set[BlockId] = field(default_factory=set)  # the wanted blocks that are not as their patch makes them
    moved: dict[BlockId, tuple[Resources, Resources]] = field(default_factory=dict)  # wanted or not: before, after
    patches: dict[RenderedKey, list[dict[str, Any]]] = field(default_factory=dict)  # in the new render's spelling
    derived: dict[BlockId, list[DerivedValue]] = field(default_factory=dict)
    # By the object in which more than quantities change. With no object, the edit breaks the render.
    holds: dict[RenderedKey | None, Hold] = field(default_factory=dict)
    blind: bool = False  # the root does not render even without the edit

    @property
    def hold(self) -> Hold | None:
        return next(iter(self.holds.values()), None)


def amounts_between(old: Resources, new: Resources) -> NewAmounts:
    return {field: new[field] for field in old.differences(new)}


def intended_patch(target: Object, name: str, wanted: Resources) -> list[Operation]:
    """From the wanted numbers alone, before anything is edited."""
    old = new = target.block(name)
    for moving, amount in amounts_between(target.resources(name), wanted).items():
        value = REMOVE if amount is None else format_amount(moving.resource, amount)
        new = changed(new, (moving.side, moving.resource), value)
    operations = []
    for inside, was, now in differences(old, new):
        path = (*target.blocks[name], *inside)
        if now is ABSENT:
            operations.append(Operation("remove", path))
        else:
            operations.append(Operation("add" if was is ABSENT or was is None else "replace", path, now))
    return operations


class Prover:
    def __init__(self, catalog: Catalog, *, may_derive: bool = False) -> None:
        """`may_derive`: a value that a chart computes from the numbers may follow them, as a reviewer will see it."""
        self._may_derive = may_derive
        self._catalog, self._renderer = catalog, catalog.renderer
        self._noise = functools.cache(self._find_noise)

    def effects(self, texts: NewTexts, patches: Patches) -> dict[Root, Effect]:
        """On the roots of the wanted blocks, and on every root that reads an edited file."""
        by_root: dict[Root, dict[BlockId, Sequence[Operation]]] = {root: {} for root in self._catalog.affected(texts)}
        for block_id, operations in patches.items():
            by_root.setdefault(block_id.root, {})[block_id] = operations
        is_reached = self._renderer.in_parallel("Proving edits", by_root, lambda root: self._is_reached(root, texts))
        if self._catalog.open(root for root in by_root if is_reached[root]):
            return self.effects(texts, patches)
        self._renderer.render_ahead("Proving edits", [root for root in by_root if is_reached[root]], lambda _: texts)
        results = self._renderer.in_parallel(
            "Proving edits", by_root, lambda root: self._effect(root, texts, by_root[root])
        )
        effects = {
            root: Effect(_pending(by_root[root]), holds={None: result}) if isinstance(result, Hold) else result
            for root, result in results.items()
        }
        suspects = {root for file in texts for root in self._catalog.suspects(file)}
        return effects | {root: Effect(_pending(by_root.get(root, {})), blind=True) for root in suspects}

    def _is_reached(self, root: Root, texts: NewTexts) -> bool:
        """A root below one that is not reached needs no render to tell."""
        may_differ = root.via and self._is_reached(root.parent, texts)
        if may_differ and self._renderer.recipe(root, texts) != self._renderer.recipe(root):
            return True
        return not self._renderer.inputs(self._catalog.known.recipe(root)).isdisjoint(texts)

    def _effect(self, root: Root, texts: NewTexts, patches: Patches) -> Effect:
        if not self._is_reached(root, texts):
            return Effect(_pending(patches))
        recipe = self._renderer.recipe(root)
        try:
            before = self._renderer.output(root)
        except HoldError:
            return Effect(_pending(patches), blind=True)
        try:
            after = self._renderer.output(root, texts)
        except HoldError as error:
            raise HoldError(Hold(Code.PROOF_FAILED, "breaks-render", cause=error.hold)) from None
        effect, strays = _compare(root, before, after, patches)
        if self._may_derive and strays:
            strays = [stray for stray in strays if not _note_derived(effect, root, before, after, stray)]
        strays = self._unexplained(root, strays, texts) if strays else strays
        # What differs between two renders of the same files, such as a generated password, is not the edit's doing.
        for attempt in range(0 if isinstance(recipe, Folder) else _NOISE_RENDERS):
            if strays:
                noisy = self._noise(root, attempt)
                strays = [stray for stray in strays if _kind_of(stray) not in noisy]
        for key, path in strays:
            label = self._renderer.label(root)
            if path:
                hold = Hold(Code.PROOF_FAILED, "other-field", path=path, object=str(key), root=label)
            else:
                hold = Hold(Code.PROOF_FAILED, "other-objects", kind=key.kind, root=label)
            effect.holds.setdefault(key, hold)
        return effect

    def _find_noise(self, root: Root, _attempt: int) -> set[_Stray | str]:
        again = self._renderer.fresh(root)
        _, strays = _compare(root, self._renderer.output(root), again, {})
        return set(map(_kind_of, strays))

    def _unexplained(self, root: Root, strays: list[_Stray], texts: NewTexts) -> list[_Stray]:
        """A change in a HelmRelease's values, or in their ConfigMap, is judged by the render of that release."""
        children = [*self._renderer.children(root).items(), *self._renderer.children(root, texts).items()]
        deliveries = {ref.delivery for ref, _ in children}
        values = (each for _, recipe in children if isinstance(recipe, Chart) for each in recipe.values)
        carriers = {(each.kind, each.name) for each in values if isinstance(each, Inline) and each.kind == "ConfigMap"}
        return [
            stray
            for stray in strays
            if not (stray.key in deliveries and stray.path[:1] == ("spec",))
            if (stray.key.kind, stray.key.name) not in carriers
        ]


def _pending(patches: Patches) -> set[BlockId]:
    return {block_id for block_id, operations in patches.items() if operations}


def _kind_of(stray: _Stray) -> _Stray | str:
    return stray if stray.path else stray.key.kind  # a random name makes another object each time


def _compare(root: Root, before: Output, after: Output, patches: Patches) -> tuple[Effect, list[_Stray]]:
    """Documents whose text is the same are not even parsed."""
    old, new = _objects_only_in(before, after), _objects_only_in(after, before)
    effect = Effect(_pending(patches))
    strays = [_Stray(key, ()) for key in sorted(old.keys() ^ new.keys())]
    for key in sorted(old.keys() & new.keys()):
        blocks = {} if key.kind in DELIVERY_KINDS else old[key].blocks
        operations = [operation for name in blocks for operation in patches.get(BlockId(root, key, name), ())]
        copy = orjson.loads(orjson.dumps(old[key].data))  # several times faster than deepcopy
        expected = jsonpatch.apply_patch(copy, [operation.as_json() for operation in operations], in_place=True)
        for name, path in blocks.items():  # quantities are compared by value: 0.5 is 500m
            block_id, rendered = BlockId(root, key, name), dig(new[key].data, *path)
            if rendered == old[key].block(name) or new[key].blocks.get(name, path) != path:
                continue
            numbers = _read(key, rendered)
            effect.moved[block_id] = old[key].resources(name), numbers
            effect.unmet.discard(block_id)
            if block_id in patches and numbers.differences(_read(key, dig(expected, *path))):
                effect.unmet.add(block_id)
        for path, was, now in differences(expected, new[key].data):
            is_checksum = "annotations" in path and _DIGEST.fullmatch(f"{was} {now}")  # charts hash their values
            is_allowed = is_checksum or _is_in_quantities(blocks.values(), path, was, now)
            if not is_allowed:
                strays.append(_Stray(key, path))
        effect.patches[key] = [_spelt_as_in(new[key], operation).as_json() for operation in operations]
    return effect, strays


def _note_derived(effect: Effect, root: Root, before: Output, after: Output, stray: _Stray) -> bool:
    """Whether the difference is a value that follows the numbers of its own container. If so, the effect gets it."""
    key, path = stray
    old, new = before.workloads.get(key), after.workloads.get(key)
    if not old or not new:
        return False
    now = dig(new.data, *path)
    for name, block in old.blocks.items():
        block_id, container = BlockId(root, old.key, name), block[:-1]
        if block_id in effect.moved and path[: len(container)] == container:
            values = derived_values(dig(old.data, *container), path[len(container) :], now, *effect.moved[block_id])
            effect.derived.setdefault(block_id, []).extend(values)
            return bool(values)
    return False


def _spelt_as_in(rendered: Object, operation: Operation) -> Operation:
    """A reviewer should see `0.12` in the patch if the diff says `0.12`."""
    written = dig(rendered.data, *operation.path)
    return operation if written is None else operation._replace(value=written)


def _objects_only_in(output: Output, other: Output) -> dict[RenderedKey, Object]:
    surplus = Counter(piece.document.text for piece in output.pieces)
    surplus.subtract(piece.document.text for piece in other.pieces)
    return objects_in((piece for piece in output.pieces if surplus[piece.document.text] > 0), output.namespace)


def _read(key: RenderedKey, block: Any) -> Resources:
    try:
        return Resources.from_block(block)
    except ValueError:
        raise HoldError(Hold(Code.PROOF_FAILED, "bad-quantity", object=str(key))) from None


def _is_in_quantities(blocks: Iterable[KeyPath], path: KeyPath, was: Any, now: Any) -> bool:
    """Whether a difference concerns only the CPU and memory of a block. A new `cpu: null` does not pass: it is zero."""
    for block in blocks:
        if path[: len(block)] == block:
            inside = path[len(block) :]
            is_new_null = now is None and len(inside) == 2
            return _is_quantities(was, inside) and _is_quantities(now, inside) and not is_new_null
    return False


def _is_quantities(value: Any, path: KeyPath) -> bool:
    if path[:1] not in ((), ("requests",), ("limits",)) or (len(path) > 1 and path[1] not in RESOURCES):
        return False
    if isinstance(value, dict) and len(path) < 2:
        return all(item is not None and _is_quantities(item, (*path, key)) for key, item in value.items())
    return len(path) == 2 or value is ABSENT or value is None


def pointer(path: KeyPath) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
