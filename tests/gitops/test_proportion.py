"""Whole plans render in proportion to the question, and give the same answer however little they render."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot import pipeline
from bot.commands.planning import plan_on
from bot.config.options import Options
from bot.config.sections import Config
from bot.gitops.render.sandbox import Sandbox
from bot.gitops.tree import Tree
from bot.model.cluster.snapshot import Namespace, Quota
from bot.model.progress import no_progress
from bot.model.reasons import QUOTED, Code, Hold
from bot.model.resources import Field
from bot.model.workload import ContainerId
from bot.observe.snapshot_file import dump_snapshot
from bot.pipeline import Needs, proofs
from bot.sizing.decide import decide
from bot.workspace import Checkout, Workspace
from tests.builders import container, snapshot, usage, workload
from tests.gitops.edit import test_defaults
from tests.gitops.trees import DEFAULTS, FROM_VALUES, LIVE, ORIGIN, application, chart, deployment, live, overlays

NAMES = ("api", "web")
FULL = Namespace(quotas=(Quota("team", {Field.CPU_REQUEST: 4500}, {Field.CPU_REQUEST: 2000}),))


def plan_of(repo, taken, config=None, **needs):
    (file := repo.folder.parent / "snapshot").write_bytes(dump_snapshot(taken))
    workspace = Workspace(Checkout(repo.folder, ORIGIN, "main", None, None), Config.model_validate(config or {}))
    return plan_on(workspace, Options(repo=repo.folder, snapshots=(file,), offline=True), no_progress, Needs(**needs))


def using(name, cpu, memory):
    return workload(container(LIVE, usage(cpu, memory, name=name)), name=name)


@pytest.fixture
def plan(repo):
    for name in NAMES:
        files = overlays(deployment(name), "namespace: shop\n", "namespace: staging\n")
        repo.write({f"{name}/{path}": text for path, text in files.items()})

    def build(cpu="100m", namespace=None, usages=None, **more):
        used = {name: usage(*(usages or {}).get(name, [cpu]), name=name) for name in NAMES}
        workloads = (workload(container(LIVE, used[name]), name=name) for name in NAMES)
        return plan_of(repo, snapshot(*workloads, namespace=namespace), **more)

    return build


def answers(plan):
    return {key.name: (one.status, one.resizes, one.location.files) for key, one in plan.decisions.items()}


def test_a_routine_plan_renders_nothing_though_the_numbers_drift_and_a_push_is_proved_again(plan, renders):
    first = plan(afresh="nothing")
    assert {status for status, _, _ in answers(first).values()} == {"proposed"}
    assert sorted(set(renders)) == ["api/prod", "web/prod"]
    renders.clear()
    drifted = plan("120m", afresh="nothing")
    assert renders == []
    assert answers(first) != answers(drifted) == answers(plan("120m", afresh="changes"))
    renders.clear()
    assert plan("120m", afresh="pushes").pushes
    assert sorted(set(renders)) == ["api/prod", "web/prod"]


def test_a_question_traces_and_proves_only_its_own_root(plan, renders):
    narrow = plan(question=lambda *_: [live("web").id])
    assert "api/prod" not in renders
    assert answers(narrow) == {"web": answers(plan())["web"]}


def test_a_workload_with_no_change_due_is_traced_only_for_output_that_names_its_files(plan, renders):
    fitting = {"api": ("440m", "900Mi")}
    lean = answers(plan(usages=fitting, all_files=False))
    assert (renders.count("api/prod"), renders.count("web/prod")) == (1, 3)
    assert lean["api"] == ("right-sized", {}, ())
    assert answers(plan(usages=fitting)) == lean | {"api": ("right-sized", {}, ("api/base/all.yaml",))}


def test_an_untraced_reader_of_a_common_layer_is_still_known_to_be_live(repo):
    store = application("db", "db", helm={"valueFiles": ["/prod/common.yaml", "/prod/db.yaml"]})
    files, _, _ = test_defaults.LAYOUTS["a common file"]
    repo.write(files, chart("db", template=deployment("db", FROM_VALUES)), {"db.yaml": store, "prod/db.yaml": DEFAULTS})
    apps = [using(name, f"{40 + more}m", f"{100 + more}Mi") for more, name in enumerate(test_defaults.NAMES)]
    fleet, first = snapshot(*apps, using("db", "440m", "900Mi")), apps[0].id
    lean, asked, whole = (
        plan_of(repo, fleet, **needs).decisions[first].resizes
        for needs in ({"all_files": False}, {"question": lambda _: [first]}, {})
    )
    assert lean == asked == whole


def test_an_edit_that_passed_only_with_other_numbers_does_not_keep_its_group_back(repo):
    guard = '{{ if and (eq .Release.Name "api") (regexMatch "^(0.)?6" .Values.resources.requests.memory) }}'
    guard += '{{ fail "" }}{{ end }}'
    repo.write(chart(template=guard + deployment("{{ .Release.Name }}", FROM_VALUES)))
    names, config = ("api", "web", "mail"), {"rules": [{"group": "namespace"}]}
    for name in names:
        release = application(name, "chart", helm={"valueFiles": [f"/prod/{name}.yaml"]})
        repo.write({f"apps/{name}.yaml": release, f"prod/{name}.yaml": DEFAULTS})

    def pushed(memory):
        fleet = snapshot(*(using(name, "440m", memory) for name in names))
        changes = plan_of(repo, fleet, config, afresh="pushes").pushes.values()
        return {file.path: file.after.decode() for change in changes for file in change.files}

    assert len(pushed("500Mi")) == 3
    pushed("640Mi")
    assert sorted(pushed("640Mi")) == ["prod/mail.yaml", "prod/web.yaml"]


def test_a_question_counts_the_raises_that_come_before_its_own_in_a_quota(plan):
    whole = answers(plan("900m", FULL))
    assert list(whole["api"][1].values()) != list(whole["web"][1].values())
    assert answers(plan("900m", FULL, question=lambda *_: [live("web").id]))["web"] == whole["web"]


@pytest.mark.parametrize(("namespace", "again"), [(None, ["api"]), (FULL, ["api", "web"])], ids=["alone", "quota"])
def test_an_unprovable_field_is_decided_again_only_with_what_is_tied_to_it(plan, monkeypatch, namespace, again):
    api = live("api")
    pin = (ContainerId(api.id, api.containers[0].name), Field.CPU_REQUEST)
    monkeypatch.setattr(proofs, "unprovable_fields", lambda *_: {pin: Hold(Code.PROOF_FAILED, QUOTED, text="no")})
    decided = []

    def counted(fleet):
        decided.append([facts.workload.id.name for facts in fleet])
        return decide(fleet)

    for module in (pipeline, proofs):
        monkeypatch.setattr(module, "decide", counted)
    result = plan("900m", namespace)
    assert decided == [["api", "web"], again]
    assert [one.resizes for one in result.decisions.values()] == [one.resizes for one in decide(result.facts)]


def test_a_tool_is_asked_for_its_version_once_by_all_threads(tmp_path, monkeypatch):
    asked = []
    run = Sandbox._run
    monkeypatch.setattr(
        Sandbox, "_run", lambda self, command, *more: asked.append(command) or run(self, command, *more)
    )
    with contextlib.closing(Sandbox(Tree(tmp_path))) as sandbox, ThreadPoolExecutor(4) as threads:
        (version,) = set(threads.map(sandbox.version, ["helm"] * 4))
    assert version
    assert asked == [["helm", "version"]]
