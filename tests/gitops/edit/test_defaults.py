"""Many workloads on one chart's defaults get one edit, in a layer that only their environment reads."""

import pytest
import yaml

from bot.gitops.locate.question import with_traces
from bot.lifecycle.reconcile import reconcile
from bot.model.plan.decision import resizes_of
from tests import builders
from tests.builders import container, resources, usage, workload
from tests.gitops.trees import FROM_VALUES, LIVE, application, chart, deployment, dump, texts
from tests.lifecycle.test_reconcile import facts_of

NAMES = [f"app-{number:02}" for number in range(12)]
RELEASE = chart(template=deployment("{{ .Release.Name }}", FROM_VALUES))
ITEM = deployment("{{ .name }}", "{{- toYaml (.resources | default $.Values.resources) | nindent 12 }}")
APPS = [{"name": name, "values": {"team": "shop"}} for name in NAMES]


def app_of_apps(handed, **more):
    child = application("NAME", "chart", helm={"valuesObject": "VALUES"}).replace("NAME", "{{ .name }}")
    template = "{{ range .Values.apps }}\n---\n" + child.replace("VALUES", f"{{{{ {handed} | toJson }}}}") + "{{ end }}"
    parent = application("parent", "parent", helm={"valueFiles": ["values-prod.yaml"]})
    values = dump(more | {"apps": APPS})
    return RELEASE | chart("parent", "{}\n", template) | {"parent/values-prod.yaml": values, "parent.yaml": parent}


def releases(*files):
    listed = {name: {"valueFiles": [*files, f"/prod/{name}.yaml"]} for name in NAMES}
    apps = "---\n".join(application(name, "chart", helm=helm) for name, helm in listed.items())
    return RELEASE | {"apps.yaml": apps} | {f"prod/{name}.yaml": "team: shop\n" for name in NAMES}


LAYOUTS = {
    "one release": (
        chart(template="{{ range .Values.apps }}\n---\n" + ITEM + "{{ end }}\n")
        | {"chart/values-prod.yaml": dump({"apps": APPS})}
        | {"app.yaml": application("shop", "chart", helm={"valueFiles": ["values-prod.yaml"]})},
        "chart/values-prod.yaml",
        [],
    ),
    "a common file": (releases("/prod/common.yaml") | {"prod/common.yaml": "region: eu\n"}, "prod/common.yaml", []),
    "a parent's map": (
        app_of_apps("mergeOverwrite (deepCopy $.Values.global) .values", **{"global": {"region": "eu"}}),
        "parent/values-prod.yaml",
        ["global"],
    ),
    "a parent's top": (
        app_of_apps('mergeOverwrite (deepCopy (omit $.Values "apps")) .values', region="eu", tier="prod"),
        "parent/values-prod.yaml",
        [],
    ),
}


def planned(repo, files, uses=None, config=None):
    """The lifecycle's facts, where each workload uses a little more than the one before."""
    uses = {name: usage(f"{40 + number}m", f"{100 + number}Mi") for number, name in enumerate(NAMES)} | (uses or {})
    fleet = [workload(container(LIVE, uses[name], image="app:1"), name=name) for name in NAMES]
    locations = dict(zip((one.id for one in fleet), repo.write(files).locate(*fleet), strict=True))
    return facts_of(*fleet, config=config, locations=locations)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_default_is_set_once_in_one_pull_request(repo, layout):
    files, layer, path = LAYOUTS[layout]
    (proposal,) = reconcile(planned(repo, files)).unopened
    (change,) = repo.edit(proposal.resizes)
    written = yaml.safe_load(texts(change)[layer])
    for key in path:
        written = written[key]
    assert len(proposal.workloads) == len(NAMES) and set(proposal.resizes.values()) == {resources("65m", "120Mi")}
    assert written["resources"] == {"requests": {"cpu": "65m", "memory": "120Mi"}}
    assert list(texts(change)) == list(change.defaults_set_in) == [layer] and texts(change)[layer].count("cpu") == 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hungry_reader_keeps_its_numbers_and_gets_a_pull_request_of_its_own(repo, layout):
    facts = planned(repo, LAYOUTS[layout][0], {NAMES[0]: usage("250m", "600Mi")})
    once, hungry = reconcile(facts).unopened
    alone, together = repo.edit(once.resizes, resizes_of(facts.decisions.values()))
    assert [one.name for one in hungry.workloads] == NAMES[:1] and len(once.workloads) == len(NAMES) - 1
    for change, its_cpu in ((alone, "500m"), (together, "280m")):
        written = "".join(texts(change).values())
        assert change.defaults_set_in and written.count("cpu") == 2 and its_cpu in written


def test_needs_that_lie_far_apart_get_numbers_of_their_own(repo):
    uses = {name: usage(f"{20 + 25 * number}m") for number, name in enumerate(NAMES)}
    facts = planned(repo, LAYOUTS["one release"][0], uses)
    assert len(set(resizes_of(facts.decisions.values()).values())) == len(NAMES)


def test_a_file_that_another_environment_reads_is_no_place_for_the_default(repo):
    staging = application("other", "chart", namespace="staging", helm={"valueFiles": ["/prod/common.yaml"]})
    facts = planned(repo, LAYOUTS["a common file"][0] | {"staging.yaml": staging})
    (change,) = repo.edit(resizes_of(facts.decisions.values()))
    assert sorted(texts(change)) == [f"prod/{name}.yaml" for name in NAMES]
    assert not any(decision.has_common_numbers for decision in facts.decisions.values())


def test_a_map_that_the_parent_does_not_hand_on_falls_back_to_an_override_each(repo):
    facts = planned(repo, app_of_apps(".values", common={}))
    (change,) = repo.edit(resizes_of(facts.decisions.values()))
    values = yaml.safe_load(texts(change)["parent/values-prod.yaml"])
    assert values["common"] == {} and all("resources" in app["values"] for app in values["apps"])


def test_group_none_keeps_each_workloads_own_numbers(repo):
    facts = planned(repo, LAYOUTS["one release"][0], config={"rules": [{"group": "none"}]})
    (alone,) = builders.decisions(builders.snapshot(facts.snapshots[0].workloads[0]))
    assert facts.decisions[alone.id].resizes == alone.resizes and len(reconcile(facts).unopened) == len(NAMES)


def test_a_question_about_one_workload_finds_all_that_read_its_defaults(repo):
    facts = planned(repo, LAYOUTS["a parent's map"][0])
    asked = min(facts.decisions)
    narrowed = with_traces(repo.repository.match(facts.snapshots), [asked])
    assert narrowed.locations[asked].on_same_defaults == facts.decisions.keys()
