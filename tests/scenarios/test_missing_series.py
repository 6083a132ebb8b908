"""Less data never makes podtailor bolder: no limit that the full data keeps or raises is cut.

One real Prometheus holds a synthetic fleet many times over, each copy under its own `cluster` label and with its own
gap: a metric, a label, or what a monitoring stack drops by default.
"""

import functools
import re
from dataclasses import replace

import pytest

from bot.commands.planning import context_of, plan_on
from bot.config.options import Options
from bot.config.sections import Config
from bot.model.progress import no_progress
from bot.model.resources import Field
from bot.pipeline import Needs
from bot.present.pull_request.text import body
from bot.workspace import Workspace, working_tree
from tests.lab import DAY, END, HOUR, MIB, MINUTE, Container, Pod, Timeline, Workload, labelled, stacks
from tests.lab.metrics import HIGH_WATER, OOM_EVENTS, WAITING, workload_series

TIMELINE = Timeline(days=8, scrape=5 * MINUTE)
LIMITS = (Field.CPU_LIMIT, Field.MEMORY_LIMIT)
ROLLOUT, KILL = END - 2 * DAY, END - 3 * DAY - 7 * HOUR
CALM = {"calm", "calm-job", "calm-sidecar"}
CPU_BOUND = {"throttled", "throttled-in-deleted-pod", "starved"}
# Only these series show what is wrong with these workloads, and many clusters lack them.
SHOWN_ONLY_BY = {"spiking": HIGH_WATER, "child-killed": OOM_EVENTS, "starved": WAITING}
NOT_SEEN = {HIGH_WATER: "high-water mark", OOM_EVENTS: "OOM events", WAITING: "pressure"}


def oversized(**story):
    """By its use alone, each of its numbers should fall. A limit that equals its request falls with it."""
    amounts = {"cpu": "2", "memory": "1Gi"}
    return Container(**{"requests": amounts, "limits": amounts, "cpu": 0.05, "memory": 200 * MIB} | story)


def fleet(namespace):
    def service(name, old=None, new=None, kind="Deployment", beside=()):
        """`old` ran in a pod that is gone, and `new` runs now."""
        old, new = ([*beside, container or oversized()] for container in (old, new))
        pods = [Pod(None, ROLLOUT, old), Pod(ROLLOUT, None, new, revision=1)]
        return Workload(name, namespace, new, kind, replicas=1, pods=pods)

    def steady(name, container, beside=()):
        return Workload(name, namespace, [*beside, container], replicas=1)

    def cron_job(name, once):
        starts = [TIMELINE.start + hours * HOUR for hours in (1, 36, 72, 108, 144, 186)]
        pods = [Pod(start, start + HOUR, revision=start) for start in starts]
        pods[3].containers = [once]
        return Workload(name, namespace, [oversized()], "CronJob", pods=pods)

    killed = oversized(oom_kills=[KILL])
    app, sidecar = Container("main"), oversized(role="sidecar")
    crashes = range(END - 2 * DAY, END, 6 * HOUR)
    workloads = [
        service("calm"),
        cron_job("calm-job", oversized()),
        steady("calm-sidecar", sidecar, beside=[app]),
        steady("killed", killed),
        steady("killed-then-crashed", replace(killed, restarts=[KILL + DAY])),
        steady("killed-without-reason", replace(killed, lost_reasons=[KILL])),
        service("killed-in-deleted-pod", old=killed),
        service("killed-in-replaced-pod", old=killed, kind="StatefulSet"),
        service("killed-sidecar", old=replace(killed, role="sidecar"), new=sidecar, beside=[app]),
        cron_job("killed-job", oversized(exit_reason="OOMKilled")),
        steady("child-killed", oversized(child_kills=[KILL])),
        steady("leaking", oversized(memory=lambda times: (100 + (times - TIMELINE.start) / DAY * 50) * MIB)),
        steady(
            "leaking-between-restarts",
            oversized(
                memory=lambda times: (100 + (times - TIMELINE.start) % (3 * DAY) / DAY * 120) * MIB,
                restarts=[TIMELINE.start + 3 * DAY, TIMELINE.start + 6 * DAY],
            ),
        ),
        steady("throttled", oversized(throttled=0.4)),
        service("throttled-in-deleted-pod", old=oversized(throttled=0.4)),
        steady("starved", oversized(waiting=0.5)),
        steady("spiking", oversized(spikes=lambda times: (times == KILL) * 950 * MIB)),
        service("peaked-in-deleted-pod", old=oversized(memory=lambda times: (200 + (times == KILL) * 750) * MIB)),
        steady("crashing", oversized(restarts=crashes)),
        steady("seldom-ready", oversized(ready=lambda times: times > END - 6 * HOUR)),
    ]
    return [workload.settle(TIMELINE) for workload in workloads]


def history(workloads):
    return [series for workload in workloads for series in workload_series(workload, TIMELINE)]


def without_metrics(series, *names):
    return [one for one in series if one.name not in names]


def gaps():
    """By name, a function that takes something from the full history."""
    series = history(fleet("any"))
    metrics = sorted({one.name for one in series})
    labels = sorted({label for one in series for label in one.labels})
    return {
        "full": list,
        **{name: lambda series, name=name: without_metrics(series, name) for name in metrics},
        **{f"label-{name}": lambda series, name=name: stacks.without_labels(series, name) for name in labels},
        "extras": lambda series: without_metrics(series, *NOT_SEEN),
        **{f"stack-{name}": stack for name, stack in stacks.STACKS.items()},
    }


GAPS = gaps()


@pytest.fixture(scope="module")
def story(new_scenario):
    """The lab, and the metrics that each copy has."""
    scenario = new_scenario()
    scenario.timeline, scenario.workloads = TIMELINE, fleet(scenario.namespace)
    full = history(scenario.workloads)
    copies = {name: gap(full) for name, gap in GAPS.items()}
    scenario.create()
    everything = (series for name, copy in copies.items() for series in labelled(copy, {"cluster": name}))
    alike_together = sorted(everything, key=lambda series: id(series.values))  # so that each is encoded once
    scenario.store = scenario.start_store(TIMELINE, alike_together)
    scenario.commit()
    return scenario, {name: {series.name for series in copy} for name, copy in copies.items()}


@pytest.fixture(scope="module")
def plan_with(story):
    lab, _ = story
    where = {"repo": lab.repo, "kubeconfig": lab.cluster.kubeconfig, "namespaces": (lab.namespace,)}
    options = Options(**where, prometheus=lab.store.url, at=END)

    @functools.cache
    def plan(gap, prove=False):
        config = Config.model_validate({"clusters": {"lab": {"prometheus": {"selector": {"cluster": gap}}}}})
        return plan_on(Workspace(working_tree(options), config), options, no_progress, Needs(proofs=prove))

    return plan


def cut_limits(plan):
    """(workload, field) of each limit that would fall."""
    return {
        (workload.name, field)
        for workload, decision in plan.decisions.items()
        for container in decision.containers
        for field in container.current.cuts_to(container.after)
        if field in LIMITS
    }


def test_the_full_data_cuts_the_calm_and_spares_the_troubled(plan_with):
    plan = plan_with("full")
    cuts, names = cut_limits(plan), {workload.name for workload in plan.decisions}
    assert {name for name, field in cuts if field == Field.MEMORY_LIMIT} == CALM | CPU_BOUND
    assert names - {name for name, field in cuts if field == Field.CPU_LIMIT} >= CPU_BOUND | {"crashing"}
    assert ("calm", Field.CPU_LIMIT) in cuts


@pytest.mark.parametrize("gap", [name for name in GAPS if name != "full"])
def test_no_limit_that_the_full_data_keeps_is_cut(story, plan_with, gap):
    _, metrics = story
    excused = {name for name, metric in SHOWN_ONLY_BY.items() if metric not in metrics[gap]}
    bolder = cut_limits(plan_with(gap)) - cut_limits(plan_with("full"))
    assert sorted(f"{name}: {field.label}" for name, field in bolder if name not in excused) == []


@pytest.mark.parametrize("gap", [*NOT_SEEN, "extras", "stack-victoria_metrics", "stack-openshift"])
def test_what_many_clusters_lack_blocks_nothing(plan_with, gap):
    assert cut_limits(plan_with(gap)) >= {cut for cut in cut_limits(plan_with("full")) if cut[0] in CALM}


@pytest.mark.parametrize("gap", ["stack-grafana", "stack-azure"])
def test_an_allow_list_holds_only_what_rests_on_it(plan_with, gap):
    assert cut_limits(plan_with(gap)) >= {("calm", field) for field in LIMITS}


@pytest.mark.parametrize("gap", ["full", *NOT_SEEN])
def test_the_pull_request_names_what_was_not_seen(plan_with, gap):
    plan = plan_with(gap, prove=True)
    (calm,) = (workload for workload in plan.decisions if workload.name == "calm")
    text = body([plan.decisions[calm]], plan.changes[calm,], context_of(plan, calm.cluster))
    (line,) = re.findall(r"Not seen:.*", text)
    assert {metric for metric, words in NOT_SEEN.items() if words in line} == {gap} - {"full"}
