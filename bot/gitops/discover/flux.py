"""The roots that Flux Kustomizations and HelmReleases point at."""

import functools
import json
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bot.gitops.discover.artifacts import Artifact
from bot.gitops.discover.neighbours import Neighbours
from bot.gitops.render.kustomize import kustomization_in, loose_entries, present_components
from bot.gitops.render.objects import Object, Output
from bot.gitops.render.roots import (
    Chart,
    Delivered,
    DeliveryRef,
    Folder,
    Inline,
    Kustomization,
    Recipe,
    RemoteChart,
    UnreadValues,
)
from bot.gitops.tree import Tree, join
from bot.model.cluster.delivery import OUTER_KEYS, Delivery, DeliverySource, FluxNeighbours, SourceRef, parse_flux
from bot.model.documents.nested import dig, list_at, text_at
from bot.parse.yaml_syntax import INSIDE


class Flux:
    def __init__(self, neighbours: Neighbours) -> None:
        self._neighbours, self._tree = neighbours, neighbours.tree

    def children(self, written: Object, output: Output) -> Iterator[tuple[DeliveryRef, Delivered]]:
        if "toolkit.fluxcd.io/" not in text_at(written.data, "apiVersion"):
            return

        def find(reference: SourceRef) -> Any:
            return self._neighbours.find(output, written, reference.kind, reference.name, reference.namespace)

        generators = functools.partial(self._neighbours.generators, output)
        delivery = parse_flux(written.key.kind, written.data, written.key.namespace, FluxNeighbours(find, generators))
        for source in delivery.sources:
            if delivery.source_ref and delivery.source_ref.kind and (recipe := self.recipe(delivery, source, find)):
                yield DeliveryRef(written.key, delivery.name, 0, ("spec",)), Delivered(recipe, delivery, source)

    def is_elsewhere(self, delivery: Delivery, source: DeliverySource) -> bool:
        """The bootstrap source is this repository, even where a mirror or a fork has another URL."""
        is_bootstrap = delivery.source_ref and delivery.source_ref.name == "flux-system"
        return bool(source.url) and not is_bootstrap and not self._neighbours.is_here(source.url)

    def recipe(
        self, delivery: Delivery, source: DeliverySource, find: Callable[[SourceRef], Any] = lambda _: None
    ) -> Recipe | None:
        """`find` gives the ConfigMaps that hold values."""
        if delivery.kind == "HelmRelease":
            return _release(delivery, source, self._chart(delivery, source), find)
        path: str | None = join((source.path or "").lstrip("/"))
        if path and source.copies:
            path = Artifact(source.copies, self._neighbours).folder_of(path)
        if path is None or self.is_elsewhere(delivery, source):
            return None
        spec = {**source.kustomize, "path": path, "targetNamespace": delivery.target_namespace}
        return applied_path(self._tree, spec, None if source.variables is None else dict(source.variables))

    def _chart(self, delivery: Delivery, source: DeliverySource) -> Chart:
        path, files = join(source.path or ""), [join(file) for file in source.value_files]
        if source.chart:
            remote = RemoteChart(source.url, source.chart, source.revision or "")
            return Chart("", "", remote=remote, packaged_values=tuple(files), replaces_defaults=bool(files))
        if delivery.source_ref and delivery.source_ref.kind == "ExternalArtifact":
            return self._artifact_chart(source) or Chart("", "", remote=RemoteChart("", delivery.source_ref.name))
        if self.is_elsewhere(delivery, source) or not self._tree.is_file(join(path, "Chart.yaml")):
            remote = RemoteChart(source.url, posixpath.basename(path), source.revision or "", path)
            packaged = tuple(posixpath.relpath(file.lstrip("/") or ".", path) for file in files)
            return Chart("", "", remote=remote, packaged_values=packaged, replaces_defaults=bool(files))
        if source.ignores_missing_files:
            files = list(filter(self._tree.is_file, files))
        return Chart(
            path,
            "",
            values=tuple(files),
            replaces_defaults=bool(files) and join(path, "values.yaml") not in files,
            packaged_by_version=source.packaged_by_version,
        )

    def _artifact_chart(self, source: DeliverySource) -> Chart | None:
        artifact = Artifact(source.copies, self._neighbours)
        if not artifact.chart or not (folder := artifact.folder_of(artifact.chart)):
            return None
        files, defaults = artifact.files.get(join(artifact.chart, "values.yaml"), []), join(folder, "values.yaml")
        given = tuple(file for file in files if file != defaults)
        return Chart(folder, "", values=given, replaces_defaults=defaults not in files)


def applied_path(tree: Tree, spec: Any, variables: dict[str, str] | None = None) -> Recipe | None:
    path = join(text_at(spec, "path").lstrip("/"))
    if not tree.is_folder(path):
        return None
    spec = present_components(tree, path, spec)
    outer = {key: spec[key] for key in OUTER_KEYS if dig(spec, key)}
    outer |= {"namespace": namespace} if (namespace := text_at(spec, "targetNamespace")) else {}
    if outer or variables or kustomization_in(tree, path) or any(map(tree.is_folder, loose_entries(tree, path))):
        pairs = None if variables is None else tuple(variables.items())
        return Kustomization(path, namespace, json.dumps(outer) if outer else "", pairs)
    return Folder(path)


def _release(delivery: Delivery, source: DeliverySource, chart: Chart, find: Callable[[SourceRef], Any]) -> Chart:
    values, flags, reads_secret, unread = list(chart.values), list(chart.flags), False, None
    for entry in source.values_from:
        holder = find(SourceRef(entry.kind, delivery.namespace, entry.name)) if entry.kind == "ConfigMap" else None
        text = text_at(holder, "data", entry.key)
        reads_secret |= entry.kind == "Secret" and (not entry.target or "resources" in entry.target)
        if text and entry.target:
            flags.append(f"--set={entry.target}={text}")
        elif text:
            values.append(Inline(text, "ConfigMap", entry.name, ("data", entry.key, INSIDE)))
        elif holder is None and not entry.target:
            unread = UnreadValues("valuesFrom", tuple(chart.files))
    inline = json.dumps(source.values_object, ensure_ascii=False)
    patches = list_at(source.kustomize, "patches")
    return replace(
        chart,
        release=source.release or delivery.name,
        namespace=delivery.target_namespace or delivery.namespace,
        values=(*values, Inline(inline, "HelmRelease", delivery.name, ("spec", "values"))),
        flags=(*flags, "--skip-schema-validation") if source.skips_schema else tuple(flags),
        patches=json.dumps(patches) if patches else "",
        reads_secret=reads_secret,
        unread=unread,
    )
