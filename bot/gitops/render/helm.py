"""Assemble a chart with its dependencies, and render it."""

import fnmatch
import functools
import json
import posixpath
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bot.gitops.holds import HoldError
from bot.gitops.render import together
from bot.gitops.render.fetch import Fetcher
from bot.gitops.render.objects import VALUES, Output, Piece
from bot.gitops.render.parameters import parameter_flags
from bot.gitops.render.roots import Chart, Inline, RemoteChart, describe
from bot.gitops.render.sandbox import Sandbox, Text
from bot.gitops.tree import NewTexts, Tree, is_under, join
from bot.model.cluster.delivery import parse_argo_source
from bot.model.documents.nested import dig, list_at, map_at, merge, text_at
from bot.model.reasons import Code, Hold, Reason
from bot.parse.yaml_documents import document, load, split
from bot.parse.yaml_syntax import YamlError

READS_FILES = ".Files"

# It starts with plain text, which is searched for many times faster than a set of characters.
_FILES_CALL = re.compile(r'Files(?<=[."]Files)\b(?:\.\w+ +(?:\(printf +)?"([^"{\[\\]*)")?')
_OTHER_VALUES = re.compile(r"(ci/)?[^/]*values[^/]*\.ya?ml")
_SKIP_SCHEMA = "--skip-schema-validation"
_LISTINGS = ("Chart.yaml", "requirements.yaml")

ValuesScope = tuple[str, ...]
"""The keys under which a parent's values reach a subchart."""


@dataclass
class Package:
    """A chart with its dependencies, as Helm will be given it."""

    files: dict[str, str] = field(default_factory=dict)  # by their path in the assembled chart
    charts: list[tuple[ValuesScope, str]] = field(default_factory=list)  # subcharts come before their parents
    missing: dict[ValuesScope, Hold] = field(default_factory=dict)  # the dependencies that could not be fetched

    @functools.cached_property
    def inputs(self) -> set[str]:
        """Without other environments' values, which lie in the chart's folder but are not read."""
        folders = {folder for _, folder in self.charts}
        defaults = {join(folder, name) for folder in folders for name in ("Chart.yaml", "values.yaml")}
        named = ((name, source) for name, source in self.files.items() if not isinstance(source, Text))
        return defaults | {source for name, source in named if "templates/" in name}


class Helm:
    def __init__(self, tree: Tree, sandbox: Sandbox, fetcher: Fetcher) -> None:
        self._tree, self._sandbox, self._fetcher = tree, sandbox, fetcher
        self._packages: dict[tuple[str, bool], Package] = {}
        self._can_nest = functools.cache(self._find_can_nest)
        self.readable_files = functools.cache(self._readable_files)
        self._nests_alike: dict[Hashable, bool] = {}  # as a release that was rendered both ways has shown

    def folder(self, chart: Chart) -> str:
        return self._fetcher.chart(chart.remote) if chart.remote else chart.path

    def package_of(self, chart: Chart, fetch: bool = True) -> Package:
        try:
            return self.package(self.folder(chart), fetch) if fetch or not chart.remote else Package()
        except HoldError as error:
            if error.hold.code != Code.CHART_UNAVAILABLE:
                raise
            return Package(missing={(): error.hold})

    def package(self, folder: str, fetch: bool = True, above: tuple[str, ...] = ()) -> Package:
        """With `fetch` off, only what is in the repository."""
        if folder in above:
            raise HoldError(Hold(Code.RENDER_FAILED, "chart-cycle", folder=folder))
        if (folder, fetch) not in self._packages:
            self._packages[folder, fetch] = self._assemble(folder, fetch, (*above, folder))
        return self._packages[folder, fetch]

    def _assemble(self, folder: str, fetch: bool, above: tuple[str, ...]) -> Package:
        prefix = f"{join(folder)}/"
        names = {file.removeprefix(prefix): file for file in self._tree.files_under(folder)}
        package = Package({name: file for name, file in names.items() if not is_under(name, "charts")})
        listing = "requirements.yaml" if "requirements.yaml" in names else "Chart.yaml"
        metadata = self._tree.first(join(folder, listing))[1]
        declared, kept = list_at(metadata, "dependencies"), []
        vendored = self._vendored(names, fetch)
        unlisted = vendored.keys() - {text_at(each, "name") for each in declared}
        for dependency in [*declared, *({"name": name} for name in sorted(unlisted))]:
            name = text_at(dependency, "name")
            scope = (text_at(dependency, "alias") or name,)
            try:
                source = vendored.get(name) or self._dependency(folder, dependency, fetch)
                inner = self.package(source, fetch, above)
            except HoldError as error:
                package.missing[scope] = error.hold
                continue
            kept += [dependency] if dependency in declared else []
            subfolder = f"charts/c{source.replace('/', '-')[-100:]}"  # Helm goes by the name in Chart.yaml
            package.files |= {f"{subfolder}/{inside}": file for inside, file in inner.files.items()}
            package.charts += [(scope + below, chart) for below, chart in inner.charts]
            package.missing |= {scope + below: hold for below, hold in inner.missing.items()}
        if len(kept) < len(declared):
            package.files[listing] = Text(json.dumps(metadata | {"dependencies": kept}))
        package.charts.append(((), folder))
        return package

    def _readable_files(self, folder: str, may_read_any_file: bool) -> dict[str, str]:
        """Without other environments' values, which lie in the chart's folder, unless a template may read them."""
        package = self.package(folder)
        files = (source for source in package.files.values() if not isinstance(source, Text))  # `tpl` may run any
        calls = {name for file in files for name in _FILES_CALL.findall(self._tree.peek(file))}
        patterns = ["*"] if may_read_any_file else [re.sub(r"%[^a-zA-Z]*\w", "*", name) or "*" for name in calls]
        return {
            name: source
            for name, source in package.files.items()
            if name == "values.yaml"
            or not _OTHER_VALUES.fullmatch(name)
            or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
        }

    def _vendored(self, names: dict[str, str], fetch: bool) -> dict[str, str]:
        folders = []
        for name, file in names.items():
            if name.startswith("charts/") and name.count("/") == 2 and name.endswith("/Chart.yaml"):
                folders.append(posixpath.dirname(file))
            elif name.startswith("charts/") and name.count("/") == 1 and name.endswith(".tgz") and fetch:
                folders.insert(0, self._fetcher.archive(file))
        return {text_at(self._tree.first(f"{each}/Chart.yaml")[1], "name"): each for each in folders}

    def _dependency(self, folder: str, dependency: Any, fetch: bool) -> str:
        name, url = text_at(dependency, "name"), text_at(dependency, "repository")
        if url.startswith("file://"):
            return join(folder, url.removeprefix("file://"))
        if not fetch:
            raise HoldError(Hold(Code.CHART_UNAVAILABLE, "dependency", chart=name))
        lock = join(folder, "Chart.lock")
        locked = list_at(self._tree.first(lock)[1], "dependencies") if self._tree.is_file(lock) else []
        pinned = next((each for each in locked if text_at(each, "name") == name), dependency)
        return self._fetcher.chart(RemoteChart(url, name, text_at(pinned, "version")))

    def render(self, chart: Chart, texts: NewTexts) -> Output:
        package = self.package_of(chart)
        missing = next(iter(package.missing.values()), None)
        try:
            text = self._post_rendered(chart, self._template(chart, texts)) if package.files else None
            pieces = [] if text is None else list(map(Piece, split(text)))
        except HoldError:
            if not missing:
                raise
            pieces = []  # its templates call on a library that could not be fetched
        if missing:
            values = self._given_values(chart, texts)
            parts = {".".join(scope) or "values": map_at(values, *scope) for scope in package.missing}
            pieces.append(values_piece(chart.release, parts))
        return Output(pieces, chart.namespace, missing)

    def batch_of(self, chart: Chart, texts: NewTexts) -> Hashable:
        """Equal for the releases that can share a process. None for one that cannot."""
        try:
            package = self.package_of(chart)
            has_flags = chart.override_parameters or chart.file_parameters or {*chart.flags} - {_SKIP_SCHEMA}
            if has_flags or package.missing or chart.replaces_defaults or not self._can_nest(self.folder(chart)):
                return None
            if not self._release(chart, texts).can_be_nested:
                return None
        except HoldError:
            return None
        in_chart = {real for file in package.inputs if (real := self._tree.real(file))} & texts.keys()
        return self.folder(chart), chart.capabilities, chart.flags, frozenset((file, texts[file]) for file in in_chart)

    def _find_can_nest(self, folder: str) -> bool:
        package = self.package(folder)
        listings = (source for name, source in package.files.items() if name.endswith(_LISTINGS))
        declared = (entry for file in listings for entry in list_at(self._tree.first(file)[1], "dependencies"))
        return (
            all(together.ONLY_AT_THE_TOP.isdisjoint(map_at(entry)) for entry in declared)
            and together.ignores_alike_anywhere(self._tree.peek(join(folder, ".helmignore")))
            and not any("IsRoot" in self._tree.peek(file) for file in package.inputs)
        )

    def render_together(self, batch: Sequence[tuple[Chart, NewTexts]]) -> list[Output | None]:
        """Of releases with one `batch_of`. None for each that must be rendered alone, as all must if one fails."""
        first, texts = batch[0]
        kind = (self.folder(first), first.capabilities, first.flags)
        is_worth_it = len(batch) >= (2 if kind in self._nests_alike else together.FEWEST_RELEASES)
        if not is_worth_it or not self._nests_alike.get(kind, True):
            return [None] * len(batch)
        releases = [self._release(*pair) for pair in batch]
        package, folder = self.package_of(first), self.folder(first)
        name = text_at(self._tree.first(join(folder, "Chart.yaml"))[1], "name")
        defaults = self._tree.peek(join(folder, "values.yaml"))
        files, flags = together.umbrella(name, package.files, defaults, releases)
        command = ["helm", "template", *first.capabilities.flags(), "--skip-tests", *first.flags, *flags]
        try:
            with self._sandbox.staged(files, texts) as staged:
                output = self._sandbox.run([*command, "--", together.UMBRELLA, "./chart"], staged, describe(first))
            printed = together.separated(output, len(batch))
            if kind not in self._nests_alike:
                self._nests_alike[kind] = self._prints_alone(*batch[-1], printed[-1])
            if not self._nests_alike[kind]:
                return [None] * len(batch)
            return [
                None if text is None else Output(map(Piece, split(self._post_rendered(chart, text))), chart.namespace)
                for (chart, _), text in zip(batch, printed, strict=True)
            ]
        except HoldError:
            return [None] * len(batch)

    def _prints_alone(self, chart: Chart, texts: NewTexts, printed: str | None) -> bool:
        """Not so where a chart makes random values, or another version of Helm treats subcharts otherwise."""
        alone = self._template(chart, texts)
        return printed is not None and together.is_same_output(alone, printed)

    def _packaged_values(self, chart: Chart) -> list[str]:
        named = (join(self.folder(chart), name) for name in chart.packaged_values)
        return [file for file in named if self._tree.is_file(file) and not self._tree.is_own(file)]

    def _release(self, chart: Chart, texts: NewTexts) -> together.Release:
        given = [*self._packaged_values(chart), *chart.values]
        layers = [layer.text if isinstance(layer, Inline) else self._tree.text(layer, texts) for layer in given]
        layers += [json.dumps(values, ensure_ascii=False) for values in self.override_values(chart, texts)]
        return together.Release(chart.release, chart.namespace or "default", tuple(layers))

    def _template(self, chart: Chart, texts: NewTexts) -> str:
        command = ["helm", "template", *chart.capabilities.flags(), "--skip-tests"]
        if chart.override_parameters:
            patch = self._tree.first(chart.override_parameters.file, texts)[1]
            command += parameter_flags(parse_argo_source(patch), chart.environment)
        release = self._release(chart, texts)
        command += [*chart.flags, f"--namespace={release.namespace}"]
        # A template that copies its context copies each file of the chart byte by byte, so unread ones are left out.
        reads_any = bool(chart.remote or chart.file_parameters) or READS_FILES in "".join([*command, *release.layers])
        linked = self._sandbox.with_folders_linked(self.readable_files(self.folder(chart), reads_any), texts)
        files = {f"chart/{name}": source for name, source in linked.items()}
        if chart.replaces_defaults and (self._packaged_values(chart) or not chart.remote):
            files["chart/values.yaml"] = Text("{}")
        for number, text in enumerate(release.layers):
            files[f"{number}.yaml"] = Text(text)
            command.append(f"--values={number}.yaml")
        for number, (key, file) in enumerate(chart.file_parameters):
            files[f"{number}.txt"] = Text(self._tree.text(file, texts))
            command.append(f"--set-file={key}={number}.txt")
        with self._sandbox.staged(files, texts) as folder:
            return self._sandbox.run([*command, "--", chart.release, "./chart"], folder, describe(chart))

    def _post_rendered(self, chart: Chart, output: str) -> str:
        if not chart.patches:
            return output
        subject = Reason(Code.ROOT, "post-renderer", chart=describe(chart))
        kustomization = json.dumps({"resources": ["all.yaml"], "patches": json.loads(chart.patches)})
        with self._sandbox.staged({"all.yaml": Text(output), "kustomization.yaml": Text(kustomization)}, {}) as folder:
            return self._sandbox.run(["kustomize", "build", "."], folder, subject)

    def _given_values(self, chart: Chart, texts: NewTexts) -> Any:
        merged: Any = {}
        defaults = [join(chart.path, "values.yaml")] if chart.path and not chart.replaces_defaults else []
        for values in (*filter(self._tree.is_file, defaults), *chart.values):
            try:
                data = load(values.text) if isinstance(values, Inline) else self._tree.first(values, texts)[1]
            except YamlError:
                raise HoldError(Hold(Code.RENDER_FAILED, "values-not-yaml", release=chart.release)) from None
            merged = merge(merged, data or {})
        return functools.reduce(merge, self.override_values(chart, texts), merged)

    def override_values(self, chart: Chart, texts: NewTexts) -> list[Any]:
        layers = []
        for position in chart.override_values:
            written = dig(self._tree.first(position.file, texts)[1], *position.path[:2])  # helm.values may be text
            try:
                layers.append((load(written) if isinstance(written, str) else written) or {})
            except YamlError:
                raise HoldError(Hold(Code.RENDER_FAILED, "values-not-yaml", release=chart.release)) from None
        return layers


def values_piece(release: str, values: Any) -> Piece:
    """Stands in for the output of a chart that cannot be fetched, so that its values can be traced and proved."""
    stand_in = {"kind": VALUES, "metadata": {"name": release}, "spec": values}
    return Piece(document(json.dumps(stand_in, ensure_ascii=False)))
