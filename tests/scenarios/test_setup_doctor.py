import itertools

import pytest

from tests.lab import HOUR, Container, Pod, Timeline, commit_files, labelled, resource
from tests.lab.processes import program
from tests.setup.story import scope, seeded, start_oversized


@pytest.fixture(scope="module")
def story(new_scenario):
    scenario = new_scenario()
    return scenario, start_oversized(scenario)


def complaints(result):
    """The details of what is not ok, by status and subject."""
    found = {}
    for check in (each for each in result.json["checks"] if each["status"] != "ok"):
        key = f"{check['status']} {check['subject']}"
        found[key] = found.get(key, "") + check["detail"]
    return found


def failures(result):
    return {key.removeprefix("fail "): text for key, text in complaints(result).items() if key.startswith("fail")}


def test_a_new_user_reaches_a_first_pull_request(story, site, podtailor):
    scenario, lab = story
    shell = {"cwd": seeded(site, scenario).checkout, "env": site.environment | {"KUBECONFIG": lab.cluster.kubeconfig}}
    podtailor("init", f"--prometheus={lab.store.url}", "--action=acme/podtailor@v1", **shell)
    checked = podtailor("doctor", *scope(lab), **shell).stdout
    assert "14 of the 14 days" in checked and "1 of 1 live workload found" in checked
    assert checked.endswith("Ready. Next: podtailor plan\n")
    assert (site.branches(), site.pulls(), site.issues()) == ({}, [], [])
    assert "1 to open" in podtailor("plan", *scope(lab), **shell).stdout
    podtailor("run", *scope(lab), **shell)
    assert [f"{scenario.namespace}/api" in pull["title"] for pull in site.pulls()] == [True]
    assert "Busiest pod, 14 days" in site.pulls()[0]["body"]  # only the config that is not yet pushed names Prometheus


def test_a_token_that_is_wrong_or_may_only_read(story, new_site, podtailor):
    scenario, lab = story
    site = seeded(new_site("gitea"), scenario)
    site.call("PUT", "/collaborators/bot", {"permission": "read"})
    command = ("doctor", *lab.sources, f"--repo={site.checkout}", "--format=json")
    assert failures(podtailor(*command, env=site.environment, code=1)).keys() == {"push"}
    assert "401" in failures(podtailor(*command, env=site.environment | {"GITHUB_TOKEN": "typo"}, code=1))["token"]


def test_each_gap_in_the_metrics_and_the_repository_is_named(scenario, podtailor):
    scenario.timeline = Timeline(days=3)
    scenario.add("elsewhere", path=None, restarts=[scenario.end - 600])
    absent = ["container_memory_rss", "container_cpu_cfs_periods", "kube_pod_container_status_last_terminated_reason"]
    lab = start_oversized(scenario, without=absent)
    found = complaints(podtailor("doctor", *lab.options, "--format=json"))
    assert found.keys() == {"warn metric", "warn stack", "warn history", "warn VPA", "warn located", "warn token"}
    assert all(name in found["warn metric"] for name in absent) and found["warn metric"].count("Scrape") == 3
    assert found["warn history"].startswith("3 of the 14 days")
    assert f"source-not-found ({scenario.namespace}/elsewhere)" in found["warn located"]


def test_the_series_of_a_job_that_ran_hours_ago_are_found_or_missed(scenario, podtailor):
    scenario.timeline = Timeline(days=1)
    began = scenario.end - 6 * HOUR
    scenario.add("backup", kind="CronJob", pods=[Pod(began, began + HOUR, [Container()], began)])
    lab = start_oversized(scenario, without=["kube_pod_container_status_terminated_reason"])
    result = podtailor("doctor", *lab.options, "--format=json")
    assert "status_terminated_reason" in complaints(result)["warn metric"]
    assert any(check["detail"].startswith("kube_job_owner: 1 series") for check in result.json["checks"])


def test_a_store_of_two_clusters_does_not_hide_the_other_checks(story, prometheus, podtailor):
    scenario, lab = story
    both = itertools.chain(*(labelled(scenario.history(), {"cluster": name}) for name in ("eu", "us")))
    shared = prometheus(scenario.timeline, both)
    result = podtailor("doctor", *lab.options, f"--prometheus={shared.url}", "--format=json", code=1)
    assert failures(result).keys() == {"Prometheus"}
    assert "eu, us" in failures(result)["Prometheus"] and "1 of 1 live workload found" in result.stdout


def test_missing_rights_and_refused_credentials(story, podtailor, tmp_path):
    scenario, lab = story
    metadata = {"name": "nobody", "namespace": scenario.namespace}
    lab.cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    for token, subject, words in (
        (lab.cluster.service_account_token(scenario.namespace, "nobody"), "rights", "deployments"),
        ("expired", "cluster", "401"),
    ):
        kubeconfig = lab.cluster.write_kubeconfig(tmp_path / "kubeconfig", token)
        result = podtailor("doctor", *lab.options, f"--kubeconfig={kubeconfig}", "--format=json", code=1)
        assert words in failures(result)[subject]
        assert token not in result.stdout


def test_a_missing_renderer_fails_and_a_prometheus_is_suggested(story, podtailor, tmp_path):
    scenario, lab = story
    lab.cluster.create(resource("v1", "Service", scenario.namespace, "prometheus", {"ports": [{"port": 9090}]}))
    (tmp_path / "git").symlink_to(program("git"))
    repo = commit_files(tmp_path / "repo", {"base/kustomization.yaml": "resources: []"})
    options = (f"--repo={repo}", f"--kubeconfig={lab.cluster.kubeconfig}", *scope(lab), "--format=json")
    found = complaints(podtailor("doctor", *options, env={"PATH": tmp_path}, code=1))
    assert "base/kustomization.yaml" in found["fail kustomize"]
    assert "warn helm" in found and "fail located" in found
    assert f"service://{scenario.namespace}/prometheus:9090" in found["warn Prometheus"]
