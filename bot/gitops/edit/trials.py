"""Prove many edits in few renders, and tell each what it would do alone.

An edit passes only in a render that shows no fault wherever it can reach. A fault is put down to an edit only if no
other can have caused it. Otherwise the edits are halved, and each half is rendered.
"""

import functools
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.prove import Effect, Patches, Prover, amounts_between
from bot.gitops.holds import HoldError
from bot.gitops.locate.trace import Tracer
from bot.gitops.render.objects import RenderedKey
from bot.gitops.render.roots import BlockId, Root
from bot.gitops.tree import Edit, NewTexts
from bot.gitops.yaml.splice import HAND_ON_ANCHOR
from bot.model.documents.nested import KeyPath
from bot.model.resources import Resources

BlockResizes = Mapping[BlockId, Resources]
"""The numbers that each block should end with."""
Effects = dict[Root, Effect]

Found = TypeVar("Found")


class EditChoice(NamedTuple):
    """One way to give a container its numbers."""

    edits: list[Edit]
    in_place: bool = False  # it changes a value where it is written, so whoever else reads it changes too
    last_resort: bool = False  # in a file that is not this environment's own
    own_key: KeyPath | None = None  # the values key of this container's own that it starts to use
    keeps: Sequence[Edit] = ()  # these write today's numbers out for the value's other readers
    keeps_may_spread: bool = False  # they set a key that any container may fall back on
    sets_default: bool = False  # for all the workloads that read it, in one layer


def edits_of(choices: Iterable[EditChoice]) -> list[Edit]:
    """A reader's own new number wins over the old one that another choice would keep for it."""
    choices = list(choices)
    edits = [edit for choice in choices for edit in choice.edits]
    written = {position for position, _ in edits}
    kept = (edit for choice in choices for edit in choice.keeps)
    return edits + [(position, value) for position, value in kept if position not in written or value is HAND_ON_ANCHOR]


@dataclass
class EditExtent:
    """What edits write, and what their containers read. Edits that overlap could hide each other's effect."""

    writes: set[Hashable] = field(default_factory=set)
    reads: set[Hashable] = field(default_factory=set)
    # The defaults that an item's own key overrides, with that key's shape. Keys of one shape cannot hide each other.
    overrides: dict[Hashable, Hashable] = field(default_factory=dict)

    def overlaps(self, other: "EditExtent") -> bool:
        if any(self.overrides.get(default, shape) != shape for default, shape in other.overrides.items()):
            return True
        pairs = [(self.writes, other.writes), (self.writes, other.reads), (self.reads, other.writes)]
        return not all(ours.isdisjoint(theirs) for ours, theirs in pairs)

    def add(self, other: "EditExtent") -> None:
        self.writes |= other.writes
        self.reads |= other.reads
        self.overrides |= other.overrides


@dataclass(frozen=True, eq=False)
class Trial:
    """Edits that are to be proved as if there were no others."""

    resizes: BlockResizes
    patches: Patches
    edits: list[Edit]
    texts: NewTexts
    extent: EditExtent


Search = Generator[Trial, Effects, Found]
"""It yields one trial at a time, and is sent its effects."""


class _Fault(NamedTuple):
    """Something in a shared render that no trial wants."""

    root: Root
    moved: BlockId | None = None
    stray_in: RenderedKey | None = None  # with neither, the root does not render


class Trials:
    def __init__(self, catalog: Catalog, tracer: Tracer, prover: Prover) -> None:
        self._catalog, self._tracer, self._prover = catalog, tracer, prover
        self._affected = functools.cache(lambda file: frozenset(catalog.affected([file])))

    def run(self, searches: Sequence[Search[Found]]) -> list[Found]:
        """All searches advance together, so renders grow with the depth of a search and not with their number."""
        found: dict[int, Found] = {}
        waiting: dict[Trial, int] = {}

        def advance(index: int, effects: Effects | None) -> None:
            try:
                waiting[next(searches[index]) if effects is None else searches[index].send(effects)] = index
            except StopIteration as end:
                found[index] = end.value

        for index in range(len(searches)):
            advance(index, None)
        while waiting:
            for trial, effects in self._prove(_independent(waiting)).items():
                advance(waiting.pop(trial), effects)
        return [found[index] for index in range(len(searches))]

    def _prove(self, trials: list[Trial]) -> dict[Trial, Effects]:
        """The effects of at least one trial. The others shared a root with a fault, and must be rendered again."""
        if len(trials) == 1:
            return {trials[0]: self._prover.effects(trials[0].texts, trials[0].patches)}
        try:
            texts = self._texts(trials)
        except HoldError:
            return self._in_halves(trials)
        patches = {block_id: patch for trial in trials for block_id, patch in trial.patches.items()}
        effects = self._prover.effects(texts, patches)
        self._affected.cache_clear()  # this proof or an earlier one may have opened parents
        reaching: dict[Root, list[Trial]] = defaultdict(list)
        for trial in trials:
            for root in self._reach(trial):
                reaching[root].append(trial)
        blamed: dict[Trial, list[_Fault]] = defaultdict(list)
        disturbed: set[Trial] = set()
        doubted: set[Trial] = set()
        for fault in _faults(effects, {block_id: new for trial in trials for block_id, new in trial.resizes.items()}):
            disturbed.update(reaching[fault.root])
            suspects = self._suspects(fault, effects[fault.root], reaching[fault.root])
            if len(suspects) == 1:
                blamed[suspects[0]].append(fault)
            else:
                doubted.update(suspects)
        known = [trial for trial in trials if trial not in disturbed or (trial in blamed and trial not in doubted)]
        results = {trial: self._share_of(trial, effects, blamed.get(trial, [])) for trial in known}
        return results | self._in_halves([trial for trial in trials if trial in doubted])

    def _in_halves(self, trials: list[Trial]) -> dict[Trial, Effects]:
        halves = [trials[: len(trials) // 2], trials[len(trials) // 2 :]]
        return {trial: effects for half in halves if half for trial, effects in self._prove(half).items()}

    def _texts(self, trials: list[Trial]) -> NewTexts:
        texts = {file: text for trial in trials for file, text in trial.texts.items()}
        if len(texts) == sum(len(trial.texts) for trial in trials):
            return texts
        return self._catalog.renderer.tree.edited(edit for trial in trials for edit in trial.edits)

    def _reach(self, trial: Trial) -> set[Root]:
        return {block_id.root for block_id in trial.resizes}.union(*map(self._affected, trial.texts))

    def _suspects(self, fault: _Fault, effect: Effect, reaching: list[Trial]) -> list[Trial]:
        """The trials that may have caused the fault. All that reach its root, unless something points at some."""
        if len(reaching) == 1:
            return reaching
        if fault.moved:
            moves = amounts_between(*effect.moved[fault.moved]).items()
            suspects = [
                trial
                for trial in reaching
                if any(new[moving] == amount for new in trial.resizes.values() for moving, amount in moves)
            ]
            if len(suspects) > 1:
                sources = {source.identity for source in self._tracer.sources(fault.moved).values()}
                suspects = [trial for trial in suspects if not sources.isdisjoint(trial.extent.reads)] or suspects
            return suspects or reaching
        in_root = [trial for trial in reaching if any(block_id.root == fault.root for block_id in trial.resizes)]
        in_object = [trial for trial in in_root if any(block_id.key == fault.stray_in for block_id in trial.resizes)]
        return in_object or in_root or reaching

    def _share_of(self, trial: Trial, effects: Effects, faults: list[_Fault]) -> Effects:
        shares = {root: Effect() for root in self._reach(trial)}
        for block_id in trial.resizes:
            whole, share = effects[block_id.root], shares[block_id.root]
            share.unmet |= whole.unmet & {block_id}
            if block_id in whole.moved:
                share.moved[block_id] = whole.moved[block_id]
                share.patches[block_id.key] = whole.patches[block_id.key]
                share.derived[block_id] = whole.derived.get(block_id, [])
        for fault in faults:
            whole, share = effects[fault.root], shares[fault.root]
            if fault.moved:
                share.moved[fault.moved] = whole.moved[fault.moved]
            elif whole.blind:
                share.blind = True
            else:
                share.holds[fault.stray_in] = whole.holds[fault.stray_in]
        return shares


def unwanted(effects: Iterable[Effect], resizes: BlockResizes) -> list[BlockId]:
    """The blocks in which a value moves to anything but what is wanted."""
    return [
        block_id
        for effect in effects
        for block_id, (old, new) in effect.moved.items()
        if any(
            block_id not in resizes or resizes[block_id][moving] != amount
            for moving, amount in amounts_between(old, new).items()
        )
    ]


def _faults(effects: Effects, resizes: BlockResizes) -> Iterator[_Fault]:
    broken = {root for root, effect in effects.items() if None in effect.holds}
    for root, effect in effects.items():
        if broken and not broken.isdisjoint(root.chain[:-1]):
            continue  # the fault is its parent's
        yield from (_Fault(root, moved=block_id) for block_id in unwanted([effect], resizes))
        yield from (_Fault(root, stray_in=key) for key in effect.holds)
        if effect.blind:
            yield _Fault(root)


def _independent(waiting: Iterable[Trial]) -> list[Trial]:
    taken, extent = [], EditExtent()
    for trial in waiting:
        if not extent.overlaps(trial.extent):
            taken.append(trial)
            extent.add(trial.extent)
    return taken
