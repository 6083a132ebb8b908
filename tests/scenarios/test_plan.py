"""`plan`, `apply` and `explain` on the synthetic fleet, against its true answers."""

import re
from unittest.mock import ANY

import pytest

from bot.config.sections import PrometheusConfig
from bot.observe.metrics.store.prometheus import Prometheus
from tests.builders import millicores, size
from tests.lab import git


@pytest.fixture(scope="module")
def saved(fleet, podtailor, tmp_path_factory):
    path = tmp_path_factory.mktemp("plan") / "fleet.snapshot"
    podtailor("observe", *fleet.sources, f"--out={path}")
    return f"--from={path}"


@pytest.fixture(scope="module")
def plan(fleet, podtailor):
    return podtailor("plan", *fleet.options, "--format=json").json["workloads"]


@pytest.fixture(scope="module")
def rows(fleet, plan):
    found = {(w["namespace"], w["name"], c["name"]): (w, c) for w in plan for c in w["containers"]}
    return [(truth, *found[truth["namespace"], truth["workload"], truth["container"]]) for truth in fleet.truth]


@pytest.fixture
def clone(fleet, tmp_path):
    git(tmp_path, "clone", "--quiet", str(fleet.repo), "a clone")
    return tmp_path / "a clone"


def test_every_workload_is_listed_once_with_its_true_usage(fleet, plan, rows):
    assert sorted((w["namespace"], w["name"]) for w in plan) == sorted(
        {(t["namespace"], t["workload"]) for t in fleet.truth}
    )
    for truth, _, container in rows:
        assert container["usage"] == {
            "memory_peak_bytes": truth["memory_peak"],
            "memory_high_water_bytes": ANY,
            "oom_kills": truth["oom_count"],
            "restarts": ANY,
            "running": None,
            "cpu_p95_cores": pytest.approx(truth["cpu_p95"], rel=0.03),
            "throttled_ratio": pytest.approx(truth["throttle_ratio"], abs=0.01),
        }


def test_each_kind_of_workload_gets_its_due(rows):
    for truth, workload, container in rows:
        old, new = container["current"], container["proposed"]
        match truth["scenario"]:
            case "overprovisioned":
                assert millicores(new["requests"]["cpu"]) < millicores(old["requests"]["cpu"])
                assert size(new["requests"]["memory"]) < size(old["requests"]["memory"])
            case "oom-loop":
                assert size(new["limits"]["memory"]) >= 1.5 * size(old["limits"]["memory"])
            case "throttled":
                assert millicores(new["limits"]["cpu"]) > millicores(old["limits"]["cpu"])
            case "young":
                assert (workload["outcome"], workload["code"], new) == ("held", "short-history", None)
            case "memory-leak":
                assert "memory-leak" in [each["code"] for each in container["holds"]]
            case "weekly-spike":
                assert millicores(container["recommended"]["requests"]["cpu"]) > 1500 * truth["cpu_p95"]
        for block in filter(None, (new, container["recommended"])):
            assert min(size(side["memory"]) for side in block.values()) >= truth["memory_peak"]


def test_every_proposed_pod_is_admitted(fleet, plan):
    proposed = [each for each in plan if each["outcome"] == "proposed"]
    assert len(proposed) > 30
    for workload in proposed:
        members = [
            {"name": c["name"], "image": "app", "resources": c["proposed"] or c["current"]}
            for c in workload["containers"]
        ]
        assert fleet.cluster.pod_refusal(workload["namespace"], {"containers": members}) is None


def test_apply_changes_only_quantities_and_then_waits_for_the_cluster(plan, saved, clone, podtailor):
    assert podtailor("apply", f"--repo={clone}", saved, "--format=json").json["workloads"] == plan
    proposed = [each for each in plan if each["outcome"] == "proposed"]
    assert git(clone, "diff", "--name-only").split() == sorted(each["files"][0] for each in proposed)
    lines = [line for line in git(clone, "diff", "-U0").splitlines() if line[:2] in ("+ ", "- ")]
    assert {line[1:].split()[0] for line in lines} == {"cpu:", "memory:"}
    again = podtailor("apply", f"--repo={clone}", saved)
    assert f"{len(proposed)}  git-differs" in again.stdout
    assert "Nothing was written" in again.stdout


def test_an_unparsable_file_blocks_only_its_own_workload(plan, saved, clone, podtailor):
    victim = next(each for each in plan if each["outcome"] == "proposed")
    with (clone / victim["files"][0]).open("a") as file:
        file.write("broken: [\n")
    result = podtailor("plan", f"--repo={clone}", saved, "--format=json")
    assert [(each["name"], each["outcome"]) for each in result.json["workloads"] if each not in plan] == [
        (victim["name"], "held")
    ]
    assert result.stderr.count(victim["files"][0]) == 1


def test_the_config_and_annotations_in_git_opt_in(plan, saved, clone, podtailor):
    first, *_, last = (each for each in plan if each["outcome"] == "proposed")
    (clone / ".github").mkdir()
    rules = [{"match": {key: first[key] for key in ("namespace", "name")}, "mode": "propose"}]
    (clone / ".github/podtailor.yaml").write_text(f"default_mode: ignore\nrules: {rules}\n")
    manifest = clone / last["files"][0]
    manifest.write_text(
        manifest.read_text().replace("metadata:\n", "metadata:\n  annotations: {podtailor/mode: propose}\n", 1)
    )
    result = podtailor("plan", f"--repo={clone}", saved, "--format=json")
    assert [each for each in result.json["workloads"] if each["outcome"] != "ignored"] == [first, last]


def test_a_broken_config_gives_one_message(saved, clone, podtailor):
    (clone / "bad.yaml").write_text("version: 1\nrules:\n  - mtach: {name: api}\n")
    result = podtailor("plan", f"--repo={clone}", "--config=bad.yaml", saved, cwd=clone, code=2)
    assert (result.stdout, result.stderr) == (
        "",
        "Error: bad.yaml:3: unknown key `rules[0].mtach`. Did you mean `match`?\n",
    )


def test_the_job_summary_and_the_diff(saved, clone, podtailor, tmp_path):
    summary = tmp_path / "summary.md"
    result = podtailor("plan", f"--repo={clone}", saved, "--diff", env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert "+++ b/apps/" in result.stdout
    assert summary.read_text().count("\n| open |") == 5
    assert git(clone, "status", "--porcelain") == ""


def test_explain_suggests_a_name(plan, saved, clone, podtailor):
    name = f"{plan[0]['namespace']}/{plan[0]['name']}"
    assert f"Did you mean {name}?" in podtailor("explain", name + "x", f"--repo={clone}", saved, code=2).stderr


def test_the_queries_that_a_reviewer_may_paste_give_the_figures_shown(fleet, rows, saved, clone, podtailor):
    prometheus = Prometheus(PrometheusConfig(url=fleet.store.url), lambda: None)
    for _, workload, container in {workload["kind"]: (None, workload, each) for _, workload, each in rows}.values():
        text = podtailor("explain", f"{workload['namespace']}/{workload['name']}", f"--repo={clone}", saved).stdout
        cpu, memory = (
            prometheus.instant(query, 0)[0].samples.values[0]
            for query in re.findall(rf"(?m)^# \S+ {container['name']}: .*\n(.*)", text)
        )
        assert cpu == pytest.approx(container["usage"]["cpu_p95_cores"], rel=0.03)
        assert memory * 2**20 == container["usage"]["memory_peak_bytes"]
