"""The hourly values of the `health` queries that rules give to workloads. docs/health.md describes them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bot.model.cluster.snapshot import Snapshot, Workload
from bot.model.cluster.usage import HealthSeries
from bot.model.errors import SourceError
from bot.model.plan.history import WATCH
from bot.model.plan.policy import HealthCheck
from bot.model.units import HOUR
from bot.observe.metrics.health import by_hour
from bot.observe.metrics.store.errors import TooLargeError, TooSlowError
from bot.observe.metrics.store.prometheus import CONCURRENT_QUERIES, Prometheus
from bot.observe.metrics.store.tracks import Track, floor
from bot.observe.metrics.team.promql import for_workload
from bot.observe.metrics.window import Window, settled
from bot.observe.workers import in_parallel

HealthChecks = Callable[[Workload, Snapshot], Sequence[HealthCheck]]
SPAN = 2 * WATCH  # a week on each side of a rollout, whatever `window` is
_QUERIES_A_REQUEST = 20
_REQUEST_LENGTH = 12_000  # VictoriaMetrics takes 16 KiB
_MOST_FAILURES = 3  # of one check in a row. Then it is taken to be broken for the remaining workloads
_SHORTEST_PART = 48 * HOUR
_LABEL = "podtailor_query"


@dataclass(frozen=True, order=True)
class _FittedQuery:
    since: int
    text: str


def with_health(client: Prometheus, snapshot: Snapshot, earlier: Snapshot | None, checks_of: HealthChecks) -> Snapshot:
    """A query that fails is recorded as such, and fails nothing else."""
    start, end = floor(snapshot.at - SPAN, HOUR), floor(snapshot.at, HOUR)
    stored = {(before.id, one.query): one for before in (earlier.workloads if earlier else ()) for one in before.health}
    checks = {
        workload: checks_of(workload, snapshot) for workload in snapshot.workloads if _may_be_watched(workload, start)
    }
    questions: dict[tuple[Workload, HealthCheck], _FittedQuery] = {}
    by_check: dict[HealthCheck, set[_FittedQuery]] = defaultdict(set)
    for workload, own in checks.items():
        for check in () if workload.failure else own:
            before = stored.get((workload.id, check.query))
            since = max(start, before.whole_until if before else start)
            questions[workload, check] = _FittedQuery(since, for_workload(check.query, workload.id, snapshot.selector))
            by_check[check].add(questions[workload, check])
    asked = in_parallel(lambda group: _ask_all(client, sorted(group), end), list(by_check.values()), CONCURRENT_QUERIES)
    answers = {question: track for found in asked for question, track in found.items()}

    def series(workload: Workload, check: HealthCheck) -> HealthSeries:
        question, before = questions.get((workload, check)), stored.get((workload.id, check.query))
        window = Window(start, start, end)
        values = by_hour(Track.from_start(before.start, HOUR, before.values) if before else None, window)
        if question not in answers:
            return HealthSeries(check.name, check.query, start, values, before.whole_until if before else 0, True)
        fresh = by_hour(answers[question], window)
        values = np.where(np.isnan(fresh), values, fresh)
        return HealthSeries(check.name, check.query, start, values, settled(snapshot.at))

    workloads = (
        replace(workload, health=tuple(series(workload, check) for check in checks[workload]))
        if checks.get(workload)
        else workload
        for workload in snapshot.workloads
    )
    return replace(snapshot, workloads=tuple(workloads))


def _may_be_watched(workload: Workload, start: int) -> bool:
    """A rollout starts pods. Where all are older than the span, none can be under watch."""
    return not workload.pods or any(pod.started is None or pod.started > start for pod in workload.pods)


def _ask_all(client: Prometheus, questions: Sequence[_FittedQuery], end: int) -> dict[_FittedQuery, Track | None]:
    """One check's queries. Those that failed are left out."""
    answers: dict[_FittedQuery, Track | None] = {}
    waiting, failures = list(_requests(questions)), 0
    while waiting and failures < _MOST_FAILURES:
        request = waiting.pop()
        try:
            answers |= _ask(client, request, request[0].since, end)
            failures = 0
        except SourceError:
            if len(request) > 1:  # one workload's series should not fail the others
                waiting += [[question] for question in request]
            else:
                failures += 1
    return answers


def _requests(questions: Sequence[_FittedQuery]) -> Iterator[list[_FittedQuery]]:
    request: list[_FittedQuery] = []
    for question in questions:
        length = sum(len(_hourly(query.text, 0)) for query in (*request, question))
        is_full = len(request) == _QUERIES_A_REQUEST or length > _REQUEST_LENGTH
        if request and (is_full or question.since != request[0].since):
            yield request
            request = []
        request.append(question)
    yield request


def _hourly(query: str, number: int) -> str:
    """The worst series counts. NaN, infinite and negative values are dropped before they can spoil their hour."""
    return f'label_replace(avg_over_time(max(({query})>=0<Inf)[1h:5m]),"{_LABEL}","{number}","","")'


def _ask(
    client: Prometheus, request: Sequence[_FittedQuery], since: int, end: int
) -> Mapping[_FittedQuery, Track | None]:
    text = " or ".join(_hourly(question.text, number) for number, question in enumerate(request))
    try:
        rows = client.range(text, since + HOUR, end, HOUR) if since < end else []
    except TooLargeError as error:
        if len(request) > 1 or end - since <= _SHORTEST_PART or isinstance(error, TooSlowError):
            raise
        middle = floor((since + end) // 2, HOUR)
        (first,), (second,) = (_ask(client, request, *span).values() for span in ((since, middle), (middle, end)))
        return {request[0]: second.highest(first) if second else first}
    tracks = {row.labels.get(_LABEL): Track.of(row.samples, HOUR, since, end, compact=True) for row in rows}
    return {question: tracks.get(str(number)) for number, question in enumerate(request)}


def values_now(client: Prometheus, query: str, at: int) -> list[float]:
    """The last hour's mean of each series that has a usable value. Raises SourceError."""
    return [row.samples.values.item(-1) for row in client.instant(f"avg_over_time((({query})>=0<Inf)[1h:5m])", at)]
