"""Override values of a rendered object from a kustomization, by extending its patches or adding the smallest one."""

import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bot.gitops.discover.catalog import Catalog
from bot.gitops.edit.prove import pointer
from bot.gitops.holds import HoldError
from bot.gitops.render.kustomize import KUSTOMIZATION_NAMES
from bot.gitops.render.objects import Object
from bot.gitops.render.roots import Kustomization, Root
from bot.gitops.tree import MANIFEST_SUFFIXES, Edit, Position, Tree, folder_of, join
from bot.gitops.yaml.spelling import Literal, Style
from bot.gitops.yaml.splice import ANYWHERE, APPEND, REMOVE, changed
from bot.model.documents.nested import KeyPath, dig, list_at, nest, text_at
from bot.parse.yaml_syntax import INSIDE, to_data

Values = Mapping[KeyPath, Any]
"""By their path in the rendered object."""
WrittenNamespaces = Mapping[tuple[str, str], set[str]]
"""As a root's files give them, by kind and name. Kustomize knows an object by that identity in every overlay."""


class Overlay(NamedTuple):
    """A kustomization, or the part of a Flux or Argo CD object that acts as one."""

    position: Position
    data: Any

    @property
    def is_file(self) -> bool:
        return posixpath.basename(self.position.file) in KUSTOMIZATION_NAMES


class _Patch(NamedTuple):
    position: Position
    data: Any


def overlays_in(catalog: Catalog, root: Root) -> list[Overlay]:
    """The kustomizations that a root is built from, innermost first."""
    recipe, inputs = catalog.renderer.recipe(root), catalog.renderer.inputs
    files = inputs(recipe) if isinstance(recipe, Kustomization) else ()
    found = sorted(file for file in files if posixpath.basename(file) in KUSTOMIZATION_NAMES)
    overlays = []
    # An overlay reads all that its base reads, and more.
    for file in sorted(found, key=lambda file: len(inputs(Kustomization(folder_of(file))))):
        with contextlib.suppress(HoldError):
            overlays.append(Overlay(*catalog.renderer.tree.first(file)))
    return overlays


def merge_patches(catalog: Catalog, root: Root, kind: str, name: str) -> list[Position]:
    patches = (
        each for overlay in overlays_in(catalog, root) for each in _patches(catalog.renderer.tree, overlay, kind, name)
    )
    return [patch.position for patch in patches if isinstance(patch.data, dict)]


def _patches(tree: Tree, overlay: Overlay, kind: str, name: str) -> Iterator[_Patch]:
    """Those that aim at this object by name."""
    for key in ("patchesStrategicMerge", "patches", "patchesJson6902"):
        for index, entry in enumerate(list_at(overlay.data, key)):
            position = overlay.position.below(key, index, *(["patch"] if isinstance(entry, dict) else []), INSIDE)
            file = join(folder_of(overlay.position.file), entry if isinstance(entry, str) else text_at(entry, "path"))
            try:
                if node := tree.documents(position.file)[position.document].find(position.path):
                    found = [_Patch(position, to_data(node))]
                else:
                    parsed = enumerate(tree.parsed(file) if tree.is_file(file) else ())
                    found = [_Patch(Position(tree.real(file) or file, at, ()), data) for at, data in parsed if data]
            except HoldError:
                continue
            for patch in found:
                target = dig(entry, "target") or {"name": dig(patch.data, "metadata", "name")}
                aimed_at = text_at(target, "name")
                named = aimed_at and re.search(rf"(^|-){re.escape(aimed_at)}($|-)", name)  # past a prefix or suffix
                if named and (text_at(target, "kind") or text_at(patch.data, "kind")) == kind:
                    yield patch


def extended_patches(tree: Tree, overlay: Overlay, target: Object, values: Values) -> Iterator[list[Edit]]:
    """Last patch first, because it wins. One whose name is exact comes before those that may be another object's."""
    patches = [
        each for each in _patches(tree, overlay, target.key.kind, target.key.name) if _has_room(each, overlay, target)
    ][::-1]
    for patch in sorted(patches, key=lambda each: text_at(each.data, "metadata", "name") not in ("", target.key.name)):
        if isinstance(patch.data, list):
            yield [(patch.position.below(APPEND), operation) for operation in _operations(target, values)]
        elif not text_at(patch.data, "$patch") and (edits := _merged_into(patch, target, values)):
            yield edits


def _has_room(patch: _Patch, overlay: Overlay, target: Object) -> bool:
    """Resources do not belong in a file that is named for something else, such as enable-profiling.yaml."""
    if patch.position.file == overlay.position.file or "resources" in str(patch.data):
        return True
    stem = posixpath.basename(patch.position.file).rpartition(".")[0]
    general = (
        f"{target.key} {overlay.position.file} patch patches deploy sts overrides override resources values".lower()
    )
    return {*re.findall(r"[a-z]+", stem.lower())} <= {*re.findall(r"[a-z]+", general)}


def new_patches(
    tree: Tree, overlay: Overlay, target: Object, values: Values, namesakes: bool, written: WrittenNamespaces
) -> Iterator[list[Edit]]:
    """A merge patch reads best. Kustomize cannot merge the lists of a custom resource, so JSON 6902 is the fallback.

    A merge patch names its object itself where it can. With a `target`, kustomize goes through every object for each
    patch: 200 of them took a build from 0.2 s to 2.7 s, and to 0.3 s without.
    """
    name = target.key.name.removeprefix(text_at(overlay.data, "namePrefix")).removesuffix(
        text_at(overlay.data, "nameSuffix")
    )
    selector = {"kind": target.key.kind, "name": name}
    if namesakes and not text_at(overlay.data, "namespace"):  # kustomize sets `namespace` after its patches
        selector["namespace"] = target.key.namespace
    style, others = Style.of(tree.text(overlay.position.file)), list_at(overlay.data, "patches")
    inline = not overlay.is_file or (others and all(dig(other, "patch") for other in others))
    file = _unused_name(tree, folder_of(overlay.position.file), selector)

    def merge_patch(step: int, metadata: dict[str, str], aim: dict[str, Any]) -> Iterator[list[Edit]]:
        entries = overlay.position.below("patches", step)
        header = {"apiVersion": target.data.get("apiVersion"), "kind": target.key.kind, "metadata": metadata}
        edits = _merged_into(_Patch(Position(file, 0, ()), header), target, values)
        if edits and inline:
            patch = header
            for position, value in edits:
                patch = changed(patch, position.path, value)
            yield [(entries, aim | {"patch": Literal("\n".join(style.block(patch)))})]
        elif edits:
            yield [(entries, {"path": posixpath.basename(file)} | aim), (Position(file, 0, ()), header), *edits]

    namespaces = written.get((target.key.kind, name), set())
    metadata, aim = {"name": name}, {"target": selector}
    if len(namespaces) == 1 and not namesakes:
        (namespace,) = namespaces
        metadata, aim = ({"name": name, "namespace": namespace} if namespace else metadata), {}
    operations = {"target": selector, "patch": Literal("\n".join(style.block(_operations(target, values))))}
    # The end of the list is where pull requests collide, so it serves only to win over a later patch.
    for step in (ANYWHERE, APPEND):
        yield from merge_patch(step, metadata, aim)
    yield from merge_patch(APPEND, {"name": name}, {"target": selector})
    yield from ([(overlay.position.below("patches", step), operations)] for step in (ANYWHERE, APPEND))


def written_namespaces(catalog: Catalog, root: Root) -> WrittenNamespaces:
    tree, found = catalog.renderer.tree, defaultdict(set)
    for file in catalog.renderer.inputs(catalog.renderer.recipe(root), fetch=True):
        if file.endswith(MANIFEST_SUFFIXES) and "kind" in tree.peek(file) and not tree.is_template(file):
            with contextlib.suppress(HoldError):
                for data in tree.parsed(file):
                    identity = text_at(data, "kind"), text_at(data, "metadata", "name")
                    found[identity].add(text_at(data, "metadata", "namespace"))
    return found


def _unused_name(tree: Tree, folder: str, selector: dict[str, str]) -> str:
    words = [selector.get("namespace"), selector["name"], selector["kind"].lower().replace("deployment", "")]
    stem = re.sub(r"[^\w.-]", "-", "-".join(filter(None, words)))
    names = (join(folder, f"{stem}-resources{f'-{number}' if number > 1 else ''}.yaml") for number in range(1, 1000))
    return next(name for name in names if not tree.exists(name))


def _merged_into(patch: _Patch, target: Object, values: Values) -> list[Edit]:
    """A merge patch names containers where the object numbers them. Empty if the path holds any other list."""
    edits: list[Edit] = []
    for path, value in values.items():
        lists = [depth for depth, step in enumerate(path) if isinstance(step, int)]
        if lists:
            group, rest = path[: lists[0]], path[lists[0] + 1 :]
            if len(lists) > 1 or group[-1] not in ("containers", "initContainers") or target.key.kind == "Rollout":
                return []
            name = text_at(target.data, *path[: lists[0] + 1], "name")
            listed = [text_at(each, "name") for each in list_at(patch.data, *group)]
            # Kustomize moves the containers that a patch lists to the front, so all are listed, in order.
            if not listed:
                listed = [text_at(each, "name") for each in list_at(target.data, *group)]
                edits.append((patch.position.below(*group), [{"name": each} for each in listed]))
            elif name not in listed:
                absent = [each for each in list_at(target.data, *group) if text_at(each, "name") not in listed]
                listed += [text_at(each, "name") for each in absent]
                edits += [(patch.position.below(*group, APPEND), {"name": text_at(each, "name")}) for each in absent]
            path = (*group, listed.index(name), *rest)
        edits.append((patch.position.below(*path), None if value is REMOVE else value))
    return edits


def _operations(target: Object, values: Values) -> list[dict[str, Any]]:
    """`add` needs the parent to exist, so what is missing goes in as one value."""
    operations = []
    added: dict[KeyPath, Any] = {}
    for path, value in values.items():
        depth = next((n for n in range(1, len(path)) if dig(target.data, *path[:n]) is None), len(path))
        if value is REMOVE:
            operations.append({"op": "remove", "path": pointer(path)})
        elif path[:depth] in added:
            added[path[:depth]] = changed(added[path[:depth]], path[depth:], value)
        else:
            added[path[:depth]] = nest(path[depth:], value)
    return operations + [{"op": "add", "path": pointer(path), "value": value} for path, value in added.items()]
