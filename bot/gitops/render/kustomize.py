"""Find every file that a kustomization reads, and render it."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bot.gitops.holds import HoldError
from bot.gitops.render.fetch import Fetcher, is_remote
from bot.gitops.render.helm import Helm, values_piece
from bot.gitops.render.objects import DELIVERY_KINDS, Output, Piece
from bot.gitops.render.roots import Kustomization, Recipe, RemoteChart, describe
from bot.gitops.render.sandbox import Sandbox, Text
from bot.gitops.tree import NewTexts, Tree, folder_of, join
from bot.gitops.yaml.splice import changed
from bot.model.documents.nested import KeyPath, list_at, map_at, merge, text_at, walk
from bot.model.reasons import Code, Hold
from bot.parse.yaml_documents import split

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_STAGED = "repository"
_PLUGIN_LISTS = ("transformers", "generators", "validators")
_PATH_LISTS = {"resources", "bases", "components", "crds", "configurations", "patchesStrategicMerge", "patches"}
_PATH_LISTS |= {"files", "envs", "paths", "additionalValuesFiles", *_PLUGIN_LISTS}
_PATH_KEYS = {"path", "env", "valuesFile"}
_NOT_PATHS = {"valuesInline", "labels", "annotations", "commonLabels", "commonAnnotations"}
_MAY_USE_SCHEMA = {"openapi", "crds", "patchesStrategicMerge", "replacements", "helmCharts", *_PLUGIN_LISTS}
_AFTER_NAMESPACE = {"patchesJson6902", "replacements", "transformers", "helmCharts", "vars"}
_ENGINE_GROUP = re.compile(r"\w+\.toolkit\.fluxcd\.io|argoproj\.io")
_KSOPS = re.compile(r"(?m)^kind: *ksops\b")
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::?[=-]([^}]*))?\}")


@dataclass
class Gathered:
    """What following a kustomization's references has found."""

    files: dict[str, str] = field(default_factory=dict)  # to stage
    inputs: set[str] = field(default_factory=set)
    stand_ins: list[Piece] = field(default_factory=list)
    missing: Hold | None = None  # a chart that could not be fetched
    hold: Hold | None = None  # why it cannot be rendered
    needs_helm: bool = False
    needs_schema: bool = False  # a patch or a plugin may meet one of Kubernetes' own kinds
    outer: dict[str, Any] | None = None  # a kustomization around the root, as Flux and Argo CD make one

    def add(self, other: "Gathered") -> None:
        self.files |= other.files
        self.inputs |= other.inputs
        self.stand_ins += other.stand_ins
        self.needs_helm |= other.needs_helm
        self.needs_schema |= other.needs_schema
        self.missing, self.hold = self.missing or other.missing, self.hold or other.hold


def kustomization_in(tree: Tree, folder: str) -> str | None:
    return next((path for name in KUSTOMIZATION_NAMES if tree.is_file(path := join(folder, name))), None)


def forced_namespace(tree: Tree, recipe: Recipe) -> str:
    """The one that an overlay puts all its workloads in. Empty if it sets none, or a later step could change it."""
    if not isinstance(recipe, Kustomization) or recipe.outer or not (file := kustomization_in(tree, recipe.path)):
        return ""
    try:
        written = map_at(tree.first(file)[1])
    except HoldError:
        return ""
    namespace = text_at(written, "namespace")
    return namespace if _AFTER_NAMESPACE.isdisjoint(written) and "$" not in namespace else ""


def present_components(tree: Tree, folder: str, options: dict[str, Any]) -> dict[str, Any]:
    """An engine's options for a kustomization, with `ignoreMissingComponents` carried out."""
    if not options.get("ignoreMissingComponents"):
        return options
    listed = map(str, list_at(options, "components"))
    return options | {"components": [path for path in listed if is_remote(path) or tree.is_folder(join(folder, path))]}


def loose_entries(tree: Tree, folder: str) -> list[str]:
    """What Flux applies from a folder with no kustomization: manifests at any depth, and kustomizations whole."""
    files = tree.files_under(folder)
    nested = {folder_of(file) for file in files if posixpath.basename(file) in KUSTOMIZATION_NAMES}
    entries = {}
    for file in files:
        if around := [each for each in nested if file.startswith(f"{each}/")]:
            entries[min(around, key=len)] = True
        elif file.endswith((".yaml", ".yml")) and "apiVersion" in tree.peek(file):
            entries[file] = True
    return list(entries)


class Kustomize:
    def __init__(self, tree: Tree, sandbox: Sandbox, fetcher: Fetcher, helm: Helm) -> None:
        self._tree, self._sandbox, self._fetcher, self._helm = tree, sandbox, fetcher, helm
        self._unedited: dict[tuple[str, bool], Gathered] = {}

    def gather(self, recipe: Kustomization, texts: NewTexts, fetch: bool = True) -> Gathered:
        """With `fetch` off, only what is in the repository."""
        if not recipe.outer and kustomization_in(self._tree, recipe.path):
            return self._folder(recipe.path, texts, fetch, ())
        outer = json.loads(recipe.outer or "{}")
        entries = [recipe.path] if kustomization_in(self._tree, recipe.path) else loose_entries(self._tree, recipe.path)
        components = [join(recipe.path, str(each)) for each in list_at(outer, "components")]
        gathered, paths = Gathered(), {"resources": entries, "components": components}
        self._follow(gathered, "kustomization.yaml", paths, texts, fetch, ())
        gathered.needs_schema |= _needs_schema(outer)
        gathered.outer = outer | {key: [f"../{_STAGED}/{path}" for path in listed] for key, listed in paths.items()}
        return gathered

    def _folder(self, folder: str, texts: NewTexts, fetch: bool, above: tuple[str, ...]) -> Gathered:
        known = self._unedited.get((folder, fetch))
        if known and known.inputs.isdisjoint(texts):
            return known
        file = kustomization_in(self._tree, folder)
        if not file:
            return Gathered(hold=Hold(Code.RENDER_FAILED, "no-kustomization", folder=folder))
        if self._tree.real(folder) in above:
            return Gathered(hold=Hold(Code.RENDER_FAILED, "includes-itself", folder=folder))
        gathered = Gathered({file: file}, {file})
        try:
            above = (*above, self._tree.real(folder) or "")
            self._follow(gathered, file, self._tree.first(file, texts)[1], texts, fetch, above)
        except HoldError as error:
            gathered.hold = error.hold
        if gathered.inputs.isdisjoint(texts):
            self._unedited[folder, fetch] = gathered
        return gathered

    def _follow(
        self, into: Gathered, file: str, data: Any, texts: NewTexts, fetch: bool, above: tuple[str, ...]
    ) -> None:
        folder, staged = folder_of(file), data
        into.needs_schema |= _needs_schema(data)
        for path, reference in _references(data):
            target = join(folder, reference)
            try:
                if is_remote(reference):
                    if not fetch:
                        continue
                    target = self._fetcher.base(reference)
                    staged = changed(staged, path, posixpath.relpath(target, folder))
                if self._tree.real(target) is None:
                    raise HoldError(Hold(Code.OUTSIDE_REPOSITORY, "reads", file=file))
                self._include(into, target, path[0] in _PLUGIN_LISTS, folder, texts, fetch, above)
            except HoldError as error:
                into.hold = into.hold or error.hold
        if charts := list_at(data, "helmCharts"):
            home = join(folder, text_at(data, "helmGlobals", "chartHome") or "charts")
            kept = [each for each in charts if self._include_chart(into, each, folder, home, texts, fetch)]
            staged = staged | {"helmCharts": kept, "resources": list_at(staged, "resources")}
        if generators := list_at(staged, "generators"):  # ksops makes only Secrets, so the rest renders without it
            kept = [each for each in generators if not _KSOPS.search(self._tree.peek(join(folder, str(each))))]
            staged = staged | {"generators": kept, "resources": list_at(staged, "resources")}
        if staged != data:
            into.files[file] = Text(json.dumps(staged, ensure_ascii=False))

    def _include(
        self,
        into: Gathered,
        target: str,
        plugin: bool,
        folder: str,
        texts: NewTexts,
        fetch: bool,
        above: tuple[str, ...],
    ) -> None:
        if self._tree.is_folder(target):
            into.add(self._folder(target, texts, fetch, above))
        elif self._tree.is_file(target) or target in texts:
            configs = self._tree.parsed(target, texts) if plugin else []
            named = (join(folder, reference) for config in configs for _, reference in _references(config))
            for file in (target, *filter(self._tree.is_file, named)):
                into.files[file] = file
                into.inputs.add(file)

    def _include_chart(self, into: Gathered, entry: Any, folder: str, home: str, texts: NewTexts, fetch: bool) -> bool:
        name, url, version = (text_at(entry, key) for key in ("name", "repo", "version"))
        chart_folder = join(home, f"{name}-{version}" if url and version else "", name)
        try:
            if self._tree.real(chart_folder) is None:
                raise HoldError(Hold(Code.OUTSIDE_REPOSITORY, "reads-chart", folder=folder))
            local = self._tree.is_folder(chart_folder) or not url or not fetch
            package = self._helm.package(
                chart_folder if local else self._fetcher.chart(RemoteChart(url, name, version)), fetch
            )
        except HoldError as error:
            values: Any = {}
            for file in filter(None, [text_at(entry, "valuesFile"), *list_at(entry, "additionalValuesFiles")]):
                values = merge(values, self._tree.first(join(folder, str(file)), texts)[1] or {})
            values = merge(values, map_at(entry, "valuesInline"))
            into.stand_ins.append(values_piece(text_at(entry, "releaseName") or name, values))
            into.missing = into.missing or error.hold
            return False
        into.files |= {f"{chart_folder}/{inside}": source for inside, source in package.files.items()}
        into.inputs |= package.inputs
        into.needs_helm = True
        return True

    def render(self, recipe: Kustomization, texts: NewTexts) -> Output:
        gathered = self.gather(recipe, texts)
        if gathered.hold:
            raise HoldError(gathered.hold)
        files = {f"{_STAGED}/{name}": source for name, source in gathered.files.items()}
        if gathered.outer:
            schema = {} if gathered.needs_schema else {"openapi": {"path": "schema.json"}}
            files["outer/kustomization.yaml"] = Text(json.dumps(gathered.outer | schema))
            files["outer/schema.json"] = Text('{"definitions": {}}')
        # Flux lifts the load restriction too. Only gathered files are staged, all from inside the repository.
        command = ["kustomize", "build", "outer" if gathered.outer else join(_STAGED, recipe.path)]
        command += ["--load-restrictor=LoadRestrictionsNone"]
        command += ["--enable-helm", *recipe.capabilities.flags("--helm-")] if gathered.needs_helm else []
        try:
            with self._sandbox.staged(files, texts) as folder:
                text = self._sandbox.run(command, folder, describe(recipe))
        except HoldError:
            if not gathered.missing:
                raise
            text = ""  # its patches aim at objects of the chart that could not be fetched
        if recipe.variables is not None:
            text = "".join(_substitute(each.text, dict(recipe.variables)) for each in split(text))
        return Output([*map(Piece, split(text)), *gathered.stand_ins], recipe.namespace, gathered.missing)


def _needs_schema(kustomization: Any) -> bool:
    """Before its first patch, kustomize reads Kubernetes' schema, which takes five times as long as a small build.

    That schema says nothing of Flux's and Argo CD's kinds, so an empty one does for patches that aim only at those.
    """
    targets = (map_at(patch, "target") for patch in list_at(kustomization, "patches"))
    return not _MAY_USE_SCHEMA.isdisjoint(map_at(kustomization)) or not all(
        _ENGINE_GROUP.fullmatch(text_at(target, "group")) or text_at(target, "kind") in DELIVERY_KINDS
        for target in targets
    )


def _references(data: Any) -> Iterator[tuple[KeyPath, str]]:
    for path, value in walk(data):
        if path and value and isinstance(value, str) and "\n" not in value and _NOT_PATHS.isdisjoint(path):
            listed_under = path[-2] if isinstance(path[-1], int) and len(path) > 1 else None
            if listed_under == "files":  # key=path
                yield path, value.partition("=")[2] or value
            elif listed_under in _PATH_LISTS or path[-1] in _PATH_KEYS:
                yield path, value


def _substitute(text: str, variables: dict[str, str]) -> str:
    """An unknown variable stays as it is: its value may be in a Secret."""
    if "kustomize.toolkit.fluxcd.io/substitute: disabled" in text:
        return text

    def value(found: re.Match[str]) -> str:
        return found[0][1:] if found[1] else variables.get(found[2], found[0] if found[3] is None else found[3])

    return _VARIABLE.sub(value, text)
