"""The objects that point a GitOps engine at a repository. Each reads the same from Git and from a cluster."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bot.model.cluster.engine_inputs import unreproduced_fields
from bot.model.cluster.ignore_rules import IgnoreRule, ObjectPattern, argo_rule, flux_rule, kustomize_target
from bot.model.documents.nested import KeyPath, dig, list_at, map_at, text_at
from bot.model.quantity import QuantityError, parse_amount

OUTER_KEYS = ("patches", "components", "images", "namePrefix", "nameSuffix")
"""What a Flux Kustomization hands to the kustomization that Flux puts around its path."""

ABOUT_RESOURCES = re.compile(r"(?i)resources|cpu|mem(?!ber|cache)|cores|preset")
_QUANTITY_NAME = re.compile(r"(?i)(?:(request|limit)s?[._-]?)?(cpu|memory)(?:[._-]?(request|limit)s?)?$")
_RELEASE_TAG = re.compile(r"v?\d+\.\d+\.\d+.*")


@dataclass(frozen=True, slots=True)
class SourceRef:
    """A Flux object that another one names."""

    kind: str
    namespace: str
    name: str


@dataclass(frozen=True, slots=True)
class ValuesFrom:
    kind: str
    name: str
    key: str
    target: str  # the one values key that it sets, if any


@dataclass(frozen=True, slots=True)
class ArtifactCopy:
    """One step by which an ArtifactGenerator fills an artifact."""

    url: str | None  # None: its source is no GitRepository
    revision: str | None
    pattern: str
    to: str
    exclude: tuple[str, ...] = ()
    strategy: str = ""


@dataclass(frozen=True, slots=True)
class DeliverySource:
    """A snapshot holds only the fields that `observe/cluster/deliveries.py` lists as free of secrets."""

    url: str
    revision: str | None = None  # a tag is written refs/tags/NAME where the engine says that it is one
    path: str | None = None
    chart: str | None = None
    ref: str | None = None
    copies: tuple[ArtifactCopy, ...] = ()  # where the source is an ExternalArtifact
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()
    # From `helm`, or a HelmRelease.
    release: str | None = None
    release_namespace: str = ""
    value_files: tuple[str, ...] = ()
    parameters: Mapping[str, str] = field(default_factory=dict)  # in a snapshot, "" stands for a withheld value
    string_parameters: tuple[str, ...] = ()  # those with forceString
    file_parameters: Mapping[str, str] = field(default_factory=dict)
    ignores_missing_files: bool = False
    skips_schema: bool = False
    packaged_by_version: bool = False  # Flux takes a change of the chart only with a new version
    values: str = ""
    values_object: Mapping[str, Any] = field(default_factory=dict)
    values_from: tuple[ValuesFrom, ...] = ()
    # From `kustomize`, a Flux Kustomization or a post-renderer, in a kustomization's own shape.
    kustomize: Mapping[str, Any] = field(default_factory=dict)
    variables: Mapping[str, str] | None = None  # Flux's substitution, where it is switched on
    # From `directory`.
    recurse: bool = False
    include: str = ""
    exclude: str = ""
    # Which of `helm`, `kustomize`, `directory` and `plugin` are written. A version 1 snapshot does not say.
    tools: tuple[str, ...] = ()
    # What a snapshot keeps in place of inline values and patches: where they may set resources, and not to what.
    resource_keys: tuple[str, ...] = ()
    patched: tuple[ObjectPattern, ...] = ()

    @property
    def asks_for_helm(self) -> bool:
        return "helm" in self.tools or bool(self.release or self.value_files or self.parameters)


@dataclass(frozen=True, slots=True)
class Delivery:
    """An Argo CD Application, or a Flux Kustomization or HelmRelease: what of which repository feeds a cluster."""

    kind: Literal["Application", "Kustomization", "HelmRelease"]
    namespace: str
    name: str
    sources: tuple[DeliverySource, ...]
    target_namespace: str | None = None
    destination: str | None = None  # an Application's cluster name or server
    project: str = ""
    source_ref: SourceRef | None = None  # Flux's
    suspended: bool = False  # it, or its source
    ignored: tuple[IgnoreRule, ...] = ()
    unreproduced: tuple[str, ...] = ()  # the names of fields


def is_resource_quantity(name: str, value: str) -> bool:
    """`resources.limits.memory=1024` and `app.cpu=100m` are. `memorystore.password=1024` may be a secret."""
    named = _QUANTITY_NAME.search(name)
    try:
        parse_amount("memory", value)
    except QuantityError:
        return False
    return bool(named and (named[1] or named[3] or value.endswith(("m", "Mi", "Gi"))))


def _patched(patches: Sequence[Any]) -> tuple[ObjectPattern, ...]:
    """The objects whose resources may be set. A patch with no target names its object in its text."""
    found = []
    for patch in patches:
        text = text_at(patch, "patch")
        if ABOUT_RESOURCES.search(text):
            kind = re.search(r"(?m)^kind: *(\w+)", text)
            found.append(kustomize_target(dig(patch, "target") or {"kind": kind and kind[1]}))
    return tuple(found)


def _texts(value: Any, *path: str) -> tuple[str, ...]:
    return tuple(map(str, list_at(value, *path)))


def _as_text(value: Any) -> str:
    """Git may hold `value: true` where the cluster holds a string."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


# Argo CD


def source_paths(application: Any) -> list[KeyPath]:
    """Where each of its sources is written. A hydrator's comes before `sources`, and those before `source`."""
    if map_at(application, "spec", "sourceHydrator", "drySource"):
        return [("spec", "sourceHydrator", "drySource")]
    listed = range(len(list_at(application, "spec", "sources")))
    paths: list[KeyPath] = [("spec", "sources", index) for index in listed] or [("spec", "source")]
    return [path for path in paths if isinstance(dig(application, *path), dict)]


def parse_application(application: Any) -> Delivery:
    """With its inline values and the logins in its URLs."""
    spec, metadata = map_at(application, "spec"), map_at(application, "metadata")
    return Delivery(
        kind="Application",
        namespace=text_at(metadata, "namespace"),
        name=text_at(metadata, "name"),
        sources=tuple(parse_argo_source(map_at(application, *path)) for path in source_paths(application)),
        target_namespace=text_at(spec, "destination", "namespace") or None,
        destination=text_at(spec, "destination", "name") or text_at(spec, "destination", "server") or None,
        project=text_at(spec, "project"),
        suspended=text_at(metadata, "annotations", "argocd.argoproj.io/skip-reconcile").lower() == "true",
        ignored=tuple(map(argo_rule, list_at(spec, "ignoreDifferences"))),
        unreproduced=unreproduced_fields("Application", spec),
    )


def parse_argo_source(source: dict[str, Any]) -> DeliverySource:
    helm, kustomize = map_at(source, "helm"), map_at(source, "kustomize")
    parameters = {text_at(parameter, "name"): parameter for parameter in list_at(helm, "parameters")}
    tools = [tool for tool in ("helm", "kustomize", "directory") if tool in source]
    revision, tag_prefix = text_at(source, "targetRevision"), text_at(source, "tagPrefix")
    return DeliverySource(
        url=text_at(source, "repoURL"),
        revision=f"refs/tags/{tag_prefix}{revision}" if tag_prefix else revision or None,
        path=text_at(source, "path") if "path" in source else None,
        chart=text_at(source, "chart") or None,
        ref=text_at(source, "ref") or None,
        kube_version=text_at(helm, "kubeVersion") or text_at(kustomize, "kubeVersion"),
        api_versions=_texts(helm, "apiVersions") or _texts(kustomize, "apiVersions"),
        release=text_at(helm, "releaseName") or None,
        release_namespace=text_at(helm, "namespace"),
        value_files=_texts(helm, "valueFiles"),
        parameters={name: _as_text(dig(parameter, "value")) for name, parameter in parameters.items()},
        string_parameters=tuple(name for name, parameter in parameters.items() if _forces_string(parameter)),
        file_parameters={text_at(file, "name"): text_at(file, "path") for file in list_at(helm, "fileParameters")},
        ignores_missing_files=bool(helm.get("ignoreMissingValueFiles")),
        skips_schema=bool(helm.get("skipSchemaValidation")),
        values=text_at(helm, "values"),
        values_object=map_at(helm, "valuesObject"),
        kustomize=kustomize,
        recurse=bool(dig(source, "directory", "recurse")),
        include=text_at(source, "directory", "include"),
        exclude=text_at(source, "directory", "exclude"),
        tools=(*tools, "plugin") if source.get("plugin") else tuple(tools),
        patched=_patched(list_at(kustomize, "patches")),
    )


def _forces_string(parameter: Any) -> bool:
    return bool(dig(parameter, "forceString") or dig(parameter, "forcestring"))  # Image Updater writes the latter


# Flux


@dataclass(frozen=True)
class FluxNeighbours:
    """The objects that a Flux object may name, in the cluster or in Git."""

    find: Callable[[SourceRef], Any]  # None where it is not known
    generators: Callable[[], Sequence[Any]]


def parse_flux(kind: str, document: Any, namespace: str, neighbours: FluxNeighbours) -> Delivery:
    """A Kustomization or a HelmRelease, with its inline values and the logins in its URLs."""
    spec, name = map_at(document, "spec"), text_at(document, "metadata", "name")
    delivery = Delivery(
        kind="HelmRelease" if kind == "HelmRelease" else "Kustomization",
        namespace=namespace,
        name=name,
        sources=(),
        target_namespace=text_at(spec, "targetNamespace") or None,
        suspended=bool(spec.get("suspend")),
        ignored=tuple(map(flux_rule, list_at(spec, "ignore"))),
        unreproduced=unreproduced_fields(kind, spec),
    )
    return (_release if kind == "HelmRelease" else _kustomization)(delivery, spec, neighbours)


def _reference(written: Any, namespace: str) -> SourceRef:
    return SourceRef(text_at(written, "kind"), text_at(written, "namespace") or namespace, text_at(written, "name"))


def _kustomization(delivery: Delivery, spec: dict[str, Any], neighbours: FluxNeighbours) -> Delivery:
    variables: dict[str, Any] = {}
    for entry in list_at(spec, "postBuild", "substituteFrom"):
        if text_at(entry, "kind") == "ConfigMap":
            variables |= map_at(neighbours.find(_reference(entry, delivery.namespace)), "data")
    variables |= map_at(spec, "postBuild", "substitute")
    source = DeliverySource(
        url="",
        path=text_at(spec, "path") or ".",
        kustomize={key: spec[key] for key in (*OUTER_KEYS, "ignoreMissingComponents") if spec.get(key)},
        variables={name: str(value) for name, value in variables.items()} if spec.get("postBuild") else None,
        patched=_patched(list_at(spec, "patches")),
    )
    return _with_source(delivery, source, _reference(spec.get("sourceRef"), delivery.namespace), neighbours)


def _release(delivery: Delivery, spec: dict[str, Any], neighbours: FluxNeighbours) -> Delivery:
    patches = [patch for entry in list_at(spec, "postRenderers") for patch in list_at(entry, "kustomize", "patches")]
    default_name = "-".join(filter(None, (delivery.target_namespace, delivery.name)))
    source = DeliverySource(
        url="",
        release=text_at(spec, "releaseName") or default_name,
        skips_schema=bool(dig(spec, "upgrade", "disableSchemaValidation")),
        values_object=map_at(spec, "values"),
        values_from=tuple(map(_values_from, list_at(spec, "valuesFrom"))),
        kustomize={"patches": patches} if _patched(patches) else {},
        patched=_patched(patches),
    )
    template, namespace = map_at(spec, "chart", "spec"), delivery.namespace
    if spec.get("chartRef"):
        reference = _reference(spec["chartRef"], namespace)
        template, namespace = map_at(neighbours.find(reference), "spec"), reference.namespace
        if reference.kind == "ExternalArtifact":
            return _with_source(delivery, replace(source, path="."), reference, neighbours)
        if reference.kind != "HelmChart" or not template:
            registry, _, name = text_at(template, "url").rstrip("/").rpartition("/")
            version = _first(dig(template, "ref"), "digest", "semver", "tag")
            source = replace(source, url=registry, chart=name or reference.name, revision=version)
            return replace(delivery, sources=(source,), source_ref=reference)
        delivery = replace(delivery, suspended=delivery.suspended or bool(template.get("suspend")))
    if not (chart := text_at(template, "chart")):
        return delivery
    reference = _reference(template.get("sourceRef"), namespace)
    source = replace(
        source,
        value_files=_texts(template, "valuesFiles"),
        ignores_missing_files=bool(template.get("ignoreMissingValuesFiles")),
    )
    if reference.kind == "HelmRepository":
        url, version = text_at(neighbours.find(reference), "spec", "url"), text_at(template, "version") or None
        source = replace(source, url=url, chart=chart, revision=version)
        return replace(delivery, sources=(source,), source_ref=reference)
    source = replace(source, path=chart, packaged_by_version=template.get("reconcileStrategy") != "Revision")
    return _with_source(delivery, source, reference, neighbours)


def _values_from(entry: Any) -> ValuesFrom:
    key = text_at(entry, "valuesKey") or "values.yaml"
    return ValuesFrom(text_at(entry, "kind"), text_at(entry, "name"), key, text_at(entry, "targetPath"))


def _with_source(
    delivery: Delivery, source: DeliverySource, reference: SourceRef, neighbours: FluxNeighbours
) -> Delivery:
    """An OCIRepository or a Bucket gets no URL: it is taken to be built from this repository."""
    spec = map_at(neighbours.find(reference), "spec")
    delivery = replace(delivery, source_ref=reference, suspended=delivery.suspended or bool(spec.get("suspend")))
    if reference.kind == "ExternalArtifact":
        return _with_copies(delivery, source, reference, neighbours)
    if reference.kind == "GitRepository":
        source = replace(source, url=text_at(spec, "url"), revision=_git_revision(spec))
    elif _RELEASE_TAG.fullmatch(text_at(spec, "ref", "tag")) or dig(spec, "ref", "digest"):
        source = replace(source, revision=_first(spec["ref"], "digest", "tag"))
    return replace(delivery, sources=(source,))


def _git_revision(repository: Any) -> str | None:
    """In Flux's order of precedence, and with its default."""
    if not repository:
        return None
    ref = map_at(repository, "ref")
    tag = _first(ref, "semver", "tag")
    named = _first(ref, "commit", "name") or (tag and f"refs/tags/{tag}") or _first(ref, "branch") or "master"
    return named.removeprefix("refs/heads/")


def _first(holder: Any, *keys: str) -> str | None:
    return next(filter(None, (text_at(holder, key) for key in keys)), None)


def _with_copies(
    delivery: Delivery, source: DeliverySource, artifact: SourceRef, neighbours: FluxNeighbours
) -> Delivery:
    """The source has no copies if no generator is known to make the artifact, or if two make it differently."""
    made: dict[tuple[ArtifactCopy, ...], Any] = {}
    for generator in neighbours.generators():
        if text_at(generator, "metadata", "namespace") in ("", artifact.namespace) or not artifact.namespace:
            for output in list_at(generator, "spec", "artifacts"):
                if (captures := _captures(text_at(output, "name"), artifact.name)) is not None:
                    steps = list_at(output, "copy")
                    made[tuple(_copy(step, captures, generator, artifact, neighbours) for step in steps)] = generator
    if len(made) != 1:
        return replace(delivery, sources=(source,))
    ((copies, generator),) = made.items()
    unknown = (f"ArtifactGenerator.{name}" for name in unreproduced_fields("ArtifactGenerator", generator["spec"]))
    is_paused = text_at(generator, "metadata", "annotations", "source.extensions.fluxcd.io/reconcile") == "disabled"
    return replace(
        delivery,
        sources=(replace(source, copies=copies),),
        suspended=delivery.suspended or is_paused,
        unreproduced=(*delivery.unreproduced, *unknown),
    )


def _captures(template: str, name: str) -> dict[str, str] | None:
    """With a `pathPattern`, an artifact's name is a template such as `{app}-{env}`. None if it is another's."""
    parts = re.split(r"(\{\w+\})", template)
    found = re.fullmatch("(.+)".join(map(re.escape, parts[::2])), name)
    return dict(zip(parts[1::2], found.groups(), strict=True)) if found else None


def _copy(
    step: Any, captures: Mapping[str, str], generator: Any, artifact: SourceRef, neighbours: FluxNeighbours
) -> ArtifactCopy:
    origin, to = (
        re.sub(r"\{\w+\}", lambda found: captures.get(found[0], found[0]), text_at(step, key)) for key in ("from", "to")
    )
    alias, _, pattern = origin.removeprefix("@").partition("/")
    named = (entry for entry in list_at(generator, "spec", "sources") if text_at(entry, "alias") == alias)
    reference = _reference(next(named, None), artifact.namespace)
    repository = map_at(neighbours.find(reference), "spec") if reference.kind == "GitRepository" else None
    return ArtifactCopy(
        url=None if repository is None else text_at(repository, "url"),
        revision=_git_revision(repository),
        pattern=pattern,
        to=to.partition("/")[2],
        exclude=_texts(step, "exclude"),
        strategy=text_at(step, "strategy"),
    )
