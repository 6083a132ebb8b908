"""Solve one workload as if it shared no value with another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bot.model.cluster.snapshot import Workload
from bot.model.plan.decision import Bound
from bot.model.reasons import QUOTED, Code, Hold
from bot.model.resources import Field, Resources
from bot.model.units import MIB
from bot.sizing.bounds.guards import Guard, bounds_for
from bot.sizing.bounds.passes import PASSES
from bot.sizing.facts import ResourceFacts, WorkloadFacts
from bot.sizing.recommend.container import recommend
from bot.sizing.recommend.justify import justified
from bot.sizing.recommend.recommendation import Recommendation
from bot.sizing.solve import Answer, Solution, solve, written
from bot.sizing.thresholds import strength, worth_a_restart

_PLAUSIBLE = {"cpu": range(10_000_000), "memory": range(MIB, 1 << 50)}


@dataclass(frozen=True, eq=False)
class Alone:
    facts: WorkloadFacts
    recommended: Mapping[str, Resources]  # by container, for those that could be sized
    pressure: Mapping[ResourceFacts, float]  # the strength of the change that usage calls for, before any bound
    bounds: Sequence[Bound]  # of the guards
    guarded: Sequence[Answer]  # within the bounds and the passes
    solution: Solution  # and worth a restart
    hold: Hold | None  # on the whole workload

    @property
    def may_change(self) -> bool:
        facts = self.facts
        return self.hold is None and facts.policy.mode == "propose" and not facts.workload.pod_resources


def solve_alone(facts: WorkloadFacts, guards: Sequence[Guard]) -> Alone:
    recommended = [recommend(resource) for resource in facts.resources]
    asked = [justified(recommendation) for recommendation in recommended]
    bounds = [bound for resource in facts.resources for bound in bounds_for(resource, guards)]
    guarded = solve(asked, bounds, PASSES)
    too_small = list(worth_a_restart(guarded.answers))
    solution = solve(asked, guarded.bounds, (*PASSES, worth_a_restart)) if too_small else guarded
    sized = {resource.name for resource in facts.resources if resource.can_be_sized}
    return Alone(
        facts,
        recommended=written(
            (recommendation.facts, recommendation.pair)
            for recommendation in recommended
            if recommendation.facts.name in sized
        ),
        pressure={first.facts: _pressure(first, last) for first, last in zip(recommended, asked, strict=True)},
        bounds=bounds,
        guarded=guarded.answers,
        solution=solution,
        hold=_hold_on_workload(facts, is_due=any(answer.changed for answer in solution.answers)),
    )


def _pressure(recommended: Recommendation, asked: Recommendation) -> float:
    """It tells "held" from "right-sized": a hold counts only if it stopped a change that was worth a restart."""
    if asked.is_withheld and not asked.holds:
        return 0
    if any(hold.code == Code.POLICY for hold in recommended.holds):  # a raise that a cap stops is held
        uncapped = recommend(_without_cap(recommended.facts))
        return strength(recommended.facts, uncapped.pair, uncapped.cures)
    return strength(recommended.facts, recommended.pair, recommended.cures)


def _without_cap(facts: ResourceFacts) -> ResourceFacts:
    return replace(facts, policy=replace(facts.policy, max=None))


def _hold_on_workload(facts: WorkloadFacts, is_due: bool) -> Hold | None:
    workload, policy = facts.workload, facts.policy
    if workload.failure:
        return Hold(Code.SOURCE_FAILED, QUOTED, text=workload.failure)
    if policy.hold:
        return policy.hold
    if policy.paused_until and facts.now < policy.paused_until:
        return Hold(Code.PAUSED, until=policy.paused_until)
    if isinstance(facts.location, Hold):
        return facts.location
    if hold := _active_vpa(workload) or _odd_quantity(workload):
        return hold
    if is_due and workload.pod_resources:
        return Hold(Code.POD_LEVEL_RESOURCES, "declared")
    if is_due and policy.mode == "report":
        return Hold(Code.REPORT_ONLY, source=policy.mode_source)
    return None


def _active_vpa(workload: Workload) -> Hold | None:
    for vpa in workload.vpas:
        is_off_for_all = bool(vpa.containers) and all(container.off for container in vpa.containers.values())
        if vpa.mode != "Off" and not is_off_for_all:
            return Hold(Code.VPA_ACTIVE, vpa=vpa.name, mode=vpa.mode)
    return None


def _odd_quantity(workload: Workload) -> Hold | None:
    """Such as `memory: 300m`, which is a third of a byte."""
    for container in workload.containers:
        for field in Field:
            amount = container.resources[field]
            if amount and amount not in _PLAUSIBLE[field.resource]:
                if field.resource == "cpu":
                    return Hold(Code.ODD_QUANTITY, "cpu", field=field, container=container.name, cores=amount // 1000)
                return Hold(Code.ODD_QUANTITY, "memory", field=field, container=container.name, size=amount)
    return None
