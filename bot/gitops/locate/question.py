"""Trace the workloads in question, and all that may share a value with them."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from bot.gitops.locate.defaults import on_same_defaults, reads_only_defaults, settable_in
from bot.gitops.locate.located import Located
from bot.gitops.locate.sharing import shared_values
from bot.gitops.render.roots import BlockId, Root
from bot.model.plan.location import MANY_READERS, Location
from bot.model.workload import WorkloadId


def with_traces(located: Located, asked: Collection[WorkloadId] | None = None) -> Located:
    """With the files and shared values of all that were matched, or of the asked ones and their possible sharers.

    Nothing is added if some of those were left out: they are then `missed`.
    """
    matches = located.matches
    if asked is not None:
        sharers = _Sharers(located)
        roots = sharers.roots_of(asked)
        if sharers.missed:
            return replace(located, missed=frozenset(sharers.missed))
        matches = {workload: match for workload, match in matches.items() if match.root in roots}
    shared = shared_values(matches, located.readers, located.unseen, located.catalog, located.traces)
    on_defaults = on_same_defaults(located.matches, matches, located.catalog, located.traces)
    locations = dict(located.locations)
    for workload, match in matches.items():
        if isinstance(location := locations[workload], Location):
            read = (file for block_id in match.block_ids.values() for file in located.traces.origins(block_id).files)
            files = filter(located.catalog.renderer.tree.is_own, {*read, *location.files})
            locations[workload] = replace(
                location,
                files=tuple(sorted(files)),
                shared_with=shared.get(workload, {}),
                on_same_defaults=on_defaults.get(workload, frozenset()),
            )
    return replace(located, locations=locations, traced=frozenset(matches))


class _Sharers:
    """Finds the roots that may read a value of the asked workloads, and the left-out workloads that those make."""

    def __init__(self, located: Located) -> None:
        self._located, self._catalog, self._traces = located, located.catalog, located.traces
        self._blocks: dict[Root, list[BlockId]] = defaultdict(list)
        self._workloads: dict[Root, list[WorkloadId]] = defaultdict(list)
        for workload, match in located.matches.items():
            self._blocks[match.root] += match.block_ids.values()
            self._workloads[match.root].append(workload)
        self._readers = functools.cache(self._find_readers)
        self.missed: set[WorkloadId] = set()

    def roots_of(self, asked: Collection[WorkloadId]) -> set[Root]:
        matches, passed_over = self._located.matches, self._located.passed_over
        found: set[Root] = set()
        wave = {matches[workload].root for workload in asked if workload in matches}
        while wave and not self.missed:
            found |= wave
            block_ids = [block_id for root in wave for block_id in self._blocks[root]]
            self._traces.trace(block_ids)
            wave = set()
            for block_id in block_ids:
                wave |= self._maybe_tied(block_id, found | wave)
            wave |= self._on_defaults_with(asked) - found
            self.missed.update(workload for root in wave for workload in passed_over.get(root, ()))
        return found

    def _maybe_tied(self, block_id: BlockId, known: set[Root]) -> set[Root]:
        # A block with no value in any file is shared where a manifest is applied twice.
        inputs = self._catalog.renderer.inputs(self._catalog.known.recipe(block_id.root))
        others = self._reading(self._traces.origins(block_id).files or inputs) - known
        can_leave = others and self._traces.can_leave_other_roots(block_id)
        return set(filter(self._traces.may_be_tied_to_other_roots, others)) if can_leave else others

    def _on_defaults_with(self, asked: Collection[WorkloadId]) -> set[Root]:
        """One that reads only a chart's defaults may get the same numbers as their other readers."""
        matches, catalog, traces = self._located.matches, self._catalog, self._traces
        found: set[Root] = set()
        for match in (matches[workload] for workload in asked if workload in matches):
            if reads_only_defaults(match, catalog, traces) and settable_in(match, traces):
                roots = self._reading(file for one in match.block_ids.values() for file in traces.origins(one).files)
                readers = (self._workloads.get(root) or self._located.passed_over[root] for root in roots)
                if sum(map(len, readers)) >= MANY_READERS:
                    found |= roots
                    self.missed |= self._located.left_out  # every reader of the common layer must be seen to be live
        return found

    def _reading(self, files: Iterable[str]) -> set[Root]:
        files = list(files)
        if any(map(self._may_have_unknown_readers, files)):
            self.missed |= self._located.left_out
        return {root for file in files for root in self._readers(file)}

    def _may_have_unknown_readers(self, file: str) -> bool:
        """Any unopened parent may deliver a remote chart. One that reads a file may hand its values on."""
        unopened = self._catalog.readers(file) & self._catalog.unopened
        return not self._catalog.renderer.tree.is_own(file) or any(map(self._located.may_feed_a_cluster, unopened))

    def _find_readers(self, file: str) -> list[Root]:
        """The roots with live workloads that read it, or get values from one that does."""
        located, catalog = self._located, self._catalog
        if not catalog.renderer.tree.is_own(file):
            return [root for root in self._workloads if file in catalog.chain_inputs(root)]
        return [root for root in catalog.affected([file]) if root in self._workloads or root in located.passed_over]
