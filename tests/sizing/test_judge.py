import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model.cluster.snapshot import Heap, Hpa, LimitRule, Namespace, Node, Quota, UtilizationTarget
from bot.model.cluster.usage import OomKill, Usage
from bot.model.plan.decision import resizes_of
from bot.model.resources import Field
from bot.model.units import DAY, GIB, MIB
from bot.model.workload import ContainerId
from bot.present.reasons import sentence
from bot.sizing.decide import decide
from bot.sizing.judge import judge
from tests.builders import (
    NOW,
    amounts,
    container,
    decisions,
    fleet_facts,
    location,
    resources,
    sharing,
    snapshot,
    usage,
    workload,
)

TODAY = resources("250m", "1Gi", "1", "2Gi")
HISTORY = usage("200m", "600Mi")


def findings(after, before=TODAY, history=HISTORY, box=None, cluster=None, config=None, **fields):
    subject = workload(container(before, history, **(box or {})), **fields)
    taken, key = snapshot(subject, **(cluster or {})), ContainerId(subject.id, "app")
    return [finding for each in judged({key: before}, {key: after}, taken, config) for finding in each.findings]


def judged(before, after, taken, config=None):
    return judge(before, after, fleet_facts(taken, config), {each.id: each for each in decisions(taken, config)})


def found(*arguments, **options):
    return [(each.level, each.code, each.field) for each in findings(*arguments, **options)]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (resources("250m", "600Mi", "1", "2Gi"), []),
        (resources("250m", "599Mi", "1", "2Gi"), [("error", "under-peak", "requests.memory")]),
        (resources("250m", "512Mi", "1", "512Mi"), [("error", "under-peak", "limits.memory")]),
        (resources("250m", None, "1", None), [("error", "under-peak", "requests.memory")]),
        (resources("250m", "640Mi", "1", "640Mi"), [("warning", "oom-risk", "limits.memory")]),
        (resources("250m", "1Gi", None, None), []),
        (resources("250m", "3Gi", "1", "4Gi"), [("warning", "over-request", "requests.memory")]),
        (resources("900m", "1Gi", "1", "2Gi"), [("warning", "over-request", "requests.cpu")]),
        (resources(None, "1Gi", "1", "2Gi"), [("warning", "over-request", "requests.cpu")]),
        (resources("100m", "1Gi", "1", "2Gi"), [("warning", "under-request", "requests.cpu")]),
        (resources("150m", "1Gi", "150m", "2Gi"), [("warning", "throttling", "limits.cpu")]),
        (resources("250m", "1Gi", "1", "900Mi"), [("error", "request-over-limit", "limits.memory")]),
    ],
)
def test_a_change_is_judged_against_usage(after, expected):
    assert found(after) == expected


def test_an_old_fault_does_not_fail_a_change_that_leaves_or_eases_it():
    short = resources("250m", "256Mi")
    assert found(resources("300m", "256Mi"), short) == []
    assert found(resources("250m", "512Mi"), short) == [("warning", "under-peak", "requests.memory")]


def test_a_kill_counts_as_a_peak_that_scrapes_missed():
    killed = usage("200m", "600Mi", oom_kills=(OomKill(NOW - DAY, "api-0", 2 * GIB),))
    first, *_ = findings(resources("250m", "1Gi", "1", "1536Mi"), history=killed)
    assert first.level == "error"
    assert "under the 2Gi at which it was OOM-killed" in sentence(first.reason)


def test_a_token_raise_after_a_kill_is_warned_of():
    killed = usage("200m", "600Mi", oom_kills=(OomKill(NOW - DAY, "api-0", 2 * GIB),))
    (warning,) = findings(resources("250m", "1Gi", "1", "2100Mi"), history=killed)
    assert warning.level == "warning"
    assert sentence(warning.reason).endswith("expect more kills. podtailor would write 3Gi.")
    assert findings(resources("250m", "1Gi", "1", "3Gi"), history=killed) == []


def test_a_removed_limit_is_judged_as_the_limit_range_would_replace_it():
    namespace = Namespace(limit_rules=(LimitRule("small", "Container", default=amounts(memory="512Mi")),))
    before = resources("250m", "256Mi", None, "2Gi")
    result = found(resources("250m", "256Mi"), before, cluster={"namespace": namespace})
    assert result == [("error", "under-peak", "limits.memory")]


def test_a_refusal_is_laid_at_the_field_that_causes_it():
    namespace = Namespace(limit_rules=(LimitRule("cap", "Container", max=amounts(memory="2560Mi")),))
    after = resources("300m", "1Gi", "1", "3Gi")
    assert found(after, cluster={"namespace": namespace}) == [("error", "limit-range", "limits.memory")]
    too_big = resources("250m", "1536Mi", "1", "2Gi")
    assert found(too_big, cluster={"nodes": (Node("one", amounts("4", "1280Mi"), 110),)}) == [
        ("error", "node-size", "requests.memory")
    ]


def test_the_raises_of_one_change_share_a_quota():
    quota = Quota("team", {Field.CPU_REQUEST: 2000}, {Field.CPU_REQUEST: 1000})
    subjects = [workload(container(TODAY, HISTORY), name=name) for name in "ab"]
    taken = snapshot(*subjects, namespace=Namespace(quotas=(quota,)))
    after = {ContainerId(each.id, "app"): resources("500m", "1Gi", "1", "2Gi") for each in subjects}
    first, second = judged({}, after, taken)
    assert (first.findings, [each.code for each in second.findings]) == ((), ["quota"])


def test_the_guards_of_sizing_speak_up():
    cut = resources("250m", "768Mi", "1", "2Gi")
    assert found(cut, box={"heap": Heap("JVM", GIB, name="-Xmx")}) == [("warning", "heap", "requests.memory")]
    hpa = Hpa("api", 2, 9, (UtilizationTarget("cpu", 80),))
    assert found(resources("210m", "1Gi", "1", "2Gi"), hpa=hpa) == [("warning", "hpa", "requests.cpu")]


def test_missing_data_is_said_and_is_never_zero_use():
    cut, large = resources("250m", "128Mi", "1", "2Gi"), resources("250m", "2Gi", "1", "2Gi")
    assert found(cut, history=Usage()) == [("warning", "no-usage", "requests.memory")]
    assert found(large, history=Usage()) == [("notice", "no-usage", "requests.memory")]
    assert found(cut, history=usage(memory="100Mi", days=2)) == [("warning", "short-history", "requests.memory")]
    assert found(cut, history=usage(days=2)) == [("error", "under-peak", "requests.memory")]
    assert found(cut, failure="Prometheus answered 503.") == [("error", "source-failed", "requests.memory")]


def test_an_ignored_workload_may_go_under_its_peak():
    result = found(resources("250m", "512Mi", "1", "2Gi"), config={"default_mode": "ignore"})
    assert result == [("warning", "under-peak", "requests.memory")]


@given(st.integers(5, 3000), st.integers(20, 6000), st.floats(0.3, 12), st.floats(1.1, 12), st.booleans())
def test_podtailors_own_proposals_pass_in_silence(millicores, mebibytes, cpu_factor, memory_factor, tied):
    cpu, memory = f"{millicores * cpu_factor:.0f}m", f"{mebibytes * memory_factor:.0f}Mi"
    before = resources(cpu, memory, None, memory if tied else f"{mebibytes * 24 * MIB}")
    history = usage(f"{millicores}m", f"{mebibytes}Mi")
    (decision,) = decisions(snapshot(workload(container(before, history))))
    assert findings(decision.containers[0].after, before, history) == []


def findings_on_own_proposal(subjects, locations):
    fleet = fleet_facts(snapshot(*subjects), locations=locations)
    decided = {result.id: result for result in decide(fleet)}
    checked = judge({}, resizes_of(decided.values()), fleet, decided)
    assert len(checked) == 2
    return [finding for resize in checked for finding in resize.findings]


def test_so_does_a_shared_number_that_is_ample_for_one_reader():
    block = resources("4", "8Gi")
    subjects = [workload(container(block, usage("1", "2Gi"))), workload(container(block, usage("10m")), name="idle")]
    assert findings_on_own_proposal(subjects, sharing(subjects, *Field)) == []


def test_so_does_a_cpu_request_that_the_containers_of_a_pod_pool():
    block = resources("2", "320Mi")
    subject = workload(container(block, usage("100m"), "a"), container(block, usage("900m"), "b"))
    readers = {(own, Field.CPU_REQUEST): frozenset({ContainerId(subject.id, other)}) for own, other in ("ab", "ba")}
    assert findings_on_own_proposal([subject], {subject.id: location(subject, shared_with=readers)}) == []


def test_so_does_a_shared_raise_that_stops_under_one_readers_peak():
    block = resources("120m", "256Mi")
    busy, calm = (container(block, usage(memory=peak)) for peak in ("3Gi", "400Mi"))
    subjects = [workload(busy, name="report", kind="CronJob"), workload(calm)]
    assert [each.code for each in findings_on_own_proposal(subjects, sharing(subjects, *Field))] == ["few-runs"]
