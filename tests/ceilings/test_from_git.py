"""The whole path: a live template, the repository that renders it, and the decision."""

from dataclasses import replace

import pytest

from bot.model.cluster.snapshot import Heap, StoreCeiling
from bot.model.units import GIB, MIB
from bot.model.unknown import UNKNOWN
from bot.observe.cluster.pods import read_containers
from bot.present.reasons import sentence
from tests.builders import container, decision, decisions, resources, size, snapshot, usage, workload
from tests.ceilings.pods import SECRET, env_from, mount, pod
from tests.gitops.conftest import repo  # noqa: F401
from tests.gitops.trees import chart, dump
from tests.observe.test_snapshot import first_container_of_version_1

BLOCK = {"requests": {"cpu": "1", "memory": "8Gi"}, "limits": {"memory": "8Gi"}}
FROM_SETTINGS = pod(sources=[env_from("settings")])
REDIS = pod("redis:7", "/c/redis.conf", mounts=[mount("/c")])


def sized(spec):
    return spec | {"containers": [spec["containers"][0] | {"resources": BLOCK}]}


def manifest(spec, **metadata):
    header = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "api", **metadata}}
    return dump(header | {"spec": {"template": {"spec": sized(spec)}}})


def config_map(data, name="settings", **metadata):
    return dump({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}, "data": data})


@pytest.fixture
def decide(request):
    def run(spec, files=None, **stored):
        (seen,) = read_containers(sized(spec))
        live = workload(replace(seen, usage=usage(memory="480Mi"), **stored))
        (location,) = request.getfixturevalue("repo").write(files or {"api.yaml": manifest(spec)}).locate(live)
        (result,) = decisions(snapshot(live), locations={live.id: location})
        return result.containers[0]

    return run


def limit(result):
    return result.after.memory_limit // MIB


def test_a_heap_is_read_from_a_sibling_file(decide):
    files = {"apps/api.yaml": manifest(FROM_SETTINGS), "apps/jvm.yaml": config_map({"JAVA_OPTS": "-Xmx4g"})}
    assert limit(decide(FROM_SETTINGS, files)) == 5 * 1024


def test_a_config_map_of_another_namespace_is_not_read(decide):
    files = {"api.yaml": manifest(REDIS), "c.yaml": config_map({"redis.conf": "maxmemory 1gb"}, namespace="other")}
    result = decide(REDIS, files)
    assert limit(result) == 8 * 1024
    assert "maxmemory of Redis in app may come from a Secret" in sentence(result.holds[0])


@pytest.mark.parametrize(("in_prod", "expected"), [({"redis.conf": "maxmemory 3gb"}, 6 * 1024), (None, 8 * 1024)])
def test_stagings_config_map_is_not_prods(decide, in_prod, expected):
    files = {f"{name}/api.yaml": manifest(REDIS) for name in ("prod", "staging")}
    files["staging/c.yaml"] = config_map({"redis.conf": "maxmemory 100mb"})
    files |= {"prod/c.yaml": config_map(in_prod)} if in_prod else {}
    assert limit(decide(REDIS, files)) == expected


def test_kustomizes_generated_config_map_is_read_under_its_hashed_name(decide):
    generator = {"name": "settings", "files": ["redis.conf"]}
    files = {
        "app/api.yaml": manifest(REDIS),
        "app/redis.conf": 'maxmemory 4gb\nsave ""\n',
        "app/kustomization.yaml": dump(
            {"namespace": "shop", "resources": ["api.yaml"], "configMapGenerator": [generator]}
        ),
    }
    assert limit(decide(REDIS, files)) == 5 * 1024


def test_a_charts_config_map_is_read_with_its_values(decide):
    spec = pod("mysql:8", mounts=[mount("/etc/mysql/conf.d")])
    settings = config_map({"my.cnf": "innodb_buffer_pool_size={{ .Values.pool }}"})
    files = chart(values="pool: 4G\n", template=f"{manifest(spec)}---\n{settings}")
    assert limit(decide(spec, files)) == 5 * 1024


@pytest.mark.parametrize(
    ("spec", "is_cut"),
    [
        (pod(sources=[env_from()]), True),
        (pod("postgres", env={"POSTGRES_PASSWORD": SECRET}), True),
        (pod("redis", "--maxmemory 200mb"), True),
        (pod("redis"), False),
        (pod("mongo"), False),
        (pod("postgres", sources=[env_from()]), False),
        (pod("eclipse-temurin", sources=[env_from()]), False),
        (pod(env={"JAVA_TOOL_OPTIONS": "-Xmx1g", "JAVA_OPTS": SECRET}), False),
    ],
)
def test_only_a_ceiling_that_is_high_or_unread_keeps_the_limit(decide, spec, is_cut):
    assert (limit(decide(spec)) < 8 * 1024) is is_cut


@pytest.mark.parametrize(("live", "in_git"), [("3gb", "100mb"), ("100mb", "3gb")])
def test_where_git_and_the_cluster_differ_the_higher_ceiling_binds(decide, live, in_git):
    files = {"api.yaml": manifest(pod("redis", f"--maxmemory {in_git}"))}
    assert limit(decide(pod("redis", f"--maxmemory {live}"), files)) == 6 * 1024


@pytest.mark.parametrize("heap", [UNKNOWN, Heap("JVM", UNKNOWN, name="JAVA_OPTS"), Heap("JVM", "default", "metrics")])
def test_the_render_answers_what_a_snapshot_left_open(decide, heap):
    files = {"api.yaml": manifest(FROM_SETTINGS) + "---\n" + config_map({"JAVA_OPTS": "-Xmx4g"})}
    assert limit(decide(FROM_SETTINGS, files, heap=heap)) == 5 * 1024


def test_the_render_tells_a_client_from_the_store_whose_image_it_has(decide):
    spec = pod("redis", command=["/c/watch.sh"], mounts=[mount("/c")])
    files = {"api.yaml": manifest(spec), "c.yaml": config_map({"watch.sh": "redis-cli monitor"})}
    assert limit(decide(spec, files)) < 8 * 1024


def test_a_stores_ceiling_binds_its_limit_and_not_its_request():
    store = StoreCeiling("Redis", 3 * GIB, "maxmemory")
    (result,) = decision(
        container(resources("120m", "1Gi", None, "4Gi"), usage(memory="500Mi"), store=store)
    ).containers
    assert result.after.memory_request < GIB
    assert result.after.memory_limit > 3 * GIB


@pytest.mark.parametrize(("buffers", "is_raised"), [("1536Mi", True), ("128Mi", False)])
def test_postgresqls_buffers_are_not_taken_for_page_cache(buffers, is_raised):
    store = StoreCeiling("PostgreSQL", size(buffers), "shared_buffers")
    history = usage(memory="1945Mi", rss_peak=size("300Mi"))
    (result,) = decision(container(resources("120m", "2Gi", None, "2Gi"), history, store=store)).containers
    assert (result.after.memory_limit > 2 * GIB) is is_raised


def test_version_1_stored_no_ceiling_so_a_stores_is_unknown(tmp_path):
    file = tmp_path / "snapshot"
    assert first_container_of_version_1(file, image="redis:7").store == StoreCeiling("Redis", UNKNOWN, "maxmemory")
    assert first_container_of_version_1(file, image="api:1").store is None


def test_of_several_config_maps_that_it_may_get_the_highest_ceiling_binds(decide):
    files = {"api/all.yaml": manifest(FROM_SETTINGS)}
    files |= {f"{size}/jvm.yaml": config_map({"JAVA_OPTS": f"-Xmx{size}"}) for size in ("1g", "4g", "2g")}
    kustomizations = {
        f"{folder}/kustomization.yaml": f"resources: [{name}]\n" for folder, name in (path.split("/") for path in files)
    }
    assert limit(decide(FROM_SETTINGS, files | kustomizations)) == 5 * 1024
