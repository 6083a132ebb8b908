"""Set, add or remove one value in a document's text, and leave every other byte as it is."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any

from bot.gitops.yaml.aliases import alias_readers
from bot.gitops.yaml.placement import AT_THE_TOP, item_to_follow, key_to_follow
from bot.gitops.yaml.spelling import Quantity, Style
from bot.model.documents.nested import KeyPath, KeyStep, nest, walk
from bot.parse.yaml_documents import YamlDocument
from bot.parse.yaml_syntax import ALIAS, INSIDE, LIST, MAP, SCALAR, YamlNode, embedded, to_data

REMOVE: Any = object()
HAND_ON_ANCHOR: Any = object()  # as a value: the anchor here moves to an alias, so that all aliases keep today's value
APPEND = -1  # as a step: a new last item
ANYWHERE = -2  # as a step: a new item of a list whose order does not matter
_BLANK_LINE = re.compile(r"\r?\n\r?\n")
_ANCHOR = re.compile(r"&[^\s,\]}]+")
_LARGEST_COPY = 64  # values in an alias that is written out: a block or a few tasks, not a whole app

Span = tuple[int, int, str]  # the text from one position to another, and what replaces it
PathEdit = tuple[KeyPath, Any]


class SpliceError(Exception):
    """The document has no place for the value."""


class _Several(tuple[PathEdit, ...]):
    """Edits below one place, which become one piece of new text."""


class _Turn(IntEnum):
    """The edits of one turn share a parse of the document."""

    WRITTEN_HERE = 0
    IN_NEW_ITEM = 1  # of a list, which an earlier edit adds
    THROUGH_ALIAS = 2  # after its anchor has changed, it may need nothing
    REMOVAL = 3
    NEW_ITEM = 4  # it shifts the indexes that other paths hold


def splice(
    document: YamlDocument,
    edits: Sequence[PathEdit],
    reread: Callable[[str], YamlDocument],
    newline: str = "\n",
) -> YamlDocument:
    """Values are quantities, plain data or REMOVE. `newline` serves a document that has no line end yet."""
    base, waiting = document, [(path, value) for path, value in edits if value is not HAND_ON_ANCHOR]
    for anchor in (path for path, value in edits if value is HAND_ON_ANCHOR):
        document = reread(apply_spans(document.text, _hand_on(document, anchor, [path for path, _ in waiting])))
    while waiting:
        spans, waiting = _one_turn(document, base, waiting, newline)
        document = reread(apply_spans(document.text, spans))
    return document


def _one_turn(
    document: YamlDocument, base: YamlDocument, edits: list[PathEdit], newline: str
) -> tuple[list[Span], list[PathEdit]]:
    """The spans of all edits that do not touch each other, and the edits that must wait for the next parse."""
    trails = [_descend(document, path) for path, _ in edits]
    turns = [_turn_of(trail, *edit) for trail, edit in zip(trails, edits, strict=True)]
    now = min(turns)
    swaps: dict[int, Span] = {}
    places: dict[KeyPath, list[int]] = {}
    done: set[int] = set()
    for index, ((path, value), trail) in enumerate(zip(edits, trails, strict=True)):
        if len(trail) > len(path) and trail[-1].kind == SCALAR and isinstance(value, Quantity) and trail[-1].value:
            swaps[trail[-1].start] = _swap(document.text, trail[-1], value)
            done.add(index)
        elif turns[index] == now:
            places.setdefault(_place_of(trail, path), []).append(index)
    spans: list[Span] = []
    owners: list[tuple[Span, KeyPath]] = []  # new entries of one map may start at one position, those of two may not
    for place, indexes in places.items():
        below = [(edits[index][0][len(place) :], edits[index][1]) for index in indexes]
        steps = (*place[-1:], *(step for path, _ in below for step in path))
        is_one_text = _is_plain(steps) if now == _Turn.THROUGH_ALIAS else all(isinstance(step, str) for step in steps)
        if len(below) > 1 and is_one_text and now != _Turn.REMOVAL:
            new = _spans_for(document, base, place, _Several(below), newline)
        else:
            adds_items = place[-1:] in ((APPEND,), (ANYWHERE,)) and not trails[indexes[0]][-1].style
            indexes = indexes if adds_items else indexes[:1]
            new = [span for index in indexes for span in _spans_for(document, base, *edits[index], newline)]
        if not any(_touch(span, other, owner == place[:-1]) for span in new for other, owner in owners):
            spans += new
            owners += [(span, place[:-1]) for span in new]
            done.update(indexes)
        if now == _Turn.REMOVAL:
            break  # whether a map is left empty depends on the removals before
    return [*swaps.values(), *spans], [edit for index, edit in enumerate(edits) if index not in done]


def _touch(one: Span, other: Span, are_siblings: bool) -> bool:
    (start, end, _), (other_start, other_end, _) = one, other
    are_insertions = start == end and other_start == other_end
    return start <= other_end and other_start <= end and not (are_siblings and are_insertions)


def _turn_of(trail: list[YamlNode], path: KeyPath, value: Any) -> _Turn:
    if ANYWHERE in path:
        return _Turn.NEW_ITEM
    missing = path[len(trail) - 1 :] if trail else path
    if trail and (trail[-1].kind == ALIAS or (missing and trail[-1].child(missing[0]))):
        return _Turn.THROUGH_ALIAS
    if any(isinstance(step, int) and step != APPEND for step in missing):
        return _Turn.IN_NEW_ITEM
    return _Turn.REMOVAL if value is REMOVE and not missing else _Turn.WRITTEN_HERE


def _place_of(trail: list[YamlNode], path: KeyPath) -> KeyPath:
    """The path of the entry that the edit adds, or of the empty value or alias that it fills."""
    if not trail:
        return ()
    is_filled = trail[-1].kind == ALIAS or trail[-1].is_empty
    return path[: len(trail) - 1] if is_filled else path[: len(trail)]


def _is_plain(path: KeyPath) -> bool:
    """Whether it holds only keys and the indexes of items that exist."""
    return all(step not in (INSIDE, APPEND, ANYWHERE) for step in path)


def can_write_out(shared: YamlNode) -> bool:
    return sum(1 for _ in walk(to_data(shared))) <= _LARGEST_COPY


def _hand_on(document: YamlDocument, anchor: KeyPath, edited: list[KeyPath]) -> list[Span]:
    """The first alias that is not itself edited takes the anchor. Those that are edited are written out."""
    text, node = document.text, _descend(document, anchor)[-1]
    name = _ANCHOR.match(text, node.start)
    if not name:
        raise SpliceError
    spans: list[Span] = []
    for reader in alias_readers(document, anchor):
        is_edited = any(path[: len(reader.path)] == reader.path for path in edited)
        if reader.anchor == anchor and (is_edited or name):
            trail = _descend(document, reader.path)
            (start, end, value), *lines = _fill(text, trail, to_data(node), Style.of(text, trail[-1].end))
            if name and not is_edited:
                value = f" {name[0]}" if lines else f"{name[0]} {value}"
                spans.append((len(text[: node.start].rstrip(" ")), name.end(), ""))
                name = None
            spans += [(start, end, value), *lines]
    return spans


def apply_spans(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end, new in sorted(spans, key=lambda span: span[:2]):
        pieces += [text[done:start], new]
        done = end
    return "".join(pieces) + text[done:]


def _descend(document: YamlDocument, path: KeyPath) -> list[YamlNode]:
    """The nodes along the path, as far as they are written in place."""
    trail = [document.node] if document.node else []
    for step in path if trail else ():
        child = embedded(document.text, trail[-1]) if step is INSIDE else trail[-1].own(step)
        if child is None:
            break
        trail.append(child)
    return trail


def written_at(document: YamlDocument, path: KeyPath) -> YamlNode | None:
    """As `YamlDocument.find`, but through no alias."""
    trail = _descend(document, path)
    return trail[-1] if len(trail) > len(path) else None


def _swap(text: str, node: YamlNode, value: Quantity) -> Span:
    start = node.content_start(text)
    if value.is_written(node.value):
        return start, start, ""
    if node.style in ("|", ">"):
        return node.end - len(node.value.strip()), node.end, value.spelt_like(node.value.strip())
    quote = node.style if node.style in ("'", '"') else ""
    spelt = value.spelt_like(node.value)
    if not quote and not spelt.replace(".", "").isdigit() and re.search(r'"\s*:\s*$', text[max(0, start - 20) : start]):
        quote = '"'  # JSON
    return start, node.end, f"{quote}{spelt}{quote}"


def _spans_for(document: YamlDocument, base: YamlDocument, path: KeyPath, value: Any, newline: str) -> list[Span]:
    text, trail = document.text, _descend(document, path)
    style = Style.of(text, trail[-1].end if trail else 0)
    style = style if "\n" in text else replace(style, newline=newline)
    if not trail:
        return [] if value is REMOVE else [_first_content(text, _nested(path, value), style)]
    node, below = trail[-1], path[len(trail) - 1 :]
    if node.kind == ALIAS:
        copy = _changed_copy(node.target, below, value)
        return [] if copy == to_data(node) else _fill(text, trail, copy, style)
    if below and (merged := node.child(below[0])):
        copy = _changed_copy(merged, below[1:], value)
        if copy == to_data(merged):
            return []
        below, value = below[:1], copy
    if value is REMOVE:
        return [] if below else _remove(text, trail, path)
    if not below and node.kind == SCALAR and node.value and isinstance(value, Quantity):
        return [_swap(text, node, value)]
    if node.is_empty or (not below and node.kind == SCALAR):
        return _fill(text, trail, _nested(below, value), style)
    if below and (node.kind, type(below[0])) in ((MAP, str), (LIST, int)):
        new = _nested(below, value)
        if node.kind == LIST:
            follows = item_to_follow(text, node, new[0]) if below[0] == ANYWHERE else len(node.value) - 1
        else:
            follows = _entry_to_follow(base.text, base.find(path[: len(trail) - 1]), node, below[0], new)
        return _add(text, trail, new, style, follows)
    raise SpliceError


def _entry_to_follow(base_text: str, base: YamlNode | None, node: YamlNode, step: KeyStep, new: Any) -> int:
    """A key's place is chosen among the entries of the base, whatever else this change adds beside it."""
    names = [name.value for name, _ in node.entries()]
    if base and base.kind == MAP and base.value:
        index = key_to_follow(base_text, base, str(step), new[step])
        if index == AT_THE_TOP:
            return index
        if (name := base.value[2 * index].value) in names:
            return names.index(name)
    return len(names) - 1


def _nested(path: KeyPath, value: Any) -> Any:
    if any(not isinstance(step, str) and step not in (APPEND, ANYWHERE) for step in path):
        raise SpliceError
    return nest(path, changed(None, (), value))


def _changed_copy(shared: YamlNode, path: KeyPath, value: Any) -> Any:
    if not _is_plain(path) or not can_write_out(shared):
        raise SpliceError
    return changed(to_data(shared), path, value)


def changed(data: Any, path: KeyPath, value: Any) -> Any:
    """A copy of plain data with one value set. A map that a removal empties goes too, unless it is the outermost."""
    if not path:
        if value is REMOVE:
            raise SpliceError
        if isinstance(value, _Several):
            return functools.reduce(lambda so_far, edit: changed(so_far, *edit), value, data)
        return data if isinstance(value, Quantity) and value.is_written(str(data)) else value
    step = path[0]
    if isinstance(data, list) and isinstance(step, int):
        return [changed(item, path[1:], value) if index == step else item for index, item in enumerate(data)]
    data = data if isinstance(data, dict) else {}
    child = {} if value is REMOVE and len(path) == 1 else changed(data.get(step), path[1:], value)
    if value is REMOVE and not child:
        return {key: item for key, item in data.items() if key != step}
    return data | {step: child}


def _line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1 or int(text.startswith("\ufeff"))


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end - (text[end - 1 : end] == "\r")


def _column(text: str, block: YamlNode) -> int:
    """Of a block's keys or dashes."""
    first: int = block.value[0].start if block.kind == MAP else block.content_start(text)
    return first - _line_start(text, first)


def _lines_at(position: int, lines: list[str], column: int, style: Style) -> Span:
    return position, position, "".join(style.newline + " " * column + line for line in lines)


def _first_content(text: str, value: Any, style: Style) -> Span:
    lead = style.newline if text.lstrip("\ufeff") and not text.endswith("\n") else ""
    return len(text), len(text), lead + "".join(line + style.newline for line in style.block(value))


def _is_json(trail: list[YamlNode]) -> bool:
    return any(node.kind == MAP and node.style and node.value and node.value[0].style == '"' for node in trail)


def _fill(text: str, trail: list[YamlNode], value: Any, style: Style) -> list[Span]:
    """Write a value where there is a null, `{}`, `[]` or an alias."""
    node, parent = trail[-1], trail[-2] if len(trail) > 1 else None
    start = node.content_start(text)
    if not (parent and parent.kind == MAP and not parent.style and value and isinstance(value, dict | list)):
        if parent is None and isinstance(value, dict):
            return [(start, node.end, style.newline.join(style.block(value)))]
        gap = " " if start == node.end and text[start - 1] != " " else ""
        return [(start, node.end, gap + style.inline(value, as_json=_is_json(trail)))]
    column = _column(text, parent) + (style.indent if isinstance(value, dict) else style.dash_indent)
    line_end = _line_end(text, node.end)
    kept = len(text[:start].rstrip(" \t"))
    if kept == _line_start(text, start):  # it stands on a line of its own
        alone = not text[node.end : line_end].strip()
        cut = (_line_end(text, kept - 1), line_end, "") if alone else (start, node.end, "")
    else:
        cut = (kept, node.end, "")
    return [cut, _lines_at(line_end, style.block(value), column, style)]


def _add(text: str, trail: list[YamlNode], value: Any, style: Style, follows: int) -> list[Span]:
    """Add a map's entry or a list's item after the one with the index `follows`. In flow style it goes last."""
    node = trail[-1]
    if node.style:
        return _add_in_flow(text, node, value, style, _is_json(trail))
    column, values = _column(text, node), node.value[1::2] if node.kind == MAP else node.value
    if follows == AT_THE_TOP and len(trail) > 1 and trail[-2].kind == MAP:
        key = trail[-2].value[trail[-2].value.index(node) - 1]
        if _line_end(text, key.end) < node.content_start(text) and "\n" not in text[key.end : node.start].rstrip():
            return [_lines_at(_line_end(text, key.end), style.block(value), column, style)]
    position = _line_end(text, values[follows].end)
    deeper_comments = re.compile(rf"(?:\r?\n {{{column + 1},}}#[^\r\n]*)*").match(text, position)
    position = deeper_comments.end() if deeper_comments else position
    is_spaced = node.kind == MAP and values[follows] is not values[-1] and _BLANK_LINE.match(text, position)
    start, end, lines = _lines_at(position, style.block(value), column, style)
    return [(start, end, style.newline + lines if is_spaced else lines)]


def _add_in_flow(text: str, node: YamlNode, value: Any, style: Style, as_json: bool) -> list[Span]:
    last_start, last_end = node.value[-2 if node.kind == MAP else -1].start, node.value[-1].end
    margin = text[_line_start(text, last_start) : last_start]
    entry = style.inline(value, as_json=as_json)[1:-1]
    if margin.strip() or "\n" not in text[last_end : node.end]:
        return [(last_end, last_end, f"{' ' * (text[last_end - 1] == ':')}, {entry}")]
    lines = [entry]
    if as_json:
        outer = text[_line_start(text, node.end - 1) : node.end - 1]
        step = margin.removeprefix(outer) or "  "
        lines = [line.removeprefix(step) for line in style.json_lines(value, step)[1:-1]]
    added, line_end = "".join(style.newline + margin + line for line in lines), _line_end(text, last_end)
    if text[last_end:line_end].lstrip().startswith(","):
        return [(line_end, line_end, added + ",")]
    return [(last_end, line_end, f",{text[last_end:line_end]}{added}")]


def _remove(text: str, trail: list[YamlNode], path: KeyPath) -> list[Span]:
    node, parent = trail[-1], trail[-2]
    if parent.kind != MAP:
        raise SpliceError
    index = parent.value.index(node) - 1
    key = parent.value[index]
    if len(parent.value) == 2:
        if path[-2:-1] == ("limits",) or path[-2:-1] == ("requests",):
            return _remove(text, trail[:-1], path[:-1])
        start = parent.content_start(text) if parent.style else key.start
        before = len(text[:start].rstrip())
        on_key_line = text[before - 1 : before] == ":" and "#" not in text[_line_start(text, before) : before]
        return [(before, parent.end, " {}") if on_key_line else (start, parent.end, "{}")]
    line_start = _line_start(text, key.start)
    if not parent.style and not text[line_start : key.start].strip() and "\n" in text[:line_start]:
        return [(_line_end(text, line_start - 1), _line_end(text, node.end), "")]
    if index + 2 < len(parent.value):
        return [(key.start, parent.value[index + 2].start, "")]
    return [(parent.value[index - 1].end, node.end, "")]
