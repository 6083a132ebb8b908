"""Which keys of an Application's or a HelmRelease's inline values may set resources."""

import functools
from typing import Any

from bot.model.cluster.delivery import ABOUT_RESOURCES, DeliverySource
from bot.model.documents.nested import KeyStep, walk
from bot.parse.yaml_documents import split
from bot.parse.yaml_syntax import YamlError


def inline_resource_keys(source: DeliverySource) -> tuple[str, ...]:
    """The keys of its inline values that may set resources, as `--set` spells them."""
    return _resource_keys(source.values_object) if source.values_object else _resource_keys_in(source.values)


@functools.lru_cache(maxsize=1024)  # Git and the cluster mostly hold the same text
def _resource_keys_in(text: str) -> tuple[str, ...]:
    try:
        documents = split(text) if ABOUT_RESOURCES.search(text) else []  # Helm merges them all
        return tuple(dict.fromkeys(key for each in documents for key in _resource_keys(each.data)))
    except YamlError:
        return ()  # Argo CD delivers nothing from values that do not parse


def _resource_keys(values: Any) -> tuple[str, ...]:
    keys = ("".join(map(_spelt, path))[1:] for path, value in walk(values) if not isinstance(value, dict | list))
    return tuple(filter(ABOUT_RESOURCES.search, keys))


def _spelt(step: KeyStep) -> str:
    return f"[{step}]" if isinstance(step, int) else "." + str(step).replace(".", "\\.")
