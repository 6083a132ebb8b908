"""Write given numbers to the containers that they name. No cluster is involved."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.choices import EditChoices
from bot.gitops.edit.editor import BlockHold, Editor, ProvedEdits
from bot.gitops.edit.trials import edits_of
from bot.gitops.holds import HoldError
from bot.gitops.locate.trace import Tracer
from bot.gitops.render.kustomize import kustomization_in
from bot.gitops.render.objects import Object, Output
from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import BlockId, Chart, Folder, Kustomization, Recipe, Root, describe, name_parts
from bot.gitops.tree import NewTexts, folder_of, is_under, join
from bot.model.plan.location import NewAmounts, RenderedContainer, SetResult
from bot.model.reasons import Code, Hold, Reason
from bot.model.resources import Resources

_MOST_NAMED = 4


@dataclass(frozen=True)
class NamedResize:
    """The numbers that a person wants, for a container that they name."""

    root: str | Chart | None  # None: search the whole repository
    kind: str
    namespace: str | None
    name: str
    container: str | None  # None: the only one
    amounts: NewAmounts


def set_named(
    renderer: Renderer, named_resizes: Sequence[NamedResize], may_share: bool
) -> tuple[list[SetResult], NewTexts]:
    """Other roots are known by their files. They are rendered only if they could deliver a file that would change."""
    tracer, catalog = Tracer(renderer), Catalog(renderer)
    searches_all = any(each.root is None for each in named_resizes)
    results, texts = _Setter(catalog, tracer, may_share, follow=searches_all).run(named_resizes)
    if not searches_all and any(root.via for file in texts for root in catalog.readers(file)):
        return _Setter(Catalog(renderer), tracer, may_share, follow=True).run(named_resizes)
    return results, texts


class _Setter:
    def __init__(self, catalog: Catalog, tracer: Tracer, may_share: bool, *, follow: bool) -> None:
        self._renderer, self._catalog, self._tracer, self._follow = catalog.renderer, catalog, tracer, follow
        self._editor = Editor(catalog, tracer, EditChoices(catalog, tracer), may_share=may_share)

    def run(self, named_resizes: Sequence[NamedResize]) -> tuple[list[SetResult], NewTexts]:
        """Later resizes of one container add to earlier ones. Those that are held change nothing."""
        scopes = self._scopes([each.root for each in named_resizes])
        found: list[BlockId | Hold] = []
        resizes: dict[BlockId, Resources] = {}
        for resize in named_resizes:
            try:
                block_id = self._find(resize, scopes[resize.root])
                self._check_secrets(block_id)
                resizes[block_id] = resizes.get(block_id, self._declared(block_id)).updated(resize.amounts)
                found.append(block_id)
            except HoldError as error:
                found.append(error.hold)
        held: dict[BlockId | Hold, Hold] = {}
        while isinstance(proved := self._editor.edit([resizes])[0], BlockHold):
            assert proved.block_id not in held
            held[proved.block_id] = proved.hold
            resizes[proved.block_id] = self._declared(proved.block_id)  # try again, with this block left as it is
        pairs = zip(named_resizes, found, strict=True)
        return [self._result(resize, held.get(target, target), proved) for resize, target in pairs], proved.texts

    def _declared(self, block_id: BlockId) -> Resources:
        return self._tracer.object(block_id.root, block_id.key).resources(block_id.name)

    def _scopes(self, named: list[str | Chart | None]) -> dict[str | Chart | None, list[Root]]:
        catalog = self._catalog
        recipes = {each: self._recipe(each) for each in dict.fromkeys(named) if each is not None}
        folders = [each for each, recipe in recipes.items() if recipe is None and isinstance(each, str)]
        catalog.add(Root(recipe) for recipe in set(recipes.values()) if recipe)
        catalog.add_guesses(
            [recipe for recipe in catalog.guesses.recipes if any(is_under(recipe.path, each) for each in folders)]
        )
        catalog.discover(self._follow)
        entries = {each: catalog.adopt(recipe) for each, recipe in recipes.items() if recipe}
        catalog.drop_covered()

        def scope(place: str | Chart | None) -> list[Root]:
            if place in entries:
                return [root for root in catalog.below(entries[place]) if root in catalog.roots]
            return catalog.within(place) if isinstance(place, str) else list(catalog.roots)

        catalog.open(root for place in dict.fromkeys(named) for root in scope(place))
        return {place: scope(place) for place in dict.fromkeys(named)}

    def _recipe(self, named: str | Chart) -> Recipe | None:
        """None for a folder of roots."""
        tree, guesses = self._renderer.tree, self._catalog.guesses.recipes
        if isinstance(named, Chart):
            return named
        if kustomization_in(tree, named) or kustomization_in(tree, folder_of(named)) == named:
            return Kustomization(named if tree.is_folder(named) else folder_of(named))
        if tree.is_file(join(named, "Chart.yaml")):
            return next(
                (recipe for recipe in guesses if isinstance(recipe, Chart) and recipe.path == named),
                Chart(named, "chart"),
            )
        holds_roots = tree.is_folder(named) and any(is_under(recipe.path, named) for recipe in guesses)
        return None if holds_roots else Folder(named)

    def _find(self, wanted: NamedResize, roots: list[Root]) -> BlockId:
        """An app of apps may deliver a hundred roots. Those that hint at the name are searched first."""
        likely = [root for root in roots if not root.via or self._renderer.may_hold(root, wanted.name)]
        if wanted.root is not None and len(likely) < len(roots):
            try:
                return self._find_in(wanted, likely)
            except HoldError as error:
                if error.hold.code == Code.AMBIGUOUS_SOURCE:
                    raise
        return self._find_in(wanted, roots)

    def _find_in(self, wanted: NamedResize, roots: list[Root]) -> BlockId:
        self._renderer.render_ahead("Rendering", roots)
        outputs = self._renderer.in_parallel("Rendering", roots, self._renderer.output)
        objects = [
            (root, each)
            for root, output in outputs.items()
            for each in (_of_kind(output, wanted.kind) if isinstance(output, Output) else ())
        ]
        found = [(root, each) for root, each in objects if each.key.name == wanted.name]
        found = [pair for pair in found if not wanted.namespace or pair[1].key.namespace == wanted.namespace] or [
            pair for pair in found if pair[1].key.namespace in ("", "default") and not _has_namespace(*pair)
        ]
        if not found:
            raise HoldError(_not_found(wanted, outputs, [each.key.name for _, each in objects], self._renderer))
        holding = [(root, each) for root, each in found if wanted.container in each.blocks] or found
        if len(holding) > 1:
            label = self._renderer.label
            names = [
                Reason(Code.ROOT, "namespace", root=label(root), namespace=each.key.namespace) for root, each in holding
            ]
            names.sort(key=name_parts)
            key, named, more = str(holding[0][1].key), names[:_MOST_NAMED], len(names[_MOST_NAMED:])
            raise HoldError(Hold(Code.AMBIGUOUS_SOURCE, "several-roots", object=key, named=named, more=more))
        root, target = holding[0]
        return BlockId(root, target.key, _container(target, wanted.container))

    def _check_secrets(self, block_id: BlockId) -> None:
        """Inline values win over a Secret's. Without those, and with no cluster to compare, the numbers are unknown."""
        chart = self._renderer.recipe(block_id.root)
        if isinstance(chart, Chart) and chart.reads_secret:
            sources = self._tracer.sources(block_id).values()
            if not any("values" in source.position.path[:-2] for source in sources):
                raise HoldError(Hold(Code.SECRET_VALUES, "unread", object=str(block_id.key)))

    def _result(self, resize: NamedResize, target: BlockId | Hold, proved: ProvedEdits) -> SetResult:
        if isinstance(target, Hold):
            return SetResult(resize.kind, resize.name, "refused", target)
        if target not in proved.effects[target.root].moved:
            return SetResult(resize.kind, resize.name, "unchanged", Reason(Code.STATUS, "already-written"))
        # An alias needs no edit of its own: it has changed with its anchor.
        edits = edits_of([proved.choices[target]] if target in proved.choices else proved.choices.values())
        files = tuple(sorted({position.file for position, _ in edits} & proved.texts.keys()))
        others = proved.also.get(target, [])
        here = [other for other in others if other.root.outermost == target.root.outermost]
        elsewhere = sorted({describe(other.root.outermost) for other in others if other not in here}, key=name_parts)
        reason = Reason(Code.STATUS, "written", files=files, other_roots=elsewhere)
        also_changes = tuple(RenderedContainer(other.key.kind, other.key.name, other.name) for other in here)
        return SetResult(resize.kind, resize.name, "edited", reason, files, also_changes)


def _of_kind(output: Output, kind: str) -> list[Object]:
    spelt = {piece.document.kind for piece in output.pieces} | {key.kind for key in output.workloads}
    return [each for name in spelt if name.lower() == kind.lower() for each in output.of_kind(name).values()]


def _has_namespace(root: Root, each: Object) -> bool:
    """Helm writes `default` where it was given no namespace."""
    return bool(each.key.namespace) and not (isinstance(root.outermost, Chart) and not root.outermost.namespace)


def _container(target: Object, name: str | None) -> str:
    main = [each for each, path in target.blocks.items() if "initContainers" not in path]
    if name in target.blocks or (name is None and len(main) == 1):
        return name or main[0]
    key, containers = str(target.key), tuple(target.blocks)
    raise HoldError(Hold(Code.SOURCE_NOT_FOUND, "container", object=key, container=name, containers=containers))


def _not_found(
    wanted: NamedResize, outputs: Mapping[Root, Output | Hold], names: list[str], renderer: Renderer
) -> Hold:
    for root, output in outputs.items():
        hold = output if isinstance(output, Hold) else output.missing
        if hold and (len(outputs) == 1 or renderer.may_hold(root, wanted.name)):
            return hold
    if wanted.root is None:
        where = Reason(Code.ROOT, "repository")
    else:
        where = describe(Folder(wanted.root) if isinstance(wanted.root, str) else wanted.root)
    key = f"{wanted.kind}/{wanted.name}"
    if wanted.name in names:
        return Hold(Code.SOURCE_NOT_FOUND, "not-in-namespace", where=where, object=key, namespace=wanted.namespace)
    nearest = difflib.get_close_matches(wanted.name, names, 1)
    return Hold(Code.SOURCE_NOT_FOUND, "not-named", where=where, object=key, nearest=nearest)
