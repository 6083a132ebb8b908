"""Live Argo CD Applications, and Flux Kustomizations and HelmReleases, without their inline values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bot.model.cluster.delivery import (
    ABOUT_RESOURCES,
    Delivery,
    DeliverySource,
    FluxNeighbours,
    SourceRef,
    is_resource_quantity,
    parse_application,
    parse_flux,
)
from bot.model.documents.urls import without_credentials
from bot.observe.cluster.api import resources as api
from bot.observe.cluster.fields import KubeObject
from bot.parse.inline_values import inline_resource_keys

# Not `patches`, which may hold secrets.
_KEPT_KUSTOMIZE_KEYS = ("namespace", "namePrefix", "nameSuffix", "components", "ignoreMissingComponents")


def read_application(document: KubeObject) -> Delivery:
    return _without_secrets(parse_application(document))


def read_flux(items: Mapping[api.ApiResource, Sequence[KubeObject]]) -> list[Delivery]:
    repositories = {
        SourceRef("GitRepository", document["metadata"]["namespace"], document["metadata"]["name"]): document
        for document in items[api.GIT_REPOSITORIES]
    }
    neighbours = FluxNeighbours(repositories.get, lambda: items[api.ARTIFACT_GENERATORS])
    return [
        _without_secrets(parse_flux(resource.kind, document, document["metadata"]["namespace"], neighbours))
        for resource in (api.KUSTOMIZATIONS, api.HELM_RELEASES)
        for document in items[resource]
    ]


def joined_deliveries(deliveries: Iterable[Delivery]) -> tuple[Delivery, ...]:
    """Of several shards, in an order of their own. Two views of one object both stay, as one may have seen more."""
    by_text = {repr(delivery): delivery for delivery in deliveries}
    return tuple(by_text[text] for text in sorted(by_text))


def kept_parameters(parameters: Mapping[str, str]) -> dict[str, str]:
    """The names that may set resources, and the values that plainly do."""
    return {
        name: value if is_resource_quantity(name, value) else ""
        for name, value in parameters.items()
        if ABOUT_RESOURCES.search(name)
    }


def _without_secrets(delivery: Delivery) -> Delivery:
    return replace(
        delivery,
        sources=tuple(map(_kept_source, delivery.sources)),
        destination=delivery.destination and without_credentials(delivery.destination),
    )


def _kept_source(source: DeliverySource) -> DeliverySource:
    """Names each field that is kept, so that a new one stays out of snapshots until it is known to be safe."""
    parameters = kept_parameters(source.parameters)
    return DeliverySource(
        url=without_credentials(source.url),
        revision=source.revision,
        path=source.path,
        chart=source.chart,
        ref=source.ref,
        copies=tuple(replace(copy, url=copy.url and without_credentials(copy.url)) for copy in source.copies),
        kube_version=source.kube_version,
        api_versions=source.api_versions,
        release=source.release,
        release_namespace=source.release_namespace,
        value_files=tuple(map(_kept_file, source.value_files)),
        parameters=parameters,
        string_parameters=tuple(name for name in source.string_parameters if name in parameters),
        file_parameters={name: _kept_file(file) for name, file in source.file_parameters.items()},
        ignores_missing_files=source.ignores_missing_files,
        skips_schema=source.skips_schema,
        packaged_by_version=source.packaged_by_version,
        values_from=source.values_from,
        kustomize={key: source.kustomize[key] for key in _KEPT_KUSTOMIZE_KEYS if key in source.kustomize},
        recurse=source.recurse,
        include=source.include,
        exclude=source.exclude,
        tools=source.tools,
        resource_keys=inline_resource_keys(source),
        patched=source.patched,
    )


def _kept_file(file: str) -> str:
    return without_credentials(file) if "://" in file else file
