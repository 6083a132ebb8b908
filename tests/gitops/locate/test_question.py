"""A question renders only the roots that bear on it, and gets the answer that the whole fleet would give."""

from dataclasses import replace

import pytest

from bot.gitops.discover.outward import is_outward
from bot.gitops.edit.prove import Prover
from bot.gitops.reached import reached_by_change
from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import Chart, Inline
from bot.gitops.repository import Repository
from bot.gitops.tree import Tree
from bot.model.cluster.delivery import Delivery, DeliverySource
from bot.model.resources import Field
from bot.model.unknown import UNKNOWN
from tests.builders import resources, snapshot
from tests.gitops.trees import (
    BLOCK,
    FROM_VALUES,
    HERE,
    ORIGIN,
    Repo,
    application,
    chart,
    deployment,
    dump,
    flux,
    flux_kustomization,
    helm_release,
    live,
    overlays,
    texts,
    wanted,
)

NAMES = ("api", "web", "mail")
VALUES = {"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}
SMALLER = resources("120m", "1Gi")
TEMPLATE = deployment("{{ .Release.Name }}", FROM_VALUES, namespace="shop")
ELSEWHERE = {"kind": "HelmRepository", "name": "charts"}
READS_JVM = deployment().replace("image: app:1\n", "image: app:1\n          envFrom: [{configMapRef: {name: jvm}}]\n")
JVM = dump({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "jvm"}, "data": {"JAVA_OPTS": "-Xmx768m"}})


@pytest.fixture
def opened(repo, tmp_path):
    """Opens a tree, with a stand-in for the remote chart `app`."""
    Repo(tmp_path, None).write(chart("app", template=TEMPLATE))

    def open_tree(folder=repo.folder, **options):
        repository = Repository(
            folder, origin=ORIGIN, branch="main", offline=True, charts={"app": tmp_path / "app"}, **options
        )
        return repo._stack.enter_context(repository)

    return open_tree


def pointer(kind, name, path, **source):
    return Delivery(kind, "gitops", name, (DeliverySource(ORIGIN, path=path, **source),), "shop")


def release(name, **spec):
    return helm_release(name, "app", ELSEWHERE, "1.0.0", releaseName=name, **({"values": VALUES} | spec))


def flux_apps(**written):
    """A Kustomization for each app, with the HelmRelease of a remote chart."""
    files = {"cluster/charts.yaml": flux("HelmRepository", "charts", {"url": "https://charts.invalid"})}
    for name in NAMES:
        files[f"cluster/{name}.yaml"] = flux_kustomization(f"./apps/{name}", name)
        files[f"apps/{name}/kustomization.yaml"] = "resources: [release.yaml]\n"
        files[f"apps/{name}/release.yaml"] = written.get(name) or release(name)
    workloads = (live(name, labels={"helm.toolkit.fluxcd.io/name": name}) for name in NAMES)
    deliveries = tuple(pointer("Kustomization", name, f"./apps/{name}") for name in NAMES)
    return files, [snapshot(*workloads, deliveries=deliveries)]


def tracked(name, by=None):
    return live(name, annotations={"argocd.argoproj.io/tracking-id": f"{by or name}:apps/Deployment:shop/{name}"})


def installed(release, **fields):
    """By Helm itself, from the chart `api`."""
    return live(release, labels={"app.kubernetes.io/instance": release, "helm.sh/chart": "api-1.0.0"}, **fields)


def argo_overlays(**bases):
    files = {}
    for name in NAMES:
        written = overlays(bases.get(name) or deployment(name), "namespace: shop\n", "namespace: staging\n")
        files |= {f"{name}/{path}": text for path, text in written.items()}
    deliveries = tuple(pointer("Application", name, f"{name}/prod") for name in NAMES)
    return files, [snapshot(*map(tracked, NAMES), deliveries=deliveries)]


def untracked_overlays():
    return argo_overlays()[0], [snapshot(*map(live, NAMES))]


def app_of_apps(values=None):
    child = application("NAME", "app", helm={"valuesObject": "VALUES"})
    child = child.replace("NAME", "{{ .name }}").replace("VALUES", "{{ toJson .values }}")
    files = chart("app", template=TEMPLATE) | chart(
        "parent", "{}", "{{ range .Values.apps }}\n---\n" + child + "{{ end }}"
    )
    apps = [
        {"name": name, "values": {"resources": {"requests": dict(VALUES["resources"]["requests"])}}} for name in NAMES
    ]
    files["parent/values-prod.yaml"] = values or dump({"apps": apps})
    deliveries = [pointer("Application", name, "app") for name in NAMES]
    deliveries.append(pointer("Application", "root", "parent", value_files=("values-prod.yaml",), tools=("helm",)))
    return files, [snapshot(*map(tracked, NAMES), deliveries=tuple(deliveries))]


def ask(repository, snapshots, name="api"):
    asked = [live(name).id]
    return repository.trace(repository.match(snapshots, asked), snapshots, asked)


def heaps(location):
    return [one.heap if one.heap is UNKNOWN else one.heap.size >> 20 for one in location.ceilings["app"]]


def matched(located):
    return sorted(workload.name for workload in located.locations)


@pytest.mark.parametrize("layout", [flux_apps, argo_overlays, untracked_overlays, app_of_apps])
def test_a_question_matches_one_workload_and_gets_the_location_and_the_edit_of_the_whole(repo, opened, renders, layout):
    files, snapshots = layout()
    repo.write(files)
    narrow = ask(one := opened(), snapshots)
    (change,) = one.edit(narrow, [wanted(live(), SMALLER)])
    assert matched(narrow) == ["api"]
    assert not [subject for subject in renders if "web" in subject or "mail" in subject]
    whole = (other := opened()).locate(snapshots)
    assert matched(whole) == sorted(NAMES)
    assert narrow.locations[live().id] == whole.locations[live().id]
    assert [change] == other.edit(whole, [wanted(live(), SMALLER)])
    assert "120m" in "".join(texts(change).values())


def test_a_workload_that_only_the_others_can_place_is_matched_with_them(repo, opened):
    repo.write({f"{side}/api.yaml": deployment() for side in ("blue", "green")})
    for name in NAMES[1:]:
        larger = deployment(name, BLOCK.replace("500m", "1"))
        repo.write({f"blue/{name}.yaml": deployment(name), f"green/{name}.yaml": larger})
    located = ask(opened(), [snapshot(*map(live, NAMES))])
    assert matched(located) == sorted(NAMES)
    assert located.locations[live().id].files == ("blue/api.yaml",)


def test_an_overlay_that_renames_is_rendered_though_it_never_spells_the_name(repo, opened):
    repo.write(overlays(deployment("pi"), "namePrefix: a\n"), {"other/api.yaml": deployment()})
    assert ask(opened(), [snapshot(live(), live("web"))]).locations[live().id].files == ("base/all.yaml",)


def test_the_workloads_of_the_same_root_are_matched_with_it(repo, opened):
    files, (cluster,) = argo_overlays(api=f"{deployment()}---\n{deployment('worker')}")
    repo.write(files)
    snapshots = [snapshot(*cluster.workloads, tracked("worker", by="api"), deliveries=cluster.deliveries)]
    assert matched(ask(opened(), snapshots)) == ["api", "worker"]


def test_another_root_that_cannot_leave_the_value_is_matched_with_it(repo, opened):
    files, snapshots = app_of_apps()
    repo.write(files, chart("app", template=deployment("{{ .Release.Name }}", namespace="shop")))
    located = ask(opened(), snapshots)
    sharers = located.locations[live().id].shared_with["app", Field.CPU_REQUEST]
    assert sorted(container.workload.name for container in sharers) == ["mail", "web"]


def test_a_config_map_and_a_namespace_of_another_root_are_found(repo, opened):
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}
    space["metadata"]["annotations"] = {"podtailor.io/mode": "report"}
    files, snapshots = argo_overlays(
        api=READS_JVM, web=f"{deployment('web')}---\n{JVM}", mail=f"{deployment('mail')}---\n{dump(space)}"
    )
    repo.write(files)
    location = ask(opened(), snapshots).locations[live().id]
    assert location == opened().locate(snapshots).locations[live().id]
    assert heaps(location) == [768]
    assert location.namespace_annotations


@pytest.mark.parametrize("is_tracked", [True, False])
def test_a_config_map_is_found_in_a_root_with_no_workload(repo, opened, is_tracked):
    files, (cluster,) = argo_overlays(api=READS_JVM)
    repo.write(files, {"config/jvm.yaml": JVM, "config/kustomization.yaml": "resources: [jvm.yaml]\n"})
    deliveries = (*cluster.deliveries, pointer("Application", "config", "config"))
    snapshots = [snapshot(*cluster.workloads, deliveries=deliveries) if is_tracked else snapshot(live(), live("web"))]
    for located in (ask(opened(), snapshots), opened().locate(snapshots)):
        assert heaps(located.locations[live().id]) == [768]


def config_root(folder, size, more=""):
    kustomization = f"namespace: shop\nresources: [jvm.yaml]\n{more}"
    return {f"{folder}/jvm.yaml": JVM.replace("768", str(size)), f"{folder}/kustomization.yaml": kustomization}


@pytest.mark.parametrize("is_live", [False, True])
def test_a_config_map_that_may_be_another_clusters_counts_beside_an_unread_one(repo, opened, is_live):
    files, (cluster,) = argo_overlays(api=READS_JVM)
    repo.write(files, config_root("staging/config", 128))
    elsewhere = replace(pointer("Application", "config", "staging/config"), destination="staging")
    snapshots = [snapshot(*cluster.workloads, deliveries=(*cluster.deliveries, *[elsewhere] * is_live))]
    for located in (ask(opened(), snapshots), opened().locate(snapshots)):
        assert heaps(located.locations[live().id]) == [UNKNOWN, 128]


def test_the_config_map_of_a_root_that_a_live_workload_names_is_the_one(repo, opened):
    repo.write({"api/all.yaml": READS_JVM, "argo/api.yaml": application("api", "api")})
    for name, size in (("web", 1536), ("web-staging", 128)):
        repo.write(config_root(name, size), {f"argo/{name}.yaml": application(name, name)})
    snapshots = [snapshot(tracked("api"), tracked("web"))]
    for located in (ask(opened(), snapshots), opened().locate(snapshots)):
        assert heaps(located.locations[live().id]) == [1536]


def test_a_config_map_is_found_under_a_name_that_no_file_spells(repo, opened):
    repo.write({"api/all.yaml": READS_JVM.replace("name: jvm", "name: shop-jvm")})
    repo.write(config_root("web", 1536, "namePrefix: shop-\n"))
    deliveries = (pointer("Application", "api", "api"), pointer("Application", "web", "web"))
    snapshots = [snapshot(tracked("api"), tracked("web"), deliveries=deliveries)]
    for located in (ask(opened(), snapshots), opened().locate(snapshots)):
        assert heaps(located.locations[live().id]) == [1536]


def test_a_guessed_release_is_matched_with_every_cluster(repo, opened):
    repo.write(chart("api", template=TEMPLATE))
    prod, dev = installed("api"), installed("api-dev", cluster="dev")
    location = ask(opened(), [snapshot(prod), snapshot(dev)]).locations[prod.id]
    assert location == opened().locate([snapshot(prod), snapshot(dev)]).locations[prod.id]
    assert matched(ask(opened(), [snapshot(prod), snapshot(dev)])) == ["api", "api-dev"]


def test_the_proof_opens_another_environment_that_reads_the_edited_release(repo, opened):
    files, snapshots = flux_apps()
    files["other/api.yaml"] = flux_kustomization("./staging/api", "api")
    files["staging/api/kustomization.yaml"] = "resources: [../../apps/api]\n"
    repo.write(files)
    catalog, file = opened().match(snapshots).catalog, "apps/api/release.yaml"
    assert [root.outermost.path for root in catalog.unopened] == ["other/api.yaml"]
    effects = Prover(catalog).effects({file: files[file].replace("500m", "120m")}, {})
    moved = [root.outermost.path for root, effect in effects.items() if effect.moved]
    assert sorted(moved) == ["cluster/api.yaml", "other/api.yaml"]


def test_a_live_parent_is_rendered_only_as_the_cluster_names_it(repo, opened, renders):
    files, snapshots = app_of_apps()
    repo.write(files)
    assert len(opened().match(snapshots).matches) == len(NAMES)
    assert [subject for subject in renders if "values-prod" in subject] == ["parent with values-prod.yaml"]


def test_a_live_parent_below_another_is_one_environment(repo, opened):
    files, (cluster,) = app_of_apps()
    files |= chart("top", "{}", application("root", "parent", helm={"valueFiles": ["values-prod.yaml"]}))
    top = pointer("Application", "top", "top", value_files=("values-prod.yaml",), tools=("helm",))
    repo.write(files, {"top/values-prod.yaml": "a: b\n"})
    located = (repository := opened()).locate([snapshot(*cluster.workloads, deliveries=(*cluster.deliveries, top))])
    assert [stage.name for stage in located.matches[live().id].root.chain] == ["top", "root", "api"]
    (change,) = repository.edit(located, [wanted(live(), SMALLER)])
    assert list(texts(change)) == ["parent/values-prod.yaml"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_parent_that_is_live_in_another_cluster_delivers_its_children_once(repo, opened, order):
    files, (cluster,) = app_of_apps()
    *children, parent = cluster.deliveries
    snapshots = [snapshot(*cluster.workloads, deliveries=tuple(children))]
    snapshots.append(snapshot(live("argocd", cluster="hub"), deliveries=(parent,)))
    repo.write(files)
    assert sorted(root.name for root in opened().match(snapshots[::order]).catalog.roots) == sorted([*NAMES, "root"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_live_parent_is_not_taken_for_its_namesake_in_another_cluster(repo, opened, order):
    def per_environment(path, child):
        return chart(path, "{}", "{{ if .Values.env }}\n" + child.replace("ENV", "{{ .Values.env }}") + "{{ end }}")

    def deliveries(env):
        parent = pointer("Application", "apps", "parent", parameters={"env": env}, tools=("helm",))
        files = (f"/envs/{env}.yaml",)
        return parent, pointer("Application", f"api-{env}", "app", value_files=files, tools=("helm",), release="api")

    child = application("api-ENV", "app", helm={"releaseName": "api", "valueFiles": ["/envs/ENV.yaml"]})
    parent = application("apps", "parent", helm={"parameters": [{"name": "env", "value": "ENV"}]})
    repo.write(chart("app", template=TEMPLATE), per_environment("parent", child), per_environment("top/boot", parent))
    repo.write({f"envs/{env}.yaml": dump(VALUES) for env in ("prod", "staging")})
    boot = pointer("Application", "boot", "top/boot", parameters={"env": "staging"}, tools=("helm",))
    prod = snapshot(tracked("api", by="api-prod"), deliveries=deliveries("prod"))
    staging = snapshot(live("dns", cluster="staging"), deliveries=(*deliveries("staging"), boot))
    located = (repository := opened()).locate([prod, staging][::order])
    (change,) = repository.edit(located, [wanted(live(), SMALLER)])
    assert list(texts(change)) == ["envs/prod.yaml"]


def test_releases_of_one_helm_chart_object_are_all_readers_of_its_values(repo, opened):
    files = ["./api/values.yaml", "./api/values-all.yaml"]
    source = flux("HelmChart", "api", {"chart": "./api", "sourceRef": HERE, "valuesFiles": files})
    repo.write(chart("api", template=TEMPLATE), {"api/values-all.yaml": dump(VALUES), "sources/api.yaml": source})
    for name in ("prod", "staging"):
        written = flux("HelmRelease", name, {"chartRef": {"kind": "HelmChart", "name": "api"}})
        repo.write({f"{name}/release.yaml": written, f"{name}/kustomization.yaml": "resources: [release.yaml]\n"})
    readers = opened().match([snapshot(live())]).catalog.readers("api/values-all.yaml")
    assert sorted(root.name for root in readers) == ["prod", "staging"]


REMOTE = "kind: Application\nrepoURL: https://charts.example.org\n"


@pytest.mark.parametrize(
    ("template", "values", "origin", "expected"),
    [
        (REMOTE, "", ORIGIN, True),
        ('{{ include "source" (dict "repoURL" "oci://example.org/a" "chart" "a") }}', "", ORIGIN, True),
        ("repoURL: {{ .Values.url | quote }}\n", "url: https://charts.example.org", ORIGIN, True),
        (release("api"), "", None, True),
        (REMOTE, "", None, False),
        ("repoURL: {{ .Values.url }}\n", "url: git@mirror:acme/Platform", ORIGIN, False),
        ("repoURL: https://git.example.com/acme/{{ .Values.a }}form\n", "a: plat", ORIGIN, False),
        ('repoURL: {{ printf "%sform" .Values.a }}\n', "", ORIGIN, False),
        ("repoURL: ${URL}\n", "", ORIGIN, False),
        (REMOTE + "path: /spec/source/repoURL\n", "", ORIGIN, False),
        (REMOTE.replace("Application", "ApplicationSet"), "", ORIGIN, False),
        (helm_release(), "", ORIGIN, False),
        (flux_kustomization("./apps", sourceRef={"kind": "OCIRepository"}), "", ORIGIN, False),
    ],
)
def test_a_parent_is_outward_only_if_it_cannot_name_this_repository(repo, template, values, origin, expected):
    repo.write(chart("parent", "{}", template))
    recipe = Chart("parent", "parent", values=(Inline(values, "Application", "parent", ()),))
    assert is_outward(Renderer(Tree(repo.folder), origin, True, {}), recipe) == expected


def reached(repo, opened, tmp_path, files, snapshots, change):
    after = Repo(tmp_path / "after", None).write(files, change)
    old = opened(repo.write(files).folder)
    found = reached_by_change(
        old.match(snapshots, ()), opened(after.folder, beside=old).match(snapshots, ()), snapshots
    )
    return found if found is None else sorted(workload.name for workload in found)


@pytest.mark.parametrize(
    ("layout", "file"),
    [
        (flux_apps, "apps/api/release.yaml"),
        (argo_overlays, "api/base/all.yaml"),
        (untracked_overlays, "api/base/all.yaml"),
        (app_of_apps, "parent/values-prod.yaml"),
    ],
)
def test_a_change_reaches_only_the_workloads_of_the_roots_that_it_changes(
    repo, opened, tmp_path, renders, layout, file
):
    files, snapshots = layout()
    assert reached(repo, opened, tmp_path, files, snapshots, {file: files[file].replace("500m", "1", 1)}) == ["api"]
    assert not [subject for subject in renders if "web" in subject or "mail" in subject]
    assert reached(repo, opened, tmp_path, files, snapshots, {"README.md": "Hello"}) == []


def test_a_change_that_breaks_a_root_or_alters_values_kept_elsewhere_may_reach_any(repo, opened, tmp_path):
    files, snapshots = flux_apps(api=release("api", valuesFrom=[{"kind": "ConfigMap", "name": "sizes"}]))
    sizes = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sizes"}, "data": {"values.yaml": "size: s"}}
    files["shared/sizes.yaml"] = dump(sizes)
    larger = {"shared/sizes.yaml": dump(sizes).replace("size: s", "size: l")}
    assert reached(repo, opened, tmp_path, files, snapshots, larger) is None
    broken = {"apps/web/kustomization.yaml": "resources: [missing.yaml]\n"}
    assert reached(repo, opened, tmp_path, files, snapshots, broken) is None


def test_a_change_of_a_guessed_or_unfetched_chart_may_reach_any(repo, opened, tmp_path):
    queue = application("queue", repoURL="https://charts.invalid", chart="queue", helm={"valuesObject": VALUES})
    files = chart("api", template=TEMPLATE) | {"queue.yaml": queue}
    snapshots = [snapshot(installed("shop-api"), live("queue"))]
    for file in ("api/values.yaml", "queue.yaml"):
        assert reached(repo, opened, tmp_path, files, snapshots, {file: files[file].replace("1Gi", "64Mi")}) is None
