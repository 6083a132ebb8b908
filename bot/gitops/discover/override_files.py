"""Argo CD merges `.argocd-source.yaml`, then `.argocd-source-APP.yaml`, over the source in whose folder they lie."""

from dataclasses import replace
from typing import Any, NamedTuple

from bot.gitops.holds import HoldError
from bot.gitops.tree import Position, Tree, join
from bot.model.cluster.delivery import Delivery, DeliverySource, parse_argo_source
from bot.model.cluster.engine_inputs import ARGO_SOURCE, unreproduced_fields
from bot.model.documents.nested import map_at, merge
from bot.parse.yaml_syntax import INSIDE

# The attributes of a source that each key replaces. The URL, path, chart and revision cannot be overridden.
_REPLACED: dict[str, dict[str, tuple[str, ...]]] = {
    "helm": {
        "releaseName": ("release",),
        "namespace": ("release_namespace",),
        "valueFiles": ("value_files",),
        "ignoreMissingValueFiles": ("ignores_missing_files",),
        "parameters": ("parameters", "string_parameters"),
        "fileParameters": ("file_parameters",),
        "skipSchemaValidation": ("skips_schema",),
        "kubeVersion": ("kube_version",),
        "apiVersions": ("api_versions",),
        "values": ("values",),
    },
    "kustomize": {"kubeVersion": ("kube_version",), "apiVersions": ("api_versions",)},
    "directory": {"recurse": ("recurse",), "include": ("include",), "exclude": ("exclude",)},
}


class Overridden(NamedTuple):
    """Values and parameters stay in their file until the render, so that an edit of that file is seen."""

    source: DeliverySource
    values: tuple[Position, ...] = ()
    parameters: Position | None = None
    unreproduced: tuple[str, ...] = ()


def with_override_files(tree: Tree, folder: str, application: Delivery, source: DeliverySource) -> Overridden:
    # An Application outside Argo CD's own namespace goes by NAMESPACE_NAME.
    suffixes = ("", f"-{application.name}", f"-{application.namespace}_{application.name}")
    objects: list[Position] = []
    text = parameters = None
    unreproduced: list[str] = []
    for name in (f".argocd-source{suffix}.yaml" for suffix in suffixes):
        if not tree.is_file(join(folder, name)):
            continue
        try:
            position, patch = tree.first(join(folder, name))
        except HoldError:
            unreproduced.append(name)
            continue
        patch, helm = map_at(patch), map_at(patch, "helm")
        unreproduced += [f"{name}: {field}" for field in unreproduced_fields(ARGO_SOURCE, patch)]
        unreproduced += [f"{name}: {tool}" for tool in _REPLACED if patch.get(tool, {}) is None]
        source = _patched(source, patch)
        if "parameters" in helm:
            parameters = position
        if "values" in helm:
            text = position.below("helm", "values", INSIDE) if source.values else None
        if helm.get("valuesObject"):
            objects.append(position.below("helm", "valuesObject"))
        elif helm.get("valuesObject", {}) is None:
            source, objects = replace(source, values_object={}), []
    if objects or text:
        source = replace(source, values="")  # `valuesObject`, wherever it is written, displaces `values`
    values = objects or ([text] if text and not source.values_object else [])
    return Overridden(source, tuple(values), parameters, tuple(unreproduced))


def _patched(source: DeliverySource, patch: dict[str, Any]) -> DeliverySource:
    parsed = parse_argo_source(patch)
    replaced = {
        attribute: getattr(parsed, attribute)
        for tool, keys in _REPLACED.items()
        for key in keys.keys() & map_at(patch, tool).keys()
        for attribute in keys[key]
    }
    kustomize = merge(dict(source.kustomize), parsed.kustomize)
    return replace(source, **replaced, kustomize=kustomize, tools=(*source.tools, *parsed.tools))
