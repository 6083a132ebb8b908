"""What an Application or a Flux object may refer to: this repository, and other objects in it."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename
from typing import Any

from bot.gitops.holds import HoldError
from bot.gitops.render.objects import Object, Output
from bot.gitops.render.roots import repository_id
from bot.gitops.tree import Tree, is_under, join
from bot.model.documents.nested import dig, text_at

_GENERATOR = "ArtifactGenerator"
# A pattern that starts with plain text is searched for many times faster than one that starts with `^`.
_REFERRED_KINDS = re.compile(
    r"(?m)kind:(?<=^kind:) *\"?(HelmRepository|OCIRepository|GitRepository|HelmChart|ConfigMap)\b"
)
_DELIVERING_KINDS = re.compile(r"(?m)kind:(?<=^kind:) *\"?(Kustomization|Application)\b")


class Neighbours:
    def __init__(self, tree: Tree, origin: str | None) -> None:
        self.tree = tree
        self.origin = repository_id(origin or "")
        # By render: the kind and name of each object that it lacks, and that was sought in the repository's files.
        self.looked_up: dict[Output, set[tuple[str, str]]] = defaultdict(set)

    def is_here(self, url: str) -> bool:
        """A mirror or an SSH alias has another host. With no origin to compare, any repository may be this one."""
        theirs, ours = _owner_and_name(url), self.origin.partition("/")[2]
        return not ours or theirs == ours or (basename(theirs) == basename(ours) and theirs in self.self_managed)

    @functools.cached_property
    def self_managed(self) -> set[str]:
        """Repositories that deliver the very file that names them. One that changed owner keeps its old URL there."""
        found: set[str] = set()
        for file, data in self._documents(_DELIVERING_KINDS):
            spec = dig(data, "spec")
            sources = self._written["GitRepository", text_at(spec, "sourceRef", "name")]
            urls = [text_at(spec, "source", "repoURL"), *(text_at(each, "spec", "url") for each in sources)]
            path = join(text_at(spec, "path").lstrip("/"), text_at(spec, "source", "path"))
            if path != "." and is_under(file, path):
                found.update(map(_owner_and_name, urls))
        return found

    def find(self, output: Output, delivery: Object, kind: str, name: str, namespace: str = "") -> Any:
        """From the same output, or else from the repository's files where all of that name agree."""
        namespace = namespace or delivery.key.namespace
        for key, each in output.of_kind(kind).items():
            if key.name == name and (not namespace or key.namespace in ("", namespace)):
                return each.data
        self.looked_up[output].add((kind, name))
        found = self.written(kind, name)
        found = [each for each in found if text_at(each, "metadata", "namespace") == namespace] or found
        contents = [(each.get("spec"), each.get("data")) for each in found]
        return found[0] if found and (kind == "HelmRepository" or contents.count(contents[0]) == len(found)) else None

    def generators(self, output: Output) -> list[Any]:
        """The ArtifactGenerators of the same output, or else all in the repository's files."""
        if own := output.of_kind(_GENERATOR):
            return [found.data for found in own.values()]
        self.looked_up[output].add((_GENERATOR, ""))
        return self.written(_GENERATOR, "")

    def written(self, kind: str, name: str) -> list[Any]:
        """The objects of that kind in the repository's files. ArtifactGenerators are not told apart by name."""
        return self._generators if kind == _GENERATOR else self._written[kind, name]

    @property
    def referable(self) -> list[str]:
        """The text of each file in which `find` may look."""
        return [self.tree.peek(file) for file in self._files(_REFERRED_KINDS)]

    @functools.cached_property
    def _generators(self) -> list[Any]:
        return [data for _, data in self._documents(re.compile(_GENERATOR)) if dig(data, "kind") == _GENERATOR]

    @functools.cached_property
    def _written(self) -> dict[tuple[str, str], list[Any]]:
        written = defaultdict(list)
        for _, data in self._documents(_REFERRED_KINDS):
            written[text_at(data, "kind"), text_at(data, "metadata", "name")].append(data)
        return written

    def _documents(self, kinds: re.Pattern[str]) -> Iterator[tuple[str, Any]]:
        for file in self._files(kinds):
            try:
                yield from ((file, data) for data in self.tree.parsed(file))
            except HoldError:
                continue  # discovery reports it

    def _files(self, kinds: re.Pattern[str]) -> Iterator[str]:
        written = (file for file in self.tree.listing if file.endswith((".yaml", ".yml")))
        return (file for file in written if kinds.search(self.tree.peek(file)))


def _owner_and_name(url: str) -> str:
    return repository_id(url).partition("/")[2]
