"""The report's tables, once, for every format that people read."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from bot.model.plan.decision import Freed
from bot.model.plan.history import WATCH_CODES
from bot.model.quantity import RESOURCES, Resource
from bot.model.reasons import Code, Reason
from bot.model.units import GIB
from bot.model.workload import WorkloadId
from bot.present.layout import Cell, Column, Table
from bot.present.reasons import sentence
from bot.present.remedies import REMEDIES
from bot.report.capacity import Capacity, Pool
from bot.report.footprint import SCENARIOS, Footprint, OutcomeGroup
from bot.report.overview import Fleet, Groups
from bot.report.totals import Totals
from bot.sizing.usage.evidence import OVER_REQUEST

UNKNOWN = "?"
NAMES: Mapping[Resource, str] = {"cpu": "CPU", "memory": "Memory"}
UNITS: Mapping[Resource, str] = {"cpu": "cores", "memory": "GiB"}
_SCALES: Mapping[Resource, int] = {"cpu": 1000, "memory": GIB}
_KEPT_DIGITS = 6
_FIGURES = ("Requested", "Used", "Efficiency", "Waste", "Recommended")
_NEXT_STEPS = {
    "proposed": "merge the pull requests",
    "right-sized": "nothing: no change is worth a restart",
    "ignored": "opt them in, if the change is wanted",
}


def number(value: float | None) -> Cell:
    size = round(abs(value or 0), _KEPT_DIGITS)
    return _figure(value, 0 if size >= 100 or size == 0 else 1 if size >= 1 else 2 if size >= 0.01 else 3)


def _figure(value: float | None, digits: int) -> Cell:
    """A little never reads as none. page.js rounds its sums in the same way, so that both show one figure."""
    if value is None:
        return Cell(UNKNOWN)
    kept, step = round(value, _KEPT_DIGITS), 10**-digits
    rounded = float(round(Fraction(str(kept)), digits))  # as written: the float 1.15 lies just under 1.15
    return Cell(f"<{step}" if 0 < kept <= step / 2 else f"{rounded:z,.{digits}f}", kept)


def amount(resource: Resource, value: float | None) -> Cell:
    return number(None if value is None else value / _SCALES[resource])


def whole(value: float | None) -> Cell:
    return _figure(value, 0)


def share(value: float | None, meter: bool = False) -> Cell:
    return Cell(UNKNOWN) if value is None else Cell(f"{whole(value * 100).text}%", round(value, _KEPT_DIGITS), meter)


def full_name(fleet: Fleet, subject: WorkloadId) -> str:
    return f"{subject.cluster}/{subject}" if len(fleet.snapshots) > 1 else str(subject)


def resource_group(resource: Resource) -> str:
    return f"{NAMES[resource]}, {UNITS[resource]}"


def remedy(code: Code) -> str:
    return REMEDIES[code].replace("`", "")


def money_group(fleet: Fleet) -> str | None:
    return f"{fleet.prices.currency} a month" if fleet.prices else None


def money_columns(fleet: Fleet, *labels: str) -> list[Column]:
    """With no prices, no money."""
    group = money_group(fleet)
    return [Column(label, group) for label in labels] if group else []


def figure_columns(fleet: Fleet) -> list[Column]:
    """What is told of any set of workloads, or of one."""
    columns = [Column(label, resource_group(resource)) for resource in RESOURCES for label in _FIGURES]
    return columns + money_columns(fleet, "Cost", "Waste", "Saving")


def figure_cells(fleet: Fleet, totals: Totals) -> list[Cell]:
    cells = [cell for resource in RESOURCES for cell in _resource_cells(resource, totals)]
    if fleet.prices:
        money = totals.money
        cells += [whole(money.cost if money else None), whole(money.waste if money else None), _saving(totals)]
    return cells


def breakdown(fleet: Fleet, title: str, groups: Groups) -> Table:
    rows = [
        [Cell("(none)" if name is None else name or '""'), _coverage(totals), *figure_cells(fleet, totals)]
        for name, totals in groups.items()
    ]
    return Table([Column(title, numeric=False), Column("Workloads"), *figure_columns(fleet)], rows)


def _resource_cells(resource: Resource, group: Totals) -> list[Cell]:
    totals = group.resources[resource]
    return [
        amount(resource, totals.requested),
        amount(resource, totals.used),
        share(totals.efficiency, meter=True),
        amount(resource, totals.waste),
        amount(resource, totals.recommended if group.advised else None),
    ]


def _saving(totals: Totals) -> Cell:
    return whole(totals.money.recommended_saving if totals.money and totals.advised else None)


def partial(totals: Totals) -> str:
    """Such as "10 measured, 8 priced". Empty where the figures cover every workload."""
    counts = {"measured": totals.measured}
    counts |= {"priced": totals.money.priced_workloads} if totals.money else {}
    return ", ".join(f"{covered:,} {word}" for word, covered in counts.items() if covered < totals.workloads)


def _coverage(totals: Totals) -> Cell:
    covered = partial(totals)
    return Cell(f"{totals.workloads:,}" + (f" ({covered})" if covered else ""), totals.workloads)


def outcome_name(outcome: OutcomeGroup) -> str:
    status = "watching" if outcome.hold_code in WATCH_CODES else outcome.status  # as the log and the dashboard have it
    return f"{status}: {outcome.hold_code}" if outcome.hold_code not in ("", status) else status


def outcome_names(fleet: Fleet) -> list[str]:
    """In the order of the delivery table's rows."""
    return [outcome_name(outcome) for outcome in _outcomes(fleet)]


def _outcomes(fleet: Fleet) -> list[OutcomeGroup]:
    return sorted(fleet.by_outcome, key=lambda outcome: outcome.status != "proposed")


def delivery(fleet: Fleet) -> Table:
    """What pull requests will deliver, and what keeps the rest from one."""
    columns = [Column("Outcome", numeric=False), Column("Workloads")]
    columns += [Column("Could free", resource_group(resource)) for resource in RESOURCES]
    columns += [*money_columns(fleet, "Saving"), Column("Next", numeric=False)]
    remedies = {
        footprint.outcome: remedy(footprint.decision.hold.code)
        for footprint in fleet.footprints
        if footprint.decision.hold
    }
    rows = []
    for outcome in _outcomes(fleet):
        totals = fleet.by_outcome[outcome]
        freed = totals.recommended_freed
        gains = (freed.millicores, freed.bytes) if totals.advised else (None, None)
        row = [Cell(outcome_name(outcome)), whole(totals.workloads), *map(amount, RESOURCES, gains)]
        row += [_saving(totals)] if fleet.prices else []
        rows.append([*row, Cell(_NEXT_STEPS.get(outcome.status) or remedies.get(outcome, ""))])
    return Table(columns, rows)


def over_requested(fleet: Fleet) -> Table:
    labels = ("Requested", "Used", "Recommended")
    columns = [Column("Workload", numeric=False)]
    columns += [Column(label, resource_group(resource)) for resource in RESOURCES for label in labels]
    columns += [*money_columns(fleet, "Waste"), Column(f"Over {OVER_REQUEST}×", numeric=False)]
    rows = [
        [
            Cell(full_name(fleet, footprint.decision.id)),
            *(cell for resource in RESOURCES for cell in _workload_cells(footprint, resource)),
            *([whole(footprint.waste_cost)] if fleet.prices else []),
            Cell(", ".join(NAMES[resource] for resource in footprint.over_requested)),
        ]
        for footprint in sorted(fleet.footprints, key=_excess, reverse=True)
        if footprint.over_requested
    ]
    return Table(columns, rows)


def _excess(footprint: Footprint) -> float:
    """The waste of the resources that put it on the list."""
    waste = {resource: round(footprint.waste(resource) or 0) for resource in footprint.over_requested}
    return Freed(waste.get("cpu", 0), waste.get("memory", 0)).worth


def _workload_cells(footprint: Footprint, resource: Resource) -> list[Cell]:
    recommended = footprint.requested(resource, "recommended") if footprint.advised else None
    values = (footprint.requested(resource), footprint.used[resource], recommended)
    return [amount(resource, value) for value in values]


def pools(fleet: Fleet, capacity: Capacity) -> Table:
    columns = [Column("Pool", numeric=False), Column("Nodes")]
    columns += [Column("Could go", "After PRs")]
    columns += [Column(f"{fleet.prices.currency} a month", "After PRs")] if fleet.prices else []
    columns += [Column(label, "Nodes needed") for label in ("Today", "After PRs", "Recommended")]
    columns += [Column(NAMES[r], group) for group in ("Requested today", "Limits, today → after") for r in RESOURCES]
    return Table(columns, [_pool_cells(fleet, pool) for pool in capacity.pools])


def _pool_cells(fleet: Fleet, pool: Pool) -> list[Cell]:
    today, after = pool.estimates["today"], pool.estimates["proposed"]
    limits = [(share(today.limits[r]), share(after.limits[r]).text if after.keep else "none") for r in RESOURCES]
    return [
        Cell(pool.name),
        whole(pool.nodes),
        whole(after.could_go),
        *([whole(after.saving)] if fleet.prices else []),
        *(whole(len(pool.estimates[scenario].keep)) for scenario in SCENARIOS),
        *(share(today.requests[resource], meter=True) for resource in RESOURCES),
        *(Cell(f"{now.text} → {then}", now.value) for now, then in limits),
    ]


def reasons(fleet: Fleet, heading: str, rows: Sequence[tuple[WorkloadId, Reason]]) -> Table:
    columns = [Column("Name", numeric=False), Column(heading, numeric=False)]
    return Table(columns, [[Cell(full_name(fleet, subject)), Cell(sentence(reason))] for subject, reason in rows])
