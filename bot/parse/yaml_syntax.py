"""YAML as a tree that knows where each node is written, composed from the C parser's events."""

import functools
import re
from collections.abc import Iterator
from typing import Any

# Not ruamel's parser: its older libyaml rejects `{image: app:1}`, which Kubernetes accepts.
from yaml import YAMLError, events
from yaml.cyaml import CParser

from bot.model.documents.nested import KeyStep
from bot.model.documents.yaml_rules import Expansion

MAX_DEPTH = 100
MAX_NODES = 1_000_000  # in one document, with its aliases expanded
MAX_NODES_PER_CHARACTER = 20  # so that many small documents cannot add up to a bomb
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

INSIDE = None  # a step into the YAML that a string holds

SCALAR, MAP, LIST, ALIAS = range(4)

# Kubernetes and Helm read YAML 1.1, in which `Off` and `no` are booleans.
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("null ~ ", None), ("true yes on y", True), ("false no off n", False))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"[-+]?(?:(0[0-7]{1,17})|(\d{1,18})|(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][-+]?\d\d?)?)", re.A)
_SURROGATE = re.compile(r"\\u[dD](?=[89a-fA-F])")
_PROPERTIES = re.compile(r"(?:[&!][^\s,\]}]*(?:\s+(?:#.*\s+)*|$))*")


class YamlError(Exception):
    """Holds the parser's own words and a line. It never quotes the text, which may be secret."""

    def __init__(self, problem: str, line: int = 1) -> None:
        super().__init__(problem)
        self.problem, self.line = problem, line


class YamlNode:
    """`value` is a scalar's text, a list's items, a map's keys and values in turn, or an alias's target."""

    __slots__ = ("end", "kind", "start", "style", "value")

    def __init__(self, kind: int, start: int, end: int, style: Any, value: Any) -> None:
        self.kind, self.start, self.end, self.value = kind, start, end, value
        self.style = style  # a scalar's quote or block sign; for a collection, whether it is in flow style

    @property
    def target(self) -> "YamlNode":
        return self.value if self.kind == ALIAS else self

    @property
    def is_empty(self) -> bool:
        return scalar(self) is None if self.kind == SCALAR else not self.value

    def entries(self) -> Iterator[tuple["YamlNode", "YamlNode"]]:
        return zip(self.value[::2], self.value[1::2], strict=True)

    def own(self, step: KeyStep) -> "YamlNode | None":
        """The child that is written here. Of repeated keys the last wins, as it does in Kubernetes."""
        children: list[YamlNode] = self.value
        if self.kind == MAP:
            for index in range(len(children) - 2, -1, -2):
                if children[index].value == step:
                    return children[index + 1]
        elif self.kind == LIST and isinstance(step, int) and 0 <= step < len(children):
            return children[step]
        return None

    def child(self, step: KeyStep) -> "YamlNode | None":
        """The child that a reader sees, through aliases and merge keys."""
        node = self.target
        if (found := node.own(step)) or node.kind != MAP:
            return found and found.target
        return next((found for merged in _merged(node) if (found := merged.child(step))), None)

    def content_start(self, text: str) -> int:
        """Where the node starts, past its anchor and tag."""
        properties = _PROPERTIES.match(text, self.start, self.end)
        return properties.end() if properties else self.start


def _merged(node: YamlNode) -> Iterator[YamlNode]:
    for key, value in node.entries():
        if key.value == "<<":
            sources = value.target.value if value.target.kind == LIST else [value]
            yield from (source.target for source in sources if source.target.kind == MAP)


def compose(text: str, offset: int = 0) -> YamlNode | None:
    """The first document of the text, or None if it is empty. `offset` is added to every position."""
    if text.startswith("\ufeff"):  # the parser's marks would not count it
        text, offset = text[1:], offset + 1
    try:
        return _compose(_without_surrogates(text), offset)
    except YAMLError as error:
        raise _explained(error) from None


def _without_surrogates(text: str) -> str:
    """JSON writes an emoji as two escapes, which YAML forbids. Others of the same length stand in."""
    return _SURROGATE.sub(r"\\u4", text)


def _compose(text: str, offset: int) -> YamlNode | None:
    # The library's own composer rejects a redefined anchor, which Helm accepts, and forgets where aliases are.
    next_event = CParser(text).get_event
    max_values = min(MAX_NODES, MAX_NODES_PER_CHARACTER * len(text))
    expansion = Expansion(max_values, MAX_DEPTH)
    anchors: dict[str, YamlNode] = {}
    parents: list[tuple[YamlNode, str | None]] = []  # the open collections, with their anchors
    outermost: list[YamlNode] = []
    siblings = outermost
    while (kind := type(event := next_event())) not in (events.DocumentEndEvent, events.StreamEndEvent):
        if kind is events.ScalarEvent:
            start, end, style = event.start_mark.index, event.end_mark.index, event.style
            if style in ("|", ">"):
                end = start + len(text[start:end].rstrip())
            elif not style and event.tag and event.tag.endswith(":str"):
                style = "!"
            siblings.append(YamlNode(SCALAR, start + offset, end + offset, style, event.value))
            expansion.scalar(event.anchor)
            if event.anchor:
                anchors[event.anchor] = siblings[-1]
        elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            shape = MAP if kind is events.MappingStartEvent else LIST
            node = YamlNode(shape, event.start_mark.index + offset, 0, event.flow_style, [])
            siblings.append(node)
            parents.append((node, event.anchor))
            siblings = node.value
            expansion.start_collection(event.anchor)
            _check_limits(expansion, max_values, event)
        elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
            node, anchor = parents.pop()
            # A block's own end mark runs over the comments after it.
            node.end = event.end_mark.index + offset if node.style else siblings[-1].end
            if anchor:
                anchors[anchor] = node
            siblings = parents[-1][0].value if parents else outermost
            expansion.end_collection()
        elif kind is events.AliasEvent:
            if event.anchor not in anchors:
                raise YamlError("found an alias with no anchor before it", event.start_mark.line + 1)
            start, end = event.start_mark.index + offset, event.end_mark.index + offset
            siblings.append(YamlNode(ALIAS, start, end, None, anchors[event.anchor]))
            expansion.alias(event.anchor)
            _check_limits(expansion, max_values, event)
    next_event()  # fails on whatever follows the document's root
    return outermost[0] if outermost and outermost[0].end > outermost[0].start else None


def _check_limits(expansion: Expansion, max_values: int, event: Any) -> None:
    if expansion.is_too_deep:
        raise YamlError(_TOO_DEEP, event.start_mark.line + 1)
    if expansion.is_too_large:
        raise YamlError(f"expands to more than {max_values:,} values", event.start_mark.line + 1)


def check_syntax(text: str) -> None:
    """Ten times faster than composing, for documents whose content is of no interest."""
    if text.count("[") + text.count("{") > 10 * MAX_DEPTH:  # the scanner is quadratic in flow depth
        compose(text)
        return
    try:
        CParser(_without_surrogates(text)).raw_parse()
    except YAMLError as error:
        raise _explained(error) from None


def _explained(error: YAMLError) -> YamlError:
    mark = getattr(error, "problem_mark", None)
    problem = str(getattr(error, "problem", "holds a control character"))
    return YamlError(_TOO_DEEP if "nesting depth" in problem else problem, mark.line + 1 if mark else 1)


def embedded(text: str, node: YamlNode) -> YamlNode | None:
    """The collection that a string holds, with positions in the outer text. Block scalars parse where they stand."""
    if node.kind != SCALAR or ":" not in node.value:
        return None
    start, end = node.content_start(text), node.end
    if node.style in ("|", ">"):
        start = text.find("\n", start, end) + 1 or end
    elif node.style in ("'", '"') and text[start + 1 : end - 1] == node.value:
        start, end = start + 1, end - 1
    else:
        return None
    try:
        inner = compose(re.sub(r"(?m)^( +)---(?=\s)", r"\1#--", text[start:end]), start)
    except YamlError:
        return None
    return inner if inner and inner.kind in (MAP, LIST) else None


def scalar(node: YamlNode) -> Any:
    return node.value if node.style else plain_value(node.value)


@functools.lru_cache(maxsize=16384)
def plain_value(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        return int(text, 8) if number[1] else int(text) if number[2] else float(text)
    return text


def to_data(node: YamlNode) -> Any:
    """Plain dicts, lists and scalars. Each alias becomes a copy."""
    if node.kind == SCALAR:
        return node.value if node.style else plain_value(node.value)
    if node.kind == ALIAS:
        return to_data(node.value)
    if node.kind == LIST:
        return [to_data(item) for item in node.value]
    # A key that is not text is a template's `{{ .X }}`.
    data = {key.value if key.kind == SCALAR else _key(key): to_data(value) for key, value in node.entries()}
    if "<<" in data:
        del data["<<"]
        for merged in _merged(node):
            data = to_data(merged) | data
    return data


def _key(node: YamlNode) -> str:
    return str(node.target.value) if node.target.kind == SCALAR else "{{"
