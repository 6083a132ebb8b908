"""What is known of each root's render. It is rendered only for a fact that the cache lacks, and so is its parent."""

import functools
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from bot.gitops.cache.keys import RenderKeys
from bot.gitops.cache.sketch import delivered_sketch, object_sketch
from bot.gitops.cache.store import Entry, Store, digest
from bot.gitops.holds import HoldError
from bot.gitops.render.objects import Object, Output, RenderedKey
from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import Delivered, DeliveryRef, Folder, Recipe, Root, label_of
from bot.gitops.tree import Position
from bot.model.documents.urls import without_credentials
from bot.model.reasons import Code, Hold, Reason
from bot.model.workload import POD_TEMPLATE_PATHS
from bot.parse.yaml_documents import document

_WORD = re.compile(r"""[^\s'"]+""")
_WORKLOADS = tuple(POD_TEMPLATE_PATHS)

Fact = TypeVar("Fact")


class _Children(NamedTuple):
    delivered: dict[DeliveryRef, Delivered]
    surroundings: str
    looked_up: tuple[tuple[str, str], ...]  # the kind and name of each object that was sought outside the render
    found: str  # the digest of those


class Sketch:
    """An `Output` whose objects hold only what `object_sketch` keeps."""

    def __init__(self, entry: Entry | None, output: Callable[[], Output]) -> None:
        """With no entry, the objects are whole. Raises HoldError if the root does not render."""
        self._entry, self._output = entry, output
        self._by_kinds: dict[tuple[str, ...], dict[RenderedKey, Object]] = {}
        self.missing = self.recall("missing", lambda output: [output.missing])[0]  # a bare hold would be raised
        self.workloads = self.of_kind(*_WORKLOADS)

    def recall(self, name: Hashable, learn: Callable[[Output], Fact]) -> Fact:
        """For a fact that follows from the render alone, and holds nothing secret."""
        return self._entry.recall(name, lambda: learn(self._output())) if self._entry else learn(self._output())

    def of_kind(self, *kinds: str) -> dict[RenderedKey, Object]:
        if not self._entry:
            return self._output().of_kind(*kinds)
        if kinds not in self._by_kinds:
            kept = self.recall(kinds, lambda output: _sketches(output.of_kind(*kinds).values()))
            self._by_kinds[kinds] = {key: Object(key, data, document(""), position) for key, data, position in kept}
        return self._by_kinds[kinds]

    def get(self, key: RenderedKey) -> Object | None:
        return (self.workloads if key.kind in POD_TEMPLATE_PATHS else self.of_kind(key.kind)).get(key)


def _sketches(objects: Iterable[Object]) -> list[tuple[RenderedKey, dict[str, Any], Position | None]]:
    return [(target.key, object_sketch(target), target.position) for target in objects]


class KnownRenders:
    """As `Renderer` for unedited files, but its recipes and objects are sketches, with a cache or without."""

    def __init__(self, renderer: Renderer, store: Store) -> None:
        self.renderer, self.store, self.keys = renderer, store, RenderKeys(renderer)
        self._children: dict[Root, dict[DeliveryRef, Delivered]] = {}
        self._sketches: dict[Hashable, Sketch] = {}
        self.is_plain = functools.cache(self._is_plain)

    def _is_plain(self, root: Root) -> bool:
        """Manifests that only manifests deliver. Reading them costs no more than reading the cache."""
        return all(isinstance(self.recipe(stage), Folder) for stage in root.chain)

    def key(self, root: Root) -> str:
        recipe = self.recipe(root)
        return self.keys.of(recipe, self.renderer.cluster_for(root, recipe))

    def recipe(self, root: Root) -> Recipe:
        if not root.via:
            return root.outermost
        if found := self.delivered(root):
            return found.recipe
        raise HoldError(Hold(Code.PROOF_FAILED, "removes", object=str(root.via[-1].delivery)))

    def delivered(self, root: Root) -> Delivered | None:
        return self._delivered_by(root.parent).get(root.via[-1]) if root.via else None

    def label(self, root: Root) -> Reason:
        return label_of(root, self.recipe(root))

    def may_hold(self, root: Root, name: str) -> bool:
        return self.renderer.may_hold(Root(self.recipe(root)), name)

    def output(self, root: Root) -> Sketch:
        """Raises HoldError if the root, or a root above it, does not render."""
        key = None if self.is_plain(root) else self.key(root)
        if (root, key) not in self._sketches:
            entry = self.store.entry(key) if key else None
            self._sketches[root, key] = Sketch(entry, functools.cache(lambda: self.renderer.output(root)))
        return self._sketches[root, key]

    def outputs(self, step: str, roots: Sequence[Root]) -> dict[Root, Sketch | Hold]:
        self._render_ahead(step, roots, "missing")
        return self.renderer.in_parallel(step, roots, self.output)

    def children(self, step: str, roots: Sequence[Root]) -> dict[Root, dict[DeliveryRef, Recipe] | Hold]:
        self._render_ahead(step, roots, "children")
        return self.renderer.in_parallel(
            step, roots, lambda root: {ref: child.recipe for ref, child in self._delivered_by(root).items()}
        )

    def _render_ahead(self, step: str, roots: Sequence[Root], fact: str) -> None:
        keys = self.renderer.in_parallel(step, [root for root in roots if not self.is_plain(root)], self.key)
        unknown = [
            root for root, key in keys.items() if isinstance(key, str) and fact not in self.store.entry(key).facts
        ]
        self.renderer.render_ahead(step, unknown)

    def _delivered_by(self, root: Root) -> dict[DeliveryRef, Delivered]:
        if root in self._children:
            return self._children[root]
        children = self._sketched_children(root) if self.is_plain(root) else self._recalled_children(root)
        if children:
            self.renderer.settle(root)
            self._children[root] = children
        return children

    def _sketched_children(self, root: Root) -> dict[DeliveryRef, Delivered]:
        return {ref: delivered_sketch(child) for ref, child in self.renderer.delivered_by(root).items()}

    def _recalled_children(self, root: Root) -> dict[DeliveryRef, Delivered]:
        entry = self.store.entry(self.key(root))
        match entry.facts.get("children"):
            case Hold() as hold:
                raise HoldError(hold)
            case _Children(delivered, self.keys.surroundings, looked_up, found) if found == self._found(looked_up):
                return delivered
        try:
            children = self._sketched_children(root)
        except HoldError as error:
            entry.put("children", error.hold)
            raise
        output, shown = self.renderer.output(root), repr(children)
        # A set's generators may read any file, and a URL with a login must not be stored.
        if not output.of_kind("ApplicationSet") and not _may_hold_a_login(shown):
            looked_up = tuple(sorted(self.renderer.neighbours.looked_up.get(output, ())))
            entry.put("children", _Children(children, self.keys.surroundings, looked_up, self._found(looked_up)))
        return children

    def _found(self, looked_up: Iterable[tuple[str, str]]) -> str:
        return digest([self.renderer.neighbours.written(kind, name) for kind, name in looked_up])


def _may_hold_a_login(text: str) -> bool:
    urls = {word for word in _WORD.findall(text) if "@" in word or "?" in word}
    return any(without_credentials(url) != url.replace("://git@", "://") for url in urls)
