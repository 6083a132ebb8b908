"""How much CPU a container needs, from its history. docs/sizing.md gives the results that chose the constants."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bot.model.cluster.usage import CPU_STEP, CpuHistory, Life
from bot.model.plan.decision import Urgency
from bot.model.plan.policy import ResourcePolicy
from bot.model.reasons import Amount, Code, Reason
from bot.model.units import DAY, HOUR
from bot.sizing.recommend.recommendation import Recommendation
from bot.sizing.rounding import round_up
from bot.sizing.usage.evidence import BADLY_THROTTLED, THROTTLED
from bot.sizing.usage.load import NEW_LEVEL
from bot.sizing.usage.patterns import last_deploy, recurring_spike
from bot.sizing.usage.series import percentiles
from bot.sizing.usage.sufficiency import thin_data

PERCENTILE = 90
RECENT_PERCENTILE = 93
HEADROOM = 0.06  # times the square root of the level, in cores: 19m over 100m, and 60m over a core
CHEAP = 0.1  # cores that may be added to reach p99
SPIKE = 2  # times the usual level
FLOOR_PERCENTILE = 95
TIED_HEADROOM = 0.2
PERIODS_FOR_A_CURE = 36_000  # an hour of work: in less, a start-up alone could be most of the throttling


class _Period(NamedTuple):
    since: int
    margin: float  # how much busier than the whole window it must be to count: a short period may just be daytime
    name: Reason


def size_cpu(start: Recommendation) -> Recommendation:
    facts = start.facts
    usage, evidence = facts.container.usage, facts.evidence
    if usage.cpu is None or evidence.cpu_peak is None:
        sized = start
    elif start.tied:
        sized = _size_tied(start, max(evidence.cpu_peak, evidence.cpu_startup or 0, (usage.cpu_burst or 0) * 1000))
    else:
        need, basis = cpu_request(usage.cpu, usage.lives, facts.policy)
        others = [member.container.usage for member in facts.cpu_pool if member is not facts]
        needs = [need, *(cpu_request(other.cpu, other.lives, facts.policy)[0] for other in others if other.cpu)]
        # It asks for no raise on another's behalf: the guard against inflation must see its own need.
        if others and (mean := sum(needs) / len(needs)) <= max(need, facts.today.request or 0):
            need, basis = mean, Reason(Code.BASIS, "pooled", containers=len(needs), total=Amount("cpu", sum(needs)))
            start = start.with_note(Reason(Code.NOTE, "pooled", containers=[member.name for member in facts.cpu_pool]))
        request, today = round_up("cpu", need), facts.today
        stays_at_limit = today.request == today.limit and facts.policy.limit == "keep"  # for `_size_tied`'s reason
        sized = start.with_request(min(request, today.limit or request) if stays_at_limit else request, basis)
    if (evidence.throttled_ratio or 0) <= THROTTLED:
        return sized
    has_worked_enough = sum(day.periods for day in usage.cfs or ()) >= PERIODS_FOR_A_CURE
    return ease_throttling(sized) if has_worked_enough or not thin_data(facts) else sized


def cpu_request(cpu: CpuHistory, lives: Sequence[Life], policy: ResourcePolicy) -> tuple[float, Reason]:
    """Millicores before rounding, and what set them."""
    rank = policy.percentile or PERCENTILE
    level, floor, nearly_all = percentiles(cpu.busiest, rank, FLOOR_PERCENTILE, 99)
    basis = Reason(Code.BASIS, "percentile", rank=rank, level=Amount("cpu", level * 1000))
    rank = policy.percentile or RECENT_PERCENTILE
    for period in _recent_periods(cpu, lives):
        first_step = max(0, (period.since - cpu.start) // CPU_STEP)
        for recent in percentiles(cpu.busiest[first_step:], rank):
            if recent > period.margin * level:
                level = recent
                basis = Reason(Code.BASIS, "recent", rank=rank, period=period.name, level=Amount("cpu", level * 1000))
    need = with_headroom(level, policy)
    if policy.headroom is None:
        need = max(need, min(nearly_all, level + CHEAP))
    if policy.percentile is None and floor > need:  # a bursty container does much of its work above its p90
        need, basis = floor, Reason(Code.BASIS, "p95", level=Amount("cpu", floor * 1000))
    spike, how_often = recurring_spike(cpu.busiest)
    if spike > max(SPIKE * level, need):
        return spike * 1000, Reason(Code.BASIS, "spike", level=Amount("cpu", spike * 1000), how_often=how_often)
    return need * 1000, basis


def with_headroom(level: float, policy: ResourcePolicy) -> float:
    """In cores."""
    return level + HEADROOM * math.sqrt(level) if policy.headroom is None else level * (1 + policy.headroom)


def _recent_periods(cpu: CpuHistory, lives: Sequence[Life]) -> list[_Period]:
    end = cpu.start + len(cpu.busiest) * CPU_STEP
    periods = [_Period(end - 7 * DAY, 1, Reason(Code.BASIS, "last-week"))]
    deployed = last_deploy(lives)
    if deployed and end - deployed >= 3 * HOUR:
        periods.append(_Period(deployed, NEW_LEVEL, Reason(Code.BASIS, "new-image", deployed=deployed)))
    return periods


def _size_tied(start: Recommendation, peak: float) -> Recommendation:
    headroom = start.facts.policy.headroom
    need = round_up("cpu", peak * (1 + (TIED_HEADROOM if headroom is None else headroom)))
    today = start.facts.today.limit or need
    if need > 1000 and today % 1000 == 0:  # the static CPU manager pins only whole cores
        need = math.ceil(need / 1000) * 1000
    # A burst takes whatever the limit allows, so only throttling argues for a higher one.
    return start.with_request(min(need, today), Reason(Code.BASIS, "cpu-peak", peak=Amount("cpu", peak)))


def ease_throttling(sized: Recommendation) -> Recommendation:
    """Use at a limit hides the need, so the limit moves by a step."""
    ratio, limit = sized.facts.evidence.throttled_ratio, sized.facts.today.limit
    if not ratio or not limit:
        return sized
    limit = max(limit, sized.facts.running_limit or 0)  # pods that were resized in place are throttled at theirs
    factor = 2 if ratio > BADLY_THROTTLED else 1.5
    basis = Reason(Code.BASIS, "throttled", factor=factor, ratio=ratio)
    eased = sized.with_limit(round_up("cpu", limit * factor), basis)
    return eased.curing(Urgency.THROTTLING_FIX) if ratio > THROTTLED else eased
