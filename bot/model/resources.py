"""The four numbers of a container that podtailor may change."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, Self

from bot.model.quantity import RESOURCE_NAMES, QuantityError, Resource, format_amount, parse_amount

Side = Literal["requests", "limits"]


class Field(StrEnum):
    CPU_REQUEST = "requests.cpu"
    MEMORY_REQUEST = "requests.memory"
    CPU_LIMIT = "limits.cpu"
    MEMORY_LIMIT = "limits.memory"

    @cached_property
    def side(self) -> Side:
        return "requests" if self.startswith("requests") else "limits"

    @cached_property
    def resource(self) -> Resource:
        return "cpu" if self.endswith("cpu") else "memory"

    @property
    def label(self) -> str:
        return f"{RESOURCE_NAMES[self.resource]} {self.side[:-1]}"

    def level(self, amount: int | None) -> float:
        """For comparing: no limit is the highest limit, and no request is the lowest request."""
        return amount or (math.inf if self.side == "limits" else 0)


REQUEST: Mapping[Resource, Field] = {"cpu": Field.CPU_REQUEST, "memory": Field.MEMORY_REQUEST}
LIMIT: Mapping[Resource, Field] = {"cpu": Field.CPU_LIMIT, "memory": Field.MEMORY_LIMIT}
_ATTRIBUTES = {field: field.name.lower() for field in Field}
_PLACES = [(_ATTRIBUTES[field], field.side, field.resource) for field in Field]


@dataclass(frozen=True, slots=True)
class Resources:
    """Millicores and bytes. None means that the field is not declared."""

    cpu_request: int | None = None
    memory_request: int | None = None
    cpu_limit: int | None = None
    memory_limit: int | None = None

    @classmethod
    def from_block(cls, block: Any) -> Self:
        """Read a `resources` block. A limit of zero is no limit, as it is to the kubelet."""
        amounts = {}
        for attribute, side, resource in _PLACES:
            value = _mapping(_mapping(block, "resources").get(side), side).get(resource)
            if value is not None and ((amount := parse_amount(resource, value)) or side == "requests"):
                amounts[attribute] = amount
        return cls(**amounts)

    def to_block(self) -> dict[Side, dict[Resource, str]]:
        block: dict[Side, dict[Resource, str]] = {"requests": {}, "limits": {}}
        for attribute, side, resource in _PLACES:
            if (amount := getattr(self, attribute)) is not None:
                block[side][resource] = format_amount(resource, amount)
        return block

    def __getitem__(self, field: Field) -> int | None:
        amount: int | None = getattr(self, _ATTRIBUTES[field])
        return amount

    def updated(self, amounts: Mapping[Field, int | None]) -> Self:
        return type(self)(*[amounts.get(field, getattr(self, name)) for field, name in _ATTRIBUTES.items()])

    def defaulted(self) -> "Resources":
        """As the pod gets them: a limit alone means request = limit."""
        if self.cpu_request is not None and self.memory_request is not None:
            return self
        return Resources(
            self.cpu_limit if self.cpu_request is None else self.cpu_request,
            self.memory_limit if self.memory_request is None else self.memory_request,
            self.cpu_limit,
            self.memory_limit,
        )

    def cuts_to(self, other: "Resources") -> list[Field]:
        """The fields that are lower in `other`, as the pod gets them. Adding a limit is a cut."""
        before, after = self.defaulted(), other.defaulted()
        return [field for field in Field if field.level(after[field]) < field.level(before[field])]

    def differences(self, other: "Resources") -> list[Field]:
        """The fields whose values differ. A null in Git reaches the cluster as zero, so the two are equal."""
        return [] if self == other else [field for field in Field if (self[field] or 0) != (other[field] or 0)]


def _mapping(value: Any, name: str) -> Mapping[str, Any]:
    if value and not isinstance(value, dict):
        raise QuantityError(f"`{name}` must be a mapping")
    return value or {}
