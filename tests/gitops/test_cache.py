"""The cache changes no answer, holds no secret, and spares the renders of what has not changed."""

import base64
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bot.git import Git
from bot.gitops.cache import store
from bot.gitops.locate.question import with_traces
from bot.gitops.repository import Repository, outcome_of
from bot.model.cluster.snapshot import Snapshot
from bot.model.reasons import Code, Hold
from tests.builders import resources
from tests.gitops.trees import (
    FROM_VALUES,
    ORIGIN,
    application,
    chart,
    deployment,
    dump,
    flux_kustomization,
    helm_release,
    live,
    overlays,
    wanted,
)

NAMES = ("api", "web", "jobs")
SECRET = "hunter2-planted"
BLOCK = {"requests": {"cpu": "500m", "memory": "1Gi"}}
CHILD = (
    deployment("{{ .Release.Name }}", FROM_VALUES)
    + """          env: [{name: PASSWORD, value: {{ .Values.password }}}]
          args: [--token={{ .Values.password }}]
          envFrom: [{configMapRef: {name: {{ .Release.Name }}}}]
---
kind: Secret
metadata: {name: {{ .Release.Name }}, annotations: {note: {{ .Values.password }}}}
data: {password: {{ .Values.password | b64enc }}}
---
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  JAVA_OPTS: {{ .Values.java }} -Dpassword={{ .Values.password }}
  users: "name: {{ .Values.password }}"
"""
)


def app_of_apps(**changed):
    parameters = [{"name": "token", "value": SECRET}]
    child = application("NAME", "chart", helm={"valuesObject": "VALUES", "parameters": parameters})
    template = child.replace("NAME", "{{ .name }}").replace("VALUES", "{{ toJson .values }}")
    values = {"password": SECRET, "java": "-Xmx256m"}
    apps = [{"name": name, "values": values | {"resources": BLOCK} | changed.get(name, {})} for name in NAMES]
    text = "apps:\n" + "".join(dump([app]) for app in apps)
    return chart(template=CHILD) | chart("parent", text, "{{ range .Values.apps }}\n---\n" + template + "{{ end }}")


def flux_releases():
    patch = dump([{"op": "add", "path": "/spec/values/token", "value": SECRET}])
    patches = [{"patch": patch, "target": {"kind": "HelmRelease"}}]
    files = {
        "cluster/apps.yaml": flux_kustomization("./apps", patches=patches, postBuild={"substitute": {"A": SECRET}})
    }
    values = {"password": "${A}", "java": "-Xmx256m", "resources": BLOCK}
    releases = {f"apps/{name}.yaml": helm_release(name, values=values) for name in NAMES}
    return files | releases | chart(template=CHILD)


def plan(repo, cpu="120m"):
    """What a plan takes from the repository: each location, and whether each edit would pass."""
    with Repository(repo.folder, origin=ORIGIN, branch="main", offline=True) as repository:
        located = repository.locate([Snapshot("prod", 0, 0, tuple(map(live, NAMES)), {})])
        items = [wanted(live(name), resources(cpu, "1Gi")) for name in NAMES]
        outcomes = [repository.recall(located, item) or outcome_of(*repository.edit(located, [item])) for item in items]
        return {workload.name: location for workload, location in located.locations.items()}, outcomes


def cold(repo, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
        return plan(repo)


def entries():
    return sorted(Path(os.environ["XDG_CACHE_HOME"], "podtailor", "renders").iterdir())


@pytest.mark.parametrize("files", [app_of_apps(), flux_releases()], ids=["argo", "flux"])
def test_a_second_run_renders_and_writes_nothing_and_no_secret_is_kept(repo, renders, files):
    first = plan(repo.write(files))
    assert first[0]["api"].ceilings["app"][0].heap.size == 256 << 20
    assert all(outcome.files for outcome in first[1])
    kept = {file: file.read_bytes() for file in entries()}
    renders.clear()
    assert plan(repo, cpu="130m") == first
    assert renders == []
    assert {file: file.read_bytes() for file in entries()} == kept
    for text in (SECRET.encode(), base64.b64encode(SECRET.encode()), b"-Xmx256m"):
        assert text not in b"".join(kept.values())


def test_a_setting_of_one_child_renders_no_sibling(repo, renders, monkeypatch, tmp_path):
    plan(repo.write(app_of_apps()))
    renders.clear()
    warm = plan(repo.write(app_of_apps(web={"java": "-Xmx512m"})))
    assert sorted(renders) == ["chart"] * 3 + ["parent"] * 3  # each is rendered, traced and proved
    assert warm[0]["web"].ceilings["app"][0].heap.size == 512 << 20
    assert warm == cold(repo, monkeypatch, tmp_path)


def test_an_outcome_does_not_outlive_a_change_of_its_render(repo):
    guard = '{{ if and .Values.strict (ne .Values.resources.requests.cpu "500m") }}{{ fail "no" }}{{ end }}\n'
    for is_strict in (False, True, False):
        _, outcomes = plan(repo.write(app_of_apps(web={"strict": is_strict}), {"chart/templates/guard.yaml": guard}))
        assert isinstance(outcomes[1], Hold) == is_strict


CHANGES = {
    "number": app_of_apps(web={"resources": {"requests": {"cpu": "1"}}}),
    "falls-back": app_of_apps(web={"resources": {}}),
    "template": {"chart/templates/all.yaml": deployment("{{ .Release.Name }}")},
    "generated": {"parent/values.yaml": "# Do not edit.\n" + app_of_apps()["parent/values.yaml"]},
    "helmignore": {"chart/.helmignore": "all.yaml\n"},
    "override-file": {"chart/.argocd-source-api.yaml": dump({"helm": {"releaseName": "other"}})},
    "new-reader": {"other.yaml": application("other", "parent", namespace="elsewhere")},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_that_matters_gives_the_cold_answer(repo, monkeypatch, tmp_path, change):
    plan(repo.write(app_of_apps()))
    assert plan(repo.write(change)) == cold(repo, monkeypatch, tmp_path)


def test_a_file_that_a_template_reads_is_an_input(repo):
    template = deployment("{{ .Release.Name }}", '{{- .Files.Get "sizes-values.yaml" | nindent 12 }}')
    repo.write(
        chart(template=template), {"api.yaml": application("api", "chart"), "chart/sizes-values.yaml": dump(BLOCK)}
    )
    assert plan(repo)[0]["api"].containers == {"app"}
    assert plan(repo.write({"chart/sizes-values.yaml": "requests: {cpu: 1}"}))[0]["api"].code == Code.GIT_DIFFERS


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("damage", ["cut", "swapped", "folder"])
def test_a_damaged_cache_only_costs_time(repo, damage):
    first = plan(repo.write(overlays(staging="namePrefix: staging-\n")))
    contents = [file.read_bytes() for file in entries()]
    for file, other in zip(entries(), [*contents[1:], contents[0]], strict=True):
        file.unlink()
        file.mkdir() if damage == "folder" else file.write_bytes(other if damage == "swapped" else other[:-9])
    assert plan(repo) == first


def test_a_cache_that_cannot_be_written_only_costs_time(repo, monkeypatch, tmp_path):
    first = plan(repo.write(overlays(staging="namePrefix: staging-\n")))
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert plan(repo) == first


def test_a_foreign_entry_runs_no_code(repo, tmp_path):
    kept = store.Store(is_kept=True)
    kept.entry("key").put("fact", Runs(tmp_path / "ran"))
    kept.save()
    assert store.Store(is_kept=True).entry("key").facts == {}
    assert not (tmp_path / "ran").exists()
    pickle.loads(entries()[0].read_bytes()[32:])
    assert (tmp_path / "ran").exists()


def test_runs_at_once_leave_whole_entries_within_the_bound(repo, monkeypatch):
    monkeypatch.setattr(store, "MAX_CACHE_BYTES", 20 * 4096)

    def run(number):
        kept = store.Store(is_kept=True)
        for key in map(str, range(40)):
            assert set(kept.entry(key).facts.get("fact", [key])) == {key}
            kept.entry(key).put("fact", [key] * (number + 1))
        kept.save()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(8)))
    run(8)
    assert len(entries()) == 20


def test_another_version_of_helm_renders_again(repo, renders, monkeypatch):
    plan(repo.write(app_of_apps()))
    count = len(renders)
    monkeypatch.setattr("bot.gitops.render.sandbox.Sandbox._version", lambda _, tool: "v99")
    plan(repo)
    assert len(renders) == 2 * count


@pytest.mark.parametrize("is_hard_coded", [False, True])
def test_a_question_traces_only_the_roots_that_may_share_a_value(repo, is_hard_coded):
    repo.write(app_of_apps(), CHANGES["template"] if is_hard_coded else {})
    with Repository(repo.folder, origin=ORIGIN, branch="main", offline=True) as repository:
        matched = repository.match([Snapshot("prod", 0, 0, tuple(map(live, NAMES)), {})])
        narrow = with_traces(matched, [live().id])
        assert {workload.name for workload in narrow.traced} == (set(NAMES) if is_hard_coded else {"api"})
        assert narrow.locations[live().id] == with_traces(matched).locations[live().id]


def test_an_export_of_the_tree_shares_the_cache_of_its_checkout(repo, renders):
    first = plan(repo.write(app_of_apps(), {"chart-notes/a.yaml": "a: 1\n"}))
    Git(repo.folder).run("init", "--quiet")  # Git lists files in another order than a walk does
    renders.clear()
    assert plan(repo) == first
    assert renders == []
