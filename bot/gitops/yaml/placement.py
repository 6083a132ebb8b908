"""Where a new entry goes: beside its siblings, and away from where other pull requests put theirs.

The place depends only on the new key and the entries around it. So two pull requests that add the same key conflict in
Git, as they must: merged cleanly, one would hide the other.
"""

import hashlib
import re
from typing import Any, NamedTuple

from bot.model.quantity import RESOURCES
from bot.parse.yaml_syntax import LIST, MAP, YamlNode

AT_THE_TOP = -1  # in place of the index of the entry to follow

_FEWEST_SORTED = 4  # fewer keys are often in order by chance
_WRITTEN_LAST = {"resources", "values", "valuesObject", "helm", "kustomize", "spec", "template"}
_SIDES = re.compile(r"(?m)^( *)(requests|limits):.*\n(?:\1 .*\n)*\1(?:requests|limits):")
_FIRST_WORD = re.compile(r"[a-z]*?(?=s?(?:[^a-z]|$))")  # "worker", of workers and of workerResources


class _Fit(NamedTuple):
    """How well a new key would follow an entry. Higher is better."""

    is_clear_of_quantities: bool  # Git cannot merge an insertion with a change to the line above it
    follows_its_subject: bool  # workerResources after workers
    is_beside_its_like: bool  # workerResources next to appResources
    is_among_sections: bool
    lot: bytes


def key_to_follow(text: str, parent: YamlNode, key: str, value: Any) -> int:
    """The index of the entry of a block map that the new key follows."""
    names = [str(name.value) for name, _ in parent.entries()]
    last_merge = max((index for index, name in enumerate(names) if name == "<<"), default=AT_THE_TOP)
    return max(_best_place(text, parent, key, value), last_merge)  # to some parsers, `<<` overrides the keys above it


def _best_place(text: str, parent: YamlNode, key: str, value: Any) -> int:
    names = [str(name.value) for name, _ in parent.entries()]
    last = len(names) - 1
    if key == "cpu" and "memory" in names:
        return names.index("memory") - 1
    if key in ("requests", "limits"):
        habit = _SIDES.search(text)
        return AT_THE_TOP if habit and habit[2] == key else last
    if len(names) >= _FEWEST_SORTED and names == sorted(names) and names[0] not in ("name", "apiVersion"):
        return sum(name < key for name in names) - 1
    if key in _WRITTEN_LAST or not isinstance(value, dict):
        return last
    values = [value for _, value in parent.entries()]

    def fit(index: int) -> _Fit:
        return _Fit(
            is_clear_of_quantities=not _ends_in_quantity(names[index], values[index]),
            follows_its_subject=_first_word(names[index]) == _first_word(key),
            is_beside_its_like=_is_for_resources(key) and any(map(_is_for_resources, names[index : index + 2])),
            is_among_sections=index == last or values[index].kind in (MAP, LIST),
            lot=_lot(key, names[index]),
        )

    return max(range(len(names)), key=fit)


def item_to_follow(text: str, parent: YamlNode, item: Any) -> int:
    """For a list whose order does not matter. The same item draws the same place when other items come and go."""
    neighbours = {AT_THE_TOP: ""} | {index: text[other.start : other.end] for index, other in enumerate(parent.value)}
    lots = {index: _lot(str(item), neighbour) for index, neighbour in neighbours.items()}
    return max(lots, key=lambda index: lots[index])


def _lot(new: str, neighbour: str) -> bytes:
    """A patch counts only up to its numbers, so that new ones do not move it."""
    names = [text.partition("resources:")[0] for text in (new, neighbour)]
    return hashlib.sha256(repr(names).encode()).digest()


def _first_word(name: str) -> str:
    found = _FIRST_WORD.match(name)
    return (found and found[0]) or name


def _is_for_resources(name: str) -> bool:
    return name.lower().endswith("resources")


def _ends_in_quantity(name: str, node: YamlNode) -> bool:
    while node.kind in (MAP, LIST) and node.value:
        name = str(node.value[-2].value) if node.kind == MAP else ""
        node = node.value[-1]
    return name in RESOURCES
