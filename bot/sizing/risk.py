"""Run the window's history against new numbers, and rate what happens in bands. docs/sizing.md has their rates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bot.model.cluster.snapshot import Container, Snapshot, Workload
from bot.model.cluster.usage import Floats
from bot.model.plan.decision import BANDS, Band, Evidence, Risk, RiskKind
from bot.model.reasons import Amount, Code, Reason
from bot.model.resources import REQUEST, Resources
from bot.model.units import GIB
from bot.sizing.cluster.hpa import replica_counts
from bot.sizing.cluster.pod import admitted, qos_class
from bot.sizing.recommend.memory import LEAST_ROOM, TIGHT, lowest_limit
from bot.sizing.usage.evidence import BADLY_THROTTLED, THROTTLED
from bot.sizing.usage.series import hour_grid, hourly

MILD_THROTTLING = 0.05
OFTEN_OVER_REQUEST = 0.15
MANY_MORE_REPLICAS = 1.25


@dataclass(frozen=True, slots=True)
class _Replayed:
    """One container, with its numbers as the pod gets them."""

    container: Container
    evidence: Evidence
    old: Resources
    new: Resources


def replay(
    workload: Workload, blocks: Mapping[str, Resources], snapshot: Snapshot, evidence: Mapping[str, Evidence]
) -> dict[str, dict[RiskKind, Risk]]:
    """The risks of each container that `evidence` names."""
    namespace = snapshot.namespace_of(workload)
    old, new = admitted(workload, {}, namespace), admitted(workload, blocks, namespace)
    autoscaling = _autoscaling(workload, old, new, snapshot)
    classes = qos_class(old.values()), qos_class(new.values())
    risks: dict[str, dict[RiskKind, Risk]] = {}
    for container in workload.containers:
        name = container.name
        if name in evidence:
            replayed = _Replayed(container, evidence[name], old[name], new[name])
            risks[name] = {
                "oom": _oom(replayed),
                "eviction": _eviction(replayed, classes, len(workload.evictions), snapshot),
                "throttle": _throttle(replayed),
                "autoscaling": autoscaling,
            }
    return risks


def oom_band(peak: float, limit: float) -> Band:
    """By the room above the peak alone."""
    if limit >= peak + 2 * min(math.sqrt(peak / GIB) * GIB, max(peak, LEAST_ROOM / 2)):
        return "low"
    return "medium" if limit >= min(TIGHT * peak, lowest_limit(peak)) else "high"


def _at_least(band: Band, floor: Band) -> Band:
    return max(band, floor, key=BANDS.index)


def _at_most(band: Band, ceiling: Band) -> Band:
    return min(band, ceiling, key=BANDS.index)


def _oom(replayed: _Replayed) -> Risk:
    evidence, old, limit = replayed.evidence, replayed.old.memory_limit, replayed.new.memory_limit
    peak, kills = evidence.memory_peak, evidence.oom_kills
    past = Reason(Code.RISK, "past-kills", kills=kills)
    if limit is None:
        if kills:
            return Risk("medium", (past, Reason(Code.RISK, "killed-by-node")), inherited=True)
        return Risk("none", (Reason(Code.RISK, "no-memory-limit"),))
    is_lowered = old is None or limit < old
    if evidence.oom_kills_at_limit and old:
        killed = Reason(Code.RISK, "kills-at", kills=evidence.oom_kills_at_limit, limit=Amount("memory", old))
        if limit > old:
            return Risk(
                "medium",
                (killed, Reason(Code.RISK, "raised", limit=Amount("memory", limit))),
                inherited=True,
                is_eased=True,
            )
        return Risk("high", (killed, Reason(Code.RISK, "no-higher")), inherited=not is_lowered)
    if peak is None:
        return Risk("unknown", (Reason(Code.RISK, "no-memory-history"),), inherited=not is_lowered)
    band = oom_band(peak, limit)
    spare = Amount("memory", limit - peak) if peak < limit else None
    at = evidence.memory_peak_at
    reasons = [past, Reason(Code.RISK, "peak", share=peak / limit, limit=Amount("memory", limit), spare=spare, at=at)]
    if evidence.rss_peak is not None:
        reasons.append(Reason(Code.RISK, "rss", rss=Amount("memory", evidence.rss_peak)))
        if not is_lowered:  # the kernel takes cache back first
            band = _at_most(band, _at_least(oom_band(evidence.rss_peak, limit), "medium"))
    if is_lowered and band == "low":
        reasons.append(Reason(Code.RISK, "lowered"))
    if is_lowered or kills or evidence.leak_per_day:
        band = _at_least(band, "medium")
    if kills is None:  # a killed container's scraped peak looks like any other
        band = _at_least(band, "unknown")
    return Risk(band, tuple(reasons), inherited=not is_lowered, is_eased=old is not None and limit > old)


def _eviction(replayed: _Replayed, classes: tuple[str, str], evictions: int, snapshot: Snapshot) -> Risk:
    request, peak = replayed.new.memory_request or 0, replayed.evidence.memory_peak
    before, after = classes
    context = [Reason(Code.RISK, "evictions", evictions=evictions)] if evictions else []
    context.append(Reason(Code.RISK, "qos", before=before, after=after))
    is_demoted = before == "Guaranteed" and after != "Guaranteed"
    can_be_evicted = is_demoted or (peak or 0) > request  # the kubelet takes pods within their request last
    if can_be_evicted and not evictions and not replayed.container.usage.has_evictions:
        context.append(Reason(Code.RISK, "evictions-unknown"))
    inherited = request >= (replayed.old.memory_request or 0) and not is_demoted
    if peak is None:
        return Risk("unknown", (Reason(Code.RISK, "no-memory-history"), *context), inherited)
    if peak <= request:
        band: Band = "medium" if is_demoted or evictions else "low"
        was_over = peak > (replayed.old.memory_request or 0)
        within = Reason(Code.RISK, "memory-now-within" if was_over else "memory-within-request")
        return Risk(band, (within, *context), inherited, is_eased=was_over and inherited)
    highest, _, runs = hourly(replayed.container.usage.lives, *hour_grid(snapshot.at, snapshot.window))
    share = float((highest > request).sum() / np.count_nonzero(runs))
    passed = Reason(Code.RISK, "memory-over-request", share=share)
    return Risk("high" if share > 0.5 else "medium", (passed, *context), inherited)


def _throttle(replayed: _Replayed) -> Risk:
    evidence, cpu = replayed.evidence, replayed.container.usage.cpu
    old, limit, request = replayed.old.cpu_limit, replayed.new.cpu_limit, replayed.new.cpu_request or 0
    is_lowered = limit is not None and (old is None or limit < old)
    cuts_request = request < (replayed.old.cpu_request or 0)
    band, at_limit = _throttling_at_limit(evidence.throttled_ratio, old, limit)
    if cpu is None or evidence.cpu_peak is None:
        return Risk(band, (at_limit,), inherited=not is_lowered and not cuts_request)
    over = float((cpu.busiest > request / 1000).sum() / np.count_nonzero(~np.isnan(cpu.busiest)))
    is_capped = not over and (evidence.throttled_ratio or 0) > THROTTLED
    at_request = Reason(Code.RISK, "cpu-capped") if is_capped else Reason(Code.RISK, "cpu-over-request", share=over)
    reasons = [at_limit, at_request]
    if (evidence.cpu_startup or 0) > request:
        reasons.append(Reason(Code.RISK, "startup", use=Amount("cpu", evidence.cpu_startup)))
    if limit is not None and over > OFTEN_OVER_REQUEST and cuts_request:
        return Risk(_at_least(band, "medium"), tuple(reasons), cause=at_request if band == "low" else None)
    return Risk(band, tuple(reasons), inherited=not is_lowered, is_eased=(limit or math.inf) > (old or math.inf))


def _throttling_at_limit(ratio: float | None, old: int | None, new: int | None) -> tuple[Band, Reason]:
    if new is None:
        return "none", Reason(Code.RISK, "no-cpu-limit")
    if ratio is None or old is None:
        return "unknown", Reason(Code.RISK, "throttling-unknown", limit=Amount("cpu", new))
    band: Band = "low" if ratio <= MILD_THROTTLING else "medium" if ratio <= BADLY_THROTTLED else "high"
    if new != old:
        band = _at_least(band, "medium") if new < old else _at_most(band, "medium")
    return band, Reason(Code.RISK, "throttled", ratio=ratio, limit=Amount("cpu", old), new=Amount("cpu", new))


def _autoscaling(
    workload: Workload, old: Mapping[str, Resources], new: Mapping[str, Resources], snapshot: Snapshot
) -> Risk:
    hpa = workload.hpa
    if hpa is None:
        return Risk("none", (Reason(Code.RISK, "no-hpa"),))
    if not hpa.targets:
        return Risk("none", (Reason(Code.RISK, "hpa-elsewhere", hpa=hpa.name),))
    before = replica_counts(workload, old, snapshot)
    after = before if old == new else replica_counts(workload, new, snapshot)
    if before is None or after is None:
        fields = {REQUEST[target.resource] for target in hpa.targets}
        is_untouched = all(old[name][field] == new[name][field] for name in old for field in fields)
        return Risk("unknown", (Reason(Code.RISK, "hpa-unknown", hpa=hpa.name),), inherited=is_untouched)
    if np.array_equal(before, after, equal_nan=True):
        return Risk("low", (Reason(Code.RISK, "hpa-same", hpa=hpa.name, replicas=_range(after)),))
    drift = float(np.nanmean(after) / max(float(np.nanmean(before)), 1e-9))
    moved = Reason(Code.RISK, "hpa-moves", hpa=hpa.name, after=_range(after), before=_range(before), change=drift - 1)
    return Risk("high" if drift > MANY_MORE_REPLICAS else "medium", (moved,))


def _range(counts: Floats) -> Reason:
    return Reason(Code.RISK, "replicas", least=int(np.nanmin(counts)), most=int(np.nanmax(counts)))
