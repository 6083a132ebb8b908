"""What a root renders to: Kubernetes objects, and the `resources` blocks in them."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bot.gitops.holds import HoldError
from bot.gitops.tree import Position
from bot.model.documents.nested import KeyPath, dig, list_at, map_at, text_at, walk
from bot.model.quantity import QuantityError
from bot.model.reasons import Code, Hold, Reason
from bot.model.resources import Resources
from bot.model.workload import POD_TEMPLATE_PATHS
from bot.parse.yaml_documents import YamlDocument
from bot.parse.yaml_syntax import YamlError

DELIVERY_KINDS = ("Application", "ApplicationSet", "HelmRelease", "Kustomization")
VALUES = "UnrenderedValues"  # the kind of the object that stands for a chart that could not be fetched


class RenderedKey(NamedTuple):
    kind: str
    namespace: str  # empty where Git leaves it to whoever applies the root
    name: str
    repeat: int = 0  # counts the earlier objects of the same kind, namespace and name

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Piece(NamedTuple):
    document: YamlDocument
    position: Position | None = None  # set where the document is a file's own text


@dataclass(frozen=True, eq=False)
class Object:
    key: RenderedKey
    data: dict[str, Any]
    document: YamlDocument
    position: Position | None
    _read: dict[str, Resources] = field(default_factory=dict)

    @functools.cached_property
    def blocks(self) -> Mapping[str, KeyPath]:
        """A workload's blocks by container, declared or not. Other objects' blocks go by their path."""
        if template := POD_TEMPLATE_PATHS.get(self.key.kind):
            return {
                text_at(container, "name"): (*template, "spec", group, index, "resources")
                for group in ("initContainers", "containers")
                for index, container in enumerate(list_at(self.data, *template, "spec", group))
                if isinstance(container, dict)
            }
        return {".".join(map(str, path)): path for path, value in walk(self.data) if _is_block(value)}

    def block(self, name: str) -> Any:
        return dig(self.data, *self.blocks[name])

    def resources(self, name: str) -> Resources:
        if name not in self._read:
            self._read[name] = self._read_block(name)
        return self._read[name]

    def _read_block(self, name: str) -> Resources:
        block = self.block(name)
        try:
            return Resources.from_block(block)
        except QuantityError:
            file = self.position.file if self.position else ""
            where = Reason(Code.ROOT, "block", object=str(self.key), container=name, file=file)
            if "${" in str(block):
                raise HoldError(Hold(Code.SUBSTITUTED_VALUE, "block", where=where)) from None
            if "{{" in str(block):
                raise HoldError(Hold(Code.TEMPLATED_FILE, "block", where=where)) from None
            raise HoldError(Hold(Code.BAD_QUANTITY, "block", where=where)) from None


def _is_block(value: Any) -> bool:
    return any(map_at(value, side).keys() & {"cpu", "memory"} for side in ("requests", "limits"))


def objects_in(pieces: Iterable[Piece], namespace: str, kinds: tuple[str, ...] = ()) -> dict[RenderedKey, Object]:
    found: dict[RenderedKey, Object] = {}
    seen: Counter[tuple[str, str, str]] = Counter()
    for document, position in pieces:
        try:
            wanted = not kinds or document.kind in kinds or document.kind.endswith("List")
            content = document.data if wanted else None
        except YamlError:
            continue  # its workload is not found, and an edit that breaks a document is seen to remove it
        for path, data in _items(content):
            own_namespace = text_at(data, "metadata", "namespace") or namespace
            own_name = text_at(data, "metadata", "name") or text_at(data, "metadata", "generateName")
            name = (text_at(data, "kind"), own_namespace, own_name)
            key = RenderedKey(*name, seen[name])
            seen[name] += 1
            found[key] = Object(key, data, document, position and position.below(*path))
    return found


def _items(data: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    if text_at(data, "kind").endswith("List") and "items" in data:
        for index, item in enumerate(list_at(data, "items")):
            yield from _items(item, (*path, "items", index))
    elif isinstance(data, dict):
        yield path, data


class Output:
    """Only the kinds that are asked for get parsed."""

    def __init__(self, pieces: Iterable[Piece], namespace: str = "", missing: Hold | None = None) -> None:
        self.pieces = tuple(pieces)
        self.namespace = namespace
        self.missing = missing  # why a chart is represented by its values alone
        self._by_kinds: dict[tuple[str, ...], dict[RenderedKey, Object]] = {}

    def of_kind(self, *kinds: str) -> dict[RenderedKey, Object]:
        if kinds not in self._by_kinds:
            found = objects_in(self.pieces, self.namespace, kinds)
            self._by_kinds[kinds] = {key: each for key, each in found.items() if key.kind in kinds}
        return self._by_kinds[kinds]

    @property
    def workloads(self) -> dict[RenderedKey, Object]:
        return self.of_kind(*POD_TEMPLATE_PATHS)

    def get(self, key: RenderedKey) -> Object | None:
        return (self.workloads if key.kind in POD_TEMPLATE_PATHS else self.of_kind(key.kind)).get(key)
