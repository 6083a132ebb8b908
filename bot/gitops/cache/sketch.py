"""What is left of a recipe or of a rendered object, once all that could be secret is taken out.

The rest is what locating needs, and no more than a snapshot holds: names, paths, labels, images and `resources`.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bot.gitops.cache.store import digest
from bot.gitops.render.capabilities import ASKS_CLUSTER
from bot.gitops.render.helm import READS_FILES
from bot.gitops.render.objects import DELIVERY_KINDS, Object
from bot.gitops.render.roots import Chart, Delivered, Folder, Inline, Kustomization, Recipe
from bot.model.cluster.delivery import DeliverySource
from bot.model.cluster.settings import is_setting
from bot.model.documents.nested import KeyPath, dig, list_at, map_at
from bot.model.resources import Field
from bot.model.workload import POD_TEMPLATE_PATHS

_READS_CLUSTER = ".Capabilities"
_FLAG_WITHOUT_VALUE = re.compile(r"[^=]*(=[^=]*=)?")


def recipe_sketch(recipe: Recipe) -> Recipe:
    """It names the same files, and two are equal only if their recipes are. It cannot be rendered."""
    match recipe:
        case Folder():
            return recipe
        case Kustomization() if not recipe.outer and not recipe.variables:
            return recipe
        case Kustomization():
            outer = recipe.outer and json.dumps({"components": list_at(json.loads(recipe.outer), "components")})
            return replace(recipe, outer=outer, variables=recipe.variables and (), withheld=digest(recipe))
        case Chart():
            values = tuple(_without_text(layer) if isinstance(layer, Inline) else layer for layer in recipe.values)
            flags = tuple(found[0] for flag in recipe.flags if (found := _FLAG_WITHOUT_VALUE.match(flag)))
            return replace(recipe, values=values, flags=flags, patches="", environment=(), withheld=digest(recipe))


def _without_text(layer: Inline) -> Inline:
    """What stays is what it may read besides itself, if the chart passes it to `tpl`."""
    reads = {READS_FILES: READS_FILES in layer.text, _READS_CLUSTER: ASKS_CLUSTER.search(layer.text)}
    return replace(layer, text=" ".join(name for name, is_read in reads.items() if is_read))


def delivered_sketch(delivered: Delivered) -> Delivered:
    delivery = replace(delivered.delivery, sources=tuple(map(_source_sketch, delivered.delivery.sources)))
    return Delivered(recipe_sketch(delivered.recipe), delivery, _source_sketch(delivered.source))


def _source_sketch(source: DeliverySource) -> DeliverySource:
    names = dict.fromkeys(source.parameters, "")
    return replace(source, values="", values_object={}, parameters=names, kustomize={}, variables=None)


def object_sketch(target: Object) -> dict[str, Any]:
    """Each part that is kept is at the same path as in the object."""
    kept: dict[KeyPath, Any] = {("metadata",): _settings_in(map_at(target.data, "metadata"))}
    blocks = {} if target.key.kind in DELIVERY_KINDS else target.blocks  # those are inline values
    if template := POD_TEMPLATE_PATHS.get(target.key.kind):
        for inner in (template[:depth] for depth in range(2, len(template) + 1, 2)):
            kept[*inner, "metadata"] = _settings_in(map_at(target.data, *inner, "metadata"))
        paths: list[KeyPath] = [("metadata", "labels"), ("spec", "replicas")]
        paths += [(*block[:-1], part) for block in blocks.values() for part in ("name", "image")]
        kept |= {path: dig(target.data, *path) for path in paths}
    kept |= {path: _quantities_in(target.block(name)) for name, path in blocks.items()}
    sketch: dict[str, Any] = {}
    for path, value in kept.items():
        sketch = _with(sketch, path, value)
    return sketch


def _settings_in(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {
        part: {key: value for key, value in map_at(metadata, part).items() if is_setting(key)}
        for part in ("annotations", "labels")
    }


def _quantities_in(block: Any) -> Any:
    """Something that is no block is kept as it is, so that it is refused as the object's own would be."""
    if not isinstance(block, dict):
        return block
    return {side: block[side] for side in block if side in {field.side for field in Field}}


def _with(data: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        items = [*(data or []), *[None] * (step + 1 - len(data or []))]
        items[step] = _with(items[step], rest, value)
        return items
    return (data or {}) | {step: _with(dig(data, step), rest, value)}
