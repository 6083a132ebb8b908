"""Read each workload's ceilings from its render, with the ConfigMaps that Git gives it."""

import functools
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bot.ceilings.read import read_ceilings
from bot.ceilings.settings import ConfigMaps
from bot.gitops.cache.known import KnownRenders, Sketch
from bot.gitops.cache.store import digest
from bot.gitops.locate.candidates import Candidates
from bot.gitops.locate.match import WorkloadMatch
from bot.gitops.render.objects import Object, Output, Piece, RenderedKey, objects_in
from bot.gitops.render.roots import Root
from bot.model.cluster.snapshot import Ceilings, Workload
from bot.model.documents.nested import dig, map_at
from bot.model.reasons import Hold
from bot.model.workload import POD_TEMPLATE_PATHS, WorkloadId

_NAME = re.compile(r"""name["']?:\s+["']?([a-z0-9.-]+)""")


def ceilings_of(target: Object, config_maps: ConfigMaps) -> dict[str, Ceilings]:
    """By container. It depends on the rendered workload and the ConfigMaps that it asks for, and on nothing else."""
    pod = dig(target.data, *POD_TEMPLATE_PATHS[target.key.kind], "spec")
    return {name: read_ceilings(pod, dig(target.data, *path[:-1]), config_maps) for name, path in target.blocks.items()}


class _ConfigMap(NamedTuple):
    """One that a root renders, without its content."""

    root: Root
    key: RenderedKey
    digest: str


class RenderedCeilings:
    """Finds ConfigMaps among the roots that may feed one cluster."""

    def __init__(self, candidates: Candidates, known: KnownRenders) -> None:
        self._candidates, self._known = candidates, known

    def of(
        self, workloads: Iterable[Workload], matches: Mapping[WorkloadId, WorkloadMatch | Hold]
    ) -> dict[WorkloadId, dict[str, Ceilings]]:
        pairs = ((workload, matches[workload.id]) for workload in workloads)
        rendered = [
            (workload, match) for workload, match in pairs if isinstance(match, WorkloadMatch) and match.rendered
        ]
        elsewhere = {
            name
            for _, match in rendered
            for name in self._first_reading(match)[0]
            if digest(name) not in _config_maps_in(self._known.output(match.root))
        }
        self._candidates.load_holders("ConfigMap", elsewhere)
        return {workload.id: self._recalled(workload, match) for workload, match in rendered}

    def _first_reading(self, match: WorkloadMatch) -> tuple[list[str], dict[str, Ceilings]]:
        """The ConfigMaps that it asks for, and its ceilings without any of them."""

        def read(output: Output) -> tuple[list[str], dict[str, Ceilings]]:
            asked: list[str] = []
            return asked, ceilings_of(output.workloads[match.target.key], functools.cache(asked.append))

        return self._known.output(match.root).recall(("ceilings", match.target.key), read)

    def _recalled(self, workload: Workload, match: WorkloadMatch) -> dict[str, Ceilings]:
        """They are read again if the workload has changed, or a ConfigMap that it names."""
        names, without_any = self._first_reading(match)
        digests = tuple(
            found and found.digest for found in (self._config_map(name, workload, match.root) for name in names)
        )
        if not any(digests):
            return without_any

        def content(name: str) -> Mapping[str, Any] | None:
            found = self._config_map(name, workload, match.root)
            return found and _contents(self._known.renderer.output(found.root), name)[found.key]

        key = match.target.key
        return self._known.output(match.root).recall(
            ("ceilings", key, digests), lambda output: ceilings_of(output.workloads[key], functools.cache(content))
        )

    @functools.cached_property
    def _mentions(self) -> Mapping[str, list[Root]]:
        """The roots that may hold the ConfigMap of each name, by the name's digest."""
        found = defaultdict(list)
        for root, sketch in self._candidates.outputs.items():
            for name in _config_maps_in(sketch):
                found[name].append(root)
        return found

    def _config_map(self, name: str, workload: Workload, own: Root) -> _ConfigMap | None:
        """None where Git has none for this workload, or several that differ."""

        def digests(output: Output) -> dict[RenderedKey, str]:
            contents = _contents(output, name)
            return {key: digest(json.dumps(content, sort_keys=True)) for key, content in contents.items()}

        found = [
            _ConfigMap(root, key, content)
            for root in self._mentions.get(digest(name), ())
            for key, content in self._candidates.outputs[root].recall(("config-map", name), digests).items()
            if self._candidates.namespace_in(root, key) in ("", workload.id.namespace)
        ]
        found = [each for each in found if each.root == own] or self._nearest(found, workload, own)
        return found[0] if len({each.digest for each in found}) == 1 else None

    def _nearest(self, found: list[_ConfigMap], workload: Workload, own: Root) -> list[_ConfigMap]:
        """Where staging has a copy of the workload, a ConfigMap that lies nearer to that copy is staging's."""
        copies = {each.root for each in self._candidates.of(workload)} - {own}
        ours = [
            each
            for each in found
            if each.root not in copies
            and all(self._nearness(each.root, own) >= self._nearness(each.root, copy) for copy in copies)
        ]
        best = max((self._nearness(each.root, own) for each in ours), default=0)
        return [each for each in ours if self._nearness(each.root, own) == best]

    def _nearness(self, one: Root, other: Root) -> int:
        return len(posixpath.commonprefix([self._known.recipe(root).path.split("/") for root in (one, other)]))


def _config_maps_in(sketch: Sketch) -> list[str]:
    """The digest of each name that one may have."""
    return sketch.recall("config-maps", lambda output: sorted(map(digest, _by_name(output))))


@functools.lru_cache(maxsize=64)
def _by_name(output: Output) -> Mapping[str, list[Piece]]:
    """The documents that may be the ConfigMap of each name, found without parsing them."""
    found = defaultdict(list)
    for piece in output.pieces:
        if piece.document.kind in ("ConfigMap", "ConfigMapList", "List"):
            for name in set(_NAME.findall(piece.document.text)):
                found[name].append(piece)
    return found


def _contents(output: Output, name: str) -> dict[RenderedKey, dict[str, Any]]:
    return {
        key: {part: map_at(target.data, part) for part in ("data", "binaryData")}
        for key, target in objects_in(_by_name(output).get(name, ()), output.namespace).items()
        if (key.kind, key.name) == ("ConfigMap", name)
    }
