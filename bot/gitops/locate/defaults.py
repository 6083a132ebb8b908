"""Which workloads take all their numbers from the same defaults of a chart, where one layer could set those for all."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping

from bot.gitops.cache.traces import KnownTraces
from bot.gitops.discover.catalog import Catalog
from bot.gitops.locate.match import WorkloadMatch
from bot.gitops.render.roots import Root
from bot.model.plan.location import MANY_READERS
from bot.model.workload import WorkloadId


def on_same_defaults(
    matches: Mapping[WorkloadId, WorkloadMatch], traced: Collection[WorkloadId], catalog: Catalog, traces: KnownTraces
) -> dict[WorkloadId, frozenset[WorkloadId]]:
    alike: dict[Hashable, list[WorkloadId]] = defaultdict(list)
    for workload, match in matches.items():
        if workload in traced and reads_only_defaults(match, catalog, traces):
            places = tuple(tuple(traces.origins(block_id).by_field.values()) for block_id in match.block_ids.values())
            alike[workload.cluster, places].append(workload)
    found: dict[WorkloadId, frozenset[WorkloadId]] = {}
    for workloads in (group for group in alike.values() if len(group) >= MANY_READERS):
        live = {
            stage for key, match in matches.items() if key.cluster == workloads[0].cluster for stage in match.root.chain
        }
        for readers in _by_common_layer({key: matches[key] for key in workloads}, live, catalog, traces):
            found |= dict.fromkeys(readers, readers)
    return found


def reads_only_defaults(match: WorkloadMatch, catalog: Catalog, traces: KnownTraces) -> bool:
    is_default = catalog.renderer.tree.is_chart_defaults
    files = [traces.origins(block_id).files for block_id in match.block_ids.values()]
    return match.rendered and all(len(read) == 1 and is_default(read[0]) for read in files)


def settable_in(match: WorkloadMatch, traces: KnownTraces) -> set[tuple[str, str]]:
    """The layers that could set the defaults of all its containers: the file of each, and its place there."""
    return set.intersection(*(set(traces.common_layers(block_id)) for block_id in match.block_ids.values()))


def _by_common_layer(
    matches: Mapping[WorkloadId, WorkloadMatch], live: Collection[Root], catalog: Catalog, traces: KnownTraces
) -> list[frozenset[WorkloadId]]:
    """The largest last, so that it wins where layers overlap."""
    reached: dict[Hashable, list[WorkloadId]] = defaultdict(list)
    for workload, match in matches.items():
        for file, place in sorted(settable_in(match, traces)):
            if all(reader in live for reader in catalog.readers(file)):
                reached[file, place].append(workload)
    return sorted((frozenset(group) for group in reached.values() if len(group) >= MANY_READERS), key=len)
