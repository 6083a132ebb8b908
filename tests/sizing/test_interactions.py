"""Where two guards meet, or one run follows another."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.model.cluster.snapshot import Heap, Hpa, Namespace, Pod, Quota, UtilizationTarget
from bot.model.cluster.usage import CfsPeriods, OomKill
from bot.model.plan.decision import Urgency
from bot.model.plan.location import Location
from bot.model.reasons import Code, Hold, Reason
from bot.model.resources import Field
from bot.present.reasons import sentence
from bot.sizing.cluster.hpa import replica_counts
from bot.sizing.decision import held
from tests.builders import (
    NOW,
    amounts,
    applied,
    container,
    decision,
    decisions,
    resources,
    sharing,
    size,
    snapshot,
    usage,
    vpa,
    workload,
)
from tests.sizing.strategies import RULES, containers

FITS = resources("120m", "320Mi")


def hpa(resource, percent=80, least=1, most=20):
    return Hpa("api", least, most, (UtilizationTarget(resource, percent),))


def killed(limit, memory, **fields):
    return usage(memory=memory, oom_kills=(OomKill(NOW - 600, "api-0", limit and size(limit)),), **fields)


def quota(field, hard, used):
    return Namespace(quotas=(Quota("team", {field: hard}, {field: used}),))


class TestFloors:
    @pytest.mark.parametrize("block", [resources("5m", "16Mi"), resources("5m", "16Mi", None, "16Mi")])
    def test_the_default_ones_restart_nothing(self, block):
        assert decision(container(block, usage("1m", "8Mi"))).status == "right-sized"

    def test_a_chosen_one_is_met_and_not_overshot(self):
        subject = container(resources("120m", "512Mi", None, "512Mi"))
        (result,) = decision(subject, annotations={"podtailor/min-memory": "520Mi"}).containers
        assert result.proposed == resources("120m", "520Mi", None, "520Mi")


@pytest.mark.parametrize(
    ("block", "history"),
    [
        (resources("120m", "3Gi", None, "3Gi"), killed("3Gi", "3000Mi")),
        (resources("1", "512Mi", "1", "512Mi"), usage("900m", cfs=(CfsPeriods(NOW, 1e6, 4e5, 1000),))),
        (resources("1", "320Mi"), usage("3")),
    ],
)
def test_a_raise_that_a_cap_stops_is_held_and_not_right_sized(block, history):
    config = {"rules": [{"cpu": {"max": "1"}, "memory": {"max": "3100Mi"}}]}
    result = decision(container(block, history), config=config)
    assert (result.status, result.hold.code) == ("held", "policy")


class TestKills:
    def test_a_large_headroom_does_not_put_the_request_over_the_fixed_limit(self):
        subject = container(resources("120m", "256Mi", None, "512Mi"), killed("512Mi", "500Mi"))
        config = {"rules": [{"memory": {"headroom": "100%"}, "cpu": {"change": "never"}}]}
        assert decision(subject, config=config).containers[0].proposed == resources("120m", "1Gi", None, "1280Mi")

    def test_one_with_no_limit_gives_one_raise_though_the_peak_creeps(self):
        (first,) = decision(container(resources("120m", "512Mi"), killed(None, "1000Mi"))).containers
        assert first.proposed == resources("120m", "1536Mi")
        assert decision(container(first.proposed, killed(None, "1050Mi"))).resizes == {}

    @pytest.mark.parametrize("role", ["init", "injected"])
    def test_one_in_a_container_that_is_not_sized_is_not_right_sized(self, role):
        other = container(resources("10m", "64Mi", None, "64Mi"), killed("64Mi", "60Mi"), "proxy", role)
        assert sentence(decision(container(FITS), other).reason).startswith("proxy had 1 OOM kill, and the fix is held")

    def test_a_container_that_is_not_in_git_is_not_right_sized(self):
        subject = workload(container(FITS), container(name="agent"))
        (result,) = decisions(
            snapshot(subject),
            locations={subject.id: Location(Reason(Code.ROOT, "path", path="apps"), (), frozenset({"app"}))},
        )
        assert (result.status, result.hold.code) == ("held", "unsized-container")


@pytest.mark.parametrize("request_", ["1Gi", "990Mi"])
def test_a_heap_that_fills_any_limit_is_raised_only_after_a_kill(request_):
    block, heap = resources("120m", request_, None, "1Gi"), Heap("JVM", "share", name="-XX:MaxRAMPercentage")
    full = decision(container(block, usage(memory="950Mi", rss_peak=size("950Mi")), heap=heap))
    assert (full.hold.code, full.resizes) == ("heap", {})
    (fixed,) = decision(container(block, killed("1Gi", "950Mi"), heap=heap)).containers
    assert fixed.proposed.memory_limit == size("1536Mi")


def test_half_of_three_whole_cores_is_two():
    (result,) = decision(container(resources("3", "512Mi", "3", "512Mi"))).containers
    assert result.proposed == resources("2", "512Mi", "2", "512Mi")


def test_a_cut_under_an_init_container_is_held_as_it_frees_nothing():
    result = decision(container(resources("1", "320Mi")), container(resources("1", "64Mi"), name="setup", role="init"))
    assert sentence(result.reason) == "Init container setup sets the pod's CPU request, so a cut would free nothing."


def test_a_sidecar_that_starts_after_an_init_container_does_not_add_to_it():
    setup = container(resources("1", "64Mi"), name="setup", role="init")
    sidecar = container(resources("500m", "320Mi"), usage("450m"), "proxy", "sidecar")
    result = decision(setup, sidecar, container(resources("1", "320Mi")))
    assert (result.status, result.freed.millicores) == ("proposed", 2 * 500)


def test_a_workload_that_is_held_late_has_the_risks_of_todays_numbers():
    subject = container(resources("120m", "4Gi", None, "4Gi"), usage(memory="100Mi"))
    cut, hold = decision(subject), Hold(Code.PROOF_FAILED)
    late = held(cut, hold, snapshot(cut.workload))
    early = decision(subject, annotations={"podtailor/mode": "report"})
    assert late.containers[0].risks == early.containers[0].risks != cut.containers[0].risks
    assert (late.risk, late.resizes, late.freed) == ("none", {}, early.freed)


class TestAutoscaling:
    def test_a_limit_that_rss_nears_rises_though_the_request_must_stay(self):
        subject = container(resources("120m", "512Mi", None, "1Gi"), usage(memory="950Mi", rss_peak=size("950Mi")))
        assert decision(subject, hpa=hpa("memory")).containers[0].proposed == resources("120m", "512Mi", None, "1472Mi")

    def test_a_cpu_limit_is_removed_though_the_request_must_stay(self):
        subject = container(resources("1", "320Mi", "2", None), usage("800m"))
        result = decision(subject, hpa=hpa("cpu"), config={"rules": [{"cpu": {"limit": "remove"}}]})
        assert result.containers[0].proposed == resources("1", "320Mi")

    def test_a_sliver_of_a_raise_is_no_cure_for_throttling(self):
        history = usage("440m", cfs=(CfsPeriods(NOW, 1e6, 3e5, 1000),))
        result = decision(container(resources("1", "512Mi", "1", "512Mi"), history), hpa=hpa("cpu"))
        assert (result.hold.code, result.resizes) == ("hpa", {})

    def test_a_cut_goes_with_the_refused_raise_that_balanced_it(self):
        app = container(resources("500m", "320Mi", "600m", None), usage("600m"))
        idle = container(resources("500m", "320Mi", "600m", None), usage("330m"), "agent")
        result = decision(app, idle, hpa=hpa("cpu", 100, 2), namespace=quota(Field.CPU_LIMIT, 2400, 2400))
        assert (result.status, result.resizes) == ("held", {})

    def test_one_that_cannot_be_replayed_is_no_risk_to_a_change_that_it_does_not_see(self):
        result = decision(container(resources(None, "2Gi")), hpa=hpa("cpu"))
        assert (result.containers[0].proposed, result.risk) == (resources(None, "320Mi"), "low")

    @settings(max_examples=200)
    @given(containers(), containers("agent", "sidecar"), RULES, st.sampled_from(["cpu", "memory"]), st.integers(1, 8))
    def test_only_a_kill_changes_the_replicas(self, app, agent, config, resource, least):
        result = decision(app, agent, config=config, hpa=hpa(resource, least=least))
        taken = snapshot(result.workload)
        before, after = (
            replica_counts(each, {c.name: c.resources.defaulted() for c in each.containers}, taken)
            for each in (result.workload, applied(result))
        )
        if before is not None and not (resource == "memory" and result.urgency == Urgency.OOM_FIX):
            assert np.array_equal(before, after, equal_nan=True)
        for each in result.containers:
            assert (each.after.memory_request or 0) <= (each.after.memory_limit or np.inf)
            assert (each.after.cpu_request or 0) <= (each.after.cpu_limit or np.inf)


@pytest.mark.parametrize(("pods", "status"), [((), "held"), ((Pod("run", "one", NOW, {}),), "proposed")])
def test_a_job_between_runs_needs_quota_for_its_whole_pod(pods, status):
    subject = container(resources("120m", "1Gi", None, "1Gi"), killed("1Gi", "1000Mi"))
    room = quota(Field.MEMORY_REQUEST, size("4Gi"), size("3Gi"))
    assert decision(subject, kind="CronJob", replicas=1, surge=0, pods=pods, namespace=room).status == status


class TestSharedValues:
    def pair(self, block, use, **second):
        return workload(container(block, use), name="a", surge=0), workload(container(block), name="b", **second)

    def test_a_shared_raise_must_fit_the_quota_for_all_readers(self):
        both = [workload(container(resources("120m", "320Mi"), usage("500m")), name=name, surge=0) for name in "ab"]
        taken = snapshot(*both, namespace=quota(Field.CPU_REQUEST, 2000, 1000))  # each needs 860m more
        results = decisions(taken, locations=sharing(both, Field.CPU_REQUEST))
        assert [each.hold.code for each in results] == ["shared-value", "quota"]

    def test_a_shared_raise_does_not_pass_anothers_cap(self):
        both = self.pair(resources("120m", "320Mi"), usage("500m"))
        config = {"rules": [{"match": {"name": "b"}, "cpu": {"max": "200m"}}]}
        results = decisions(snapshot(*both), config, locations=sharing(both, Field.CPU_REQUEST))
        assert [each.containers[0].after.cpu_request for each in results] == [200, 200]

    def test_a_request_that_must_stay_does_not_stop_the_fix_of_a_limit(self):
        block = resources("120m", "320Mi", None, "512Mi")
        both = self.pair(block, killed("512Mi", "500Mi"), annotations={"podtailor/mode": "ignore"})
        first, _ = decisions(snapshot(*both), locations=sharing(both, Field.MEMORY_REQUEST))
        assert first.containers[0].proposed == resources("120m", "320Mi", None, "768Mi")

    def test_a_limit_that_follows_a_shared_request_is_agreed_too(self):
        first = workload(container(resources("120m", "320Mi", "2", None), usage("1")), name="a")
        second = workload(container(resources("120m", "320Mi", "500m", None), usage("600m")), name="b")
        third = workload(container(resources("120m", "320Mi", "500m", None)), name="c")
        located = sharing((first, second), Field.CPU_REQUEST) | {
            third.id: sharing((second, third), Field.CPU_LIMIT)[third.id]
        }
        results = decisions(snapshot(first, second, third), locations=located)
        assert [each.containers[0].after.cpu_limit for each in results] == [2000, 1400, 1400]

    def test_a_limit_that_is_raised_with_anothers_is_not_said_to_stay(self):
        block = resources("120m", "1Gi", None, "1Gi")
        node = workload(container(block, usage(memory="100Mi"), heap=Heap("Node", "default", "image")), name="a")
        both = node, workload(container(block, killed("1Gi", "1000Mi")), name="b")
        first, _ = decisions(snapshot(*both), locations=sharing(both, Field.MEMORY_LIMIT))
        reasons = [sentence(hold) for hold in first.containers[0].holds]
        assert reasons == ["The memory limit is shared with container app of shop/b, which gets 1536Mi."]

    def test_a_shared_raise_stops_at_what_another_readers_vpa_allows(self):
        both = self.pair(resources("120m", "320Mi"), usage("900m"), vpas=(vpa(max_allowed=amounts("200m")),))
        first, second = decisions(snapshot(*both), locations=sharing(both, Field.CPU_REQUEST))
        assert [each.containers[0].after.cpu_request for each in (first, second)] == [200, 200]
        assert [hold.code for hold in first.containers[0].holds] == ["shared-value"]

    def test_a_ratio_rule_does_not_chase_a_limit_that_another_ties_to_the_request(self):
        both = self.pair(resources("120m", "256Mi", None, "256Mi"), usage(memory="255Mi", rss_peak=size("255Mi")))
        config = {"rules": [{"match": {"name": "a"}, "memory": {"limit": 1.5}}]}
        located = sharing(both, Field.MEMORY_REQUEST, Field.MEMORY_LIMIT)
        limits = {each.containers[0].after.memory_limit for each in decisions(snapshot(*both), config, None, located)}
        assert limits == {size("416Mi")}


def test_a_cpu_cut_on_vpas_word_alone_is_of_unknown_risk():
    subject = container(resources("1", "320Mi"), usage(None, None, cfs=None))
    result = decision(subject, vpas=(vpa("200m", "320Mi"),), cluster={"has_prometheus": False})
    assert (result.containers[0].proposed, result.risk) == (resources("200m", "320Mi"), "unknown")


def test_a_workload_with_no_pods_is_not_said_to_restart():
    assert sentence(decision(replicas=0, strategy="Recreate").restart) == "It has no pods now, so nothing restarts."


def test_a_pause_for_ever_is_a_pause():
    result = decision(annotations={"podtailor/pause-until": "9999-12-31T23:59:59-05:00"})
    assert result.hold.code == "paused"
