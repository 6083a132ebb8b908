"""The facts that a cut must show, on a real Prometheus: kills, restarts, marks, pressure and readiness."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bot.model.cluster import metrics
from bot.observe.snapshot_file import load_snapshot
from tests.lab import DAY, END, GIB, HOUR, MIB, MINUTE, Container, Pod, Series
from tests.observe.front import Answer, front
from tests.observe.reading import assert_same, observe, saved, usage

ROLLOUT, KILL = END - 9 * HOUR, END - 15 * HOUR + 7 * MINUTE
LIMIT = {"memory": "512Mi"}
RUNS = range(END - 2 * DAY + HOUR, END - 2 * HOUR, 6 * HOUR)


def between(start, stop, inside, outside=0):
    return lambda times: np.where((times >= start) & (times < stop), inside, outside)


def add_replaced(scenario, name, *containers, **fields):
    """Only the metrics know of the pod that had these containers."""
    calm = [Container(old.name, role=old.role, limits=old.limits) for old in containers]
    pods = [Pod(stop=ROLLOUT, containers=list(containers)), Pod(ROLLOUT, revision=1)]
    return scenario.add(name, containers=calm, pods=pods, replicas=1, **fields)


def add_job(scenario, name, *reasons):
    ends = dict(zip(RUNS, reasons, strict=False))
    pods = [
        Pod(start, start + 30 * MINUTE, [Container(limits=LIMIT, exit_reason=ends.get(start, "Completed"))], start)
        for start in RUNS
    ]
    scenario.add(name, kind="CronJob", limits=LIMIT, pods=pods)


def add_kills(scenario):
    killed = Container(limits=LIMIT, oom_kills=(KILL,))
    add_replaced(scenario, "calm", Container(limits=LIMIT))
    add_replaced(scenario, "killed", killed)
    add_replaced(scenario, "set", killed, kind="StatefulSet")
    add_replaced(scenario, "meshed", Container(), replace(killed, name="proxy", role="sidecar"))
    add_replaced(scenario, "forking", Container(limits=LIMIT, child_kills=(KILL - DAY, KILL, KILL + MINUTE)))
    add_replaced(scenario, "both", replace(killed, child_kills=(KILL - 2 * MINUTE,)))
    resets = {"child_kills": (KILL - 3 * HOUR, KILL - 2 * HOUR, KILL), "restarts": (KILL - HOUR,), "keeps_series": True}
    add_replaced(scenario, "reset", Container(limits=LIMIT, **resets))
    add_job(scenario, "backup")
    add_job(scenario, "etl", "Completed", "OOMKilled")
    add_job(scenario, "flaky", "Error", "Completed", "Error")


def add_lost_reasons(scenario):
    lost = Container(limits=LIMIT, lost_reasons=(KILL,))
    add_replaced(scenario, "lost", replace(lost, restarts=(KILL,)))
    add_replaced(scenario, "stale", replace(lost, restarts=(KILL - DAY, KILL)))
    add_replaced(scenario, "marked", replace(lost, oom_kills=(KILL,)), Container("proxy", memory=50 * MIB))
    add_replaced(scenario, "marked-before", replace(lost, oom_kills=(KILL - DAY,), restarts=(KILL,)))
    filled = between(KILL - 4 * MINUTE, KILL, 312 * MIB)
    add_replaced(scenario, "cached", replace(lost, restarts=(KILL,), cache=filled))
    add_replaced(
        scenario, "crowded", replace(lost, restarts=(KILL,)), Container("big", memory=between(KILL, END, GIB, MIB))
    )


def add_signals(scenario):
    add_replaced(scenario, "spiky", Container(spikes=between(KILL, KILL + MINUTE, 900 * MIB), cache=30 * MIB))
    starved = Container(requests={"cpu": "100m"}, waiting=between(ROLLOUT, ROLLOUT + 2 * HOUR, 0.4, 0.01))
    scenario.add("starved", requests={"cpu": "100m"}, waiting=0.02, pods=[Pod(), Pod(containers=[starved])])
    down = Container(ready=between(END - 30 * HOUR, END - 20 * HOUR, False, True))
    scenario.add("down", containers=[down])
    scenario.add("half-down", pods=[Pod(), Pod(containers=[down])])


def resized(series, pod):
    """The pod's limit was doubled in place, seconds after the kill."""
    if series.name != metrics.LIMITS or series.labels["pod"] != pod.name:
        return series
    before = (KILL - END + 2 * DAY) // MINUTE
    return replace(series, values=np.where(np.arange(len(series.span)) < before, 512 * MIB, GIB) * 1.0)


@pytest.fixture(scope="module")
def lab(new_scenario):
    scenario = new_scenario(days=2)
    for add in (add_kills, add_lost_reasons, add_signals):
        add(scenario)
    pod = add_replaced(scenario, "resized", Container(limits=LIMIT, oom_kills=(KILL, KILL + 2 * HOUR))).pods[0]
    evicted = {"namespace": scenario.namespace, "pod": pod.name, "reason": "Evicted"}
    scenario.series.append(Series(metrics.POD_STATUS_REASON, evicted, scenario.timeline.span(), 0.0))
    scenario.create()
    scenario.series_written = [resized(series, pod) for series in scenario.history()]
    scenario.store = scenario.start_store(scenario.timeline, scenario.series_written)
    scenario.namespaces = (scenario.namespace,)
    return scenario


@pytest.fixture(scope="module")
def seen(lab):
    snapshot = observe(lab)
    assert snapshot.failures == ()
    return snapshot


def observe_without(lab, metric, label=None):
    """As if the store had dropped that metric, or only that label of it."""

    def rule(call):
        if metric not in call.query:
            return None
        if not label:
            call.body = call.body.replace(metric.encode(), b"dropped")
            return None
        document = json.loads(call.forward().body)
        data = document["data"]
        for labels in data if isinstance(data, list) else [series["metric"] for series in data["result"]]:
            if labels.get("__name__", metric) == metric:
                labels.pop(label, None)
        return Answer.of(document)

    with front(lab.store.url, rule) as proxy:
        return observe(lab, prometheus=proxy.url)


def is_clean(found):
    return found.oom_kills_known and not found.oom_kills and not found.unexplained_restarts


KILLED = [("killed", "app"), ("set", "app"), ("meshed", "proxy"), ("etl", "app")]


def test_with_every_metric_the_kills_of_deleted_pods_are_known(seen):
    for name in KILLED:
        assert ([kill.limit for kill in usage(seen, *name).oom_kills], usage(seen, *name).oom_kills_known) == (
            [512 * MIB],
            True,
        )
    assert all(is_clean(usage(seen, name)) for name in ("calm", "backup", "meshed"))


@pytest.mark.parametrize(
    ("metric", "label", "still_clean"),
    [
        (metrics.POD_OWNER, None, ()),
        (metrics.POD_OWNER, "owner_name", ()),
        (metrics.REPLICA_SET_OWNER, None, ("backup",)),
        (metrics.JOB_OWNER, None, ("calm",)),
        (metrics.JOB_OWNER, "owner_kind", ("calm",)),
        (metrics.RESTARTS, None, ()),
        (metrics.for_sidecars(metrics.RESTARTS), None, ("calm", "backup")),
        (metrics.LAST_TERMINATED_REASON, None, ("calm", "backup")),
        (metrics.LAST_TERMINATED_REASON, "reason", ("calm", "backup")),
        (metrics.for_sidecars(metrics.LAST_TERMINATED_REASON), None, ("calm", "backup")),
        (metrics.TERMINATED_REASON, None, ("calm",)),
    ],
)
def test_a_dropped_metric_or_label_never_turns_a_kill_into_none(lab, metric, label, still_clean):
    snapshot = observe_without(lab, metric, label)
    assert [name for name in KILLED if is_clean(usage(snapshot, *name))] == []
    assert all(is_clean(usage(snapshot, name)) for name in still_clean)


def test_kills_are_unknown_while_the_window_holds_a_pod_whose_restarts_were_not_collected(lab, prometheus):
    def is_early_counter(series):
        return series.name == metrics.RESTARTS and series.span.stop < lab.timeline.total

    store = prometheus(lab.timeline, (series for series in lab.series_written if not is_early_counter(series)))
    assert not usage(observe(lab, prometheus=store.url), "calm").oom_kills_known
    assert usage(observe(lab, {"window": "1d"}, prometheus=store.url, at=END + 16 * HOUR), "calm").oom_kills_known


@pytest.mark.parametrize("name", ["lost", "stale", "cached", "crowded"])
def test_a_restart_with_no_reason_of_its_own_is_unexplained(seen, name):
    found = usage(seen, name)
    assert (found.unexplained_restarts, found.oom_kills) == ((KILL + 3 * MINUTE,), ())


def test_it_is_a_kill_where_the_pods_mark_newly_reached_the_limit(seen):
    marked, before = usage(seen, "marked"), usage(seen, "marked-before")
    assert ([kill.limit for kill in marked.oom_kills], marked.unexplained_restarts) == ([512 * MIB], ())
    assert (len(before.oom_kills), len(before.unexplained_restarts)) == (1, 1)


def test_without_the_counter_a_new_run_of_a_pod_is_a_restart(lab):
    snapshot = observe_without(lab, metrics.RESTARTS)
    assert (len(usage(snapshot, "stale").restarts), usage(snapshot, "calm").restarts) == (2, None)
    assert usage(snapshot, "set").restarts is None  # its second pod has the name of the first
    assert [kill.limit for kill in usage(snapshot, "killed").oom_kills] == [512 * MIB]  # by the pod's mark


def test_failed_runs_are_those_that_ended_with_another_error(seen):
    assert [usage(seen, name).failed_runs for name in ("backup", "etl", "flaky")] == [0, 0, 2]


def test_kills_of_children_count_once_each_also_across_a_reset(seen):
    kills = {name: [kill.limit for kill in usage(seen, name).oom_kills] for name in ("forking", "reset", "both")}
    assert kills == {"forking": [512 * MIB] * 3, "reset": [512 * MIB] * 3, "both": [512 * MIB]}


def test_no_kill_of_a_child_and_no_eviction_are_told_from_unknown(seen):
    assert (usage(seen, "calm").has_oom_events, usage(seen, "calm").has_evictions) == (True, True)


def test_a_kill_belongs_to_the_limit_of_its_time(seen):
    assert [kill.limit for kill in usage(seen, "resized").oom_kills] == [512 * MIB, GIB]


def test_each_run_has_its_mark_and_its_cache(seen):
    marks = sorted((mark.peak, mark.cache) for mark in usage(seen, "spiky").high_water)
    assert marks == [(200 * MIB, 0), (900 * MIB, 30 * MIB)]


def test_marks_and_event_counts_are_read_at_the_ends_of_runs_and_agree_with_a_full_scan(lab, seen):
    def refuse_offsets(call):
        return Answer.error(400, "unknown modifier") if " offset " in call.query else None

    with front(lab.store.url, refuse_offsets) as proxy:
        assert_same(observe(lab, prometheus=proxy.url), seen)
    assert any(" offset " in call.query for call in proxy.calls)
    assert {mark.cache for mark in usage(seen, "calm").high_water} == {None}  # no mark of it needs explaining


def test_waiting_is_that_of_the_worst_pod_in_each_hour(seen):
    waiting = usage(seen, "starved").cpu_waiting
    first = (ROLLOUT - waiting.start) // HOUR
    assert waiting.worst[first - 1 : first + 3] == pytest.approx([0.02, 0.4, 0.4, 0.02], abs=0.015)
    assert usage(seen, "calm").cpu_waiting is None  # it has no request to cut


@pytest.mark.parametrize("dropped", ["nothing", metrics.POD_READY])
def test_unready_time_is_that_with_no_pod_ready(lab, dropped):
    snapshot = observe_without(lab, dropped)
    assert [usage(snapshot, name).unready_seconds for name in ("down", "half-down", "backup")] == [10 * HOUR, 0, None]


def test_pods_are_asked_whether_they_were_ready_only_where_their_controller_leaves_a_doubt(lab, seen):
    assert_same(observe_without(lab, metrics.READY_PODS["Deployment"]), seen)
    with front(lab.store.url) as proxy:
        observe(lab, prometheus=proxy.url)
    asked = " ".join(call.query for call in proxy.calls if f"avg_over_time({metrics.POD_READY}" in call.query)
    assert "down-" in asked
    assert "calm-" not in asked


def test_what_the_store_lacks_is_unknown_and_is_asked_for_once(lab, prometheus):
    lacking = (metrics.OOM_EVENTS, metrics.HIGH_WATER, metrics.CPU_WAITING, metrics.POD_READY, metrics.CONTAINER_READY)
    dropped = (*lacking, metrics.POD_STATUS_REASON)
    store = prometheus(lab.timeline, (series for series in lab.series_written if series.name not in dropped))
    with front(store.url) as proxy:
        found = usage(observe(lab, prometheus=proxy.url), "starved")
    assert (found.high_water, found.cpu_waiting, found.unready_seconds) == (None, None, None)
    assert (found.has_oom_events, found.has_evictions, found.oom_kills_known) == (False, False, True)
    assert sum(any(name in call.query for name in lacking) for call in proxy.calls) == 1
    assert all(call.fields["max_source_resolution"] == ["0s"] for call in proxy.calls)


@pytest.mark.parametrize("moments", [[KILL + 30], [END - 25 * HOUR - 77, KILL + 70 * MINUTE, ROLLOUT + 20 * MINUTE]])
def test_extending_a_snapshot_gives_the_same_facts(lab, tmp_path, moments):
    window, history = {"window": "36h"}, ()
    for at in moments:
        history = (saved(observe(lab, window, at=at, history=history), tmp_path / "history"),)
    assert_same(observe(lab, window, history=history), observe(lab, window))


def test_the_facts_survive_the_file(seen, tmp_path):
    assert_same(load_snapshot(saved(seen, tmp_path / "file")), seen)
