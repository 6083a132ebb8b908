"""Whether the numbers in an open pull request are still safe to merge, by the bounds that would stop them today.

A bound that they break is a danger or a gap. A danger is known, and is acted on at once. A gap is something unknown
that is likely to pass, such as a missing series or a rollout in progress, and is acted on once it has lasted.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.decision import Bound, ContainerDecision, Decision
from bot.model.plan.history import Resize, WorkloadResize, is_lower
from bot.model.reasons import Amount, Code, Hold, Reason
from bot.model.resources import REQUEST, Field
from bot.model.units import DAY
from bot.model.workload import WorkloadId
from bot.sizing.cluster.admission import refusal
from bot.sizing.cluster.hpa import steady_requests
from bot.sizing.cluster.pod import admitted
from bot.sizing.usage.sufficiency import THIN_DATA

NOISE = 0.15  # a number that moves by less than this share is no reason to push again
LIMIT_MARGIN = 1.05  # a peak this near a proposed memory limit would have been a kill, between two scrapes
LEAK_DAYS = 7
GAP_MAY_LAST = DAY

# Any code that is not listed is a danger, so that a new guard protects open pull requests too.
PASSING = THIN_DATA | {
    Code.SOURCE_FAILED,
    Code.BAD_ANNOTATION,
    Code.PAUSED,
    Code.UNMEASURED_PODS,
    Code.VPA_ONLY,
    Code.PODS_DIFFER,
    Code.NOT_READY,
    Code.THROTTLING_UNKNOWN,
    Code.KILLS_UNKNOWN,
    Code.MEMORY_LEAK,
    Code.RSS_UNKNOWN,
    Code.HPA_UNKNOWN,
    Code.SCALER_UNKNOWN,
    Code.GIT_DIFFERS,
    Code.UNREADABLE_FILE,
    Code.BAD_QUANTITY,
    Code.RENDER_FAILED,
    Code.CHART_UNAVAILABLE,
    Code.NOT_REPRODUCED,
    Code.NOT_DELIVERED,
    Code.DELIVERY_UNKNOWN,
}
# These time a change, and say nothing of its safety.
_PACING = (Code.STEP, Code.RECENT_CHANGE, Code.RESTING, Code.AWAITING_ROLLOUT, Code.WATCHING)
# These floors have headroom in them, and drift with usage.
_WITH_HEADROOM = (Code.HEAP, Code.STORE_CEILING, Code.NEW_LOAD, Code.STANDBY, Code.HIDDEN_SPIKE)
_MEASURES = (Code.UNDER_PEAK, Code.UNDER_REQUEST, Code.THROTTLING)  # these reasons only name a figure
_ON_ANY_CHANGE = (Code.VPA_ACTIVE, Code.ODD_QUANTITY, Code.POD_LEVEL_RESOURCES)


class Danger(NamedTuple):
    key: str  # the same from run to run, while the figures in the reason drift
    reason: Reason


class Gap(NamedTuple):
    reason: Reason
    since: int | None = None  # None: the cluster does not show when it began


@dataclass
class Safety:
    dangers: list[Danger] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def safety_of(entry: WorkloadResize, decision: Decision, snapshot: Snapshot) -> Safety:
    found = Safety()
    for item in _objections(entry, decision, snapshot):
        if isinstance(item, Gap):
            found.gaps.append(item)
        else:
            found.dangers.append(item._replace(key=f"{entry.workload} {item.key}"))
    return found


def no_longer_called_for(entry: WorkloadResize, decision: Decision, together: Collection[WorkloadId]) -> Reason | None:
    """A cut that sizing would not make at all today, though it breaks no bound. Ask only where there is no gap.

    The floors that other readers of a value set are not among the bounds, but they show in what is proposed today.
    """
    shared_with = decision.location.shared_with if decision.location else {}
    for today in decision.containers:
        resize = entry.containers.get(today.name)
        if resize is None or not today.after.differences(resize.after):
            continue
        for which in resize.cuts:
            before, offered = resize.before.defaulted()[which], resize.after.defaulted()[which]
            others = [one for one in shared_with.get((today.name, which), ()) if one.workload not in together]
            called_for = (today.after if others else today.guarded).defaulted()[which]
            is_under_theirs = others and which.level(offered) * (1 + NOISE) < which.level(called_for)
            if is_under_theirs or not is_lower(which, called_for, before):
                amount = Amount(which.resource, offered)
                if others:
                    return Reason(Code.ACTION, "new-reader", field=which, amount=amount, other=min(others).workload)
                return Reason(Code.ACTION, "uncalled-for", field=which, amount=amount)
    return None


def _objections(entry: WorkloadResize, decision: Decision, snapshot: Snapshot) -> Iterator[Danger | Gap]:
    hold = decision.hold
    if hold and (decision.location is None or decision.policy.hold or hold.code in _ON_ANY_CHANGE):
        yield Gap(hold) if hold.code in PASSING else Danger(hold.code, hold)
    if decision.workload.failure:
        yield Gap(decision.reason)
        return
    today = {container.name: container for container in decision.containers}
    for name, resize in entry.containers.items():
        if name not in today:
            yield Danger(f"{name} gone", Reason(Code.ACTION, "container-gone", workload=entry.workload, container=name))
        elif today[name].after.differences(resize.after):  # or else they are what would be proposed today
            yield from _of_container(resize, today[name], decision, snapshot.at)
    for container in decision.changed:
        if container.name not in entry.containers and container.evidence.oom_kills_at_limit:
            yield _killed(container)
    if entry.after != {container.name: container.after for container in decision.changed}:
        if refused := refusal(decision.workload, entry.after, snapshot):
            yield Danger(refused.code, refused)
        yield from _of_hpa(entry, decision, snapshot)


def _killed(container: ContainerDecision) -> Danger:
    return Danger(f"{container.name} {Code.OOM_HISTORY}", Reason(Code.ACTION, "killed", container=container.name))


def _of_container(resize: Resize, today: ContainerDecision, decision: Decision, now: int) -> Iterator[Danger | Gap]:
    after, guarded = resize.after.defaulted(), today.guarded.defaulted()
    # A number under today's is no danger in itself: it may use up its headroom, so that noise causes no push.
    short = [which for which in Field if is_lower(which, after[which], guarded[which])]
    unraised = [which for which in short if which.resource == "memory" and which not in resize.raises]
    if today.evidence.oom_kills_at_limit and unraised:
        yield _killed(today)
    # A floor stops at today's number, so no bound speaks of a raise that has become too small.
    peak = today.evidence.memory_peak or 0
    for which in (which for which in short if which.resource == "memory" and which in resize.changed):
        if peak * (LIMIT_MARGIN if which == Field.MEMORY_LIMIT else 1) > which.level(after[which]):
            amount = Amount("memory", after[which])
            reason = Reason(Code.ACTION, "memory-reached", peak=Amount("memory", peak), field=which, amount=amount)
            yield Danger(f"{today.name} {Code.UNDER_PEAK}", reason)

    moved = resize.before.defaulted().differences(after)
    for bound in decision.bounds:
        if bound.container.name == today.name and bound.field in moved and _breaks(bound, after[bound.field]):
            if gap := _as_gap(bound, resize, today, decision, now):
                yield gap
            else:
                amount = Amount(bound.field.resource, after[bound.field])
                is_measure = bound.reason.code in _MEASURES
                cause = Reason(Code.ACTION, "under", of=bound.reason) if is_measure else bound.reason
                reason = Reason(Code.ACTION, "unsafe", field=bound.field, amount=amount, cause=cause)
                yield Danger(f"{today.name} {bound.reason.code}", reason)
    if not resize.resources <= Resize(today.current, today.after).resources:
        yield from (Gap(hold) for hold in today.holds if hold.code in (Code.RSS_UNKNOWN, Code.NO_USAGE))


def _breaks(bound: Bound, amount: int | None) -> bool:
    if bound.reason.code in _PACING or bound.allows(amount):
        return False
    level = bound.field.level(amount)
    return not (bound.reason.code in _WITH_HEADROOM and level < bound.floor <= level * (1 + NOISE))


def _as_gap(bound: Bound, resize: Resize, today: ContainerDecision, decision: Decision, now: int) -> Gap | None:
    """None where the bound is a danger."""
    reason, evidence, pods = bound.reason, today.evidence, decision.workload.pods
    match reason.code:
        case Code.KILLS_UNKNOWN if today.container.usage.unexplained_restarts:
            return None  # it did restart, and that may have been a kill
        case Code.MEMORY_LEAK:
            # Noise can pass for a slow leak for a day or two. The numbers stand until a week's growth would reach them.
            in_a_week = (evidence.memory_peak or 0) + LEAK_DAYS * (evidence.leak_per_day or 0)
            return None if in_a_week > (resize.after.defaulted().memory_request or 0) else Gap(reason)
        case Code.NOT_READY:
            moments = [pod.unready_since for pod in pods if isinstance(pod.unready_since, int)]
            return Gap(reason, min(moments, default=None))
        case Code.PODS_DIFFER:  # a rollout in progress keeps starting pods
            return Gap(reason, max((pod.started or now for pod in pods), default=None))
        case Code.UNMEASURED_PODS:
            last_seen = {life.pod: life.end for life in today.container.usage.lives}
            return Gap(reason, min((last_seen.get(pod.name, pod.started or now) for pod in pods), default=None))
        case Code.POOR_COVERAGE if pods:
            return Gap(reason, evidence.cpu_until if bound.field.resource == "cpu" else evidence.memory_until)
    return Gap(reason) if reason.code in PASSING else None


def _of_hpa(entry: WorkloadResize, decision: Decision, snapshot: Snapshot) -> Iterator[Danger | Gap]:
    """The HPA's bound is on the sum over a pod, so it is not among the decision's."""
    workload, namespace = decision.workload, snapshot.namespace_of(decision.workload)
    if workload.hpa is None:
        return
    before, after = admitted(workload, {}, namespace), admitted(workload, entry.after, namespace)
    for target in workload.hpa.targets:
        which = REQUEST[target.resource]
        counted = [name for name in before if target.container in (None, name)]
        change = sum((after[name][which] or 0) - (before[name][which] or 0) for name in counted)
        if not change or (change > 0 and decision.is_cure):
            continue
        steady = steady_requests(workload, target, before, snapshot)
        if steady is None:
            yield Gap(Hold(Code.HPA_UNKNOWN, hpa=workload.hpa.name, resource=target.resource))
        elif not steady.least / (1 + NOISE) <= steady.today + change <= steady.most * (1 + NOISE):
            yield Danger(Code.HPA, Reason(Code.ACTION, "hpa", hpa=workload.hpa.name, field=which))
