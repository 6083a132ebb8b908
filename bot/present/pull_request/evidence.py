"""The evidence for one container: its numbers, its risks and its charts, as Markdown."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from bot.model.plan.decision import ContainerDecision, Evidence, RiskKind
from bot.model.quantity import RESOURCES, Resource
from bot.model.resources import LIMIT, REQUEST, Field
from bot.model.units import DAY, MIB
from bot.present.changes import changed_fields
from bot.present.escape import code, markdown
from bot.present.figures import capitalised, count, day, declared, measured, percent, sparkline
from bot.present.layout import Table, markdown_table
from bot.present.reasons import sentences

RISK_NAMES: Mapping[RiskKind, str] = {
    "oom": "OOM kill",
    "eviction": "Eviction",
    "throttle": "CPU throttling",
    "autoscaling": "Autoscaling",
}
_DAYS_SHOWN = 31
# Bars, the old line and the new line. Each shows on a light and on a dark page.
_CHART_STYLE = {
    "xyChart": {"width": 720, "height": 230, "titleFontSize": 14, "yAxis": {"labelFontSize": 11}},
    "themeVariables": {"xyChart": {"backgroundColor": "transparent", "plotColorPalette": "#58a6ff, #8b949e, #2da44e"}},
}


def days_seen(evidence: Evidence) -> str:
    days = max(evidence.cpu_days, evidence.memory_days)
    return count(round(days), "day") if days >= 1 else count(round(days * 24), "hour")


def observed(evidence: Evidence, field: Field) -> str:
    """The measurement that a field is judged by."""
    match field:
        case Field.CPU_REQUEST if evidence.cpu_p95 is not None:
            return f"p95 {measured('cpu', evidence.cpu_p95)}, peak {measured('cpu', evidence.cpu_peak or 0)}"
        case Field.CPU_LIMIT if evidence.throttled_ratio is not None:
            return f"{percent(evidence.throttled_ratio)} throttled"
        case Field.MEMORY_LIMIT if evidence.oom_kills:
            return count(evidence.oom_kills, "OOM kill")
        case Field.MEMORY_REQUEST | Field.MEMORY_LIMIT if evidence.memory_peak is not None:
            return f"peak {measured('memory', evidence.memory_peak)}, {day(evidence.memory_peak_at or 0)}"
    return "not measured"


def vpa_figures(container: ContainerDecision, resource: Resource) -> str | None:
    """The target, with its bounds."""
    if not (vpa := container.vpa) or resource not in vpa.target:
        return None
    bounds = [measured(resource, each[resource]) for each in (vpa.lower, vpa.upper) if resource in each]
    return measured(resource, vpa.target[resource]) + (f" ({'–'.join(bounds)})" if len(bounds) == 2 else "")


def daily_peaks(evidence: Evidence, resource: Resource) -> Sequence[float | None]:
    return evidence.cpu_daily_peaks if resource == "cpu" else evidence.memory_daily_peaks


def numbers_table(container: ContainerDecision) -> str:
    evidence, changed = container.evidence, changed_fields(container)
    has_history = evidence.first_seen is not None
    rows = []
    for resource in RESOURCES:
        for field in (REQUEST[resource], LIMIT[resource]):
            if field in changed:
                old, new = container.current.defaulted()[field], container.after[field]
                implied = " (from the limit)" if old != container.current[field] else ""
                peaks = daily_peaks(evidence, resource)[-_DAYS_SHOWN:]
                # The VPA's figures and the bars are shown once for a resource, on its first row.
                is_lead = field.side == "requests" or REQUEST[resource] not in changed
                top = max(old or 0, new or 0, *(peak or 0 for peak in peaks))
                rows.append(
                    [
                        capitalised(field.label),
                        declared(resource, old) + implied,
                        f"**{declared(resource, new)}**",
                        observed(evidence, field),
                        (vpa_figures(container, resource) or "") if is_lead else "",
                        sparkline(peaks, top) if is_lead else "",
                    ]
                )
    seen = f"Busiest pod, {days_seen(evidence)}" if has_history else "Measured"
    header = [code(container.name), "Now", "Proposed", seen, "VPA target (bounds)", "Daily peak"]
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    cells = [[row[column] for column in used] for row in rows]
    return markdown_table(Table.of([header[column] for column in used], cells, right=(1, 2)), escaped=True)


def risk_table(container: ContainerDecision) -> str:
    rows = []
    for kind, risk in container.risks.items():
        rating = capitalised(risk.band)
        if risk.band not in ("none", "low"):
            trend = "lower than today" if risk.is_eased else "no worse than today"
            rating = f"{rating}, {trend}" if risk.inherited else f"**{rating}**"
        rows.append([RISK_NAMES[kind], rating, markdown(capitalised(sentences(risk.replay)))])
    evidence = container.evidence
    basis = (
        f"Replaying the {days_seen(evidence)} with the new numbers" if evidence.first_seen else "No history to replay"
    )
    return markdown_table(Table.of(["Risk", "Rating", basis], rows), escaped=True)


def chart(container: ContainerDecision, resource: Resource, field: Field, now: int) -> str | None:
    """Mermaid needs no image host. It cannot draw a gap, so days with no data are left out."""
    peaks = daily_peaks(container.evidence, resource)[-_DAYS_SHOWN:]
    points = [
        (now - (len(peaks) - index) * DAY + DAY // 2, peak) for index, peak in enumerate(peaks) if peak is not None
    ]
    old, new = container.current.defaulted()[field], container.after[field]
    if len(points) < 2 or new is None:
        return None
    scale, unit = (1, "millicores") if resource == "cpu" else (MIB, "MiB")
    top = max(old or 0, new, *(peak for _, peak in points)) / scale * 1.1
    # Mermaid joins equal labels, and a month's days may come round again.
    dates = [datetime.fromtimestamp(moment, UTC) for moment, _ in points]
    repeats = len({date.day for date in dates}) < len(dates)
    labels = ", ".join(f'"{date.day}/{date.month}"' if repeats else f'"{date.day}"' for date in dates)
    legend = "today (grey) and proposed (green)" if old else "proposed (green)"
    lines = [
        "```mermaid",
        f"%%{{init: {json.dumps(_CHART_STYLE)}}}%%",
        "xychart-beta",
        f'  title "Daily peak against the {field.label}: {legend}"',
        f"  x-axis [{labels}]",
        f'  y-axis "{unit}" 0 --> {top:.0f}',
        f"  bar [{', '.join(f'{peak / scale:.0f}' for _, peak in points)}]",
        *(f"  line [{', '.join([f'{level / scale:.0f}'] * len(points))}]" for level in (old or new, new)),
        "```",
    ]
    return "\n".join(lines)


def coverage(evidence: Evidence) -> str:
    shares = (("CPU", evidence.cpu_coverage), ("memory", evidence.memory_coverage))
    if not (known := [f"{percent(share)} ({name})" for name, share in shares if share is not None]):
        return "no history"
    return f"{days_seen(evidence)}, {count(evidence.runs, 'pod')}, covering {' and '.join(known)} of the time they ran"
