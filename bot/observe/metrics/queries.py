"""All the PromQL. Queries are bare, one series a container: joins and rounding cost the server several times more."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.model.cluster import metrics
from bot.model.cluster.snapshot import Labels
from bot.model.cluster.usage import CPU_STEP, MEMORY_STEP
from bot.model.units import DAY, HOUR, MINUTE
from bot.observe.metrics.store.tracks import SeriesKey

CONTAINERS = 'container!="",container!="POD"'  # the other rows are pod totals and sandboxes
_ESCAPES = {ord(sign): f"\\{sign}" for sign in r"\.+*?()|[]{}^$"}

POD = ("namespace", "pod")
CONTAINER = (*POD, "container")
RUN = (*CONTAINER, "id", "name")
STATE = (*CONTAINER, "uid")


@dataclass(frozen=True)
class Query:
    """`$match` stands for the matchers, and `$step` for the time that one point covers."""

    template: str
    step: int
    key: tuple[str, ...]  # fields of SeriesKey. Series that agree in them are duplicates, and the highest counts
    compact: bool = False  # single precision is enough
    cost: int = 1  # the points that the server computes for each one that it sends

    def text(self, matchers: str, seconds: int | None = None, offset: int = 0) -> str:
        template = self.template.replace("[$step]", f"[$step] offset {offset}s") if offset else self.template
        return template.replace("$step", _duration(seconds or self.step)).replace("$match", matchers)

    def key_of(self, labels: Labels) -> SeriesKey:
        return SeriesKey._make([labels.get(name, "") if name in self.key else "" for name in SeriesKey._fields])

    def for_sidecars(self) -> "Query":
        return replace(self, template=metrics.for_sidecars(self.template))


def _cadvisor(function: str, metric: str) -> str:
    return f"{function}({metric}{{$match,{CONTAINERS}}}[$step])"


def _pod_total(metric: str) -> str:
    return f'max_over_time({metric}{{$match,container="",image="",pod!=""}}[$step])'


def _state(metric: str, matchers: str = "", function: str = "max_over_time") -> str:
    return f"{function}({metric}{{$match{matchers}}}[$step])"


def cpu(range_seconds: int) -> Query:
    template = _cadvisor("rate", metrics.CPU_USAGE).replace("$step", _duration(range_seconds))
    return Query(template, CPU_STEP, RUN, compact=True)


def bursts(scrape_seconds: int) -> Query:
    rates = _cadvisor("irate", metrics.CPU_USAGE).replace("$step", _duration(3 * scrape_seconds))
    return Query(f"max_over_time({rates}[$step:{scrape_seconds}s])", DAY, CONTAINER, cost=DAY // scrape_seconds // 4)


def resets(scrape_seconds: int) -> Query:
    """The hours in which a run ended, for a stack that gives all of a container's runs one series."""
    template = _cadvisor("resets", metrics.CPU_USAGE).replace("$step", _duration(HOUR + 2 * scrape_seconds))
    return Query(f"{template} > 0", HOUR, CONTAINER)


def fewest_ready(kind: str) -> Query:
    fewest = _state(metrics.READY_PODS[kind], function="min_over_time")
    return Query(f'label_replace({fewest},"name","$1","{kind.lower()}","(.*)")', DAY, ("namespace", "name"))


MEMORY = Query(_cadvisor("max_over_time", metrics.WORKING_SET), MEMORY_STEP, (*RUN, "image"))
RSS = Query(_cadvisor("max_over_time", metrics.RSS), DAY, CONTAINER)
RUNNING = Query(_cadvisor("count_over_time", metrics.WORKING_SET), CPU_STEP, RUN)
HIGH_WATER = Query(_cadvisor("max_over_time", metrics.HIGH_WATER), DAY, RUN)
CACHE = Query(_cadvisor("max_over_time", metrics.CACHE), DAY, RUN)
POD_HIGH_WATER = Query(_pod_total(metrics.HIGH_WATER), CPU_STEP, POD)
POD_CACHE = Query(_pod_total(metrics.CACHE), CPU_STEP, POD)
OOM_EVENTS = Query(_cadvisor("max_over_time", metrics.OOM_EVENTS), CPU_STEP, RUN, compact=True)
OOM_EVENT_COUNTS = Query(OOM_EVENTS.template, DAY, RUN)
CPU_WAITING = Query(_cadvisor("rate", metrics.CPU_WAITING), HOUR, RUN, compact=True)
POD_READY = Query(_state(metrics.POD_READY, ',condition="true"', "avg_over_time"), HOUR, POD, compact=True)
CONTAINER_READY = Query(_state(metrics.CONTAINER_READY, function="avg_over_time"), HOUR, CONTAINER, compact=True)
THROTTLED = Query(_cadvisor("increase", metrics.CFS_THROTTLED), DAY, RUN)
PERIODS = Query(_cadvisor("increase", metrics.CFS_PERIODS), DAY, RUN)
CPU_LIMITS = Query(_state(metrics.LIMITS, ',resource="cpu"'), DAY, STATE)
MEMORY_LIMITS = Query(_state(metrics.LIMITS, ',resource="memory"', "min_over_time"), CPU_STEP, STATE)
RESTARTS = Query(_state(metrics.RESTARTS), CPU_STEP, STATE, compact=True)
RESTART_COUNTS = Query(RESTARTS.template, 6 * HOUR, CONTAINER)
REASONS = Query(_state(metrics.LAST_TERMINATED_REASON), CPU_STEP, (*STATE, "reason"), compact=True)
ENDED_BY_OOM = Query(_state(metrics.TERMINATED_REASON, ',reason="OOMKilled"'), CPU_STEP, STATE, compact=True)
EVICTED = Query(_state(metrics.POD_STATUS_REASON, ',reason="Evicted"') + " > 0", HOUR, POD)

# Asked by name only, to learn which pods are worth the queries above.
LAST_REASON_METRICS = (metrics.LAST_TERMINATED_REASON, metrics.for_sidecars(metrics.LAST_TERMINATED_REASON))
FINAL_REASON_METRICS = (metrics.TERMINATED_REASON, metrics.for_sidecars(metrics.TERMINATED_REASON))
TERMINATIONS = (
    *(f"{metric}{{$match}}" for metric in LAST_REASON_METRICS),
    f"{metrics.TERMINATED_REASON}{{$match}}",
    metrics.for_sidecars(f'{metrics.TERMINATED_REASON}{{$match,reason="OOMKilled"}}'),  # every init container ends
)

# Many stores lack these, so one query first asks which it has. With the matchers that a useful series meets.
OPTIONAL = {
    **dict.fromkeys((metrics.OOM_EVENTS, metrics.HIGH_WATER, metrics.CACHE, metrics.CPU_WAITING), CONTAINERS),
    **dict.fromkeys((*LAST_REASON_METRICS, metrics.POD_STATUS_REASON), 'pod!="",reason!=""'),
    metrics.POD_READY: 'pod!="",condition="true"',
    metrics.CONTAINER_READY: 'pod!="",container!=""',
    **{metric: f'{kind.lower()}!=""' for kind, metric in metrics.READY_PODS.items()},
}

RUNTIMES = Query(
    " or ".join(
        f"label_replace(count by ({','.join(CONTAINER)}) (count_over_time({metric}{{$match}}[$step])),"
        f'"runtime","{runtime}","pod",".*")'
        for runtime, names in metrics.RUNTIMES.items()
        for metric in names
    ),
    HOUR,
    (*CONTAINER, "runtime"),
)


def matchers(selector: Labels, namespaces: Sequence[str] = (), pods: Sequence[str] = ()) -> str:
    terms = [f"{name}={quoted(value)}" for name, value in sorted(selector.items())]
    for label, names in (("namespace", namespaces), ("pod", pods)):
        if len(names) == 1:
            terms.append(f"{label}={quoted(names[0])}")
        elif names:
            terms.append(f"{label}=~{quoted('|'.join(map(regex_for, names)))}")
    return ",".join(terms)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def regex_for(name: str) -> str:
    """Dashes stay bare, so that Prometheus sees a set of names and looks each one up."""
    return name.translate(_ESCAPES)


def _duration(seconds: int) -> str:
    for size, unit in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m")):
        if seconds % size == 0:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
