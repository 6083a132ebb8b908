"""Stacks that label series in their own way, and stores that hold other clusters' figures."""

from dataclasses import replace

import numpy as np
import pytest

from bot.model.cluster import metrics
from bot.model.errors import InputError
from bot.sizing.usage.patterns import leak_per_day
from tests.lab import DAY, END, GIB, HOUR, MIB, Container, Pod, labelled, resource
from tests.lab.metrics import workload_series
from tests.observe.front import front
from tests.observe.reading import assert_same, notes, observe, peak, saved, usage

PERIOD = 12 * HOUR


def without_labels(series, *names, **added):
    return replace(series, labels={name: value for name, value in series.labels.items() if name not in names} | added)


def resource_rows(history):
    """What the kubelet's /metrics/resource adds."""
    for series in history:
        if series.name in metrics.USAGE.values() and "container" in series.labels:
            yield without_labels(series, "id", "name", "image", "cpu", metrics_path="/metrics/resource")


@pytest.fixture(scope="module")
def lab(new_scenario):
    scenario = new_scenario(days=2)
    restarts = tuple(range(END - 2 * DAY + PERIOD, END, PERIOD))
    leak = {"memory": lambda times: (200 + (times - END) % PERIOD // 100) * MIB, "restarts": restarts}
    scenario.add("leak", keeps_series=True, replicas=1, **leak)
    scenario.add("api", memory=GIB)
    scenario.add("db", kind="StatefulSet", memory=GIB)
    return scenario, scenario.start()


def test_runs_are_split_at_restarts_where_ids_are_dropped(lab, prometheus, tmp_path):
    scenario, lab = lab
    history = [without_labels(series, "id", "name") for series in scenario.history()]
    url = prometheus(lab.timeline, [*history, *resource_rows(history)]).url
    seen = observe(lab, prometheus=url)
    assert len({life.run for life in usage(seen, "leak").lives}) == 4
    assert leak_per_day(usage(seen, "leak").lives) == pytest.approx(864 * MIB, rel=0.2)
    assert (len(usage(seen, "api").lives), usage(seen, "api").cpu.pods.max()) == (2, 2)
    earlier = saved(observe(lab, prometheus=url, at=END - 17 * HOUR), tmp_path / "history")
    assert_same(observe(lab, prometheus=url, history=(earlier,)), seen)


def test_a_second_scrape_of_the_kubelet_changes_nothing(lab, prometheus):
    scenario, lab = lab
    url = prometheus(lab.timeline, [*scenario.history(), *resource_rows(scenario.history())]).url
    assert_same(observe(lab, prometheus=url), observe(lab))


def test_kubeletstats_is_not_taken_for_cadvisor(lab, prometheus):
    scenario, lab = lab
    history = [
        replace(series, labels={f"k8s_{name}_name": series.labels[name] for name in ("namespace", "pod", "container")})
        for series in resource_rows(scenario.history())
    ]
    (failure,) = observe(lab, prometheus=prometheus(lab.timeline, history).url).failures
    assert "has no usage" in failure


def namesakes(scenario, node=0):
    """The same workloads in another cluster, where they idle."""
    for workload in scenario.workloads:
        idle = [Container(memory=50 * MIB)]
        pods = [Pod(containers=idle, revision="other", node=node, uid=f"{pod.uid[:-4]}0000") for pod in workload.pods]
        series = workload_series(replace(workload, pods=pods).settle(scenario.timeline), scenario.timeline)
        yield from (one for one in series if one.name not in metrics.READY_PODS.values())  # those name no pod


@pytest.mark.parametrize("digest", ["its own", "the same", None])
def test_a_history_from_another_store_is_not_extended(lab, prometheus, tmp_path, digest):
    """A port-forward can put another store at the same address, and version 1 kept no address."""
    scenario, lab = lab
    cold = observe(lab)
    staging = observe(lab, prometheus=prometheus(lab.timeline, namesakes(scenario)).url, at=END - 2 * HOUR)
    staging = replace(staging, store={"its own": staging.store, "the same": cold.store}.get(digest))
    seen = observe(lab, history=(saved(staging, tmp_path / "history"),))
    assert "another metrics store or tenant" in notes(seen)[-1]
    assert_same(replace(seen, unused_history=None), cold)


def test_the_same_store_is_known_at_another_address_and_without_overlap_by_its_address(lab, tmp_path):
    _, lab = lab
    earlier = observe(lab, at=END - 2 * HOUR)
    with front(lab.store.url) as proxy:
        assert observe(lab, prometheus=proxy.url, history=(saved(earlier, tmp_path / "a"),)).unused_history is None
    history = (saved(replace(earlier, workloads=()), tmp_path / "b"),)
    assert observe(lab, history=history).unused_history is None
    assert observe(lab, store={"tenant": "other"}, history=history).unused_history == "other-store"


@pytest.mark.parametrize("node", [0, 7])
def test_a_store_shared_under_an_unknown_label_is_refused_and_the_label_is_named(lab, prometheus, node):
    scenario, lab = lab
    history = [*labelled(scenario.history(), {"site": "paris"}), *labelled(namesakes(scenario, node), {"site": "oslo"})]
    url = prometheus(lab.timeline, history).url
    with pytest.raises(InputError, match=r"selector: \{site: paris\}"):
        observe(lab, prometheus=url)
    assert peak(usage(observe(lab, store={"selector": {"site": "paris"}}, prometheus=url), "db")) == GIB


def test_a_pod_that_just_left_another_zone_is_no_other_cluster(scenario):
    scenario.timeline = replace(scenario.timeline, days=1)
    scenario.add("api", pods=[Pod(node=0), Pod(stop=END - 30, node=1)])
    scenario.add("neighbour", pods=[Pod(node=1)], memory=np.nan)
    scenario.create()
    zoned = (without_labels(series, zone=f"z{series.labels.get('node')}") for series in scenario.history())
    scenario.store, scenario.namespaces = scenario.start_store(scenario.timeline, zoned), (scenario.namespace,)
    assert len(usage(observe(scenario), "api").lives) == 2


def test_a_store_shared_under_no_label_is_found_by_its_nodes(new_cluster, new_scenario):
    own = new_cluster(custom_kinds=[])
    own.create(resource("v1", "Node", None, "node-0", {}))
    scenario = new_scenario(days=1, cluster=own)
    scenario.add("api")
    scenario.series += namesakes(scenario, node=7)
    with pytest.raises(InputError, match=r"does not have \(node-7\), and no label"):
        observe(scenario.start())
