"""How much of the fleet has history, a VPA and a source in this repository."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bot.model.cluster.snapshot import Snapshot, Workload
from bot.model.plan.findings import Diagnosis
from bot.model.reasons import Code, Hold, Reason
from bot.model.units import DAY
from bot.pipeline.inputs import Inputs
from bot.present.reasons import distinct
from bot.sizing.usage.evidence import weigh
from bot.sizing.usage.sufficiency import MIN_DAYS


def check_coverage(inputs: Inputs) -> Iterator[Diagnosis]:
    for snapshot in inputs.snapshots.values():
        cluster = snapshot.cluster if len(inputs.snapshots) > 1 else None
        if snapshot.has_prometheus and (measured := _days_of_history(snapshot)):
            yield replace(_history(round(max(measured), 1), snapshot.window / DAY), cluster=cluster)
        yield replace(_vpa(snapshot), cluster=cluster)
    yield from _located(inputs)
    for note in distinct(inputs.located.all_notes):
        yield Diagnosis("warn", "repository", note)


def _days_of_history(snapshot: Snapshot) -> list[float]:
    containers = (container for workload in snapshot.workloads for container in workload.containers)
    return [weigh(each, snapshot).cpu_days for each in containers if each.usage.cpu]


def _history(days: float, window: float) -> Diagnosis:
    if days >= MIN_DAYS:
        return Diagnosis("ok", "history", Reason(Code.CHECKUP, "history", days=days, window=window))
    return Diagnosis(
        "warn", "history", Reason(Code.CHECKUP, "short-history", days=days, window=window, needed=MIN_DAYS)
    )


def _vpa(snapshot: Snapshot) -> Diagnosis:
    workloads = snapshot.workloads
    recommending = sum(map(_has_recommendation, workloads))
    seen = Reason(Code.CHECKUP, "recommendations", recommending=recommending, workloads=len(workloads))
    if not snapshot.has_vpa:
        seen, fix = Reason(Code.CHECKUP, "no-vpa-crd"), Reason(Code.CHECKUP, "install-vpa")
    elif not recommending and any(workload.vpas for workload in workloads):
        fix = Reason(Code.CHECKUP, "start-recommender")
    elif recommending < len(workloads):
        fix = Reason(Code.CHECKUP, "add-vpas")
    else:
        return Diagnosis("ok", "VPA", seen)
    if snapshot.has_prometheus:
        return Diagnosis("warn", "VPA", Reason(Code.CHECKUP, "prometheus-alone", seen=seen, fix=fix))
    return Diagnosis("warn" if recommending else "fail", "VPA", Reason(Code.CHECKUP, "vpa-alone", seen=seen, fix=fix))


def _has_recommendation(workload: Workload) -> bool:
    return any(container.target for vpa in workload.vpas for container in vpa.containers.values())


def _located(inputs: Inputs) -> Iterator[Diagnosis]:
    ignored = {facts.workload.id for facts in inputs.facts if facts.policy.mode == "ignore"}
    locations = {workload: found for workload, found in inputs.located.locations.items() if workload not in ignored}
    holds: dict[Code, Hold] = {}  # one for each code, which gives the remedy
    missing: dict[Code, list[str]] = defaultdict(list)
    for workload, location in sorted(locations.items()):
        if isinstance(location, Hold):
            holds.setdefault(location.code, location)
            missing[location.code].append(str(workload))
    found = len(locations) - sum(map(len, missing.values()))
    seen = Reason(Code.CHECKUP, "located", found=found, workloads=len(locations), ignored=len(ignored))
    if found:
        yield Diagnosis("ok", "located", seen)
    elif ignored and not locations:
        yield Diagnosis("fail", "located", Reason(Code.CHECKUP, "all-ignored", seen=seen))
    else:
        yield Diagnosis("fail", "located", Reason(Code.CHECKUP, "none-located", seen=seen))
    unrendered = (
        one for one, location in sorted(locations.items()) if not isinstance(location, Hold) and not location.rendered
    )
    if names := list(map(str, unrendered)):
        yield Diagnosis("warn", "located", Reason(Code.CHECKUP, "unrendered", total=len(names), names=names))
    for code in sorted(missing, key=lambda code: -len(missing[code])):
        names = missing[code]
        reason = Reason(Code.CHECKUP, "not-located", total=len(names), names=names, hold=holds[code])
        yield Diagnosis("warn", "located", reason)
