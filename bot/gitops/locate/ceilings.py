"""Read each workload's ceilings from its render, with the ConfigMaps that Git gives it."""

import functools
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from bot.ceilings.read import read_ceilings
from bot.ceilings.settings import ConfigMaps
from bot.gitops.cache.known import KnownRenders, Sketch
from bot.gitops.cache.store import digest
from bot.gitops.locate.candidates import Candidates
from bot.gitops.locate.match import WorkloadMatch
from bot.gitops.locate.tracking import Tracking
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

    def __init__(self, candidates: Candidates, known: KnownRenders, tracking: Tracking) -> None:
        self._candidates, self._known, self._tracking = candidates, known, tracking
        self._by_digest: dict[str, list[Root]] = defaultdict(list)
        self._indexed = 0

    def of(
        self,
        workloads: Iterable[Workload],
        matches: Mapping[WorkloadId, WorkloadMatch | Hold],
        passed_over: Collection[Root],
    ) -> dict[WorkloadId, dict[str, tuple[Ceilings, ...]]]:
        pairs = ((workload, matches[workload.id]) for workload in workloads)
        rendered = [
            (workload, match) for workload, match in pairs if isinstance(match, WorkloadMatch) and match.rendered
        ]
        elsewhere = [
            (name, workload, match.root)
            for workload, match in rendered
            for name in self._first_reading(match)[0]
            if digest(name) not in _config_maps_in(self._known.output(match.root))
        ]
        names = {name for name, _, _ in elsewhere}
        self._candidates.load_holders("ConfigMap", names, among=passed_over)
        self._candidates.load_holders("ConfigMap", names)
        if passed_over:
            unsettled = {one.id.namespace for name, one, own in elsewhere if None in self._config_maps(name, one, own)}
            self._candidates.load_renamers("ConfigMap", unsettled, among=passed_over)
        return {workload.id: self._readings(workload, match) for workload, match in rendered}

    def _first_reading(self, match: WorkloadMatch) -> tuple[list[str], dict[str, Ceilings]]:
        """The ConfigMaps that it asks for, and its ceilings without any of them."""

        def read(output: Output) -> tuple[list[str], dict[str, Ceilings]]:
            asked: list[str] = []
            return asked, ceilings_of(output.workloads[match.target.key], functools.cache(asked.append))

        return self._known.output(match.root).recall(("ceilings", match.target.key), read)

    def _readings(self, workload: Workload, match: WorkloadMatch) -> dict[str, tuple[Ceilings, ...]]:
        """With the ConfigMaps that it surely gets, and with each of the others in turn."""
        names, _ = self._first_reading(match)
        possible = {name: self._config_maps(name, workload, match.root) for name in names}
        sure = {name: found[0] for name, found in possible.items()}
        others = (sure | {name: other} for name, found in possible.items() for other in found[1:])
        readings = [self._reading(match, given) for given in (sure, *others)]
        return {name: tuple(dict.fromkeys(one[name] for one in readings)) for name in readings[0]}

    def _reading(self, match: WorkloadMatch, given: Mapping[str, _ConfigMap | None]) -> dict[str, Ceilings]:
        """It is read again if the workload has changed, or a ConfigMap that it names."""
        if not any(given.values()):
            return self._first_reading(match)[1]

        def content(name: str) -> Mapping[str, Any] | None:
            found = given.get(name)
            return found and _contents(self._known.renderer.output(found.root), name)[found.key]

        key, digests = match.target.key, tuple(found and found.digest for found in given.values())
        return self._known.output(match.root).recall(
            ("ceilings", key, digests), lambda output: ceilings_of(output.workloads[key], functools.cache(content))
        )

    def _holders(self, name: str) -> list[Root]:
        """The rendered roots that may hold the ConfigMap of that name."""
        outputs = self._candidates.outputs
        for root in list(outputs)[self._indexed :]:
            for each in _config_maps_in(outputs[root]):
                self._by_digest[each].append(root)
        self._indexed = len(outputs)
        return self._by_digest[digest(name)]

    def _config_maps(self, name: str, workload: Workload, own: Root) -> list[_ConfigMap | None]:
        """The one that the workload gets. If that is not known: None, and then each that it may get."""

        def digests(output: Output) -> dict[RenderedKey, str]:
            contents = _contents(output, name)
            return {key: digest(json.dumps(content, sort_keys=True)) for key, content in contents.items()}

        found = [
            _ConfigMap(root, key, content)
            for root in self._holders(name)
            for key, content in self._candidates.outputs[root].recall(("config-map", name), digests).items()
            if self._candidates.namespace_in(root, key) in ("", workload.id.namespace)
        ]
        # A tracked workload's copies in other environments are not rendered, so only the cluster tells what is theirs.
        is_tracked = bool(self._tracking.name_of(workload))
        ours = [each for each in found if each.root == own] or self._nearest(
            [each for each in found if not is_tracked or self._tracking.feeds_same_cluster(each.root, own)],
            workload,
            own,
        )
        if len({each.digest for each in ours}) == 1:
            return [ours[0]]
        return [None, *{each.digest: each for each in ours or self._nearest(found, workload, own)}.values()]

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
