"""The queries of a pull request give its figures, on a real Prometheus."""

import pytest

from bot.observe.metrics.spot_checks import spot_checks
from tests.lab import DAY, END, HOUR, MIB, MINUTE, Container, Pod
from tests.observe.reading import observe, p95, peak, throttled_ratio, workload

LONG = "a-nightly-import-with-a-name-that-is-long-enough-52"
LIMITS = {"cpu": "1", "memory": "512Mi"}


@pytest.fixture(scope="module")
def lab(new_scenario):
    scenario = new_scenario(days=2)
    scenario.add("api", limits=LIMITS, cpu=0.4, memory=300 * MIB, throttled=0.3, oom_kills=(END - DAY, END - HOUR))
    scenario.add("api-gateway", limits=LIMITS, cpu=0.9, memory=400 * MIB, throttled=0.9)
    starts = range(END - 2 * DAY + HOUR, END - HOUR, 6 * HOUR)
    pods = [Pod(start, start + 30 * MINUTE, [Container(memory=200 * MIB)], start) for start in starts]
    scenario.add(LONG, kind="CronJob", pods=pods)
    return scenario.start()


def answers(lab, name):
    snapshot = observe(lab)
    subject = workload(snapshot, name)
    queries = spot_checks(subject, subject.containers[0], snapshot)
    rows = {figure.split()[0]: lab.store.query(query, END + DAY) for figure, query in queries.items()}
    return subject.containers[0].usage, queries, {key: [float(row["value"][1]) for row in rows[key]] for key in rows}


def test_each_gives_the_figure_of_its_own_workload(lab):
    usage, _, found = answers(lab, "api")
    assert found["CPU"] == pytest.approx([p95(usage)], rel=0.03)
    assert found["Memory"] == pytest.approx([peak(usage) / MIB])
    assert found["Share"] == pytest.approx([throttled_ratio(usage)], abs=0.01)
    assert sum(found["Restarts"]) == len(usage.oom_kills) > 0


def test_runs_whose_names_are_cut_short_share_one_pattern(lab):
    usage, queries, found = answers(lab, LONG)
    assert found.keys() == {"CPU", "Memory"}
    assert found["Memory"] == pytest.approx([peak(usage) / MIB])
    assert all(query.count("|") <= 1 for query in queries.values())
