"""Parse Prometheus' JSON with the samples going straight into arrays."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

_VALUES = b'"values":['


class Samples(NamedTuple):
    """The times are half of a reply's numbers and are seldom needed, so only the two ends are kept ready."""

    values: NDArray[np.float64]
    first_time: float  # NaN with no samples
    last_time: float
    times: Callable[[], NDArray[np.float64]]

    @classmethod
    def of(cls, pairs: Any) -> Self:
        """From a time and a value for each."""
        times, values = np.array(pairs, np.float64).reshape(-1, 2).T
        first, last = (times.item(0), times.item(-1)) if len(times) else (np.nan, np.nan)
        return cls(values, first, last, lambda: times)


def parse_reply(body: bytes) -> Any:
    """The document, where each series' `values` holds `Samples`. Raises ValueError if it is malformed."""
    try:
        document, lifted = _lift_samples(body)
    except (ValueError, TypeError, IndexError):  # NaN, Inf or another layout
        document, lifted = orjson.loads(body), []
    data = document.get("data") if isinstance(document, dict) else None
    if isinstance(data, dict):
        try:
            for series in data.get("result") or ():
                values = series["values"] if "values" in series else [series["value"]]
                series["values"] = lifted[values] if isinstance(values, int) else Samples.of(values)
                "".join(series.setdefault("metric", {}).values())  # fails unless every label is text
        except (AttributeError, LookupError, TypeError) as error:
            raise ValueError("a series is malformed") from error
    return document


def _lift_samples(body: bytes) -> tuple[Any, list[Samples]]:
    skeleton: list[bytes] = []
    lifted: list[Samples] = []
    end = 0
    while (found := body.find(_VALUES, end)) >= 0:
        start = found + len(_VALUES)
        skeleton += (body[end : start - 1], b"%d" % len(lifted))
        end = body.rindex(b"]]", start, body.index(b"}", start)) + 2
        numbers = _numbers(body, start, end)
        if len(numbers) % 2:
            raise ValueError("a sample is no pair")
        values = np.fromiter(numbers[1::2], np.float64, len(numbers) // 2)
        times = functools.partial(_times, body, start, end)
        lifted.append(Samples(values, float(numbers[0]), float(numbers[-2]), times))
    return orjson.loads(b"".join((*skeleton, body[end:]))), lifted


def _numbers(body: bytes, start: int, end: int) -> Any:
    """Read `[[t,"v"],...]` as one flat list: several times faster than a list and a string for each sample."""
    return orjson.loads(b"[%b]" % body[start:end].translate(None, b'[]"'))


def _times(body: bytes, start: int, end: int) -> NDArray[np.float64]:
    return np.array(_numbers(body, start, end)[::2], np.float64)
