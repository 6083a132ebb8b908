"""Choose, for each wanted block, the first way of writing it that the proof accepts."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.choices import EditChoices
from bot.gitops.edit.prove import Effect, Prover, amounts_between, intended_patch
from bot.gitops.edit.trials import (
    BlockResizes,
    EditChoice,
    EditExtent,
    Effects,
    Search,
    Trial,
    Trials,
    edits_of,
    unwanted,
)
from bot.gitops.holds import HoldError
from bot.gitops.locate.trace import Tracer
from bot.gitops.render.objects import VALUES
from bot.gitops.render.roots import BlockId, Chart, Root, name_parts
from bot.gitops.tree import NewTexts
from bot.gitops.yaml.spelling import Quantity, unit_of
from bot.model.documents.nested import dig
from bot.model.plan.location import NewAmounts, can_set_once
from bot.model.reasons import Code, Hold, Reason
from bot.model.resources import Resources
from bot.model.workload import POD_TEMPLATE_PATHS
from bot.sizing.links import linked

_MOST_NAMED = 2


@dataclass(frozen=True)
class ProvedEdits:
    """A Change in the making, still in terms of roots and blocks."""

    texts: NewTexts
    effects: Effects
    choices: dict[BlockId, EditChoice]
    also: dict[BlockId, list[BlockId]] = field(default_factory=dict)  # the containers that changed along with each


class BlockHold(NamedTuple):
    """The first block that could not be given its numbers."""

    block_id: BlockId
    hold: Hold


class _Spread(NamedTuple):
    """How far an edit reaches past its own container. Lower is better."""

    reaches_other_roots: bool
    other_containers: int


class Editor:
    def __init__(
        self,
        catalog: Catalog,
        tracer: Tracer,
        choices: EditChoices,
        *,
        may_share: bool = False,
        may_derive: bool = False,
    ) -> None:
        self._catalog, self._renderer, self._tracer = catalog, catalog.renderer, tracer
        self._trials = Trials(catalog, tracer, Prover(catalog, may_derive=may_derive))
        self._choices, self._separations, self._may_share = choices, choices.separations, may_share
        self._found: dict[Hashable, ProvedEdits | BlockHold] = {}

    def edit(self, wanted: Sequence[BlockResizes]) -> list[ProvedEdits | BlockHold]:
        """Each item on its own. Its parts are searched side by side, once for all items, and then proved as one."""
        self._tracer.trace(block_id for resizes in wanted for block_id in resizes)
        split = [self._parts(resizes) for resizes in wanted]
        new = {_identity(part): part for parts in split for part in parts if _identity(part) not in self._found}
        self._found.update(zip(new, self._trials.run([self._search(part) for part in new.values()]), strict=True))
        found = [[self._found[_identity(part)] for part in parts] for parts in split]
        return self._trials.run([self._join(resizes, parts) for resizes, parts in zip(wanted, found, strict=True)])

    def with_default_set_once(self, resizes: BlockResizes, apart: ProvedEdits, alike: Sequence[BlockId]) -> ProvedEdits:
        """In place of an override for each of `alike`, which get the same numbers. Where no layer does, they stay."""
        first, amounts = alike[0], self._changes(alike[0], resizes[alike[0]])
        for common in self._choices.common_layers(first):
            once = self._choices.in_common_layer(first, amounts, common)
            if once and all(common in self._choices.common_layers(block_id) for block_id in alike):
                choices = apart.choices | dict.fromkeys(alike, once)
                with contextlib.suppress(HoldError):
                    if proved := self._trials.run([self._keeping_the_rest(resizes, choices, alike)])[0]:
                        return proved
        return apart

    def _keeping_the_rest(
        self, resizes: BlockResizes, choices: dict[BlockId, EditChoice], alike: Sequence[BlockId]
    ) -> Search[ProvedEdits | None]:
        """The default's other readers get their numbers written out, if they are few and of the same environment."""
        effects = yield self._trial(resizes, choices)
        others = unwanted(effects.values(), resizes)
        is_beside = all(other.root.chain[0] == alike[0].root.chain[0] for other in others)
        if not is_beside or not can_set_once(len(alike), len(alike) + len(others)):
            return None
        for other in others:
            old, new = effects[other.root].moved[other]
            kept = amounts_between(new, resizes.get(other, old))
            if not (keeping := next(self._choices.for_block(other, kept, ()), None)):
                return None
            own = choices.get(other, EditChoice([]))
            choices = choices | {other: own._replace(keeps=[*own.keeps, *keeping.edits])}
        return (yield from self._prove_whole(resizes, choices, {}))

    def _parts(self, resizes: BlockResizes) -> list[BlockResizes]:
        """The containers of one object stay together, as do those that change one value in one way."""
        alike: dict[Hashable, list[BlockId]] = defaultdict(list)
        objects: dict[Hashable, list[BlockId]] = defaultdict(list)
        for block_id, numbers in resizes.items():
            objects[block_id.object_id].append(block_id)
            sources = self._tracer.sources(block_id)
            for moving, amount in amounts_between(self._declared(block_id), numbers).items():
                if source := sources.get(moving) or next(iter(sources.values()), None):
                    alike[source.identity, moving, amount].append(block_id)
        links: list[Sequence[BlockId]] = [*objects.values()]
        for first, *others in (block_ids for block_ids in alike.values() if len(block_ids) > 1):
            readers = self._tracer.readers_in(first.root)
            sources = self._tracer.sources(first)
            if any({first, *others} == {*readers.get(source.identity, ())} for source in sources.values()):
                links.append([first, *others])
            else:
                pairs = itertools.permutations([first, *others], 2)
                links += [pair for pair in pairs if not self._separations.can_separate(*pair)]
        block_ids, numbers_of = list(resizes), {block_id: number for number, block_id in enumerate(resizes)}
        groups = linked([numbers_of[block_id] for block_id in link] for link in links)
        return [{block_ids[number]: resizes[block_ids[number]] for number in group} for group in groups]

    def _declared(self, block_id: BlockId) -> Resources:
        return self._tracer.object(block_id.root, block_id.key).resources(block_id.name)

    def _changes(self, block_id: BlockId, wanted: Resources) -> NewAmounts:
        amounts = amounts_between(self._declared(block_id), wanted)
        if amounts:
            self._choices.check(block_id, list(amounts))
        return amounts

    def _in_written_order(self, resizes: BlockResizes) -> list[BlockId]:
        """An anchor is edited before its aliases, which may then need nothing."""

        def offset(block_id: BlockId) -> int:
            target = self._tracer.object(block_id.root, block_id.key)
            node = target.position and target.document.find(
                target.position.below(*target.blocks[block_id.name][:-1]).path
            )
            return node.start if node else 0

        return sorted(resizes, key=offset) if len(resizes) > 1 else list(resizes)

    def _trial(self, resizes: BlockResizes, choices: Mapping[BlockId, EditChoice]) -> Trial:
        edits, extent = edits_of(choices.values()), EditExtent()
        for file in {position.file for position, _ in edits}:
            if protection := self._renderer.tree.protection(file):
                raise HoldError(protection)
        patches = {}
        for block_id, numbers in resizes.items():
            patches[block_id] = intended_patch(self._tracer.object(block_id.root, block_id.key), block_id.name, numbers)
            extent.add(self._choices.extent(block_id, choices.get(block_id, EditChoice([]))))
        return Trial(resizes, patches, edits, self._renderer.tree.edited(edits), extent)

    def _join(self, resizes: BlockResizes, parts: list[ProvedEdits | BlockHold]) -> Search[ProvedEdits | BlockHold]:
        proved = [part for part in parts if isinstance(part, ProvedEdits)]
        if len(parts) == 1 or len(proved) < len(parts):
            return next((part for part in parts if isinstance(part, BlockHold)), parts[0])
        choices = {block_id: choice for part in proved for block_id, choice in part.choices.items()}
        also = {block_id: others for part in proved for block_id, others in part.also.items()}
        with contextlib.suppress(HoldError):
            joined = yield from self._prove_whole(resizes, choices, also)
            if joined:
                return joined
        return (yield from self._one_by_one(resizes))

    def _search(self, resizes: BlockResizes) -> Search[ProvedEdits | BlockHold]:
        """The first choice for each container is nearly always right, so they are first tried all at once."""
        with contextlib.suppress(HoldError):  # the search one by one meets it again, and knows whom it concerns
            changes = {block_id: self._changes(block_id, resizes[block_id]) for block_id in resizes}
            changing = [block_id for block_id in self._in_written_order(resizes) if changes[block_id]]
            if len(changing) > 1:
                firsts = {
                    block_id: choice
                    for block_id in changing
                    for choice in itertools.islice(self._choices_for(block_id, changes[block_id], resizes), 1)
                }
                proved = yield from self._prove_whole(resizes, firsts, {})
                if proved:
                    return proved
        return (yield from self._one_by_one(resizes))

    def _prove_whole(
        self, resizes: BlockResizes, choices: dict[BlockId, EditChoice], also: dict[BlockId, list[BlockId]]
    ) -> Search[ProvedEdits | None]:
        trial = self._trial(resizes, choices)
        effects = yield trial
        accepted = {other for others in also.values() for other in others if other not in resizes}
        is_exact = accepted.issuperset(unwanted(effects.values(), resizes))
        if is_exact and not any(effect.hold or effect.blind or effect.unmet for effect in effects.values()):
            return ProvedEdits(trial.texts, effects, choices, also)
        return None

    def _one_by_one(self, resizes: BlockResizes) -> Search[ProvedEdits | BlockHold]:
        """Container by container, each on top of what was accepted for those before it."""
        unedited = {block_id.root: Effect() for block_id in resizes}
        for block_id, numbers in resizes.items():
            if self._declared(block_id).differences(numbers):
                unedited[block_id.root].unmet.add(block_id)
        proved = ProvedEdits({}, unedited, {})
        for block_id in self._in_written_order(resizes):
            try:
                if not _is_met(block_id, proved.effects):
                    proved = yield from self._extend(proved, resizes, block_id)
            except HoldError as error:
                return BlockHold(block_id, error.hold)
        for block_id in resizes:
            if not _is_met(block_id, proved.effects):  # a later edit has moved it again
                return BlockHold(block_id, Hold(Code.SHARED_VALUE, "wanted-otherwise", object=str(block_id.key)))
        return proved

    def _choices_for(self, block_id: BlockId, amounts: NewAmounts, resizes: BlockResizes) -> Iterator[EditChoice]:
        """With today's numbers kept for the readers that are known, before any render, not to want the change."""
        others = (other for other in resizes if other != block_id and self._share_a_source(block_id, other))
        aliases_may_follow = any(self._separations.can_separate(block_id, other) for other in others)
        for choice in self._choices.for_block(block_id, amounts, resizes):
            if self._may_share:
                yield choice
                continue
            keeping = self._separations.keeping_readers(block_id, amounts, choice, resizes)
            if not aliases_may_follow and self._separations.reaches_other_blocks(choice):
                yield self._separations.keeping_aliases(keeping)
            yield keeping

    def _share_a_source(self, one: BlockId, other: BlockId) -> bool:
        identities = {source.identity for source in self._tracer.sources(one).values()}
        return any(source.identity in identities for source in self._tracer.sources(other).values())

    def _extend(self, so_far: ProvedEdits, resizes: BlockResizes, block_id: BlockId) -> Search[ProvedEdits]:
        """Add the first choice that changes this block alone, or else the allowed one that spreads least."""
        amounts = self._changes(block_id, resizes[block_id])
        accepted = {other for others in so_far.also.values() for other in others}
        shared: dict[_Spread, ProvedEdits] = {}
        holds: list[Hold] = []
        tried: list[NewTexts] = []
        fresh, repairs = self._choices_for(block_id, amounts, resizes), list[EditChoice]()
        while choice := repairs.pop() if repairs else next(fresh, None):
            if choice.last_resort and shared:
                continue
            choices = so_far.choices | {block_id: choice}
            try:
                trial = self._trial(resizes, choices)
                if trial.texts in tried:
                    continue
                tried.append(trial.texts)
                effects = yield trial
                if hold := next((effect.hold for effect in effects.values() if effect.hold), None):
                    repairs.append(self._in_old_units(block_id, choice))
                    raise HoldError(hold)
                if not _is_met(block_id, effects):
                    continue
                others = [other for other in unwanted(effects.values(), resizes) if other not in accepted]
                blind = [root for root, effect in effects.items() if effect.blind and not _was_blind(root, so_far)]
                proved = ProvedEdits(trial.texts, effects, choices, so_far.also | {block_id: others})
                if not others and not blind:
                    return proved
                elsewhere = bool(blind) or any(other.root.outermost != block_id.root.outermost for other in others)
                if not self._can_share(block_id, choice, amounts, proved, resizes, elsewhere):
                    repairs.append(
                        self._separations.keeping_aliases(self._separations.keeping(block_id, choice, others))
                    )
                    raise HoldError(self._shared(block_id, choice, others, blind))
                shared.setdefault(_Spread(elsewhere, len(others)), proved)
            except HoldError as error:
                holds.append(error.hold)
        if shared:
            return shared[min(shared)]
        raise HoldError(self._most_telling(block_id, amounts, holds))

    def _in_old_units(self, block_id: BlockId, choice: EditChoice) -> EditChoice:
        """A chart that computes with `trimSuffix "Mi"` makes nonsense of `3Gi`, and sense of `3072Mi`."""
        block, edits = self._tracer.object(block_id.root, block_id.key).block(block_id.name), []
        for position, value in choice.edits:
            if isinstance(value, Quantity) and not value.implied_unit:
                old = dig(block, *position.path[-2:]) or dig(block, "limits", value.resource)
                value = replace(value, expected_unit=unit_of(old))
            edits.append((position, value))
        return choice._replace(edits=edits)

    def _can_share(
        self,
        block_id: BlockId,
        choice: EditChoice,
        amounts: NewAmounts,
        proved: ProvedEdits,
        resizes: BlockResizes,
        elsewhere: bool,
    ) -> bool:
        if any(effect.blind and root.outermost == block_id.root.outermost for root, effect in proved.effects.items()):
            return False  # the containers of this root that change could not be listed
        for other in proved.also[block_id]:
            old, new = proved.effects[other.root].moved[other]
            alike = amounts_between(old, new).items() <= amounts.items()
            if other in resizes or other.key.kind not in POD_TEMPLATE_PATHS or not alike:
                return False
        hard_coded = all(self._renderer.tree.is_template(position.file) for position, _ in choice.edits)
        # An environment that has a layer of its own never changes its neighbours, unless a template leaves no way.
        oversteps = elsewhere and choice.last_resort and not hard_coded and self._choices.has_own_layer(block_id.root)
        return self._may_share and not oversteps

    def _shared(self, block_id: BlockId, choice: EditChoice, others: list[BlockId], blind: list[Root]) -> Hold:
        label = self._renderer.label
        containers = (
            Reason(Code.ROOT, "container", object=str(other.key), container=other.name, root=label(other.root))
            for other in others
        )
        names = sorted(containers, key=name_parts)
        names += [Reason(Code.ROOT, "unrendered", root=label(root)) for root in blind]
        named, more = names[:_MOST_NAMED], len(names[_MOST_NAMED:])
        last_written, _ = choice.edits[-1]
        case = "in-template" if self._renderer.tree.is_template(last_written.file) else "spreads"
        return Hold(Code.SHARED_VALUE, case, object=str(block_id.key), file=last_written.file, named=named, more=more)

    def _most_telling(self, block_id: BlockId, amounts: NewAmounts, holds: list[Hold]) -> Hold:
        """Why no choice worked: a shared value, else a file that must not be written, else the first failure."""
        position, sources = self._tracer.object(block_id.root, block_id.key).position, self._tracer.sources(block_id)
        files = [sources[each].position.file for each in amounts if each in sources] + (
            [position.file] if position else []
        )
        shared = [hold for hold in holds if hold.code == Code.SHARED_VALUE]
        if known := [*shared, *filter(None, map(self._renderer.tree.protection, files)), *holds]:
            return known[0]
        label = self._renderer.label(block_id.root)
        if isinstance(self._renderer.recipe(block_id.root), Chart) and block_id.key.kind != VALUES:
            return Hold(Code.NO_VALUES_KEY, "none", root=label, object=str(block_id.key), container=block_id.name)
        return Hold(Code.PROOF_FAILED, "no-effect", root=label, object=str(block_id.key), container=block_id.name)


def _is_met(block_id: BlockId, effects: Mapping[Root, Effect]) -> bool:
    return block_id not in effects[block_id.root].unmet


def _was_blind(root: Root, so_far: ProvedEdits) -> bool:
    return root in so_far.effects and so_far.effects[root].blind


def _identity(resizes: BlockResizes) -> Hashable:
    return frozenset(resizes.items())
