"""The snapshot file."""

import contextlib
import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.config.options import Options
from bot.config.sections import Config
from bot.model.cluster.snapshot import Heap, Namespace
from bot.model.errors import InputError
from bot.model.progress import no_progress
from bot.model.resources import Field
from bot.model.unknown import UNKNOWN
from bot.observe import snapshot_file as snapshots
from bot.observe.snapshot_file import dump_snapshot, load_snapshot
from bot.observe.sources import read_sources
from bot.present.reasons import sentence
from tests.lab import END, GIB, MIB
from tests.observe.reading import assert_same, container, observe, p95, peak, saved, throttled_ratio, usage, workload

FROZEN = Path(__file__).parents[2] / "fixtures" / "formats" / "snapshot-v1.snapshot"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("snapshots") / "file"


def rewritten(path, change):
    source, file = zipfile.ZipFile(FROZEN), io.BytesIO()
    document = json.loads(source.read("snapshot.json"))
    change(document)
    with zipfile.ZipFile(file, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, json.dumps(document) if name == "snapshot.json" else source.read(name))
    path.write_bytes(file.getvalue())
    return path


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_what_is_saved_is_what_is_loaded(small, scratch):
    snapshot = observe(small)
    assert_same(load_snapshot(saved(snapshot, scratch)), snapshot)
    assert dump_snapshot(load_snapshot(scratch)) == scratch.read_bytes()


def test_version_1_stays_readable():
    """The fixture holds synthetic data, and is never made again."""
    snapshot = load_snapshot(FROZEN)
    assert (snapshot.cluster, snapshot.at, snapshot.history_until) == ("prod", END, {"shop": END})
    api, etl = usage(snapshot, "api"), usage(snapshot, "etl")
    assert (peak(api), p95(api), api.running_seconds) == (300 * MIB, pytest.approx(0.25), 2 * 86400)
    assert ([kill.limit for kill in etl.oom_kills], etl.rss_peak) == ([256 * MIB], 240 * MIB)
    assert (throttled_ratio(etl), etl.cpu_burst) == pytest.approx((0.2, 0.1))
    assert container(snapshot, "api").heap == Heap("JVM", 512 * MIB, name="-Xmx")
    assert workload(snapshot, "api").vpas[0].containers["app"].target["cpu"] == 290
    assert workload(snapshot, "api").hpa.targets[0].percent == 70
    assert snapshot.namespaces["shop"].quotas[0].hard == {Field.MEMORY_REQUEST: 8 * GIB}
    assert (snapshot.nodes[0].core_hour_price, snapshot.deliveries[0].sources[0].path) == (0.03, "apps")


def test_fields_from_a_later_release_are_ignored_and_absent_ones_default(scratch):
    def change(document):
        first = document["snapshot"]["workloads"][0]
        for holder in (document, document["snapshot"], first, first["containers"][0]["usage"]["cpu"]):
            holder["later"] = {"a": [1]}
        del first["evicted_pods"]

    assert_same(load_snapshot(rewritten(scratch, change)), load_snapshot(FROZEN))


def test_version_1_can_be_saved_as_todays_format(scratch):
    upgraded = load_snapshot(FROZEN)
    assert_same(load_snapshot(saved(upgraded, scratch)), upgraded)
    assert json.loads(zipfile.ZipFile(scratch).read("snapshot.json"))["version"] == 2


def first_container_of_version_1(path, **stored):
    def change(document):
        document["snapshot"]["workloads"][0]["containers"][0].update(stored)

    return load_snapshot(rewritten(path, change)).workloads[0].containers[0]


@pytest.mark.parametrize(
    ("phrase", "fixed_bytes", "heap"),
    [
        ("-Xmx", GIB, Heap("JVM", GIB, name="-Xmx")),
        ("-Xmx", 0, Heap("JVM", 0, name="-Xmx")),
        ("-XX:MaxHeapSize", GIB, Heap("JVM", GIB, name="-XX:MaxHeapSize")),
        ("MAX_HEAP_SIZE", GIB, Heap("JVM", GIB, name="MAX_HEAP_SIZE")),
        ("--max-old-space-size", GIB, Heap("Node", GIB, name="--max-old-space-size")),
        ("GOMEMLIMIT", GIB, Heap("Go", GIB, name="GOMEMLIMIT")),
        *((name, GIB, Heap(".NET", GIB, name=name)) for name in ("DOTNET_GCHeapHardLimit", "COMPlus_GCHeapHardLimit")),
        ("MaxRAMPercentage", None, Heap("JVM", "share", name="MaxRAMPercentage")),
        *(
            (f"a {flag} flag", None, Heap("JVM", "share", "flag", flag))
            for flag in ("MaxRAMFraction", "UseContainerSupport", "-Xmx", "-Xms")
        ),
        ("--max-old-space-size", None, Heap("Node", "share", name="--max-old-space-size")),
        *((name, None, Heap("Go", "share", name=name)) for name in ("GOMEMLIMIT", "AUTOMEMLIMIT")),
        *((name, None, Heap("JVM", UNKNOWN, name=name)) for name in ("JAVA_OPTS", "JVM_HEAP_MEMLIMIT")),
        ("its NODE_ENV variable", None, Heap("Node", "default", "variable", "NODE_ENV")),
        *((f"its {sign}", None, Heap("JVM", "default", sign)) for sign in ("flags", "command", "image", "metrics")),
    ],
)
def test_each_heap_phrase_of_version_1_keeps_its_meaning(scratch, phrase, fixed_bytes, heap):
    stored = {"runtime": heap.runtime, "evidence": phrase, "fixed_bytes": fixed_bytes}
    assert first_container_of_version_1(scratch, heap=stored).heap == heap


def test_what_version_1_could_not_tell_from_none_is_unknown(scratch):
    kills = [{"at": END, "pod": "a", "limit": None, "from_status": from_status} for from_status in (False, True)]
    app = first_container_of_version_1(scratch, heap=None, memory_volume_bytes=None, usage={"oom_kills": kills})
    assert (app.heap, app.memory_volume_bytes) == (UNKNOWN, "unbounded")
    assert [kill.limit for kill in app.usage.oom_kills] == [UNKNOWN, None]
    assert not usage(load_snapshot(FROZEN), "api").oom_kills_known
    injected = first_container_of_version_1(scratch, role="injected", heap=None)
    assert {injected.heap, injected.reads, injected.memory_volume_bytes} == {UNKNOWN}


HOW = "Give --prometheus URL, or `prometheus.url` in the config."
NOTES_WITH_PROMETHEUS = [
    "Namespace pay does not exist in prod.",
    "The VPA CRD is not installed, so there are no VPA targets to compare with.",
    "Could not list nodes (403), so node sizes are not considered.",
    "Could not list poddisruptionbudgets (403), so disruption budgets are not considered.",
    "kube-state-metrics' kube_pod_owner is not in Prometheus, so only the pods that exist now were measured. "
    "Collect it, with `honorLabels: true`, to see past pods too.",
    "The history was not used, because its window is shorter.",
    "Argo CD's paths are not considered. {It} has no Applications that may be listed.",
]


@pytest.mark.parametrize(
    ("has_prometheus", "has_vpa", "stored"),
    [
        (True, False, NOTES_WITH_PROMETHEUS),
        (False, True, [f"No Prometheus is set, so sizes come from VPA alone. {HOW}"]),
        (
            False,
            False,
            [f"No Prometheus is set and the VPA CRD is not installed, so there is nothing to size from. {HOW}"],
        ),
    ],
)
def test_the_notes_of_version_1_are_shown_once(scratch, has_prometheus, has_vpa, stored):
    def change(document):
        document["snapshot"].update(notes=stored, has_prometheus=has_prometheus, has_vpa=has_vpa)

    reading = read(rewritten(scratch, change))
    assert [sentence(note) for note in reading.notes] == [
        note.replace("there is nothing to size from", "only OOM kills are fixed")
        for note in stored
        if "no VPA targets" not in note
    ]
    assert (workload(reading.snapshots[0], "api").budget is UNKNOWN) == (stored is NOTES_WITH_PROMETHEUS)


def test_the_history_of_version_1_is_extended(new_scenario, scratch):
    """The store holds less than the file does, so the file's peak can only have been carried over."""
    scenario = new_scenario(days=1, end=END + 86400)
    scenario.add("api", cpu=0.1, memory=100 * MIB)
    lab = scenario.start()
    (namespace,) = lab.namespaces

    def change(document):
        document["snapshot"].update(cluster="lab", history_until={namespace: END})
        for stored in document["snapshot"]["workloads"]:
            stored["id"].update(cluster="lab", namespace=namespace)

    extended = observe(lab, {"window": "2d"}, history=(rewritten(scratch, change),))
    api = usage(extended, "api")
    assert (extended.unused_history, peak(api), api.running_seconds) == (None, 300 * MIB, 2 * 86400)
    assert api.lives[-1].peaks.tolist() == [100 * MIB] * 24
    assert not api.oom_kills_known  # neither the file nor the store can vouch for the first day's pods


def first_usage(document):
    return document["snapshot"]["workloads"][0]["containers"][0]["usage"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda document: first_usage(document).update(unready_hours=[[END, 0.5]]), "cannot be"),
        (lambda document: first_usage(document).update(unexplained_restarts=[5]), "cannot be"),
        (lambda document: first_usage(document).update(failed_runs=-1), "cannot be"),
        (lambda document: document.update(version=3), "version 3, which needs a newer podtailor"),
        (lambda document: document["snapshot"].update(at="noon"), "no valid at"),
        (lambda document: document["snapshot"].update(window=10**15), "window"),
        (lambda document: first_usage(document)["cpu"].update(total=[0, 10**9]), "outside its arrays"),
        (lambda document: first_usage(document)["cpu"].update(total=[0, 3]), "shop/api"),
        (lambda document: first_usage(document).update(cpu_burst=1e308), "shop/api"),
        (lambda document: first_usage(document)["lives"][0].update(start=-(10**14)), "shop/api"),
    ],
)
def test_an_unsound_snapshot_is_refused_with_its_cause(scratch, change, said):
    with pytest.raises(InputError, match=said):
        load_snapshot(rewritten(scratch, change))


def test_a_member_past_the_limit_is_not_unpacked(monkeypatch):
    monkeypatch.setattr(snapshots, "DOCUMENT_LIMIT_BYTES", 1000)
    with pytest.raises(InputError, match="is over"):
        load_snapshot(FROZEN)


@settings(max_examples=300)
@given(st.randoms(), st.binary(max_size=4), st.booleans())
def test_damaged_bytes_are_refused_or_change_nothing(scratch, rand, noise, truncate):
    data = FROZEN.read_bytes()
    at = rand.choice([rand.randrange(len(data)), len(data) - rand.randrange(1, 300)])
    scratch.write_bytes(data[:at] + noise + (b"" if truncate else data[at + len(noise) :]))
    with contextlib.suppress(InputError):
        assert dump_snapshot(load_snapshot(scratch)) == dump_snapshot(load_snapshot(FROZEN))


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.sampled_from([None, -1, 0, 2**63, 2**70, 1e308, "", "\ud800", [], {}, [[]], True]))
def test_any_wrong_value_is_refused_or_can_be_saved_again(scratch, number, value):
    def change(document):
        holder, key = (spots := list(places(document)))[number * 7919 % len(spots)]
        holder[key] = value

    with contextlib.suppress(InputError):
        assert dump_snapshot(load_snapshot(rewritten(scratch, change)))


def read(*paths, **options):
    return read_sources(Options(snapshots=paths, **options), Config(), no_progress)


def test_snapshots_of_other_namespaces_are_joined_and_overlapping_ones_refused(tmp_path):
    shop = replace(load_snapshot(FROZEN), scope=("shop",))
    moved = tuple(replace(each, id=replace(each.id, namespace="pay")) for each in shop.workloads)
    pay = replace(shop, at=END + 60, scope=("pay",), workloads=moved, namespaces={"pay": Namespace()})
    (joined,) = read(saved(shop, tmp_path / "shop"), saved(pay, tmp_path / "pay")).snapshots
    assert [each.id.namespace for each in joined.workloads] == ["pay", "pay", "shop", "shop"]
    assert (joined.scope, joined.at) == (("pay", "shop"), END)
    with pytest.raises(InputError, match="same namespaces"):
        read(tmp_path / "shop", FROZEN)


def test_namespaces_narrow_a_snapshot_and_never_widen_it(tmp_path):
    shop = replace(load_snapshot(FROZEN), scope=("shop",))
    observed = read(saved(shop, tmp_path / "shop"), namespaces=("pay",))
    (narrowed,) = observed.snapshots
    assert (observed.now, narrowed.workloads) == (END, ())
    assert not any(narrowed.covers(replace(shop.workloads[0].id, namespace=name)) for name in ("shop", "pay"))
    with pytest.raises(InputError, match="not a namespace's name"):
        read(FROZEN, namespaces=("a,b",))
