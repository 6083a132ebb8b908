"""Values that services share with Jobs, with hooks and with what was not measured; and cures that go first."""

import pytest
from hypothesis import given, settings

from bot.model.cluster.snapshot import Hpa, Pod, UtilizationTarget
from bot.model.cluster.usage import CfsPeriods, OomKill
from bot.model.plan.decision import Urgency
from bot.model.resources import Field
from bot.model.workload import ContainerId
from bot.present.reasons import sentence
from bot.present.terminal.document import workload_document
from bot.sizing.decide import decide
from tests.builders import (
    NOW,
    container,
    decision,
    decisions,
    location,
    resources,
    sharing,
    size,
    snapshot,
    usage,
    workload,
)
from tests.sizing.strategies import fleets

BLOCK = resources("1", "1Gi", "2", "2Gi")
KILLED = usage(memory="2000Mi", oom_kills=(OomKill(NOW - 600, "api-0", size("2Gi")),))
HOOK = workload(name="migrate", kind="Job")


def service(history=None, block=BLOCK, name="api"):
    return workload(container(block, history), name=name)


def job(history, block=BLOCK):
    return workload(container(block, history), name="report", kind="CronJob")


def shared(*subjects, unsized=(), **cluster):
    results = decisions(snapshot(*subjects, **cluster), locations=sharing((*subjects, *unsized), *Field))
    return {result.id.name: result for result in results}


def after(results):
    (block,) = {result.containers[0].after for result in results.values()}
    return block


def test_beside_a_hook_with_no_history_requests_fall_and_limits_stay():
    assert after(shared(service(), unsized=[HOOK])) == resources("120m", "320Mi", "2", "2Gi")
    (held,) = shared(service(block=resources("120m", "2Gi", None, "2Gi")), unsized=[HOOK]).values()
    assert sentence(held.reason).startswith(
        "The memory limit is shared with container app of shop/migrate, which runs too briefly"
    )


def test_a_hooks_own_peak_is_a_floor():
    run = workload(container(BLOCK, usage(memory="600Mi", days=0.1)), name="migrate", kind="Job")
    assert after(shared(service(), unsized=[HOOK], one_offs=(run,))) == resources("120m", "640Mi", "2", "2Gi")


@pytest.mark.parametrize("unsized", [HOOK, workload(name="api", cluster="other")])
def test_a_reader_that_is_not_measured_never_blocks_a_cure(unsized):
    assert after(shared(service(KILLED), unsized=[unsized])).memory_limit == size("3Gi")


@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
def test_a_reader_in_a_cluster_that_was_not_read_stops_every_cut(kind):
    (held,) = shared(service(), unsized=[workload(cluster="other", kind=kind)]).values()
    assert sentence(held.hold).endswith("shop/api in other, which this run did not measure.")


@pytest.mark.parametrize("history", [usage(None, None), usage(pods=2)], ids=["never ran", "ran twice"])
def test_a_cron_job_with_little_history_follows_the_requests(history):
    assert after(shared(service(), job(history))) == resources("120m", "320Mi", "2", "2Gi")
    assert after(shared(service(KILLED), job(history))).memory_limit == size("3Gi")


def test_it_follows_no_lower_than_its_few_runs_need():
    assert after(shared(service(), job(usage("500m", "610Mi", pods=2)))) == resources("550m", "672Mi", "2", "2Gi")


def test_a_cure_that_another_reader_brings_is_not_called_held():
    block, throttled = resources("1", "1Gi", "1", "1Gi"), usage("900m", pods=8, cfs=(CfsPeriods(NOW, 1e6, 3e5, 1000),))
    report = shared(service(throttled, block), job(throttled, block))["report"]
    assert (report.urgency, report.held_cures) == (Urgency.THROTTLING_FIX, [])


def test_a_cure_that_goes_first_says_nothing_of_what_it_leaves_alone():
    results = shared(service(KILLED), service(usage("400m", cfs=None), name="web"))
    (first,) = results["api"].cure_alone.containers
    assert first.proposed == resources("1", "1Gi", "2", "3Gi")
    assert (first.holds, [note.case for note in first.notes]) == ((), ["need-unknown"])
    assert results["api"].containers[0].holds


def test_a_measured_cron_job_keeps_the_request_from_falling_under_its_need():
    assert after(shared(service(), job(usage("500m", pods=8)))).cpu_request == 550


def test_a_throttled_job_raises_the_limit_and_not_the_services_request():
    block = resources("100m", "320Mi", "2", "2Gi")
    throttled = usage("1700m", pods=8, cfs=(CfsPeriods(NOW, 1e6, 3e5, 2000),))
    assert after(shared(service(usage("50m"), block), job(throttled, block))) == resources("100m", "320Mi", "4", "2Gi")


@pytest.mark.parametrize("runs", [2, 8])
def test_nor_does_it_raise_a_guaranteed_services_request(runs):
    block = resources("2", "1Gi", "2", "1Gi")
    throttled = usage("1700m", pods=runs, cfs=(CfsPeriods(NOW, 1e6, 3e5, 2000),))
    results = shared(service(usage("50m"), block), job(throttled, block))
    assert after(results) == block
    assert sentence(results["report"].reason).startswith("app is throttled in 30% of periods, and the fix is held.")
    assert sentence(results["report"].reason).endswith("it is not raised for a Job's sake.")


def test_another_readers_hpa_does_not_block_an_oom_fix():
    block, hpa = resources("120m", "2Gi", None, "2Gi"), Hpa("web", 1, 9, (UtilizationTarget("memory", 50),))
    scaled = workload(container(block, usage(memory="900Mi")), name="web", hpa=hpa)
    assert after(shared(service(KILLED, block), scaled)).memory_limit == size("3Gi")


def test_a_reader_whose_pods_run_other_numbers_follows_a_cure():
    rolling = Pod("web-0", "node", NOW - 60, {"app": resources("500m", "1Gi", "2", "2Gi")})
    other = workload(container(BLOCK), name="web", pods=(rolling,))
    assert after(shared(service(KILLED), other)).memory_limit == size("3Gi")


def test_a_busy_job_does_not_raise_the_services_request_either():
    block = resources("100m", "320Mi", "2", "2Gi")
    results = shared(service(usage("80m"), block), job(usage("900m", pods=8), block))
    assert (after(results), "for a Job's sake" in sentence(results["report"].reason)) == (block, True)


def test_an_oom_fix_leaves_a_shared_request():
    block = resources("120m", "320Mi", None, "2Gi")
    assert after(shared(service(KILLED, block), service(None, block, "web"))) == resources("120m", "320Mi", None, "3Gi")


def test_one_busy_service_does_not_inflate_an_idle_one():
    block = resources("120m", "320Mi")
    assert after(shared(service(usage("2"), block), service(usage("10m"), block, "web"))) == block


def test_a_change_too_small_for_one_reader_still_sets_the_number_for_all():
    block = resources("100m", "320Mi")
    single = workload(container(block, usage("45m", pods=1)), name="single", replicas=1)
    assert after(shared(service(usage("10m"), block), single)).cpu_request == 60


def test_a_cure_goes_first_without_the_cuts_beside_it():
    result = decision(container(BLOCK, KILLED), container(BLOCK, name="agent"))
    assert [each.after.cpu_request for each in result.containers] == [120, 120]
    first, agent = result.cure_alone.containers
    assert (first.proposed, agent.proposed) == (resources("1", "2176Mi", "2", "3Gi"), None)


@settings(max_examples=200)
@given(fleets())
def test_no_cure_that_goes_first_carries_a_cut_or_parts_shared_numbers(fleet):
    results = decide(fleet)
    if any(result.cure_alone for result in results):
        parts = [result.cure_alone or result for result in results]
        assert [part.urgency for part in parts] == [result.urgency for result in results]
        for part in (part for part in parts if part.urgency != Urgency.ROUTINE):
            assert part.containers[0].current.cuts_to(part.containers[0].after) == []
        for _, field in fleet[0].location.shared_with:
            assert len({part.containers[0].after.defaulted()[field] for part in parts}) == 1


@pytest.mark.parametrize(
    ("today", "first", "last", "expected"),
    [
        ("1", "250m", usage("800m"), 530),
        ("1", "250m", usage("800m", days=3), 1000),
        ("1", "250m", usage(None), 1000),
        ("10m", "300m", usage("800m"), 550),
        ("10m", "2m", usage("1800m"), 10),  # an idle one is not inflated
    ],
)
def test_containers_of_one_pod_that_share_a_cpu_request_cover_their_use_together(today, first, last, expected):
    histories = {"a": usage(first), "b": usage("400m"), "c": last}
    block = resources(today, "1Gi", "2", "2Gi")
    subject = workload(*(container(block, history, name) for name, history in histories.items()))
    ids = {name: ContainerId(subject.id, name) for name in histories}
    readers = {(name, Field.CPU_REQUEST): frozenset(ids.values()) - {own} for name, own in ids.items()}
    (result,) = decisions(snapshot(subject), locations={subject.id: location(subject, shared_with=readers)})
    assert [each.after.cpu_request for each in result.containers] == [expected] * 3


@pytest.mark.parametrize("is_shared", [True, False])
def test_the_plan_lists_an_init_container_that_follows_a_raise(is_shared):
    subject = workload(container(BLOCK, KILLED), container(BLOCK, name="setup", role="init"))
    readers = frozenset({ContainerId(subject.id, "setup")})
    found = location(subject, shared_with={("app", field): readers for field in Field if is_shared})
    (result,) = decisions(snapshot(subject), locations={subject.id: found})
    app, *inits = workload_document(result)["containers"]
    assert app["proposed"]["limits"]["memory"] == "3Gi"
    assert [(init["name"], init["proposed"]) for init in inits] == [("setup", app["proposed"])] * is_shared
