"""`podtailor set`, as a user runs it."""

import json
import re
from pathlib import Path

import pytest

from bot.model.reasons import Code
from bot.present.remedies import REMEDIES
from tests.gitops.trees import BLOCK, FROM_VALUES, Repo, chart, deployment, helm_release, read_tree

CHANGE = {"root": "a.yaml", "kind": "Deployment", "namespace": None, "name": "api", "container": "app"}
CPU = {"resources": {"requests": {"cpu": "120m"}}}


def test_one_change_needs_no_more_than_a_name_and_a_number(repo, podtailor):
    repo.write({"apps/a b.yaml": deployment(block=f"{BLOCK}\nlimits:\n  cpu: 1")})
    arguments = ("set", "deployment/api", "--requests", "cpu=120m", "--limits", "cpu=none,memory=2Gi")
    done = podtailor(*arguments, cwd=repo.folder, env={"LANG": "C", "TZ": "Asia/Kathmandu"})
    assert done.stdout == "edited    deployment/api: written to apps/a b.yaml\n"
    block = BLOCK.replace("500m", "120m") + "\nlimits:\n  memory: 2Gi"
    assert read_tree(repo.folder) == {"apps/a b.yaml": deployment(block=block)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_change_of_a_file_has_its_result_in_order(repo, podtailor, tmp_path, encoding):
    repo.write({"a.yaml": deployment(), "b.yaml": deployment("web")})
    changes = [
        CHANGE | CPU,
        CHANGE | CPU | {"name": "apo"},
        CHANGE | {"root": "b.yaml", "name": "web", "resources": {"requests": {"cpu": 0.5}}},
        CHANGE | {"resources": {"requests": {"memory": "2Gi"}}},
    ]
    (tmp_path / "changes.json").write_text(json.dumps(changes, indent=1), encoding, newline="\r\n")
    done = podtailor("set", "--repo", repo.folder, "--changes", tmp_path / "changes.json", "--format=json", code=1)
    results = done.json["results"]
    assert [(each["status"], each["code"], each["files"]) for each in results] == [
        ("edited", None, ["a.yaml"]),
        ("refused", "source-not-found", []),
        ("unchanged", None, []),
        ("edited", None, ["a.yaml"]),
    ]
    assert results[1]["reason"] == "a.yaml has no Deployment/apo; did you mean api?"
    assert read_tree(repo.folder)["a.yaml"] == deployment().replace("500m", "120m").replace("1Gi", "2Gi")


def test_a_shared_value_needs_the_flag_and_names_the_others(repo, podtailor):
    repo.write(chart(template=deployment(app=FROM_VALUES, proxy=FROM_VALUES)))
    arguments = ("set", "Deployment/api", "-c", "app", "--requests", "cpu=120m", "--repo", repo.folder)
    assert "pass --shared" in podtailor(*arguments, code=1).stdout
    (result,) = podtailor(*arguments, "--shared", "--format=json").json["results"]
    assert result["also_changes"] == [{"kind": "Deployment", "name": "api", "container": "proxy"}]


def test_containers_that_share_a_value_may_be_given_the_same_number_but_not_two(repo):
    repo.write(chart(template=deployment(app=FROM_VALUES, proxy=FROM_VALUES)))
    app = CHANGE | CPU | {"root": "chart"}
    apart = repo.set_all([app, app | {"container": "proxy", "resources": {"requests": {"cpu": "1"}}}], shared=True)
    assert ([each.status for each in apart.results], apart.changed) == (["refused"] * 2, {})
    assert [each.status for each in repo.set_all([app, app | {"container": "proxy"}]).results] == ["edited"] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1 is not valid JSON"),
        ("[" * 100_000, "usual depth"),
        (json.dumps(CHANGE), "must hold a JSON list"),
        (
            json.dumps([CHANGE | CPU, CHANGE | {"resource": {}}]),
            "change 2: a change has no key 'resource'; write resources",
        ),
        (json.dumps([CHANGE | {"resources": {"requests": {"memory": "1GB"}}}]), "'1GB' is not a memory quantity"),
        (json.dumps([CHANGE | {"resources": {"requests": {"memory": "300m"}}}]), "write Mi for mebibytes"),
        (json.dumps([CHANGE | CPU | {"root": "b.yaml"}]), "b.yaml does not exist"),
    ],
    ids=["empty", "deep", "no-list", "typo", "unit", "milli", "root"],
)
def test_a_bad_changes_file_is_explained_and_nothing_is_written(repo, podtailor, text, message):
    repo.write({"a.yaml": deployment()})
    assert message in podtailor("set", "--repo", repo.folder, "--changes", "-", stdin=text, code=2).stderr
    assert read_tree(repo.folder) == {"a.yaml": deployment()}


def test_every_hold_of_the_repository_is_documented_with_its_remedy():
    top = Path(__file__).parents[3]
    source = "".join(path.read_text() for path in (top / "bot" / "gitops").rglob("*.py"))
    raised = {Code[name] for name in re.findall(r"Hold\(\s*Code\.(\w+)", source)}
    page = (top / "docs" / "holds.md").read_text().partition("## From the repository")[2]
    rows = dict(re.findall(r"(?m)^\| `([\w-]+)` \| .* \| (.*) \|$", page))
    assert {code: remedy.replace("`", "").lower() for code, remedy in rows.items()} == {
        code: REMEDIES[code].replace("`", "").lower() for code in raised
    }


def test_a_named_folder_with_two_releases_is_ambiguous_though_only_one_spells_the_name(repo, tmp_path):
    Repo(tmp_path, None).write(chart("app", template=deployment("{{ .Release.Name }}-server", FROM_VALUES)))
    release = helm_release("api", "app", {"kind": "HelmRepository", "name": "charts"}, "1.0.0")
    for name, comment in (("prod", "# Makes api-server.\n"), ("staging", "")):
        repo.write({f"apps/{name}/a.yaml": comment + release, f"apps/{name}/kustomization.yaml": "resources: [a.yaml]"})
    assert repo.set("apps", "api-server", charts=(("app", tmp_path / "app"),)).code == "ambiguous-source"
