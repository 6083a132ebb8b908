"""What the report says in words, once, for every format that people read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.model.plan.decision import Freed
from bot.model.quantity import RESOURCES, Resource
from bot.model.reasons import Hold
from bot.present.figures import capacity, cores, count, date_range, gibibytes, money
from bot.present.reasons import sentence
from bot.present.report.tables import NAMES, remedy, share
from bot.report.capacity import Capacity
from bot.report.footprint import OutcomeGroup, Scenario
from bot.report.hygiene import QUOTA_SHARE, Flagged, HygieneTopic, TopicCode
from bot.report.overview import Fleet
from bot.report.packing import SPARE
from bot.report.spot import Spot
from bot.sizing.usage.evidence import BADLY_THROTTLED

DELIVERY = "What pull requests deliver, and what holds the rest"
METHOD = (
    "Figures are for all of a workload's pods, at the window's average number. Used is mean CPU, and the mean of each "
    "hour's memory peak. Efficiency is used over requested. Waste is requested and not used; some of it is headroom "
    "that sizing keeps. Recommended is what is safe to request, even where no pull request can make the change. "
    "A negative figure is a raise. A question mark means not measured."
)
MONEY = (
    "Cost is the price of what is requested, and Saving is how much less the recommended requests would cost. "
    "The bill falls only when nodes go."
)
ESTIMATE = (
    f"This is an estimate. It spreads pods as the scheduler does, and leaves {SPARE:.0%} of each node free. It honours "
    "node sizes, DaemonSets, pod counts, selectors, node affinity and taints. Percentages are of what the nodes can "
    "allocate, so limits over 100% are overcommit."
)
NEVER_MODELLED = "replica peaks, idle CronJobs, disk and pool minimums"
NO_SPOT = "None. A candidate is stateless, and has 3 or more replicas, a disruption budget and no local storage."
_TOPIC_TITLES: Mapping[TopicCode, str] = {
    "oom-kills": "OOM kills",
    "throttled": f"CPU throttled over {BADLY_THROTTLED:.0%}",
    "quota": f"Quota over {QUOTA_SHARE:.0%} used",
    "vpa-and-hpa": "Active VPA and HPA on one resource",
    "missing-requests": "Missing requests",
    "no-vpa": "No VPA",
}


@dataclass(frozen=True, slots=True)
class ReportDetails:
    """What the report says about how it was made."""

    revision: str | None = None
    failures: Sequence[str] = ()
    notes: Sequence[str] = ()
    labels: Sequence[str] = ()  # those that the user asked to group by


def scope(fleet: Fleet, revision: str | None) -> str:
    start = min(snapshot.at - snapshot.window for snapshot in fleet.snapshots)
    dates = date_range(start, max(snapshot.at for snapshot in fleet.snapshots) - 1)
    clusters = ", ".join(snapshot.cluster for snapshot in fleet.snapshots)
    only = sorted({namespace for snapshot in fleet.snapshots for namespace in snapshot.scope})
    parts = [f"{count(fleet.totals.workloads, 'workload')} in {clusters}"]
    if only:
        parts.append(f"only {', '.join(only)}")
    return " · ".join(filter(None, [*parts, dates, revision]))


def headline(fleet: Fleet) -> list[str]:
    """What pull requests deliver, then what is possible."""
    totals, priced = fleet.totals, fleet.totals.money
    first = "No change is ready for a pull request."
    if proposed := fleet.by_outcome.get(OutcomeGroup("proposed")):
        gain = _gain(fleet, totals.proposed_freed, priced.proposed_saving if priced else None)
        first = f"Merging the pull requests for {count(proposed.workloads, 'workload')} {gain}."
    if totals.recommended_freed == totals.proposed_freed:
        return [first]
    gain = _gain(fleet, totals.recommended_freed, priced.recommended_saving if priced else None)
    return [first, f"Making every recommended change, also those that get no pull request, {gain}."]


def _gain(fleet: Fleet, freed: Freed, saving: float | None) -> str:
    if not saving or fleet.prices is None:
        return capacity(freed)
    return f"{capacity(freed)}, {'worth' if saving > 0 else 'which costs'} {money(abs(saving), fleet.prices)} a month"


def waste(fleet: Fleet) -> str:
    """Such as "1.8 cores and 3.2 GiB". A resource that was not measured is left out."""
    cpu, memory = (fleet.totals.resources[resource].waste for resource in RESOURCES)
    return " and ".join([*([] if cpu is None else [cores(cpu)]), *([] if memory is None else [gibibytes(memory)])])


def cost_and_waste(fleet: Fleet) -> list[str]:
    """What the requests cost, and how much of them is waste."""
    totals, prices = fleet.totals, fleet.prices
    lines, worth = [], ""
    if totals.money and prices:
        lines.append(f"Today's requests cost {money(totals.money.cost, prices)} a month.")
        if (priced := totals.money.priced_workloads) < totals.workloads:
            lines.append(f"Money covers only the {priced:,} of {totals.workloads:,} workloads that have prices.")
        worth = "" if totals.money.waste is None else f", worth {money(totals.money.waste, prices)} a month"
    return [*lines, f"Waste (what each workload requests over its use) is {waste(fleet) or 'not measured'}{worth}."]


def coverage(fleet: Fleet, resource: Resource) -> str:
    """Empty where every workload was measured."""
    totals, workloads = fleet.totals.resources[resource], fleet.totals.workloads
    if totals.measured == workloads:
        return ""
    part = share(totals.measured_requested / totals.requested if totals.requested else None).text
    return (
        f"{NAMES[resource]} use, efficiency and waste cover {totals.measured:,} of {count(workloads, 'workload')}, "
        f"with {part} of the requests."
    )


def held_cure(hold: Hold) -> str:
    return f"{sentence(hold)} Remedy: {remedy(hold.code)}."


def advice_note(fleet: Fleet) -> str:
    lacking = fleet.totals.workloads - fleet.totals.advised
    note = f"Too little data for a recommendation: {count(lacking, 'workload')}, counted at today's requests."
    return note if lacking else ""


def price_note(fleet: Fleet) -> str:
    if fleet.prices is None:
        return "To see money, set prices in the config, or scrape OpenCost's or Kubecost's node prices."
    return MONEY


def nodes_that_could_go(fleet: Fleet, scenario: Scenario) -> tuple[int, int] | None:
    """How many, and of how many."""
    pools = [pool for capacity in fleet.capacities for pool in capacity.pools]
    return (
        (sum(pool.estimates[scenario].could_go for pool in pools), sum(pool.nodes for pool in pools)) if pools else None
    )


def no_estimate(estimate: Capacity) -> str | None:
    return sentence(estimate.unavailable) if estimate.unavailable else None


def left_out(estimate: Capacity) -> dict[str, int]:
    return dict(sorted((sentence(reason), len(workloads)) for reason, workloads in estimate.left_out.items()))


def left_out_note(estimate: Capacity) -> str:
    found = [f"{name} ({count(number, 'workload')})" for name, number in left_out(estimate).items()]
    return f"Not modelled: {', '.join([*found, NEVER_MODELLED])}."


def capacity_notes(estimate: Capacity) -> list[str]:
    if estimate.unavailable:
        return [f"No estimate: {sentence(estimate.unavailable)}."]
    notes = []
    if any(estimate.unplaced.values()):
        now, after = estimate.unplaced["today"], estimate.unplaced["proposed"]
        notes.append(
            f"It finds no room for {count(now, 'pod')} today, and {after:,} after the PRs. "
            "Every node that could take them is kept."
        )
    if any(pool.estimates["proposed"].saving for pool in estimate.pools):
        notes.append("A node's price includes what nobody requests, so nodes can save more than requests do.")
    if estimate.cordoned:
        notes.append(f"Not counted: {count(estimate.cordoned, 'cordoned node')}.")
    pods = count(sum(pool.pods for pool in estimate.pools), "pod")
    unlimited = {NAMES[resource]: sum(pool.unlimited[resource] for pool in estimate.pools) for resource in RESOURCES}
    if parts := [f"{name}: {number:,} of {pods}" for name, number in unlimited.items() if number]:
        notes.append(f"Where a pod has no limit, its request is counted instead ({'; '.join(parts)}).")
    return notes


def spot_verdict(spot: Spot) -> str:
    verdict = {True: "A candidate", False: "No", None: "Unknown"}[spot.candidate]
    return f"{verdict}: {sentence(spot.reason)}"


def spot_notes(fleet: Fleet) -> list[str]:
    """It says that there is no candidate only where that is known."""
    verdicts = Counter(footprint.spot.candidate for footprint in fleet.footprints)
    if verdicts[None]:
        return [f"Unknown: {count(verdicts[None], 'workload')} whose disruption budget could not be read."]
    return [] if verdicts[True] else [NO_SPOT]


def flagged_detail(flagged: Flagged) -> str:
    return "; ".join(map(sentence, flagged.reasons))


def topic_count(topic: HygieneTopic) -> str:
    return f"{len(topic.flagged):,}" + (f", and {len(topic.unknown):,} unknown" if topic.unknown else "")


def topic_title(topic: HygieneTopic) -> str:
    return _TOPIC_TITLES[topic.code]


def qos_classes(fleet: Fleet) -> Counter[str]:
    classes = Counter(dict.fromkeys(("Guaranteed", "Burstable", "BestEffort"), 0))
    classes.update(footprint.qos for footprint in fleet.footprints)
    return classes
