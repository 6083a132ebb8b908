"""The one door to a repository's manifests: locate live workloads in it, and make proved edits."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from bot.gitops.cache.store import Store, digest
from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.comments import comments_on
from bot.gitops.edit.editor import BlockHold, Editor, ProvedEdits
from bot.gitops.edit.trials import BlockResizes, edits_of
from bot.gitops.holds import HoldError
from bot.gitops.locate.located import Located, locate
from bot.gitops.locate.match import WorkloadMatch
from bot.gitops.locate.question import with_traces
from bot.gitops.locate.trace import Tracer
from bot.gitops.locate.tracking import Branches, check_destinations
from bot.gitops.render.objects import VALUES
from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import BlockId, Chart, Folder, Kustomization, Root, describe
from bot.gitops.tree import Tree, join
from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.location import Change, Declared, FileChange, Location, Resizes, can_set_once
from bot.model.progress import Progress, no_progress
from bot.model.reasons import Code, Hold, Reason
from bot.model.resources import Field, Resources
from bot.model.workload import ContainerId, WorkloadId
from bot.sizing.cluster.admission import requests_over_limits

_TOOLS = {Folder: "parser", Kustomization: "kustomize", Chart: "helm"}


class ProvableEdit(NamedTuple):
    """All that a plan needs to know of a change that it neither shows nor pushes."""

    files: tuple[str, ...]


def outcome_of(result: Change | Hold) -> ProvableEdit | Hold:
    return result if isinstance(result, Hold) else ProvableEdit(tuple(file.path for file in result.files))


class Repository:
    """Works in scratch space of its own, and never writes to `tree`. It keeps only what Git alone shows."""

    def __init__(
        self,
        tree: Path,
        *,
        origin: str | None,
        branch: str | None,
        default_branch: str | None = None,
        checked_out: str | None = None,
        offline: bool = False,
        charts: Mapping[str, Path] = {},
        roots: Mapping[str, Sequence[str]] = {},
        never_edit: Sequence[str] = (),
        progress: Progress = no_progress,
        beside: "Repository | None" = None,
    ) -> None:
        """`beside`: another version of the tree. What either learns of a render, the other need not render for."""
        self._renderer = Renderer(Tree(tree, never_edit), origin, offline, charts, progress)
        self._store: Store = beside._store if beside else Store(is_kept=True)
        self._catalog, self._tracer = Catalog(self._renderer, self._store), Tracer(self._renderer)
        self._known = self._catalog.known
        self._editors: dict[Located, Editor] = {}  # each remembers its searches, which later proposals are made of
        self._branches, self._prepared = Branches(branch, default_branch, checked_out), False
        self._configured = {cluster: [join(path.lstrip("/")) for path in paths] for cluster, paths in roots.items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._renderer.sandbox.close()
        if not error and not self._renderer.sandbox.was_disturbed:
            self._store.save()

    def prepare(self) -> None:
        """All that can be done before the clusters are read."""
        if not self._prepared:
            self._prepared = True
            self._catalog.discover_manifests()
            _ = self._catalog.broken  # parse the loose manifests now, and once for all copies of the catalog

    def locate(self, snapshots: Sequence[Snapshot]) -> Located:
        return with_traces(self.match(snapshots))

    def match(
        self, snapshots: Sequence[Snapshot], asked: Collection[WorkloadId] | None = None, earlier: Located | None = None
    ) -> Located:
        """As `locate`, with nothing traced. Of all workloads, or at least of the asked ones.

        With `earlier`, a result for another version of the tree, what has changed since then moves no match.
        """
        self.prepare()
        origins = earlier.origins if earlier else {}
        live = (workload.id for snapshot in snapshots for workload in snapshot.workloads)
        among = set(live if asked is None else asked)
        while True:
            located = locate(self._catalog, self._tracer, snapshots, self._configured, self._branches, origins, among)
            if not located.missed:
                return located
            among |= located.missed

    def trace(self, located: Located, snapshots: Sequence[Snapshot], asked: Collection[WorkloadId]) -> Located:
        """The asked workloads, and all that may share a value with them. Those that were left out are matched first."""
        missed = located.left_out.intersection(asked)
        while True:
            located = with_traces(self.match(snapshots, {*located.locations, *missed}) if missed else located, asked)
            if not (missed := located.missed):
                return located

    def numbers(self, located: Located, workloads: Iterable[WorkloadId] | None = None) -> Resizes:
        """What Git declares for each live container that was matched to a root, even if the cluster differs."""
        numbers = {}
        for workload in located.matches if workloads is None else filter(located.matches.__contains__, workloads):
            match = located.matches[workload]
            for name, block_id in match.block_ids.items():
                with contextlib.suppress(HoldError):  # locate holds it, and says why
                    numbers[ContainerId(workload, name)] = match.target.resources(block_id.name)
        return numbers

    def declared(self, located: Located, workloads: Iterable[WorkloadId] | None = None) -> dict[ContainerId, Declared]:
        """As `numbers`, and with the lines that they are written on, which takes a trace."""
        numbers = self.numbers(located, workloads)
        block_ids = {key: located.matches[key.workload].block_ids[key.name] for key in numbers}
        self._tracer.trace(block_ids.values())
        return {key: Declared(numbers[key], self._tracer.lines(block_id)) for key, block_id in block_ids.items()}

    def edit(self, located: Located, wanted: Sequence[Resizes]) -> list[Change | Hold]:
        """Each item on its own, against the unchanged tree."""
        results: dict[int, Change | Hold] = {}
        by_block: dict[int, BlockResizes] = {}
        for index, item in enumerate(wanted):
            try:
                by_block[index] = self._by_block(located, item)
            except HoldError as error:
                results[index] = error.hold
        editor = self._editors.setdefault(
            located, Editor(located.catalog, self._tracer, located.choices, may_derive=True)
        )
        for index, proved in zip(by_block, editor.edit(list(by_block.values())), strict=True):
            if isinstance(proved, BlockHold):
                results[index] = proved.hold
            else:
                for alike in _on_one_default(located, wanted[index]):
                    proved = editor.with_default_set_once(by_block[index], proved, alike)
                results[index] = self._change(located, wanted[index], proved)
            self._remember(located, wanted[index], outcome_of(results[index]))
        return [results[index] for index in range(len(wanted))]

    def _remember(self, located: Located, item: Resizes, outcome: ProvableEdit | Hold) -> None:
        if key := self._edit_key(located, item):
            # A render may refuse one number and take another.
            is_for_any_numbers = not isinstance(outcome, Hold) or outcome.code != Code.PROOF_FAILED
            self._store.entry(key).put("outcome", (outcome, None if is_for_any_numbers else dict(item)))
        if key := self._edit_key(located, item, by_layout=True):
            self._store.entry(key).put("joined", None if isinstance(outcome, Hold) else outcome)

    def recall(self, located: Located, item: Resizes) -> ProvableEdit | Hold | None:
        """How an edit of the same fields fared in an earlier run, if nothing that it rests on has changed since."""
        key = self._edit_key(located, item)
        outcome, numbers = self._store.entry(key).facts.get("outcome", (None, None)) if key else (None, None)
        return outcome if numbers in (None, item) else None

    def recall_joined(self, located: Located, item: Resizes) -> ProvableEdit | None:
        """For an item whose parts are each known to pass: whether they have passed together."""
        key = self._edit_key(located, item, by_layout=True)
        return self._store.entry(key).facts.get("joined") if key else None

    def recall_collision(
        self, located: Located, items: Sequence[Resizes], files: Iterable[str], collide: Callable[[], bool]
    ) -> bool:
        """Whether the edits touch each other in the files that they share. It is asked again once a line has moved."""
        keys = [self._edit_key(located, item, by_layout=True) for item in items]
        lines = [(file, self._renderer.tree.peek(file).count("\n")) for file in sorted(files)]
        return self._store.entry(digest(keys, lines)).recall("collides", collide) if all(keys) else collide()

    def _edit_key(self, located: Located, item: Resizes, *, by_layout: bool = False) -> str | None:
        try:
            return located.traces.edit_key(self._by_block(located, item), by_layout=by_layout)
        except HoldError:
            return None

    def _by_block(self, located: Located, item: Resizes) -> BlockResizes:
        """Holds unless all live containers that are made from a block are to get the same numbers."""
        resizes = {}
        for container, resources in item.items():
            workload = container.workload
            match = located.matches.get(workload)
            if not match or container.name not in match.block_ids:
                raise HoldError(Hold(Code.SOURCE_NOT_FOUND, "undeclared", container=container.name, workload=workload))
            check_destinations(match.root, located.trackings)
            block_id = match.block_ids[container.name]
            resizes[block_id], declared = resources, match.target.resources(block_id.name)
            for other in located.readers[block_id]:
                if other.workload not in located.idle_lenders and item.get(other, declared).differences(resources):
                    label = self._known.label(block_id.root)
                    raise HoldError(Hold(Code.SHARED_VALUE, "same-block", workload=other.workload, root=label))
        for block_id, (reader, amounts) in self._followers(located, item).items():
            follower = self._known.output(block_id.root).workloads[block_id.key]
            resizes[block_id] = follower.resources(block_id.name).updated(amounts)
            # Sizing cannot see a hook's own limit, and the API server would refuse a request above it.
            if hold := next(requests_over_limits({f"{reader.workload} ({reader.name})": resizes[block_id]}), None):
                raise HoldError(hold)
        return resizes

    def _followers(self, located: Located, item: Resizes) -> dict[BlockId, tuple[ContainerId, dict[Field, int | None]]]:
        """The containers of the same root that are not sized, and cannot be parted from a value that is to change."""
        followers: dict[BlockId, tuple[ContainerId, dict[Field, int | None]]] = {}
        for container, resources in item.items():
            match, location = located.matches[container.workload], located.locations[container.workload]
            change = container.name, match.target.resources(match.block_ids[container.name].name), resources
            for reader, amounts in location.following([change]).items() if isinstance(location, Location) else ():
                if reader not in item and (block_id := self._unsized_block(located, container, reader)):
                    followers.setdefault(block_id, (reader, {}))[1].update(amounts)
        return followers

    def _unsized_block(self, located: Located, beside: ContainerId, reader: ContainerId) -> BlockId | None:
        """That of an init container of the same workload, or of a workload of the same root that is not live."""
        match = located.matches[beside.workload]
        if reader.workload == beside.workload:
            is_init = "initContainers" in match.target.blocks.get(reader.name, ())
            return match.block_ids.get(reader.name) if is_init else None
        for key, target in self._known.output(match.root).workloads.items():
            namespace = key.namespace or beside.workload.namespace
            workload = WorkloadId(beside.workload.cluster, namespace, key.kind, key.name)
            block_id = BlockId(match.root, key, reader.name)
            if workload == reader.workload and reader.name in target.blocks and block_id not in located.readers:
                return block_id
        return None

    def _change(self, located: Located, item: Resizes, proved: ProvedEdits) -> Change:
        tree = self._renderer.tree
        matches = {container.workload: located.matches[container.workload] for container in item}
        files = tuple(
            FileChange(file, tree.text(file).encode() if tree.is_file(file) else None, text.encode())
            for file, text in sorted(proved.texts.items())
        )
        patches = {
            workload: proved.effects[match.root].patches.get(match.target.key, [])
            for workload, match in matches.items()
        }
        derived = {
            workload: tuple(
                value
                for block_id in match.block_ids.values()
                for value in proved.effects[match.root].derived.get(block_id, ())
            )
            for workload, match in matches.items()
        }
        defaults = (choice._replace(keeps=()) for choice in proved.choices.values() if choice.sets_default)
        return Change(
            files,
            patches,
            self._proof(list(matches.values()), proved.effects),
            derived={workload: values for workload, values in derived.items() if values},
            comments=comments_on(tree, edits_of(proved.choices.values())),
            defaults_set_in=tuple(sorted({position.file for position, _ in edits_of(defaults)})),
            followers=tuple(sorted(reader for reader, _ in self._followers(located, item).values())),
        )

    def _proof(self, matches: list[WorkloadMatch], reached: Iterable[Root]) -> Reason:
        if unrendered := next((match.target.key.kind for match in matches if not match.rendered), None):
            return Reason(Code.PROOF, "unfetched-chart") if unrendered == VALUES else Reason(Code.PROOF, "operator")
        own = [self._renderer.recipe(match.root) for match in matches]
        tools = {_TOOLS[type(recipe)] for recipe in own}
        others = {*reached} - {*matches[0].root.chain}  # what delivers a root is not another environment
        tool = tools.pop() if len(tools) == 1 else "several"
        return Reason(Code.PROOF, "rendered", tool=tool, root=describe(own[0]), other_roots=len(others))


def _on_one_default(located: Located, item: Resizes) -> Iterator[list[BlockId]]:
    """The blocks that read one default of a chart and get the same numbers, where they are most of its readers."""
    alike: dict[tuple[frozenset[WorkloadId], int, Resources], list[BlockId]] = defaultdict(list)
    for container, resources in item.items():
        location, block_ids = located.locations[container.workload], located.matches[container.workload].block_ids
        if isinstance(location, Location) and location.on_same_defaults:
            position = list(block_ids).index(container.name)
            alike[location.on_same_defaults, position, resources].append(block_ids[container.name])
    return (group for (readers, _, _), group in alike.items() if can_set_once(len(group), len(readers)))
