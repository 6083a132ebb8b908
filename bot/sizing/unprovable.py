"""Find the fields that make an edit fail, so that the others can still go."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from bot.model.plan.decision import Decision
from bot.model.plan.location import Resizes
from bot.model.reasons import Hold
from bot.model.resources import Field
from bot.sizing.links import linked
from bot.sizing.solve import FieldId

Prove = Callable[[Iterable[Resizes]], Sequence[object]]
"""One result for each: a `Hold` where it fails."""


def unprovable_fields(failed: Sequence[Sequence[Decision]], prove: Prove) -> dict[FieldId, Hold]:
    """Of sets of decisions whose edit failed as a whole. Nothing is named for a set in which no part can be proved.

    A request and its limit are tried as a pair and each alone, because a chart may make both from one key.
    """
    tries = [(together, part) for together in failed for part in _parts(together)]
    results = dict(zip((part for _, part in tries), prove(_resizes(*pair) for pair in tries), strict=True))
    unprovable: dict[FieldId, Hold] = {}
    for together in failed:
        parts = {part: results[part] for part in _parts(together)}
        unprovable |= _never_proved(parts)
    return unprovable


def _never_proved(results: Mapping[frozenset[FieldId], object]) -> dict[FieldId, Hold]:
    proved = {key for part, result in results.items() if not isinstance(result, Hold) for key in part}
    holds = {key: result for part, result in results.items() if isinstance(result, Hold) for key in part}
    return {key: hold for key, hold in holds.items() if key not in proved} if proved else {}


def _parts(together: Sequence[Decision]) -> list[frozenset[FieldId]]:
    """The changed fields by resource, and then by value. Those that read one value in Git stay together."""
    values: list[set[FieldId]] = []
    for decision in together:
        shared_with = decision.location.shared_with if decision.location else {}
        current = {container.name: container.current for container in decision.containers}
        for container, block in decision.resizes.items():
            for field in current[container.name].differences(block):
                values.append(
                    {(reader, field) for reader in (container, *shared_with.get((container.name, field), ()))}
                )
    changed = {key for value in values for key in value}
    pairs = [
        {(reader, other) for other in Field if other.resource == field.resource} & changed for reader, field in changed
    ]
    return list(dict.fromkeys(map(frozenset, [*linked([*values, *pairs]), *linked(values)])))


def _resizes(together: Sequence[Decision], part: frozenset[FieldId]) -> Resizes:
    resizes = {}
    for decision in together:
        current = {container.name: container.current for container in decision.containers}
        for container, block in decision.resizes.items():
            if amounts := {field: block[field] for field in Field if (container, field) in part}:
                resizes[container] = current[container.name].updated(amounts)
    return resizes
