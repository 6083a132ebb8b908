"""A command about a few workloads reads few series, and learns of those workloads just what a whole read does."""

from dataclasses import replace

import pytest

from bot.commands.planning import plan_for
from bot.config.options import Options
from bot.config.sections import Config
from bot.model.cluster import metrics
from bot.model.progress import no_progress
from bot.observe.metrics import read
from bot.observe.sources import open_sources
from bot.pipeline import Needs
from tests.lab import MIB
from tests.observe.front import front
from tests.observe.reading import observe, plain


def options_for(lab):
    sources = {"prometheus": lab.store.url, "kubeconfig": lab.cluster.kubeconfig}
    return Options(**sources, repo=lab.repo, namespaces=tuple(lab.namespaces), at=lab.timeline.end, offline=True)


def read_only(options, *workloads):
    with_usage = open_sources(options, Config(), no_progress).with_usage
    (snapshot,) = with_usage(frozenset(workload.id for workload in workloads)).snapshots
    return snapshot


@pytest.fixture(scope="module")
def whole(fleet):
    return observe(fleet)


def test_each_kind_of_workload_is_measured_alone_as_it_is_among_all(fleet, whole):
    examples = {row["scenario"]: (row["namespace"], row["workload"]) for row in fleet.truth}.values()
    for expected in (one for one in whole.workloads if (one.id.namespace, one.id.name) in examples):
        snapshot = read_only(options_for(fleet), expected)
        assert [plain(one) for one in snapshot.workloads if one.id == expected.id] == [plain(expected)]
        assert not snapshot.failures


def test_only_its_own_pods_rates_are_read_and_no_other_batch(fleet, whole, monkeypatch):
    monkeypatch.setattr(read, "_NAMESPACES_A_BATCH", 1)
    asked = next(one for one in whole.workloads if one.id.kind == "Deployment")
    ranges = []

    def record(call):
        if call.path.endswith("query_range"):
            ranges.append(call.query)

    with front(fleet.store.url, record) as store:
        snapshot = read_only(replace(options_for(fleet), prometheus=store.url), asked)
    rates = [query for query in ranges if metrics.CPU_USAGE in query]
    assert rates
    assert all("pod=~" in query and asked.id.name in query for query in rates)
    assert not any(other in query for query in ranges for other in set(fleet.namespaces) - {asked.id.namespace})
    assert [one.id for one in snapshot.workloads if not one.failure] == [asked.id]


def test_a_standby_is_explained_by_the_usage_of_its_twin(scenario):
    requests = {"cpu": "2", "memory": "2Gi"}
    scenario.add("api-blue", requests=requests, cpu=0.8, memory=900 * MIB)
    for name in ("api-green", "cart", "search", "web"):
        scenario.add(name, requests=requests, cpu=0.01, memory=50 * MIB)
    options = options_for(scenario.start())
    whole = {key.name: decision for key, decision in plan_for(options, Needs("nothing")).decisions.items()}
    narrow = plan_for(options, Needs("nothing", question=lambda _: [whole["api-green"].id]))
    assert narrow.decisions[whole["api-green"].id].resizes == whole["api-green"].resizes
    assert list(whole["api-green"].resizes.values()) != list(whole["cart"].resizes.values())
    (snapshot,) = narrow.snapshots.values()
    assert [workload.id.name for workload in snapshot.workloads if not workload.failure] == ["api-blue", "api-green"]


def test_a_namespace_with_no_usage_is_not_taken_for_a_wrong_store(new_scenario, monkeypatch):
    monkeypatch.setattr(read, "_NAMESPACES_A_BATCH", 1)
    seen, unseen = new_scenario(days=1), new_scenario(days=1)
    for scenario in (seen, unseen):
        scenario.add("api", requests={"cpu": "1"}, cpu=0.1, memory=50 * MIB)
    lab = seen.start()
    unseen.create()
    options = replace(options_for(lab), namespaces=(seen.namespace, unseen.namespace))
    objects = open_sources(options, Config(), no_progress).objects()
    (asked,) = (one for one in objects.snapshots[0].workloads if one.id.namespace == unseen.namespace)
    assert not read_only(options, asked).failures
