"""The result of `check`: as text, Markdown, JSON, and annotations for GitHub Actions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.findings import LEVELS, CheckedResize, Finding, Level
from bot.model.resources import Field
from bot.model.workload import ContainerId
from bot.present.changes import arrow
from bot.present.escape import code, for_log, markdown, one_line
from bot.present.figures import count, date_range, measured
from bot.present.layout import Table, markdown_table, terminal_table
from bot.present.reasons import sentence

Places = Mapping[Field, tuple[str, int]]
"""The file and line of each changed value, from the top of the Git checkout."""

_HEADER = ("Container", "Field", "Change", "Measured")


@dataclass(frozen=True)
class Comparison:
    base: str
    snapshots: Sequence[Snapshot]
    resizes: Sequence[CheckedResize]
    places: Mapping[ContainerId, Places]
    failures: Sequence[str]
    unjudged: Sequence[str]  # parts of the change that no live container could be found for
    notes: Sequence[str]

    @property
    def findings(self) -> list[tuple[CheckedResize, Finding]]:
        """The worst first: Actions shows only ten annotations of each level."""
        pairs = [(resize, finding) for resize in self.resizes for finding in resize.findings]
        return sorted(pairs, key=lambda pair: LEVELS.index(pair[1].level))

    @property
    def passed(self) -> bool:
        return not self.failures and all(finding.level != "error" for _, finding in self.findings)

    def place(self, resize: CheckedResize, finding: Finding) -> tuple[str, int] | None:
        places = self.places[resize.container]
        return places.get(finding.field) if finding.field else next(iter(places.values()), None)

    def name(self, resize: CheckedResize) -> str:
        workload = resize.container.workload
        cluster = f"{workload.cluster}:" if len(self.snapshots) > 1 else ""
        return one_line(f"{cluster}{workload} ({resize.container.name})")


def check_text(comparison: Comparison) -> str:
    parts = [one_line(_heading(comparison))]
    if comparison.resizes:
        parts.append("\n".join(terminal_table(Table.of(_HEADER, _rows(comparison)))))
    for resize, finding in comparison.findings:
        place = comparison.place(resize, finding)
        where = one_line(f"{place[0]}:{place[1]}: ") + " " if place else ""
        parts.append(f"{where}{finding.level}: {comparison.name(resize)}\n  {one_line(sentence(finding.reason))}")
    parts += [f"Not judged: {one_line(part)}" for part in comparison.unjudged]
    return "\n\n".join([*parts, _verdict(comparison)])


def check_markdown(comparison: Comparison) -> str:
    lines = [f"- **Error:** {markdown(failure)}" for failure in comparison.failures]
    for resize, finding in comparison.findings:
        place = comparison.place(resize, finding)
        subject = code(comparison.name(resize)) + (f" at {code(f'{place[0]}:{place[1]}')}" if place else "")
        lines.append(f"- **{finding.level.title()}:** {subject}. {markdown(sentence(finding.reason))}")
    lines += [f"- **Not judged:** {markdown(part)}" for part in comparison.unjudged]
    lines += [f"- {markdown(note)}" for note in comparison.notes]
    rows = list(_rows(comparison))
    parts = [
        "## podtailor check",
        f"**{_verdict(comparison)}**",
        "\n".join(lines),
        markdown_table(Table.of(_HEADER, rows)) if rows else "",
    ]
    return "\n\n".join(filter(None, [*parts, markdown(_heading(comparison))]))


def check_document(comparison: Comparison) -> dict[str, Any]:
    def entry(resize: CheckedResize, finding: Finding) -> dict[str, Any]:
        file, line = comparison.place(resize, finding) or (None, None)
        return {
            "level": finding.level,
            "code": finding.code,
            "field": finding.field,
            "message": sentence(finding.reason),
            "file": file,
            "line": line,
        }

    changes = [
        asdict(resize.container.workload)
        | {"container": resize.container.name, "before": resize.before.to_block(), "after": resize.after.to_block()}
        | {"findings": [entry(resize, finding) for finding in resize.findings]}
        for resize in comparison.resizes
    ]
    problems = {
        "failures": list(comparison.failures),
        "unjudged": list(comparison.unjudged),
        "notes": list(comparison.notes),
    }
    return {"version": 1, "passed": comparison.passed, "changes": changes, **problems}


def annotations(comparison: Comparison) -> Iterator[str]:
    """Workflow commands, one a line."""
    yield from (_command("error", failure, title="podtailor") for failure in comparison.failures)
    for resize, finding in comparison.findings:
        place = dict(zip(("file", "line"), comparison.place(resize, finding) or (), strict=False))
        yield _command(finding.level, sentence(finding.reason), **place, title=f"podtailor: {comparison.name(resize)}")
    yield from (_command("notice", part, title="podtailor: not judged") for part in comparison.unjudged)


def _command(level: Level, message: str, **properties: object) -> str:
    def escaped(text: object, special: str = "") -> str:
        return "".join(f"%{ord(char):02X}" if char in f"%\r\n{special}" else char for char in str(text))

    listed = ",".join(f"{key}={escaped(value, ':,')}" for key, value in properties.items())
    return "::" + for_log(f"{level} {listed}::{escaped(message)}")


def _heading(comparison: Comparison) -> str:
    usage = ", ".join(
        f"{snapshot.cluster} ({date_range(snapshot.at - snapshot.window, snapshot.at - 1)})"
        for snapshot in comparison.snapshots
    )
    return f"Compared with {comparison.base}, against usage in {usage}"


def _rows(comparison: Comparison) -> Iterator[list[str]]:
    for each in comparison.resizes:
        for field in each.before.differences(each.after):
            yield [comparison.name(each), field.label, arrow(field, each.before, each.after), _measured(each, field)]


def _measured(resize: CheckedResize, field: Field) -> str:
    if evidence := resize.evidence:
        if field.resource == "memory" and evidence.memory_peak is not None:
            kills = f", {count(evidence.oom_kills, 'OOM kill')}" if evidence.oom_kills else ""
            return f"peak {measured('memory', evidence.memory_peak)}{kills}"
        if field.resource == "cpu" and evidence.cpu_p95 is not None and evidence.cpu_peak is not None:
            return f"p95 {measured('cpu', evidence.cpu_p95)}, peak {measured('cpu', evidence.cpu_peak)}"
    return "not measured"


def _verdict(comparison: Comparison) -> str:
    levels = Counter(finding.level for _, finding in comparison.findings)
    parts = [f"{count(len(comparison.resizes), 'live container')} changed"]
    parts += [count(levels[level], level) for level in LEVELS if levels[level]]
    parts += [f"{len(comparison.unjudged):,} not judged"] if comparison.unjudged else []
    parts += ["the check is incomplete"] if comparison.failures else []
    return f"{'Passed' if comparison.passed else 'Failed'}: {', '.join(parts)}."
