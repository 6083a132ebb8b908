"""Run a query in parts that are small enough for us and for the server, and put the answers together."""

import contextlib
import math
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bot.model.cluster.snapshot import Labels
from bot.model.cluster.usage import CPU_STEP
from bot.model.units import DAY, HOUR
from bot.observe.metrics import queries
from bot.observe.metrics.queries import Query
from bot.observe.metrics.store.errors import TooLargeError, TooManyNamesError, TooSlowError, UnsupportedError
from bot.observe.metrics.store.labels import ClusterLabels
from bot.observe.metrics.store.prometheus import (
    CONCURRENT_QUERIES,
    Prometheus,
)
from bot.observe.metrics.store.tracks import SeriesKey, Track, Tracks, floor, is_usable
from bot.observe.workers import in_parallel

POINTS_A_REPLY = 300_000  # about 10 MB of JSON
_MOST_STEPS = 10_000  # Prometheus takes 11,000
_LONGEST_SPAN = 30 * DAY  # Azure takes 32 days
_PODS_A_QUERY = 200  # keeps the text under VictoriaMetrics' 16 KiB
_MOST_PODS_BY_NAME = 2000  # past this, reading their whole namespaces is cheaper
_WIDE = 2000  # containers
_FEWEST_STEPS = 288
_SPLITS_ON_TIMEOUT = 3
_LONGEST_TEXT = 14_000
_ENDS_SPAN = 3 * DAY  # a store opens every block that a query spans


@dataclass(frozen=True)
class PodSelection:
    namespaces: tuple[str, ...]
    size: int  # about how many containers run at once
    pods: tuple[str, ...] = ()  # empty for all
    sizes: tuple[int, ...] = ()  # the share of each namespace, where it is known

    @classmethod
    def of(cls, sizes: Mapping[str, int]) -> "PodSelection":
        return cls(tuple(sizes), sum(sizes.values()), sizes=tuple(sizes.values()))


@dataclass(frozen=True)
class _QueryPart:
    scope: PodSelection
    start: int  # the first point is one step later, or at `end` if that comes first
    end: int
    timeouts: int = 0


class SeriesReader:
    """Reads one cluster's series. `every_pod` names the pods of namespaces, for a query that must split by pod."""

    def __init__(
        self, client: Prometheus, clusters: ClusterLabels, every_pod: Callable[[Sequence[str]], Sequence[str]]
    ) -> None:
        self._client, self._clusters, self._every_pod = client, clusters, every_pod

    def tracks(self, query: Query, scope: PodSelection, since: int, until: int) -> Tracks:
        """Every step from the one that holds `since`. A last hour or day that is under way stops at `until`."""
        start, end = floor(since, query.step), floor(until, query.step)
        parts = []
        steps = (end - start) // query.step
        groups = _by_namespace(scope, POINTS_A_REPLY // max(query.cost * steps, 1))
        for each in (
            part for group in groups for part in self._narrowed(group, query.cost * min(steps, _FEWEST_STEPS))
        ):
            spans = _spans(start, end, query.step, POINTS_A_REPLY // (max(each.size, 1) * query.cost))
            if until > end and query.step > CPU_STEP:
                spans.append((end, until))
            parts += [_QueryPart(each, *span) for span in spans]
        return self._collect(query, parts)

    def _narrowed(self, scope: PodSelection, points_a_container: int) -> list[PodSelection]:
        """By pod, where names are given, or where slices of time would be so thin that labels outweigh samples."""
        is_wide = scope.size > _WIDE and scope.size * points_a_container > POINTS_A_REPLY
        if is_wide and not scope.pods:
            scope = replace(scope, pods=tuple(self._every_pod(scope.namespaces)))
        by_name = scope.pods and (is_wide or len(scope.pods) <= _MOST_PODS_BY_NAME)
        return _chunks(scope) if by_name else [replace(scope, pods=())]

    def once(self, query: Query, scope: PodSelection, since: int, until: int) -> Tracks:
        """One point, for a time no longer than the query's step."""
        return self._collect(query, [_QueryPart(scope, since, until)])

    def at_ends(
        self, query: Query, pods: Mapping[int, Collection[tuple[str, str]]], seconds: int
    ) -> dict[SeriesKey, float]:
        """The query over the `seconds` before each moment, for its pods. The last value of a series counts.

        Prometheus decodes every sample that a range query spans, whatever its step. With `offset` it decodes few.
        """
        requests = list(_joined_by_offset(query, self._clusters.selector, pods, seconds))
        answers = in_parallel(lambda request: self._client.instant(*request), requests, CONCURRENT_QUERIES)
        values: dict[SeriesKey, float] = {}
        for series in (series for answer in answers for series in answer if len(series.samples.values)):
            key, value = query.key_of(series.labels), series.samples.values.item(-1)
            if is_usable(value):
                values[key] = max(value, values.get(key, 0))
        return values

    def names(self, selectors: Sequence[str], scope: PodSelection, since: int, until: int) -> list[Labels]:
        """The labels of the series that exist. It needs only the index, where the server has that API."""
        found: list[Labels] = []

        def ask(part: _QueryPart) -> None:
            match = queries.matchers(self._clusters.selector, part.scope.namespaces, part.scope.pods)
            texts = [selector.replace("$match", match) for selector in selectors]
            if self._client.lists_series:
                with contextlib.suppress(UnsupportedError):
                    return found.extend(self._client.series(texts, part.start, part.end))
            return found.extend(labels for text in texts for labels in self._names_by_query(text, part))

        for start in range(since, until, _LONGEST_SPAN):
            self._split_until_it_passes(
                ask, _QueryPart(scope, start, min(start + _LONGEST_SPAN, until)), HOUR, may_split_pods=False
            )
        return found

    def _names_by_query(self, selector: str, part: _QueryPart) -> list[Labels]:
        query, first, last = f"count_over_time({selector}[1d])", floor(part.start, DAY) + DAY, floor(part.end, DAY)
        days = self._client.range(query, first, last, DAY) if first <= last else []
        name = selector.partition("{")[0]
        return [{**series.labels, "__name__": name} for series in (*days, *self._client.instant(query, part.end))]

    def _collect(self, query: Query, parts: Sequence[_QueryPart]) -> Tracks:
        tracks: Tracks = {}
        lock = threading.Lock()

        def ask(part: _QueryPart) -> None:
            match = queries.matchers(self._clusters.selector, part.scope.namespaces, part.scope.pods)
            if part.end - part.start <= query.step:
                answer = self._client.instant(query.text(match, part.end - part.start), part.end)
            else:
                answer = self._client.range(query.text(match), part.start + query.step, part.end, query.step)
            if query is queries.MEMORY:
                self._clusters.check([series.labels for series in answer])
            with lock:
                for series in answer:
                    if track := Track.of(series.samples, query.step, part.start, part.end, query.compact):
                        key = query.key_of(series.labels)
                        tracks[key] = track.highest(tracks.get(key))

        in_parallel(lambda part: self._split_until_it_passes(ask, part, query.step), parts, CONCURRENT_QUERIES)
        return tracks

    def _split_until_it_passes(
        self, ask: Callable[[_QueryPart], None], part: _QueryPart, step: int, may_split_pods: bool = True
    ) -> None:
        try:
            ask(part)
        except TooLargeError as error:
            if isinstance(error, TooSlowError):
                part = replace(part, timeouts=part.timeouts + 1)
            halves = self._smaller(part, error, step, may_split_pods)
            if not halves or part.timeouts > _SPLITS_ON_TIMEOUT:
                raise
        else:
            return
        for half in halves:
            self._split_until_it_passes(ask, half, step, may_split_pods)

    def _smaller(self, part: _QueryPart, error: TooLargeError, step: int, may_split_pods: bool) -> list[_QueryPart]:
        """By namespace first. Then in time, unless the limit is on names, which fewer pods cure sooner."""
        by_namespace, in_time = _halves_by_namespace(part), _halves_in_time(part, step)
        if by_namespace or not may_split_pods:
            return by_namespace or in_time
        if isinstance(error, TooManyNamesError):
            return self._halves_by_pod(part) or in_time
        return in_time or self._halves_by_pod(part)

    def _halves_by_pod(self, part: _QueryPart) -> list[_QueryPart]:
        pods = part.scope.pods or tuple(self._every_pod(part.scope.namespaces))
        halves = [replace(part.scope, pods=half) for half in _halves(pods)]
        return [replace(part, scope=chunk) for half in halves for chunk in _chunks(half)]


def _joined_by_offset(
    query: Query, selector: Labels, pods: Mapping[int, Collection[tuple[str, str]]], seconds: int
) -> Iterator[tuple[str, int]]:
    """Each request's text and time. The latest moment comes first, as `or` keeps the first of a series."""
    text, at = "", 0
    for end in sorted(pods, reverse=True):
        named = sorted(pods[end])
        for index in range(0, len(named), _PODS_A_QUERY // 2):
            namespaces, names = zip(*named[index : index + _PODS_A_QUERY // 2], strict=True)
            match = queries.matchers(selector, sorted(set(namespaces)), names)
            if text and (len(text) + len(match) > _LONGEST_TEXT or at - end > _ENDS_SPAN):
                yield text, at
                text = ""
            if text:
                text += f" or {query.text(match, seconds, offset=at - end)}"
            else:
                text, at = query.text(match, seconds), end
    if text:
        yield text, at


def _spans(start: int, end: int, step: int, most_steps: int) -> list[tuple[int, int]]:
    steps = (end - start) // step
    count = math.ceil(steps / max(1, min(most_steps, _MOST_STEPS, _LONGEST_SPAN // step)))
    edges = [start + steps * index // count * step for index in range(count)]
    return list(zip(edges, [*edges[1:], end], strict=False))


def _by_namespace(scope: PodSelection, most: int) -> list[PodSelection]:
    """Into groups of about `most` containers. A split in time costs more, as a series is then in several parts."""
    if scope.pods or len(scope.sizes) != len(scope.namespaces) or scope.size <= most:
        return [scope]
    groups: list[dict[str, int]] = [{}]
    for name, size in zip(scope.namespaces, scope.sizes, strict=True):
        if groups[-1] and sum(groups[-1].values()) + size > most:
            groups.append({})
        groups[-1][name] = size
    return list(map(PodSelection.of, groups))


def _chunks(scope: PodSelection) -> list[PodSelection]:
    groups = [scope.pods[index : index + _PODS_A_QUERY] for index in range(0, len(scope.pods), _PODS_A_QUERY)]
    # Pods that sort together may all have run at once, so a chunk is never taken to be smaller than its names.
    return [
        replace(scope, pods=pods, size=max(min(len(pods), scope.size), scope.size // len(groups))) for pods in groups
    ]


def _halves(names: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [names[: len(names) // 2], names[len(names) // 2 :]] if len(names) > 1 else []


def _halves_by_namespace(part: _QueryPart) -> list[_QueryPart]:
    return [replace(part, scope=replace(part.scope, namespaces=half)) for half in _halves(part.scope.namespaces)]


def _halves_in_time(part: _QueryPart, step: int) -> list[_QueryPart]:
    middle = part.start + (part.end - part.start) // step // 2 * step
    return [replace(part, end=middle), replace(part, start=middle)] if middle > part.start else []
