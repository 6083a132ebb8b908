"""Render several releases of one chart in one Helm process, whose start costs more than most releases do.

Each release is the only subchart of an empty wrapper, and the wrappers are the subcharts of an empty umbrella. So Helm
itself merges the values, checks the schema and sorts the objects, and the chart keeps its name. What a subchart would
see otherwise than a chart of its own is either put right by its wrapper, or keeps the chart from sharing a process.
"""

import json
import posixpath
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bot.gitops.render.sandbox import Link, Text
from bot.model.documents.nested import map_at
from bot.parse.yaml_documents import load, split
from bot.parse.yaml_syntax import YamlError

UMBRELLA = "podtailor-together"
FEWEST_RELEASES = 5  # in a chart's first batch, of which one release is also rendered alone
MOST_RELEASES = 16  # each `tpl` call copies every template of the process, so larger batches get slower again

# Helm looks at these only in a top chart and below charts that declare their dependencies.
ONLY_AT_THE_TOP = {"alias", "condition", "tags", "import-values", "enabled"}

_RELEASE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,51}[a-z0-9])?")
_NOT_NESTABLE = re.compile(r"(?m)^(---|\.\.\.|%|\t)|[\r\ufeff\x85\u2028\u2029]")
_ROOTED_PATTERN = re.compile(r"(?m)^\s*(!|[^#\n]*/\S)")
_SOURCE = re.compile(rf"(?m)^---\n# Source: {UMBRELLA}/charts/r(\d+)/charts/")


class Release(NamedTuple):
    name: str
    namespace: str
    layers: tuple[str, ...]  # its values, lowest precedence first

    @property
    def can_be_nested(self) -> bool:
        texts = (layer.removeprefix("---\n") for layer in self.layers)
        return bool(_RELEASE_NAME.fullmatch(self.name)) and not any(map(_NOT_NESTABLE.search, texts))


def ignores_alike_anywhere(helmignore: str) -> bool:
    """Only the umbrella's .helmignore counts, so a pattern with a path in it would miss."""
    return not _ROOTED_PATTERN.search(helmignore)


def umbrella(
    chart_name: str, chart_files: Mapping[str, str], defaults: str, releases: Sequence[Release]
) -> tuple[dict[str, str], list[str]]:
    """The files to stage, and the flags that give each release its values."""
    files: dict[str, str] = {"chart/Chart.yaml": _metadata(UMBRELLA)}
    if ".helmignore" in chart_files:
        files["chart/.helmignore"] = chart_files[".helmignore"]
    # Named templates are global, so one copy of the files that only define them serves all releases.
    lean = {name: source for name, source in chart_files.items() if not _is_partial(name)}
    depths = {name.count("/") for name in lean if "templates/" in name}
    files |= {f"lean/{name}": source for name, source in lean.items()}
    flags = []
    for number, release in enumerate(releases):
        wrapper = f"chart/charts/r{number}"
        files[f"{wrapper}/Chart.yaml"] = _metadata(f"r{number}")
        if number:
            files[f"{wrapper}/charts/c"] = Link("lean")
        else:
            files |= {f"{wrapper}/charts/c/{name}": source for name, source in chart_files.items()}
        # Helm runs the deepest templates first, and those of one depth from Z to A: `templates` before `charts`.
        setter = _setter(chart_name, release, has_globals=any(map(_sets_globals, (defaults, *release.layers))))
        files |= {f"{wrapper}/templates/{'d/' * (depth + 1)}release.yaml": setter for depth in depths}
        for index, layer in enumerate(release.layers):
            if re.search(r"(?m)^ *[^#\s]", text := layer.removeprefix("---\n")):
                nested = f"r{number}:\n  {json.dumps(chart_name)}:\n{textwrap.indent(text, '    ', bool)}"
                files[f"{number}-{index}.yaml"] = Text(nested)
                flags.append(f"--values={number}-{index}.yaml")
    return files, flags


def separated(output: str, count: int) -> list[str | None]:
    """What each release would print alone. None for one that shows where it was rendered, as with `.Template.Name`."""
    documents: list[list[str]] = [[] for _ in range(count)]
    _, *parts = _SOURCE.split(output)
    for number, text in zip(parts[::2], parts[1::2], strict=True):
        documents[int(number)].append(f"---\n# Source: {text}")
    return [None if UMBRELLA in text else text for text in map("".join, documents)]


def is_same_output(one: str, other: str) -> bool:
    """Helm trims the space after its last object."""
    first, second = ([text for piece in split(whole) if (text := piece.text.rstrip())] for whole in (one, other))
    return first == second


def _metadata(name: str) -> Text:
    return Text(f"apiVersion: v2\nname: {name}\nversion: 0.0.0\n")


def _is_partial(name: str) -> bool:
    return "templates/" in name and posixpath.basename(name).startswith("_")


def _sets_globals(values: str) -> bool:
    try:
        return "global" in values and "global" in map_at(load(values))
    except YamlError:
        return False  # Helm refuses it too


def _setter(chart_name: str, release: Release, has_globals: bool) -> Text:
    """All charts of a process share one `.Release`, and Helm gives every subchart a `global`."""
    calls = [f'set .Release "Name" {json.dumps(release.name)}']
    calls += [f'set .Release "Namespace" {json.dumps(release.namespace)}']
    text = "".join(f"{{{{ $_ := {call} }}}}" for call in calls)
    if not has_globals:
        values = f"(index .Values {json.dumps(chart_name)})"
        text += f'{{{{ if not {values}.global }}}}{{{{ $_ := unset {values} "global" }}}}{{{{ end }}}}'
    return Text(text)
