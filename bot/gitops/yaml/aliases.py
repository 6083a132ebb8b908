"""The other places in a document that read a value, through an alias of it or of something around it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from bot.model.documents.nested import KeyPath
from bot.parse.yaml_documents import YamlDocument
from bot.parse.yaml_syntax import ALIAS, INSIDE, LIST, MAP, YamlNode


class Alias(NamedTuple):
    path: KeyPath  # for `<<: *name`, that of the map which it is merged into
    is_merged: bool
    node: YamlNode


class AliasReader(NamedTuple):
    """A place whose value follows another's."""

    path: KeyPath
    alias: Alias
    anchor: KeyPath


def alias_readers(document: YamlDocument, path: KeyPath) -> list[AliasReader]:
    """In written order. The value need not exist yet: a new key in an anchored map reaches its aliases too."""
    if "*" not in document.text:
        return []
    start = max((depth for depth, step in enumerate(path, 1) if step is INSIDE), default=0)
    aliases, node, readers = _aliases_by_anchor(document, path[:start]), document.find(path[:start]), []
    for depth in range(start, len(path) + 1):
        if node is None:
            break
        for alias in aliases.get(node.start, ()):
            reader = (*alias.path, *path[depth:])
            is_overridden = alias.is_merged and _has_own(document.find(alias.path), path[depth : depth + 1])
            if alias.node.value is node and not is_overridden:
                readers.append(AliasReader(reader, alias, path[:depth]))
        node = node.own(path[depth]) if depth < len(path) else None
    return sorted(readers, key=lambda reader: reader.alias.node.start)


def _has_own(node: YamlNode | None, steps: KeyPath) -> bool:
    return bool(node and steps and node.own(steps[0]))


@functools.lru_cache(maxsize=64)
def _aliases_by_anchor(document: YamlDocument, path: KeyPath) -> dict[int, list[Alias]]:
    """By the offset of the anchored node."""
    found: dict[int, list[Alias]] = {}
    if top := document.find(path):
        for alias in _aliases(top, path, is_merged=False):
            found.setdefault(alias.node.value.start, []).append(alias)
    return found


def _aliases(node: YamlNode, path: KeyPath, is_merged: bool) -> Iterator[Alias]:
    if node.kind == ALIAS:
        yield Alias(path, is_merged, node)
    elif node.kind == LIST:
        for index, item in enumerate(node.value):
            yield from _aliases(item, path if is_merged else (*path, index), is_merged)
    elif node.kind == MAP:
        for key, value in node.entries():
            merges = key.value == "<<"
            yield from _aliases(value, path if merges else (*path, str(key.value)), merges)
