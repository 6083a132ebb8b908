"""The table of the engines' fields, and what is read of their objects without a repository."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.gitops.discover.globs import glob_matches
from bot.model.cluster.delivery import Delivery, DeliverySource
from bot.model.cluster.engine_inputs import ENGINE_INPUTS, unreproduced_fields
from bot.model.cluster.ignore_rules import argo_rule
from bot.model.cluster.snapshot import Snapshot
from bot.observe.cluster.deliveries import read_application
from bot.observe.shards import combined
from bot.observe.snapshot_upgrade import upgrade_from_1

MANUAL = Path(__file__).parents[3] / "docs" / "engines.md"


def test_the_manuals_table_is_the_table_in_the_code():
    rows = re.findall(r"(?m)^\| ([\w ]+) \| (Reproduced|No bearing|Held) \| (.*) \|$", MANUAL.read_text())
    documented = {(kind, name.strip("`"), how.lower()) for kind, how, names in rows for name in names.split(", ")}
    assert documented == {(kind, *entry) for kind, fields in ENGINE_INPUTS.items() for entry in fields.items()}


@pytest.mark.parametrize(
    ("kind", "spec", "fields"),
    [
        ("Application", {"syncPolicy": {"automated": {"prune": True}}, "source": {"directory": {"jsonnet": {}}}}, ()),
        ("Application", {"sources": [{}, {"helm": {"novel": False}}]}, ("sources.helm.novel",)),
        ("Application", {"source": {"plugin": {"name": "vault"}}, "novel": 1}, ("source.plugin", "novel")),
        ("HelmRelease", {"values": {"novel": 1}, "upgrade": {"preserveValues": False, "force": True}}, ()),
        ("HelmRelease", {"upgrade": {"preserveValues": True}}, ("upgrade.preserveValues",)),
        ("Kustomization", {"postBuild": {"substitute": {"A": "1"}, "novel": []}}, ("postBuild.novel",)),
    ],
)
def test_held_and_unknown_fields_are_named(kind, spec, fields):
    assert unreproduced_fields(kind, spec) == fields


@pytest.mark.parametrize(
    ("key", "path", "covers"),
    [
        ("jsonPointers", "/spec", True),
        ("jsonPointers", "/spec/containers/0/resources/limits/cpu", True),
        ("jsonPointers", "/spec/containers/0/resources/limits/memory", False),
        ("jsonPointers", "/spec/containers/1", False),
        ("jqPathExpressions", ".spec.containers[]?.resources", True),
        ("jqPathExpressions", '.spec["containers"][0]."resources"', True),
        ("jqPathExpressions", '.spec.containers[] | select(.name == "app") | .resources', True),
        ("jqPathExpressions", '.spec.containers[] | select(.name == "proxy")', False),
        ("jqPathExpressions", '.spec.containers[] | select(.name | startswith("a")) | .image', False),
        ("jqPathExpressions", ".spec | .replicas, .containers", True),
        ("jqPathExpressions", ".spec.containers[].env[] | first(.value)", False),
        ("jqPathExpressions", ".. | .resources?", True),
        ("managedFieldsManagers", "kube-controller-manager", False),
        ("managedFieldsManagers", "resizer", True),
    ],
)
def test_what_an_ignore_rule_covers(key, path, covers):
    data, limit = {"spec": {"containers": [{"name": "app"}]}}, ("spec", "containers", 0, "resources", "limits", "cpu")
    assert argo_rule({key: [path]}).covers(data, limit) == covers


@given(st.text("ab/*?[]{},!-^\\", max_size=12))
def test_any_glob_can_be_read_and_only_two_stars_cross_a_folder(pattern):
    assert not glob_matches(pattern, "a/b") or bool(re.search(r"/|\*\*|\[[!^]", pattern))


PARAMETERS = {"memorystore.password": "80417253", "pins.memory": "80417253", "resources.requests.cpu": "3"}
KEPT = {"memorystore.password": "", "pins.memory": "", "resources.requests.cpu": "3"}


def test_a_snapshot_keeps_the_names_of_what_may_set_resources_and_no_secret():
    helm = {
        "parameters": [{"name": name, "value": value} for name, value in PARAMETERS.items()],
        "values": "a: &a {resources: {cpu: 80417253}}\nb: {<<: *a, token: 80417253}\n",
    }
    delivery = read_application({"spec": {"source": {"helm": helm}}})
    assert "80417253" not in repr(delivery)
    assert delivery.sources[0].parameters == KEPT
    assert delivery.sources[0].resource_keys == ("a.resources.cpu", "b.resources.cpu")


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ("a: &x {cpu: 1}\nb: &x {memory: 1}\nc: *x\n", ("a.cpu", "b.memory", "c.memory")),
        ("a: {image: app:1, cpu: 1}\n---\nmemory: 1\n", ("a.cpu", "memory")),
        ("# cpu\n", ()),
        ("cpu: [", ()),
        ("cpu:\n" + "- " * 100_000, ()),
        ("cpu: &a [*a]", ()),
    ],
    ids=["anchor defined again", "every document", "empty", "broken", "deep", "loop"],
)
def test_live_inline_values_are_read_as_helm_reads_them(values, keys):
    assert read_application({"spec": {"source": {"helm": {"values": values}}}}).sources[0].resource_keys == keys


def test_a_secret_of_a_version_1_snapshot_is_dropped():
    stored = {"workloads": [], "deliveries": [{"sources": [{"parameters": dict(PARAMETERS)}]}]}
    upgrade_from_1(stored)
    assert stored["deliveries"][0]["sources"][0]["parameters"] == KEPT


def test_the_deliveries_of_all_shards_count_once_in_any_order():
    one, two, both = (Delivery("Kustomization", name, name, (DeliverySource(""),)) for name in "abc")
    shards = [Snapshot("prod", 0, 0, (), {}, scope=(own.name,), deliveries=(both, own)) for own in (one, two)]
    assert combined(shards)[0].deliveries == combined(shards[::-1])[0].deliveries == (one, two, both)
