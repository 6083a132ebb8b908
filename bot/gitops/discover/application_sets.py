"""Expand the ApplicationSet generators that need no cluster. Live Applications cover the others."""

import contextlib
import fnmatch
import itertools
import re
from typing import Any

from bot.gitops.discover.neighbours import Neighbours
from bot.gitops.holds import HoldError
from bot.gitops.tree import folder_of
from bot.model.cluster.engine_inputs import unreproduced_fields
from bot.model.documents.nested import dig, list_at, map_at, merge, nest, text_at, walk
from bot.parse.yaml_documents import load
from bot.parse.yaml_syntax import YamlError

MAX_APPLICATIONS = 5000

Parameters = dict[str, str]

_MAY_BEAR = re.compile(r"\b(sources?|sourceHydrator|destination|ignoreDifferences)\"?:|\bto(Yaml|Json)\b")
_PLACEHOLDER = re.compile(r"\{\{-?\s*(?:index \.path\.segments (\d+)|\.?([\w.\[\]-]*[\w\]]))\s*-?\}\}")


def generated_applications(application_set: Any, neighbours: Neighbours) -> list[tuple[Any, tuple[str, ...]]]:
    """Each with the fields of the set that could not be reproduced for it."""
    spec = map_at(application_set, "spec")
    unknown = tuple(f"ApplicationSet.{name}" for name in unreproduced_fields("ApplicationSet", spec))
    generated = (
        (_template(spec, generator), parameters)
        for generator in list_at(spec, "generators")
        for parameters in _generate(generator, neighbours)
    )
    applications = []
    for template, parameters in itertools.islice(generated, MAX_APPLICATIONS):
        patch = _template_patch(_filled(text_at(spec, "templatePatch"), parameters))
        unreproduced = (*unknown, "ApplicationSet.templatePatch") if patch is None else unknown
        applications.append((merge(_filled(template, parameters), patch or {}), unreproduced))
    return applications


def _template(spec: Any, generator: Any) -> Any:
    """A generator's own template wins, in the fields that it fills."""
    template = map_at(spec, "template")
    for options in map_at(generator).values():
        for path, value in walk(map_at(options, "template")):
            if value and not isinstance(value, dict) and not any(isinstance(step, int) for step in path):
                template = merge(template, nest(path, value))
    return template


def _template_patch(text: str) -> dict[str, Any] | None:
    """None if it may bear on what is delivered, and needs more of Go's templates than filling in parameters."""
    if "{{" not in text:
        with contextlib.suppress(YamlError):
            return map_at(load(text))
    return None if _MAY_BEAR.search(text) else {}


def _filled(value: Any, parameters: Parameters) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, parameters) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, parameters) for item in value]
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda found: parameters.get(found[2] or f"path[{found[1]}]", found[0]), value)
    return value


def _flat(data: Any) -> Parameters:
    return {".".join(map(str, path)): str(value) for path, value in walk(data) if not isinstance(value, dict | list)}


def _generate(generator: Any, neighbours: Neighbours) -> list[Parameters]:
    if dig(generator, "list"):
        return [_flat(element) for element in list_at(generator, "list", "elements")]
    if isinstance(generator, dict) and "clusters" in generator:  # one cluster stands for all that are registered
        return [_flat({"values": map_at(generator, "clusters", "values")})]
    if git := map_at(generator, "git"):
        found = _from_git(git, neighbours) if neighbours.is_here(text_at(git, "repoURL")) else []
        return [each | _flat({"values": _filled(map_at(git, "values"), each)}) for each in found]
    if len(pair := list_at(generator, "matrix", "generators")) == 2:
        firsts = _generate(pair[0], neighbours)
        product = (two | one for one in firsts for two in _generate(_filled(pair[1], one), neighbours))
        return list(itertools.islice(product, MAX_APPLICATIONS))
    if parts := [_generate(each, neighbours) for each in list_at(generator, "merge", "generators")]:
        return _merged(
            parts[0], [each for part in parts[1:] for each in part], list_at(generator, "merge", "mergeKeys")
        )
    return []


def _merged(bases: list[Parameters], overrides: list[Parameters], keys: list[Any]) -> list[Parameters]:
    merged = []
    for base in bases:
        if any(str(key) not in base for key in keys):  # an unknown cluster: any override may be meant for it
            merged += [base | override for override in overrides]
        for override in overrides:
            if all(base.get(str(key), "") == override.get(str(key)) for key in keys):
                base = base | override
        merged.append(base)
    return merged


def _from_git(git: Any, neighbours: Neighbours) -> list[Parameters]:
    listing, found = neighbours.tree.listing, []
    if rules := list_at(git, "directories"):
        folders = {"/".join(file.split("/")[:depth]) for file in listing for depth in range(1, file.count("/") + 1)}
        for folder in sorted(folders):
            matching = [rule for rule in rules if _matches(folder, text_at(rule, "path"))]
            if matching and not any(dig(rule, "exclude") for rule in matching):
                found.append(_path_parameters(folder))
    for rule in list_at(git, "files"):
        for file in fnmatch.filter(listing, text_at(rule, "path").replace("**/", "*")):
            try:
                data = neighbours.tree.first(file)[1]
            except HoldError:
                continue
            named = _path_parameters(folder_of(file)) | {"path.filename": file.rpartition("/")[2]}
            found += [_flat(item) | named for item in (data if isinstance(data, list) else [data or {}])]
    return found


def _matches(folder: str, pattern: str) -> bool:
    return folder.count("/") == pattern.count("/") and fnmatch.fnmatchcase(folder, pattern)


def _path_parameters(folder: str) -> Parameters:
    name = folder.rpartition("/")[2]
    segments = {f"path[{index}]": segment for index, segment in enumerate(folder.split("/"))}
    normalized = re.sub(r"[^a-z0-9.-]", "-", name.lower())
    return segments | {
        "path": folder,
        "path.path": folder,
        "path.basename": name,
        "path.basenameNormalized": normalized,
    }
