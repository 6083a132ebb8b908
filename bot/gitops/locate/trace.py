"""Find where each rendered quantity is written: swap every candidate for a unique number, and see which arrives."""

import functools
import itertools
import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from bot.gitops.holds import HoldError
from bot.gitops.render.objects import Object, Output, RenderedKey
from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import BlockId, Root
from bot.gitops.tree import Position
from bot.gitops.yaml.splice import apply_spans
from bot.model.documents.nested import KeyPath, dig
from bot.model.resources import Field
from bot.parse.yaml_documents import YamlDocument
from bot.parse.yaml_syntax import INSIDE, LIST, MAP, SCALAR, YamlError, YamlNode, embedded

FIRST_MARK = 100_003  # six digits: unlike any real quantity, and under the million at which Helm prints exponents
_MAX_MARKED_RENDERS = 16

_ABOUT_RESOURCES = re.compile(r"(?i)cpu|mem|\bram\b|cores")
_NOT_AN_AMOUNT = re.compile(r"(?i)utili[sz]ation|percent|threshold|ratio|port|member|replicas")
_BORROWS_ITS_NAME = re.compile(r"(?i)value|req(uests?)?|lim(its?)?|min|max|default")
_QUANTITY = re.compile(r"(\d*\.?\d+(?:[eE]\d+)?)(|[numkMGTPE]|[KMGTPE]i)\s*", re.ASCII)
_ARRIVED = re.compile(r"(\d{6,7})(?:\.5)?([A-Za-z]*)\s*")


class ValueSource(NamedTuple):
    """The scalar in a file that a rendered quantity comes from."""

    position: Position
    offset: int  # in the document. Every alias of a value has the offset of its anchor
    implied_unit: str = ""  # one that a template appends, as in `{{ .Values.memory }}Mi`

    @property
    def identity(self) -> tuple[str, int, int]:
        return self.position.file, self.position.document, self.offset


ValueSources = dict[Field, ValueSource]
Key = TypeVar("Key")
Mark = TypeVar("Mark")


def in_halves(marks: Mapping[Key, Mark], render: Callable[[Mapping[Key, Mark]], Output]) -> Iterator[Output]:
    """One render as a rule. Where a schema, a template or a patch's `test` rejects a mark, each half is tried."""
    waiting = deque([list(marks.items())])
    for _ in range(_MAX_MARKED_RENDERS):
        if not waiting:
            return
        some = waiting.popleft()
        try:
            yield render(dict(some))
        except HoldError:
            waiting += [some[: len(some) // 2], some[len(some) // 2 :]] if len(some) > 1 else []


class Tracer:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._lock = threading.Lock()
        self._numbers = itertools.count(FIRST_MARK)
        self._marks: dict[int, tuple[ValueSource, str]] = {}
        self._marked = functools.cache(self._mark)
        self._marked_texts = functools.cache(self._mark_inputs)
        self._marked_outputs = functools.cache(self._render_marked)
        self.sources = functools.cache(self._sources)
        self.readers_in = functools.cache(self._readers_in)
        self.object = functools.cache(self._object)

    def _object(self, root: Root, key: RenderedKey) -> Object:
        found = self._renderer.output(root).get(key)
        assert found, "block ids are made from this same render"
        return found

    def workloads(self, root: Root) -> dict[RenderedKey, Object]:
        return self._renderer.output(root).workloads

    def trace(self, block_ids: Iterable[BlockId]) -> None:
        """Do on all cores the renders that `sources` would do one by one."""
        targets = ((block_id, self.object(block_id.root, block_id.key)) for block_id in block_ids)
        roots = {block_id.root for block_id, target in targets if not target.position and target.block(block_id.name)}
        self._renderer.render_ahead("Tracing", roots, self._marked_texts)
        self._renderer.in_parallel("Tracing", roots, self._marked_outputs)

    def lines(self, block_id: BlockId) -> dict[Field, tuple[str, int]]:
        """The file and line of each value that is written in this repository."""
        own = {
            field: each
            for field, each in self.sources(block_id).items()
            if self._renderer.tree.is_own(each.position.file)
        }
        return {field: (source.position.file, self._line(source)) for field, source in own.items()}

    def _readers_in(self, root: Root) -> dict[tuple[str, int, int], list[BlockId]]:
        """The containers of one render, by the identity of each source that they read."""
        readers = defaultdict(list)
        for key, target in self.workloads(root).items():
            for block_id in (BlockId(root, key, name) for name in target.blocks):
                for identity in {source.identity for source in self.sources(block_id).values()}:
                    readers[identity].append(block_id)
        return dict(readers)

    def _line(self, source: ValueSource) -> int:
        documents = self._renderer.tree.documents(source.position.file)
        above = sum(each.text.count("\n") for each in documents[: source.position.document])
        return above + documents[source.position.document].text.count("\n", 0, source.offset) + 1

    def _sources(self, block_id: BlockId) -> ValueSources:
        """A field is absent if it is not declared, or if a template computes it."""
        original, sources = self.object(block_id.root, block_id.key), {}
        block = original.block(block_id.name)
        for field in Field:
            if dig(block, field.side, field.resource) is None:
                continue
            path = (*original.blocks[block_id.name], field.side, field.resource)
            if original.position:
                position = original.position.below(*path)
                if node := original.document.find(position.path):
                    sources[field] = ValueSource(position, node.start)
                continue
            for output in self._marked_outputs(block_id.root):
                marked = output.get(block_id.key)
                arrived = _ARRIVED.fullmatch(str(dig(marked and marked.data, *path)))
                if arrived and int(arrived[1]) in self._marks and arrived[0] != str(dig(original.data, *path)):
                    source, suffix = self._marks[int(arrived[1])]
                    sources[field] = source._replace(implied_unit="" if suffix else arrived[2])
        return sources

    def _mark_inputs(self, root: Root) -> dict[str, str]:
        recipes = [self._renderer.recipe(stage) for stage in reversed(root.chain)]
        files = [file for recipe in recipes for file in sorted(self._renderer.inputs(recipe, fetch=True))]
        with self._lock:
            return {file: text for file in files if (text := self._marked(file))}

    def _render_marked(self, root: Root) -> list[Output]:
        return list(in_halves(self._marked_texts(root), lambda some: self._renderer.output(root, some)))

    def has_quantities(self, file: str) -> bool:
        with self._lock:
            return self._marked(file) is not None

    def _mark(self, file: str) -> str | None:
        tree = self._renderer.tree
        text = tree.peek(file)
        if not mentions_resources(text):
            return None
        pieces = []
        for index, document in enumerate(tree.documents(file)):
            spans = []
            for path, node in _candidates(document):
                written = _QUANTITY.fullmatch(node.value)
                if written and node.style not in ("|", ">"):
                    number = next(self._numbers)
                    self._marks[number] = (ValueSource(Position(file, index, path), node.start), written[2])
                    quote = node.style if node.style in ("'", '"') else ""
                    fraction = ".5" if "." in written[1] else ""  # a schema or a template may need a float
                    mark = f"{quote}{number}{fraction}{written[2]}{quote}"
                    spans.append((node.content_start(document.text), node.end, mark))
            pieces.append(apply_spans(document.text, spans))
        return marked if (marked := "".join(pieces)) != text else None


def mentions_resources(text: str) -> bool:
    lower = text.lower()
    return "cpu" in lower or "mem" in lower


def _candidates(document: YamlDocument) -> list[tuple[KeyPath, YamlNode]]:
    try:
        if mentions_resources(document.text) and document.kind not in ("CustomResourceDefinition", "Secret"):
            return list(_scalars(document.text, document.node, (), "")) if document.node else []
    except YamlError:
        pass  # such as a script in a ConfigMap generator
    return []


def _scalars(text: str, node: YamlNode, path: KeyPath, name: str) -> Iterator[tuple[KeyPath, YamlNode]]:
    """`name` is what the value is called: its key, or the `path` or `name` beside a `value`."""
    if node.kind == LIST:
        for index, item in enumerate(node.value):
            yield from _scalars(text, item, (*path, index), "")
    elif node.kind == MAP:
        for key, value in node.entries():
            called = key.value if key.kind == SCALAR else ""
            if value.kind == SCALAR and _BORROWS_ITS_NAME.fullmatch(called):
                beside = node.own("path") or node.own("name")
                called = beside.value.rpartition("/")[2] if beside and beside.kind == SCALAR else name
            yield from _scalars(text, value, (*path, key.value if key.kind == SCALAR else ""), called)
    elif node.kind == SCALAR and len(node.value) > 16:
        if mentions_resources(node.value) and (inner := embedded(text, node)):
            yield from _scalars(text, inner, (*path, INSIDE), "")
    elif node.kind == SCALAR:
        anchored_amount = text[node.start : node.start + 1] == "&" and node.value.endswith(("m", "Mi", "Gi"))
        if anchored_amount or (_ABOUT_RESOURCES.search(name) and not _NOT_AN_AMOUNT.search(name)):
            yield path, node
