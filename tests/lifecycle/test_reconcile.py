"""The lifecycle's finer rules, with no forge. The table's rows are in tests/scenarios."""

from dataclasses import replace

import numpy as np
import pytest

from bot.config.sections import Config
from bot.lifecycle.dashboard.rows import next_dashboard
from bot.lifecycle.facts import LifecycleFacts
from bot.lifecycle.merged import follow_all
from bot.lifecycle.overrule import overruled_decisions
from bot.lifecycle.past.pauses import workload_histories
from bot.lifecycle.proposals import branch_name
from bot.lifecycle.reconcile import reconcile
from bot.model.cluster.snapshot import Heap, Hpa, Pod, UtilizationTarget
from bot.model.cluster.usage import CfsPeriods, OomKill
from bot.model.plan.actions import Close, Note, Open, Rebuild
from bot.model.plan.dashboard import Dashboard
from bot.model.plan.decision import Freed, Urgency
from bot.model.plan.history import Branch, History, PullRequest, Verdict
from bot.model.reasons import QUOTED, Code, Hold
from bot.model.resources import Field
from bot.model.units import DAY, HOUR
from bot.model.workload import ContainerId, WorkloadId
from bot.present.lifecycle.comments import verdict_text
from bot.present.lifecycle.steps import planned_steps
from bot.present.reasons import sentence
from tests import builders
from tests.builders import NOW, container, resources, usage, workload

BEFORE = resources("2", "4Gi", "2", "4Gi")
BURSTABLE = resources("2", "4Gi", None, "6Gi")
LIVE = NOW + HOUR
LATER = NOW + 2 * DAY


def facts_of(*workloads, at=NOW, history=None, config=None, locations=None, declared=None):
    history, taken = history or History(), builders.snapshot(*workloads, at=at)
    settings = Config.model_validate(config or {}).pull_requests

    def decided(known):
        decisions = builders.decisions(taken, config, workload_histories(known, [taken], at), locations)
        by_id = {each.id: each for each in decisions}
        return LifecycleFacts(at, settings.max_open, settings.max_per_run, [taken], by_id, history, declared or {})

    notes, followed = follow_all(facts := decided(history))
    return decided(followed.history) if notes else facts


def opened(planned, state="open", offset=0):
    """The history once the planned pull requests are open, or merged a minute later. `offset` is the forge's clock."""
    own, then = [], NOW + offset
    for number, action in enumerate(reconcile(planned).actions, 1):
        pull = PullRequest(
            number, "", action.proposal.branch, "c", state, then, then, None if state == "open" else then + 60
        )
        own.append(pull.with_marker(replace(action.marker, commit="c", announced=True)))
    return History(tuple(own), branches={each.branch: Branch("c", "c") for each in own})


def after_the_cut(before=BEFORE, at=LATER, image="app:1", hpa=None, evictions=(), pods=2, offset=0, **measured):
    """Merge the proposal, roll it out, and reconcile with this usage."""
    history = opened(facts_of(workload(container(before), hpa=hpa)), "merged", offset)
    after = history.own[0].marker.entries[0].containers["app"].after
    measured = {key: value(after) if callable(value) else value for key, value in measured.items()}
    live = container(after, usage(at=at, pods=pods, **measured), image=image)
    subject = workload(live, pods=(Pod("api-0", None, LIVE, {"app": after}),), hpa=hpa, evictions=evictions)
    return facts_of(subject, at=at, history=history)


def verdict(judged):
    return reconcile(judged).actions[0].marker.entries[0].verdict


def throttled(share):
    return lambda after: (CfsPeriods(NOW, 1e6, 1e6, 100), CfsPeriods(LATER, 1e6, share * 1e6, after.cpu_limit))


CPU, MEMORY = {Field.CPU_REQUEST, Field.CPU_LIMIT}, {Field.MEMORY_REQUEST, Field.MEMORY_LIMIT}
CRASHES = (LIVE + 10, LIVE + 20, LIVE + 30)
HPA = Hpa("api", 2, 10, (UtilizationTarget("cpu", 70),))


@pytest.mark.parametrize(
    ("events", "implicated"),
    [
        ({"oom_kills": lambda after: (OomKill(LIVE + 60, "p", after.memory_limit),)}, MEMORY),
        ({"oom_kills": lambda after: (OomKill(None, "p", after.memory_limit),)}, MEMORY),
        ({"oom_kills": (OomKill(LIVE + 60, "p", None),), "image": "app:2"}, MEMORY),
        ({"oom_kills": (OomKill(LIVE + 60, "old-pod", BEFORE.memory_limit),)}, set()),
        ({"oom_kills": (OomKill(NOW - DAY, "p", None),)}, set()),
        ({"cfs": throttled(0.3)}, CPU),
        ({"cfs": throttled(0.02)}, set()),
        ({"restarts": CRASHES}, CPU | MEMORY),
        ({"restarts": CRASHES[:2]}, set()),
        ({"restarts": CRASHES, "image": "app:2"}, set()),
        ({"before": BURSTABLE, "evictions": (LIVE + 60,), "memory": "1Gi"}, {Field.MEMORY_REQUEST}),
        ({"before": BURSTABLE, "evictions": (LIVE + 60,)}, set()),
        ({"before": BURSTABLE, "hpa": HPA, "pods": 4, "cpu": "50m"}, {Field.CPU_REQUEST}),
        ({"before": BURSTABLE, "hpa": HPA, "pods": 4}, set()),  # twice the pods for twice the load
    ],
)
def test_what_counts_as_a_regression_and_which_fields_go_back(events, implicated):
    actions = reconcile(after_the_cut(**events)).actions
    rollbacks = [each.proposal for each in actions if isinstance(each, Open) and each.proposal.rolls_back]
    resizes = [each.entries[0].containers["app"] for each in rollbacks]
    assert {which for each in resizes for which in each.changed} == implicated
    assert all(each.after[which] == events.get("before", BEFORE)[which] for each in resizes for which in implicated)


def test_a_kill_at_a_limit_that_was_not_cut_gets_an_oom_fix_and_no_rollback():
    judged = after_the_cut(BURSTABLE, oom_kills=(OomKill(LIVE + 60, "p", BURSTABLE.memory_limit),))
    (proposal,) = (action.proposal for action in reconcile(judged).actions if isinstance(action, Open))
    (block,) = proposal.resizes.values()
    assert proposal.urgency == Urgency.OOM_FIX and block.memory_limit > BURSTABLE.memory_limit
    assert verdict(judged) is None


def test_a_rollback_carries_the_containers_that_share_the_value():
    judged = after_the_cut(oom_kills=(OomKill(LIVE + 60, "p", None),))
    (api,) = judged.snapshots[0].workloads
    twin = workload(container(api.containers[0].resources, usage(at=LATER)), name="twin")
    shared = {("app", which): frozenset({ContainerId(twin.id, "app")}) for which in MEMORY}
    judged = facts_of(
        api, twin, at=LATER, history=judged.history, locations={api.id: builders.location(api, shared_with=shared)}
    )
    (proposal,) = (each.proposal for each in reconcile(judged).actions if isinstance(each, Open))
    assert [block.memory_limit for block in proposal.resizes.values()] == [BEFORE.memory_limit] * 2


@pytest.mark.parametrize("other", [{"kind": "Job", "name": "migrate"}, {"cluster": "unread"}])
def test_a_reader_that_is_not_sized_does_not_stop_a_rollback(other):
    judged = after_the_cut(restarts=CRASHES)
    (api,) = judged.snapshots[0].workloads
    shared = {("app", which): frozenset({ContainerId(replace(api.id, **other), "app")}) for which in Field}
    judged = facts_of(
        api, at=LATER, history=judged.history, locations={api.id: builders.location(api, shared_with=shared)}
    )
    (proposal,) = (each.proposal for each in reconcile(judged).actions if isinstance(each, Open))
    assert proposal.rolls_back and proposal.resizes == {ContainerId(api.id, "app"): BEFORE}


@pytest.mark.parametrize("offset", [0, 400 * DAY, -400 * DAY])
def test_the_forges_clock_may_be_anywhere(offset):
    assert verdict(after_the_cut(at=LIVE + 7 * DAY - 1, offset=offset)) is None
    assert verdict(after_the_cut(at=LIVE + 7 * DAY, offset=offset)).result == "healthy"


@pytest.mark.parametrize(
    "history",
    [
        {"restarts": None},
        {"cpu": None},
        {"memory": np.full(336, np.nan)},
        {"oom_kills_known": False},
        {"restarts": (LATER,), "unexplained_restarts": (LATER,)},
        {"unready_seconds": 2 * HOUR},
    ],
)
def test_missing_data_is_never_healthy(history):
    assert verdict(after_the_cut(at=LIVE + 7 * DAY, **history)).result == "inconclusive"


def test_pods_that_still_have_the_old_numbers_are_not_a_rollout():
    judged = after_the_cut(at=NOW + 8 * DAY)
    stuck = replace(judged.snapshots[0].workloads[0], pods=(Pod("api-0", None, LIVE, {"app": BEFORE}),))
    (note,) = reconcile(facts_of(stuck, at=judged.now, history=judged.history)).actions
    assert note.topic == "not-live"


def test_the_freed_total_counts_each_change_once_and_outlives_the_history():
    judged = after_the_cut(at=LIVE + 7 * DAY)
    note = reconcile(judged).actions[0]
    judged = replace(judged, history=judged.history.with_pull(replace(note.pull, marker=note.marker)))
    first = next_dashboard(judged, reconcile(judged), Dashboard())
    assert first.freed == note.marker.entries[0].verdict.freed != Freed()
    assert next_dashboard(judged, reconcile(judged), first) == first
    forgotten = replace(judged, history=History())
    assert next_dashboard(forgotten, reconcile(forgotten), first).freed == first.freed


def names(planned):
    return [each.proposal.workloads[0].name for each in reconcile(planned).actions if isinstance(each, Open)]


def test_a_rules_limit_holds_and_only_oom_fixes_pass_it():
    killed = container(history=usage(oom_kills=(OomKill(NOW - 60, "p", 2 << 30),)))
    fleet = [workload(name="a"), workload(name="b"), workload(name="c", namespace="other")]
    config = {"rules": [{"match": {"namespace": "shop"}, "max_open": 1}]}
    assert names(facts_of(*fleet, config=config)) == ["c", "a"]
    fleet += [workload(killed, name="k1"), workload(killed, name="k2")]
    assert names(facts_of(*fleet, config=config)) == ["k1", "k2", "c"]
    assert names(facts_of(*fleet, config={"pull_requests": {"max_open": 0, "max_per_run": 1}})) == ["k1"]


def test_a_large_group_goes_out_in_turns():
    planned = facts_of(*(workload(name=f"w{n}") for n in range(30)), config={"rules": [{"group": "namespace"}]})
    result = reconcile(planned)
    assert [len(each.proposal.workloads) for each in result.actions] == [25] and len(result.queued[0].workloads) == 5


def test_only_as_many_stale_pull_requests_close_as_the_queue_needs_and_activity_keeps_one_open():
    config, at = {"pull_requests": {"max_open": 3}}, NOW + 31 * DAY
    history = opened(facts_of(*(workload(name=name) for name in "abc")))
    first = history.own[0]
    history = history.with_pull(replace(first, updated_at=NOW + 20 * DAY))
    fleet = [workload(container(history=usage(at=at)), name=name) for name in "abcd"]
    actions = reconcile(facts_of(*fleet, at=at, history=history, config=config)).actions
    assert [each.marker.workloads[0].name for each in actions if isinstance(each, Close)] == ["b"]


@pytest.mark.parametrize(
    "changed",
    [
        {"history": usage(cpu=None)},
        {"history": usage(days=3)},
        {"history": usage(cpu=np.where(np.arange(4032) % 2, 0.1, np.nan))},
        {"annotations": {"podtailor/pause-until": "2030-01-01"}},
        {"annotations": {"podtailor/mode": "nonsense"}},
    ],
    ids=["no CPU", "short", "gaps", "paused", "bad annotation"],
)
def test_a_hold_for_missing_data_or_a_pause_never_closes(changed):
    history = opened(facts_of(workload()))
    subject = workload(container(history=changed.get("history")), annotations=changed.get("annotations", {}))
    assert reconcile(facts_of(subject, history=history)).actions == ()


def test_a_branch_with_a_persons_commits_is_not_reused():
    subject = workload()
    result = reconcile(facts_of(subject, history=History(branches={branch_name(subject.id): Branch("x", None)})))
    assert result.actions == () and result.waits[subject.id].hold.code == "branch-in-use"


def test_branch_names_are_a_stored_format():
    assert branch_name(WorkloadId("prod", "shop", "Deployment", "api.v2.lock")) == "podtailor/api-v2-lock-bd2c9813"


@pytest.mark.parametrize(("share", "opens"), [(0.76, False), (1.22, False), (0.6, True), (1.4, True)])
def test_after_a_verdict_a_marginal_change_waits_but_a_clear_one_does_not(share, opens):
    judged = after_the_cut(BURSTABLE, at=LIVE + 7 * DAY)
    note, at = reconcile(judged).actions[0], LIVE + 30 * DAY
    block = note.marker.entries[0].containers["app"].after.updated({Field.CPU_REQUEST: 1000})
    subject = workload(container(block, usage(cpu=f"{1000 * share:.0f}m", at=at)))
    history = judged.history.with_pull(replace(note.pull, marker=note.marker))
    assert (
        bool(names(facts_of(subject, at=at, history=history, config={"rules": [{"cpu": {"headroom": "0%"}}]}))) == opens
    )


def test_a_rollback_that_cannot_be_located_says_why():
    judged = after_the_cut(oom_kills=(OomKill(LIVE + 60, "p", None),))
    (api,), lost = judged.snapshots[0].workloads, Hold(Code.SOURCE_NOT_FOUND, QUOTED, text="No root renders it.")
    result = reconcile(facts_of(api, at=LATER, history=judged.history, locations={api.id: lost}))
    assert result.waits[api.id].hold == lost and "no rollback can be made: No root" in planned_steps(result)[-1].why


@pytest.mark.parametrize(("days", "opens"), [(60, False), (98, True)])
def test_memory_raised_for_a_kill_is_not_cut_as_soon_as_the_kill_leaves_the_window(days, opens):
    small = resources("120m", "2Gi", None, "2Gi")
    killed = workload(container(small, usage(oom_kills=(OomKill(NOW - 60, "p", small.memory_limit),))))
    (pull,) = opened(facts_of(killed), "merged").own
    entry = replace(pull.marker.entries[0], live_at=LIVE, verdict=Verdict("healthy", LIVE + 7 * DAY))
    history = History((replace(pull, marker=replace(pull.marker, entries=(entry,), said=("verdict",))),))
    at = NOW + days * DAY
    calm = workload(container(entry.containers["app"].after, usage(at=at)))
    assert bool(names(facts_of(calm, at=at, history=history))) == opens


@pytest.mark.parametrize(
    ("cfs", "result", "words"),
    [
        (lambda after: (CfsPeriods(LATER, 2999, 0, after.cpu_limit),), "inconclusive", "throttling unknown"),
        (lambda after: (CfsPeriods(LATER, 2999, 2999, after.cpu_limit),), "inconclusive", "Too few CPU periods of app"),
        (None, "inconclusive", "Too few CPU periods of app"),
        (lambda after: (CfsPeriods(LATER, 3000, 0, after.cpu_limit),), "healthy", "throttled in 0% of periods"),
    ],
    ids=["few and calm", "few and throttled", "not collected", "enough"],
)
def test_a_cut_cpu_limit_is_healthy_only_with_enough_periods(cfs, result, words):
    found = verdict(after_the_cut(at=LIVE + 7 * DAY, cfs=cfs))
    assert found.result == result and words in verdict_text(found)


def test_unknown_throttling_is_told_but_is_no_doubt_where_the_limit_stayed():
    few = (CfsPeriods(LATER, 100, 0, 4000),)
    found = verdict(after_the_cut(resources("2", "4Gi", "4", "6Gi"), at=LIVE + 7 * DAY, cfs=few))
    assert found.result == "healthy" and "throttling unknown" in verdict_text(found)


def test_an_open_cut_is_rebuilt_at_once_when_a_new_floor_lies_above_it():
    history = opened(facts_of(workload(container(BURSTABLE))))
    offered = history.own[0].marker.entries[0].after["app"].cpu_request
    config = {"rules": [{"cpu": {"min": f"{offered + 10}m"}}]}
    (action,) = reconcile(facts_of(workload(container(BURSTABLE)), history=history, config=config)).actions
    assert isinstance(action, Rebuild) and f"CPU request of {offered}m is no longer safe" in sentence(action.reason)
    assert action.marker.entries[0].after["app"].cpu_request >= offered + 10


@pytest.mark.parametrize(("share", "pushes"), [(0.9, False), (1.02, True)])
@pytest.mark.parametrize("field", [Field.MEMORY_REQUEST, Field.CPU_LIMIT])
def test_an_open_cut_may_use_up_its_headroom_but_not_pass_the_peak(field, share, pushes):
    before = resources("400m", "4Gi", "400m", "4Gi" if field == Field.CPU_LIMIT else "6Gi")
    history = opened(facts_of(workload(container(before, usage("200m", "900Mi")))))
    resize = history.own[0].marker.entries[0].containers["app"]
    assert field in resize.cuts
    peak = resize.after[field] * share
    grown = usage(f"{peak:.0f}m", "900Mi") if field.resource == "cpu" else usage("200m", f"{peak:.0f}")
    assert bool(reconcile(facts_of(workload(container(before, grown)), history=history)).actions) == pushes


def kinds(facts):
    return [type(action) for action in reconcile(facts).actions]


@pytest.mark.parametrize(
    "subject",
    [
        workload(container(BEFORE), vpas=(builders.vpa("100m", "300Mi", mode="Auto"),)),
        workload(container(BEFORE), hpa=Hpa("api", 2, 10, (UtilizationTarget("cpu", 7),))),
        workload(container(BEFORE, heap=Heap("JVM", 3 << 30))),
        workload(container(BEFORE, usage(restarts=(NOW - HOUR,), unexplained_restarts=(NOW - HOUR,)))),
        workload(container(BEFORE, usage(restarts=tuple(NOW - hours * HOUR for hours in range(1, 9))))),
        workload(container(BEFORE, usage(cpu=np.where(np.arange(4032) % 2, 1.5, np.nan)))),
    ],
    ids=["active VPA", "HPA", "heap", "unexplained restart", "crash loop", "more load, though with gaps"],
)
def test_a_known_danger_ends_an_approved_cut_at_once(subject):
    history = opened(facts_of(workload(container(BEFORE))))
    history = history.with_pull(replace(history.own[0], approved=True))
    assert kinds(facts_of(subject, history=history)) in ([Rebuild], [Close])


@pytest.mark.parametrize(("hours", "ends"), [(1, False), (25, True)])
@pytest.mark.parametrize("gap", ["unmeasured", "unready", "other numbers"])
def test_a_gap_with_a_known_start_is_waited_out_for_a_day(gap, hours, ends):
    at = NOW + 3 * DAY
    since, pod = at - hours * HOUR, Pod("api-0", None, NOW - DAY, {"app": BEFORE})
    pod = {
        "unmeasured": replace(pod, name="new", started=since),
        "unready": replace(pod, unready_since=since),
        "other numbers": replace(pod, started=since, resources={"app": BURSTABLE}),
    }[gap]
    history = opened(facts_of(workload(container(BEFORE))))
    today = facts_of(workload(container(BEFORE, usage(at=at)), pods=(pod,)), at=at, history=history)
    assert kinds(today) == ([Close] if ends else [])


def test_a_gap_with_no_known_start_is_timed_once_the_evidence_is_old():
    def run(history, day, **measured):
        at = NOW + day * DAY
        return reconcile(
            facts_of(workload(container(BEFORE, usage(at=at, **measured))), at=at, history=history)
        ).actions

    history = opened(facts_of(workload(container(BEFORE))))
    assert run(history, 13, cpu=None, memory=None) == ()
    (note,) = run(history, 14, cpu=None, memory=None)
    assert isinstance(note, Note) and not note.comments
    doubted = history.with_pull(note.pull.with_marker(note.marker))
    assert run(doubted, 14, cpu=None, memory=None) == ()
    assert isinstance(run(doubted, 15, cpu=None, memory=None)[0], Close)
    assert run(doubted, 15)[0].marker == history.own[0].marker


def test_edits_that_collide_share_a_pull_request_or_wait_and_a_cure_displaces_a_cut():
    first, second = workload(name="a"), workload(name="b")
    collisions = frozenset({frozenset({branch_name(first.id), branch_name(second.id)})})
    (shared,) = reconcile(replace(facts_of(first, second), collisions=collisions)).actions
    assert shared.proposal.workloads == (first.id, second.id)

    disruptive = replace(second, strategy="Recreate")
    (alone,) = reconcile(replace(facts_of(first, disruptive), collisions=collisions)).actions
    assert alone.proposal.workloads == (first.id,)

    history = opened(facts_of(first))
    result = reconcile(replace(facts_of(first, second, history=history), collisions=collisions))
    assert result.actions == () and result.waits[second.id].stage == "queued"

    killed = workload(container(history=usage(oom_kills=(OomKill(NOW - 60, "p", 2 << 30),))), name="b")
    assert kinds(replace(facts_of(first, killed, history=history), collisions=collisions)) == [Close, Open]


@pytest.mark.parametrize("state", ["open", "merged"])
def test_a_cure_whose_fix_is_in_review_or_rolling_out_is_not_held(state):
    killed = workload(container(history=usage(oom_kills=(OomKill(NOW - 60, "p", 2 << 30),))))
    history, unsynced = opened(facts_of(killed), state), {killed.id: Hold(Code.GIT_DIFFERS, QUOTED, text="Not synced.")}
    for facts in (facts_of(killed, history=history), facts_of(killed, history=history, locations=unsynced)):
        decisions = facts.decisions | overruled_decisions(facts, reconcile(facts))
        assert decisions[killed.id].held_cures == []
        assert next_dashboard(facts, reconcile(facts), Dashboard()).held_cures == ()
    alone = facts_of(killed, locations=unsynced)
    assert [cure.code for cure in next_dashboard(alone, reconcile(alone), Dashboard()).held_cures] == ["git-differs"]


@pytest.mark.parametrize(("since", "rolls_back"), [(LIVE, True), (LIVE + DAY, False)])
def test_pods_that_never_came_up_roll_back_and_those_that_fell_later_get_a_comment(since, rolls_back):
    judged = after_the_cut()
    (api,) = judged.snapshots[0].workloads
    down = replace(api, pods=(replace(api.pods[0], unready_since=since),))
    note, *rest = reconcile(facts_of(down, at=LATER, history=judged.history)).actions
    assert note.comments and bool(note.warnings) != rolls_back and bool(rest) == rolls_back


def test_a_crash_loop_from_before_the_merge_is_not_the_cuts():
    assert verdict(after_the_cut(restarts=tuple(range(NOW - DAY, LATER, HOUR)))) is None


def test_an_image_that_the_runtime_spells_differently_is_not_new():
    history = opened(facts_of(workload(container(BEFORE, image="app:stable@sha256:ab"))), "merged")
    (api,) = after_the_cut(image="app:stable@sha256:ab", restarts=CRASHES).snapshots[0].workloads
    found = verdict(facts_of(api, at=LATER, history=history))
    assert (found.result, found.confounders) == ("regressed", ())


def test_a_cut_ends_when_a_cluster_that_is_not_read_comes_to_share_the_value():
    subject = workload(container(BURSTABLE))
    elsewhere = frozenset({ContainerId(replace(subject.id, cluster="other"), "app")})
    shared = builders.location(subject, shared_with={("app", which): elsewhere for which in Field})
    assert kinds(facts_of(subject, history=opened(facts_of(subject)), locations={subject.id: shared})) == [Close]


def test_an_oom_fix_that_waits_behind_a_rollback_of_requests_is_a_held_cure():
    kill = OomKill(LIVE + 60, "p", BURSTABLE.memory_limit)
    judged = after_the_cut(BURSTABLE, restarts=(*CRASHES, kill.at), oom_kills=(kill,))
    result = reconcile(judged)
    assert list(result.actions[-1].proposal.resizes.values()) == [BURSTABLE]
    (cure,) = next_dashboard(judged, result, Dashboard()).held_cures
    assert "1 OOM kill" in sentence(cure.reason) and "once the rollback" in sentence(cure.reason)
