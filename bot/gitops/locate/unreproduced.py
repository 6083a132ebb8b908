"""Hold a workload whose engine has an input that the render lacks, such as values that only the cluster has."""

from collections.abc import Sequence
from dataclasses import replace

from bot.gitops.cache.known import KnownRenders
from bot.gitops.discover.artifacts import Artifact
from bot.gitops.holds import HoldError
from bot.gitops.render.objects import DELIVERY_KINDS, Object, Output, RenderedKey
from bot.gitops.render.roots import Chart, Kustomization, Root
from bot.gitops.tree import join
from bot.model.cluster.delivery import ABOUT_RESOURCES, Delivery, DeliverySource
from bot.model.documents.nested import dig
from bot.model.reasons import Code, Hold
from bot.model.resources import Field
from bot.parse.inline_values import inline_resource_keys

_PROBE = "100003"  # unlike any real quantity


def check_fields(delivery: Delivery) -> None:
    fields = delivery.unreproduced
    if not fields and any("plugin" in source.tools for source in delivery.sources):
        fields = ("source.plugin",)
    if fields:
        raise HoldError(Hold(Code.NOT_REPRODUCED, "fields", kind=delivery.kind, name=delivery.name, fields=fields))


def check_artifact(known: KnownRenders, stage: Root, delivery: Delivery, source: DeliverySource) -> None:
    renderer = known.renderer
    artifact, recipe = Artifact(source.copies, renderer.neighbours), known.recipe(stage)
    path, read, apart = join((source.path or "").lstrip("/")), set(renderer.named_inputs(recipe)), []
    if isinstance(recipe, Chart):
        if not artifact.chart:
            return  # a chart from elsewhere, of which only the inline values can be edited
        path, apart = artifact.chart, [join(artifact.chart, "values.yaml")]
        read -= {*recipe.files}
    elif isinstance(recipe, Kustomization):
        read.add(join(recipe.path, "new-resources.yaml"))  # an edit may add a patch
    if not artifact.mirrors(path, recipe.path, read, apart):
        raise HoldError(Hold(Code.NOT_REPRODUCED, "artifact", kind=delivery.kind, name=delivery.name))


def check_patches(live: Delivery, written: Delivery | None, targets: Sequence[Object]) -> None:
    """`targets` are the objects of its render that lead to the workload."""
    in_git = {pattern for source in (written.sources if written else ()) for pattern in source.patched}
    for pattern in {pattern for source in live.sources for pattern in source.patched} - in_git:
        if not targets or any(pattern.matches("", target.key.kind, "", target.key.name) for target in targets):
            raise HoldError(Hold(Code.NOT_REPRODUCED, "live-patches", kind=live.kind, name=live.name))


def check_values(
    known: KnownRenders, stage: Root, delivery: Delivery, written: Delivery | None, targets: Sequence[Object]
) -> None:
    """Keys that are set from outside Git matter if giving them another value changes the targets."""
    chart = known.recipe(stage)
    if not isinstance(chart, Chart):
        return
    if written and _count_values_from(delivery) > _count_values_from(written):
        keys = ["valuesFrom"]
        raise HoldError(Hold(Code.NOT_REPRODUCED, "live-values", kind=delivery.kind, name=delivery.name, keys=keys))
    keys = _keys_outside_git(known, stage, chart, delivery, written)
    if keys and _reaches(known, stage, keys, tuple(target.key for target in targets)):
        raise HoldError(Hold(Code.NOT_REPRODUCED, "live-values", kind=delivery.kind, name=delivery.name, keys=keys))


def _count_values_from(delivery: Delivery) -> int:
    """Not their names, which a generator changes with each change of the content."""
    return sum(not entry.target for source in delivery.sources for entry in source.values_from)


def _keys_outside_git(
    known: KnownRenders, stage: Root, chart: Chart, delivery: Delivery, written: Delivery | None
) -> list[str]:
    in_git = written.sources if written else ()
    keys = {key for source in delivery.sources for key in source.resource_keys}
    if keys and written:
        keys -= {*known.output(stage.parent).recall(("keys", stage.via[-1]), lambda _: _written_keys(known, stage))}
    if not chart.override_parameters:  # an override file's list replaces the Application's
        parameters = {name for source in delivery.sources for name in source.parameters}
        keys |= parameters - {name for source in in_git for name in source.parameters}
    keys |= {key for source in delivery.sources for key in source.file_parameters} - dict(chart.file_parameters).keys()
    targeted = {entry.target for source in delivery.sources for entry in source.values_from}
    keys |= {key for key in targeted if not any(flag.startswith(f"--set={key}=") for flag in chart.flags)}
    return sorted(filter(ABOUT_RESOURCES.search, keys))


def _written_keys(known: KnownRenders, stage: Root) -> list[str]:
    delivered = known.renderer.delivered(stage)
    return [key for source in (delivered.delivery.sources if delivered else ()) for key in inline_resource_keys(source)]


def _reaches(known: KnownRenders, stage: Root, keys: Sequence[str], targets: tuple[RenderedKey, ...]) -> bool:
    def probe(output: Output) -> bool:
        chart = known.renderer.recipe(stage)
        assert isinstance(chart, Chart)
        flags = (*chart.flags, "--skip-schema-validation", *(f"--set-string={key}={_PROBE}" for key in keys))
        try:
            probed = known.renderer.output_of(stage, replace(chart, flags=flags))
        except HoldError:
            return True
        for key in targets:
            before, after = output.get(key), probed.get(key)
            if not before or not after or _quantities(after) != _quantities(before):
                return True
            if after.data != before.data and key.kind in DELIVERY_KINDS:  # such as the values of a child Application
                return True
        return not targets

    return known.output(stage).recall(("reaches", tuple(keys), targets), probe)


def _quantities(target: Object) -> list[object]:
    return [dig(target.block(name), field.side, field.resource) for name in target.blocks for field in Field]
