"""The roots that Argo CD Applications point at."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from bot.gitops.discover.application_sets import generated_applications
from bot.gitops.discover.globs import globbed_files, is_glob
from bot.gitops.discover.neighbours import Neighbours
from bot.gitops.discover.override_files import Overridden, with_override_files
from bot.gitops.render.capabilities import Capabilities
from bot.gitops.render.kustomize import kustomization_in, present_components
from bot.gitops.render.objects import Object
from bot.gitops.render.parameters import Environment, expanded, parameter_flags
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
from bot.gitops.tree import join
from bot.model.cluster.delivery import OUTER_KEYS, Delivery, DeliverySource, parse_application, source_paths
from bot.model.documents.nested import KeyPath, text_at
from bot.parse.yaml_syntax import INSIDE

_UNFILLED = re.compile(r"^(?:\{\{.*?\}\}-?)+|-?\{\{.*?\}\}")  # what only a cluster generator could fill in
_NOT_IN_GIT = Inline("", "", "", ())
_KUSTOMIZE_KEYS = [key for key in (*OUTER_KEYS, "namespace") if key != "images"]  # its `images` have another shape


def argo_children(written: Object, neighbours: Neighbours) -> Iterator[tuple[DeliveryRef, Delivered]]:
    if not text_at(written.data, "apiVersion").startswith("argoproj.io/"):
        return
    is_set = written.key.kind == "ApplicationSet"
    prefix: KeyPath = ("spec", "template") if is_set else ()
    documents = generated_applications(written.data, neighbours) if is_set else [(written.data, ())]
    for number, (document, unreproduced) in enumerate(documents):
        application = parse_application(document)
        application = replace(
            application,
            namespace=application.namespace or written.key.namespace,
            unreproduced=(*unreproduced, *application.unreproduced),
        )
        for source, source_path in zip(application.sources, source_paths(document), strict=True):
            path = (*prefix, *source_path)
            helm = Inline("", written.key.kind, written.key.name, (*path, "helm"))
            if delivered := follow_source(application, source, neighbours, helm):
                yield DeliveryRef(written.key, application.name, number, path), delivered


def follow_source(
    application: Delivery, source: DeliverySource, neighbours: Neighbours, helm: Inline = _NOT_IN_GIT
) -> Delivered | None:
    """How Argo CD renders the source. `helm` says where in Git its `helm` section is written.

    A source with a plugin is read as if it had none. Its workloads are held, and it still counts as a reader.
    """
    if any(map(_UNFILLED.search, source.value_files)):
        return None
    tree, folder = neighbours.tree, join((source.path or "").lstrip("/"))
    is_oci_chart = source.url.startswith("oci://") and {"kustomize", "directory"}.isdisjoint(source.tools)
    is_here = neighbours.is_here(source.url) and not is_oci_chart and source.path is not None and tree.is_folder(folder)
    overridden = with_override_files(tree, folder, application, source) if is_here else Overridden(source)
    merged, unreproduced = overridden.source, overridden.unreproduced
    has_kustomization = is_here and kustomization_in(tree, folder)
    is_chart = is_here and tree.is_file(join(folder, "Chart.yaml")) and (merged.asks_for_helm or not has_kustomization)
    recipe: Recipe
    if is_chart or source.chart or (not is_here and (source.asks_for_helm or is_oci_chart)):
        recipe = _chart(application, overridden, folder if is_chart else "", helm, neighbours)
        if len(recipe.file_parameters) < len(merged.file_parameters):
            unreproduced += ("helm.fileParameters",)
    elif has_kustomization:
        options = present_components(tree, folder, dict(merged.kustomize))
        outer = {key: options[key] for key in _KUSTOMIZE_KEYS if options.get(key)}
        stated = Capabilities(merged.kube_version, merged.api_versions)
        recipe = Kustomization(folder, _namespace(application), json.dumps(outer) if outer else "", capabilities=stated)
    elif is_here:
        recipe = Folder(folder, _namespace(application), merged.recurse, merged.include, merged.exclude)
    else:
        return None
    return Delivered(recipe, replace(application, unreproduced=(*application.unreproduced, *unreproduced)), source)


def _namespace(application: Delivery) -> str:
    namespace = application.target_namespace or ""
    return "" if _UNFILLED.search(namespace) else namespace


def _environment(application: Delivery, source: DeliverySource) -> Environment:
    return (
        ("ARGOCD_APP_NAME", application.name),
        ("ARGOCD_APP_NAMESPACE", application.target_namespace or ""),
        ("ARGOCD_APP_PROJECT_NAME", application.project or "default"),
        ("ARGOCD_APP_SOURCE_PATH", source.path or ""),
        ("ARGOCD_APP_SOURCE_REPO_URL", source.url),
        ("ARGOCD_APP_SOURCE_TARGET_REVISION", source.revision or ""),
    )


def _chart(application: Delivery, overridden: Overridden, folder: str, helm: Inline, neighbours: Neighbours) -> Chart:
    """`folder` is empty for a remote chart."""
    source, tree = overridden.source, neighbours.tree
    environment = _environment(application, source)
    local_refs = {f"${other.ref or ''}" for other in application.sources if neighbours.is_here(other.url)}

    def in_repository(written: str) -> str | None:
        file = expanded(written, environment)
        first, _, rest = file.partition("/")
        if first in local_refs or (folder and not first):  # $values/prod.yaml, or /envs/prod.yaml
            return None if "$" in rest else join(rest)
        return join(folder, file) if folder and not _is_foreign(file) else None

    named = list(map(in_repository, source.value_files))
    files: list[str] = []
    packaged, unread = [], None
    for written, file in zip(source.value_files, named, strict=True):
        if file and is_glob(file) and (found := globbed_files(tree, file)):
            files += [match for match in found if match not in named and match not in files]
        elif file:
            files += [file] if tree.is_file(file) or not source.ignores_missing_files else []
        elif _is_foreign(inside := expanded(written, environment)):
            unread = UnreadValues("helm.valueFiles", tuple(files))
        else:
            packaged.append(join(inside))
    if source.values and not source.values_object:
        inline = replace(helm, text=source.values, path=(*helm.path, "values", INSIDE))
    else:
        text = json.dumps(source.values_object, ensure_ascii=False)
        inline = replace(helm, text=text, path=(*helm.path, "valuesObject"))
    flags = [] if overridden.parameters else parameter_flags(source, environment)
    # Helm would read what follows a comma or an equals sign as another path, which could lie outside the sandbox.
    set_files = {name: in_repository(file) for name, file in source.file_parameters.items() if not {*name} & {*",="}}
    return Chart(
        path=folder,
        release=_UNFILLED.sub("", source.release or application.name) or helm.name,
        namespace=source.release_namespace or _namespace(application),
        values=(*files, inline),
        flags=(*flags, "--skip-schema-validation") if source.skips_schema else tuple(flags),
        remote=None if folder else _remote(source),
        packaged_values=tuple(packaged),
        file_parameters=tuple((name, file) for name, file in set_files.items() if file),
        override_values=overridden.values,
        override_parameters=overridden.parameters,
        environment=environment if overridden.parameters else (),
        unread=unread,
        capabilities=Capabilities(source.kube_version, source.api_versions),
    )


def _is_foreign(file: str) -> bool:
    """In another repository, behind a URL, or named by a variable that only Argo CD knows."""
    return "$" in file or "://" in file


def _remote(source: DeliverySource) -> RemoteChart:
    url, version = source.url, source.revision or ""
    if source.chart:
        return RemoteChart(url if "://" in url else f"oci://{url}", source.chart, version)
    if url.startswith("oci://"):
        registry, _, name = url.rstrip("/").rpartition("/")
        return RemoteChart(registry, name, version)
    folder = join(source.path or "")
    return RemoteChart(url, folder.rpartition("/")[2], version, folder)
