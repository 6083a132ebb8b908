"""Where an edit lands in a chart and its values. Every edit here was proved by the real Helm."""

import json

import pytest

from bot.gitops.render import sandbox
from bot.gitops.render.roots import Folder, describe
from bot.model.resources import Field
from bot.model.workload import ContainerId
from bot.present.reasons import sentence
from tests.builders import resources
from tests.gitops.trees import BLOCK, FROM_VALUES, chart, deployment, dump, live, texts, wanted

PROD = {"chart": "chart", "values": ["chart/values-prod.yaml"]}
ENVIRONMENTS = {"chart/values-prod.yaml": "", "chart/values-staging.yaml": "# the defaults\n"}
CPU = {"requests": {"cpu": "120m"}}
TWO = deployment("api", FROM_VALUES) + "---\n" + deployment("worker", FROM_VALUES)


def prod_values(decision):
    assert set(decision.changed) == {"chart/values-prod.yaml"}, decision.result
    return decision.data("chart/values-prod.yaml")


def test_a_chart_with_no_other_values_has_its_defaults_edited(repo):
    expected = chart()["chart/values.yaml"].replace("500m", "120m")
    assert repo.write(chart()).set("chart").changed == {"chart/values.yaml": expected}


@pytest.mark.parametrize(
    ("values", "block", "asked", "written"),
    [
        ("cpuRequest: 500m", "requests: {cpu: {{ .Values.cpuRequest }}}", {"cpu": "120m"}, {"cpuRequest": "120m"}),
        ("memoryMi: 512", "requests: {memory: {{ .Values.memoryMi }}Mi}", {"memory": "1Gi"}, {"memoryMi": 1024}),
        ("resources: {}", FROM_VALUES, {"cpu": "120m"}, {"resources": CPU}),
        ("app: {}", FROM_VALUES.replace(".resources", ".app.resources"), {"cpu": "120m"}, {"app": {"resources": CPU}}),
        (
            "resources: {}",
            '{{- toYaml (.Values.resources | default (dict "limits" (dict "memory" "1Gi"))) | nindent 12 }}',
            {"cpu": "120m"},
            {"resources": {"limits": {"memory": "1Gi"}, **CPU}},
        ),
        (
            "jobs: [{name: a, resources: {requests: {cpu: 1}}}, {name: b}]",
            "{{- toYaml (first .Values.jobs).resources | nindent 12 }}",
            {"cpu": "120m"},
            {"jobs": [{"name": "a", "resources": CPU}, {"name": "b"}]},
        ),
    ],
    ids=["odd-key", "appended-unit", "empty-key", "key-in-template", "preset", "list"],
)
def test_the_key_is_found_by_rendering_and_overridden_for_one_environment(repo, values, block, asked, written):
    repo.write(chart(values=values, template=deployment("api", block)), ENVIRONMENTS)
    assert prod_values(repo.set(PROD, **asked)) == written


def test_a_default_limit_is_removed_with_null(repo):
    repo.write(chart(values="resources: {limits: {cpu: 1, memory: 1Gi}}"), ENVIRONMENTS)
    assert prod_values(repo.set(PROD, limits={"cpu": None})) == {"resources": {"limits": {"cpu": None}}}


def test_a_subchart_under_two_aliases_is_overridden_under_one(repo):
    needs = [{"name": "part", "version": "1.0.0", "repository": "file://../part", "alias": each} for each in ("a", "b")]
    repo.write(chart("part", template=deployment("{{ .Chart.Name }}", FROM_VALUES)))
    repo.write(chart(values="", template="", dependencies=needs), ENVIRONMENTS)
    assert prod_values(repo.set(PROD, "b")) == {"b": {"resources": CPU}}


def test_a_value_that_is_hard_coded_in_a_template_is_shared_by_every_environment(repo):
    template = deployment("{{ .Release.Name }}", "limits:\n  cpu: 1 # {{ .Chart.Name }}")
    repo.write(chart(template=template), ENVIRONMENTS)
    assert repo.set(PROD, "chart").code == "shared-value"
    after = template + f"{' ' * 12}requests:\n{' ' * 14}cpu: 120m\n"
    assert repo.set(PROD, "chart", shared=True).changed == {"chart/templates/all.yaml": after}


def test_a_container_with_no_key_is_refused(repo):
    assert repo.write(chart(template=deployment("api", None))).set("chart").code == "no-values-key"


def test_containers_that_must_share_a_key_change_together_or_not_at_all(repo):
    api, worker, smaller = live(), live("worker"), resources("120m", "1Gi")
    location, _ = repo.write(chart(template=TWO), ENVIRONMENTS).locate(api, worker)
    assert location.shared_with["app", Field.CPU_REQUEST] == {ContainerId(worker.id, "app")}
    alone, together = repo.edit(wanted(api, smaller), wanted(api, smaller) | wanted(worker, smaller))
    assert alone.code == "shared-value"
    assert "Deployment/worker" in sentence(alone)
    assert texts(together) == {"chart/values-prod.yaml": dump({"resources": CPU})}


def test_one_proposal_does_not_hide_what_another_does_to_it(repo):
    api, worker, smaller = live(), live("worker"), resources("120m", "1Gi")
    repo.write(chart(template=TWO), ENVIRONMENTS).locate(api, worker)
    assert [each.code for each in repo.edit(wanted(api, smaller), wanted(worker, smaller))] == ["shared-value"] * 2


def test_a_key_of_its_own_is_preferred_to_the_shared_one(repo):
    own = deployment("worker", "{{- toYaml (.Values.worker.resources | default .Values.resources) | nindent 12 }}")
    values = chart()["chart/values.yaml"] + "worker: {}\n"
    repo.write(chart(values=values, template=f"{deployment('api', FROM_VALUES)}---\n{own}"), ENVIRONMENTS)
    assert [("app", Field.CPU_REQUEST) in each.shared_with for each in repo.locate(live("worker"), live())] == [
        False,
        False,
    ]
    whole = {"requests": {"cpu": "120m", "memory": "1Gi"}}
    assert prod_values(repo.set(PROD, "worker", shared=True)) == {"worker": {"resources": whole}}


def test_random_passwords_and_checksums_do_not_fail_the_proof(repo):
    secret = "---\nkind: Secret\napiVersion: v1\nmetadata: {name: s}\nstringData: {p: p{{ randAlphaNum 20 }}}\n"
    checksum = "  annotations: {sum: s{{ 1 }}, digest: '{{ toJson .Values | sha256sum }}'}\nspec:"
    repo.write(chart(template=deployment("api", FROM_VALUES).replace("spec:", checksum, 1) + secret))
    assert repo.set("chart").result.status == "edited"


def test_a_value_that_also_feeds_a_config_map_fails_the_proof(repo):
    config = (
        "---\nkind: ConfigMap\napiVersion: v1\nmetadata: {name: c}\ndata: {heap: {{ .Values.resources.requests.cpu }}}"
    )
    decision = repo.write(chart(template=deployment("api", FROM_VALUES) + config)).set("chart", shared=True)
    assert decision.code == "proof-failed"
    assert "data.heap of ConfigMap/c" in sentence(decision.result.reason)


def test_a_strict_schema_does_not_stop_the_search_for_a_key(repo):
    sidecar = {"type": "object", "properties": {"image": {}}, "additionalProperties": False}
    repo.write(chart(values="resources: {}\nsidecar: {image: x}"), ENVIRONMENTS)
    repo.write({"chart/values.schema.json": json.dumps({"properties": {"sidecar": sidecar}})})
    assert prod_values(repo.set(PROD)) == {"resources": CPU}


def test_the_release_name_comes_from_the_live_workload(repo):
    labels = {"helm.sh/chart": "chart-1.0.0", "app.kubernetes.io/instance": "blue"}
    repo.write(chart(template=deployment("{{ .Release.Name }}-api", FROM_VALUES)))
    workload = live("blue-api", labels=labels)
    assert repo.locate(workload)[0].files == ("chart/values.yaml",)
    assert set(texts(repo.edit(wanted(workload, resources("120m", "1Gi")))[0])) == {"chart/values.yaml"}


def test_values_beside_the_chart_are_found_by_its_name(repo):
    repo.write(chart("charts/api"), {f"envs/{name}/api.yaml": "host: x\n" for name in ("prod", "staging")})
    assert sentence(repo.locate(live())[0].root) == "charts/api with envs/prod/api.yaml"


def test_no_value_and_no_render_output_reaches_a_message(repo):
    repo.write(chart(values="password: hunter2", template=deployment("api", BLOCK) + "{{ fail .Values.password }}"))
    (hold,) = repo.locate(live("chart"))
    assert hold.code == "render-failed"
    assert "templates/all.yaml:15" in sentence(hold)
    assert "hunter2" not in f"{hold} {repo.located.problems}"


def test_renderers_get_none_of_the_environment(repo, monkeypatch):
    monkeypatch.setenv("HELM_NAMESPACE", "leaked")
    monkeypatch.setenv("GITHUB_TOKEN", "hunter2")
    box = sandbox.Sandbox(None)
    seen = box.run(["env", "-0"], box.folder(), "env")
    box.close()
    assert "PATH=" in seen
    assert "hunter2" not in seen
    assert "leaked" not in seen


@pytest.mark.parametrize(
    ("limit", "value", "template", "cause"),
    [
        ("MAX_RENDER_SECONDS", 0.5, "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}", "within 0.5 s"),
        ("MAX_RENDER_BYTES", 1 << 20, 'a: {{ repeat 2000000 "x" }}', "more than 1 MiB"),
        ("MAX_RENDER_MEMORY", 1 << 30, 'a: {{ repeat 2000000000 "x" | len }}', "MiB of memory"),
    ],
)
def test_a_render_past_its_limits_is_stopped(repo, monkeypatch, limit, value, template, cause):
    monkeypatch.setattr(sandbox, limit, value)
    assert cause in sentence(repo.write(chart(template=template)).set("chart").result.reason)


def test_a_crash_of_the_runtime_names_the_memory_limit():
    complaint = "SIGSEGV: segmentation violation\nPC=0x4374bd m=3 sigcode=1 addr=0x0\n"
    assert "4096 MiB of memory" in sentence(
        sandbox._failure(describe(Folder("chart")), ["helm", "template"], complaint)
    )


def test_values_that_every_environment_lists_first_are_left_alone(repo):
    repo.write(chart(values=""), ENVIRONMENTS, {"chart/values-common.yaml": chart()["chart/values.yaml"]})
    assert sentence(repo.locate(live())[0].root) == "chart with values-common.yaml, values-prod.yaml"
    root = {"chart": "chart", "values": ["chart/values-common.yaml", "chart/values-prod.yaml"]}
    assert prod_values(repo.set(root)) == {"resources": CPU}


def test_another_environments_values_are_not_taken_for_a_cluster_that_may_use_the_defaults(repo):
    assert repo.write(chart(), {"chart/values-dev.yaml": "debug: true"}).locate(live())[0].code == "ambiguous-source"


def test_a_broken_chart_blocks_only_its_own_workloads(repo):
    repo.write(chart(), {"chart/Chart.yaml": "name: [", "web.yaml": deployment("web")})
    hold, location = repo.locate(live("chart", labels={"app.kubernetes.io/instance": "chart"}), live("web"))
    assert (hold.code, sentence(location.root)) == ("unreadable-file", "web.yaml")


def test_a_hook_that_reads_the_same_key_is_named_though_it_is_not_live(repo):
    repo.write(chart(template=f"{deployment('api', FROM_VALUES)}---\n{deployment('migrate', FROM_VALUES, kind='Job')}"))
    hook = ContainerId(live("migrate", kind="Job").id, "app")
    assert repo.locate(live())[0].shared_with["app", Field.MEMORY_REQUEST] == {hook}


@pytest.mark.parametrize(
    "files",
    [
        {"chart/templates/all.yaml": deployment("api", '{{- .Files.Get "values-sizes.yaml" | nindent 12 }}')},
        {"chart/templates/all.yaml": deployment("api", '{{- (get . "Files").Get "values-sizes.yaml" | nindent 12 }}')},
        {
            "chart/templates/all.yaml": deployment("api", '{{- tpl (.Files.Get "block.txt") . | nindent 12 }}'),
            "chart/block.txt": '{{ .Files.Get (printf "values-%.5s.yaml" "sizes") }}',
        },
    ],
    ids=["by-name", "by-key", "through-tpl"],
)
def test_a_values_file_that_a_template_reads_is_staged(repo, files):
    repo.write(chart(), files, {"chart/values-sizes.yaml": BLOCK})
    location, *_ = repo.locate(live(), roots={"prod": ["chart/values-sizes.yaml"]})
    assert location.containers == {"app"}
