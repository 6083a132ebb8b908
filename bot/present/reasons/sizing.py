"""The reasons of sizing: holds, what set each number, risks and restarts."""

from typing import Any

from bot.model.cluster.metrics import USAGE
from bot.model.quantity import Resource
from bot.model.reasons import Amount, Code
from bot.present.reasons.wording import Wordings

_ROLLOUTS = {"Canary": "a canary rollout", "BlueGreen": "a blue-green rollout"}
_SHARED = "The {field} is shared with container {other.name} of {other.workload}, which "
_VPA_POLICY = "The VPA policy for {container} "
_NEAR_LIMIT = "The working set of {container} reached {peak:measured} of its {limit} limit"
_LARGEST_STEP = ", the largest step for one change"


def _refused_by_limit_range(container: str | None, **_: Any) -> str:
    subject = "{container}" if container else "the pod"
    return "LimitRange {rule} {demand}; " + subject + " would have request {request} and limit {limit}."


def _cpu_limit(limit: Amount) -> str:
    return "the {limit}-core limit" if (limit.value or 0) % 1000 == 0 else "the {limit} limit"


def _throttled(limit: Amount, new: Amount, **_: Any) -> str:
    text = "{ratio:percent} of periods at " + _cpu_limit(limit)
    if new == limit:
        return text
    return text + (", which falls to {new}" if (new.value or 0) < (limit.value or 0) else ", which rises to {new}")


def _past_kills(kills: int | None) -> str:
    if kills is None:
        return "Past kills are not recorded"
    return "{kills:count kill}" if kills else "No kills"


def _peak_in_limit(spare: Amount | None, **_: Any) -> str:
    text = "The peak is {share:percent} of the {limit} limit"
    return text + ": {spare:measured} to spare on {at:day}" if spare else text


def _restarts_by(strategy: str) -> str:
    return f"Merging restarts the pods by {_ROLLOUTS.get(strategy, 'rolling update')}"


def _metric(resource: Resource) -> str:
    return USAGE[resource]


_HOLDS: Wordings = {
    (Code.SOURCE_FAILED, "unread"): "Its usage could not be read.",
    (Code.PAUSED, ""): "Paused until {until:day}.",
    (Code.REPORT_ONLY, ""): "A change is due, but {source} says to report only.",
    (Code.ODD_QUANTITY, "cpu"): (
        "The {field} of {container} reads as {cores:,} cores. For CPU, m means thousandths of a core and M millions."
    ),
    (Code.ODD_QUANTITY, "memory"): (
        "The {field} of {container} reads as {size:,} bytes. "
        "For memory, m means thousandths of a byte and Mi mebibytes."
    ),
    (Code.VPA_ACTIVE, ""): "VPA {vpa} applies its own changes (mode {mode}).",
    (Code.POD_LEVEL_RESOURCES, "declared"): "The pod declares its own resources, which are what it reserves.",
    (Code.POD_LEVEL_RESOURCES, "exceeded"): "The containers ask for more {resource} than the pod itself has.",
    (Code.POLICY, "opted-out"): "Container {container} is opted out.",
    (Code.POLICY, "never"): "A rule says never to change the {resource} of {container}.",
    (Code.POLICY, "raise-only"): "Its {resource} is raise-only by a rule.",
    (Code.POLICY, "fixed-limit"): "A rule fixes the memory limit of {container}.",
    (Code.POLICY, "under-floor"): "The {resource} request of {container} has a floor of {floor}.",
    (Code.POLICY, "stops-at-cap"): "The {resource} request of {container} stops at the cap of {cap}.",
    (Code.POLICY, "peak-over-cap"): "The peak of {container} is above a rule's cap of {cap}.",
    (Code.NO_USAGE, "metric"): lambda resource, **_: f"Prometheus has no {_metric(resource)} for {{container}}.",
    (Code.NO_USAGE, "vpa"): "No Prometheus, and no VPA {resource} target for {container}.",
    (Code.SUSPENDED, "cron-job"): "It is suspended, and too few of its runs were measured.",
    (Code.SUSPENDED, "no-replicas"): "It has no replicas, and too little of its use was measured.",
    (Code.SHORT_HISTORY, "days"): "Only {days:.1f} days of data; a change needs {needed}.",
    (Code.SHORT_HISTORY, "hours"): "Only {hours:count hour} measured; a change needs {needed}.",
    (Code.SHORT_HISTORY, "vpa"): "VPA has only {days:.1f} days of data; a change needs {needed}.",
    (Code.SHORT_HISTORY, "vpa-undated"): "VPA {vpa} does not say since when it has recommended.",
    (Code.POOR_COVERAGE, "gaps"): lambda resource, **_: (
        _metric(resource) + " covers {share:percent} of the time that {container} ran; a change needs {needed:.0%}."
    ),
    (Code.POOR_COVERAGE, "stopped"): lambda resource, **_: (
        _metric(resource) + " for {container} stops on {until:day}, yet its pods run."
    ),
    (Code.SHORT_RUNS, ""): "Its runs are too short for scrapes to catch their peaks.",
    (Code.FEW_RUNS, ""): "Only {runs:count run} seen; a change needs {needed}.",
    (Code.UNMEASURED_PODS, ""): (
        "Prometheus has no recent {resource:resource} samples for {missing} of its {pods} pods, such as {pod}."
    ),
    (Code.PLACEHOLDER, ""): "Its pods only hold room for others, so the request is their purpose.",
    (Code.PODS_DIFFER, ""): (
        "Its pods run {container} with a {field} of {pods}, and the template says {template}. "
        "Any edit would restart them at the template's numbers."
    ),
    (Code.NOT_READY, "now"): "{unready} of its {pods:count pod} not Ready since {since:day}, so use is not need.",
    (Code.NOT_READY, "mostly"): "No pod was Ready for {share:percent} of the time that it ran, so use is not need.",
    (Code.NOT_READY, "unknown"): "The snapshot does not say whether its pods are Ready, so limits stay.",
    (
        Code.NOT_READY,
        "busier",
    ): "Its pods turned Ready on {since:day} and are busier since, so earlier use is not need.",
    (Code.NOT_READY, "lately"): (
        "Its pods last turned Ready on {since:day}, and no metric says after how long, so limits stay for a day."
    ),
    (Code.RESTARTING, ""): "{container} restarted {restarts:count time} in {days:count day}, so use is not need.",
    (Code.RESTARTING, "status"): "Pod {pod} has restarted {restarts:count time} and still does, so use is not need.",
    (Code.RESTARTING, "failed"): "{failed} of its {runs:count run} failed, so use is not need.",
    (Code.STARVED, ""): "{container} waited for a busy node's CPU in {hours:count hour}, so use is not need.",
    (Code.STANDBY, ""): "It looks like the standby of {twin}, so it is sized to take over that load.",
    (Code.NEW_LOAD, "program"): "{container} has run another program, {image}, only since {since:day}.",
    (Code.NEW_LOAD, "cpu"): "{container} has lately used {level:measured} of CPU, well above its usual level.",
    (Code.NEW_LOAD, "memory"): (
        "The memory of {container} reached {peak:measured} in the last day, after {before:measured} at most."
    ),
    (Code.NEW_LOAD, "fewer-pods"): "Since {since:day}, the work of {before} pods falls on {now}.",
    (Code.KILLS_UNKNOWN, "unrecorded"): "Prometheus would not show every OOM kill of {container}, so the limit stays.",
    (Code.KILLS_UNKNOWN, "restart"): (
        "{container} restarted on {at:day} with no reason on record. It may have been killed, so the limit stays."
    ),
    (Code.HIDDEN_SPIKE, ""): "The kernel saw {container} reach {spike:measured} between two scrapes.",
    (Code.SCALER_UNKNOWN, ""): "Something scales it, and not all scalers could be listed. A cut could add pods.",
    (Code.POLICY, "no-raise"): "The rules for {container} allow no raise.",
    (Code.VPA_ONLY, ""): "VPA's target would move the {resource} limit of {container}.",
    (Code.THROTTLING_UNKNOWN, ""): "Throttling of {container} is not measured.",
    (Code.THROTTLED, ""): "{container} was throttled in {ratio:percent} of periods, so it needs more than it shows.",
    (Code.OOM_HISTORY, ""): "{container} had {kills:count OOM kill}.",
    (Code.MEMORY_LEAK, ""): (
        "The memory of {container} climbs by about {growth:measured} a day until each restart: a likely leak."
    ),
    (Code.PAGE_CACHE, ""): _NEAR_LIMIT + ", but RSS only {rss:measured}. The rest is page cache.",
    (Code.RSS_UNKNOWN, ""): _NEAR_LIMIT + " with no kill. Without RSS, that may be page cache.",
    (Code.READS_RESOURCES, ""): "{container} reads its {field} through resourceFieldRef, and sizes itself by it.",
    (Code.RECENT_CHANGE, ""): "It was changed lately: no cut before {until:day}.",
    (Code.ROLLED_BACK, ""): "A cut of the {field} from {floor} was undone.",
    (Code.VPA_POLICY, "leaves-alone"): _VPA_POLICY + "leaves its {resource} alone.",
    (Code.VPA_POLICY, "minimum"): _VPA_POLICY + "allows no less than {least:measured}.",
    (Code.VPA_POLICY, "maximum"): _VPA_POLICY + "allows no more than {most:measured}.",
    (Code.VPA_POLICY, "requests-only"): _VPA_POLICY + "covers requests only.",
    (Code.UNSIZED_CONTAINER, "not-in-git"): "Container {container} is not in Git.",
    (Code.UNSIZED_CONTAINER, "init-reserves"): (
        "Init container {container} sets the pod's {field}, so a cut would free nothing."
    ),
    (Code.UNSIZED_CONTAINER, "role"): "podtailor does not size {role} containers.",
    (Code.HPA, "cut"): lambda advice, **_: (
        "HPA {hpa} aims at {percent}% of the {field}, so going any lower would add replicas."
        + (" {advice}" if advice else "")
    ),
    (Code.HPA, "higher-target"): "A target of {percent}% would free {frees:measured} more over all pods.",
    (Code.HPA, "lower-minimum"): "A minimum of {minimum:count replica} would free {frees:measured} more on average.",
    (Code.HPA, "raise"): "HPA {hpa} aims at {percent}% of the {field}, so going any higher would remove replicas.",
    (Code.HPA, "oom-fix"): "HPA {hpa} scales on memory, which the OOM fix already moves.",
    (Code.HPA_UNKNOWN, ""): "HPA {hpa} scales on {resource}, and a request or history is missing.",
    (Code.REQUEST_OVER_LIMIT, ""): "The {field} of {container}, {request}, is above its limit of {limit}.",
    (Code.REQUEST_OVER_LIMIT, "follows"): "The request of {container} must stay under its limit.",
    (Code.LIMIT_RANGE, "floor"): "LimitRange {rule} keeps the {field} of {container} at {floor} or more.",
    (Code.LIMIT_RANGE, "refuses"): _refused_by_limit_range,
    (Code.LIMIT_RANGE, "minimum"): "wants at least {least} of {resource}",
    (Code.LIMIT_RANGE, "maximum"): "wants a {resource} limit of at most {most}",
    (Code.LIMIT_RANGE, "ratio"): "wants a {resource} limit of at most {ratio:g} times the request",
    (Code.QUOTA, "needs-field"): "ResourceQuota {quota} wants a {field} on every container.",
    (Code.QUOTA, "use-unknown"): "ResourceQuota {quota} does not say how much {field.value} is in use.",
    (Code.QUOTA, "full"): (
        "ResourceQuota {quota} has {free:measured} of {field.value} left, and the rollout needs {needed:measured}."
    ),
    (Code.NODE_SIZE, ""): (
        "The pod would request {asks[0]:measured} CPU and {asks[1]:measured}. "
        "Node {node} has room for {has[0]:measured} CPU and {has[1]:measured} beside its DaemonSets."
    ),
    (Code.SHARED_VALUE, "must-stay"): _SHARED + "must stay. {why}",
    (Code.SHARED_VALUE, "allows"): _SHARED + "allows only {amount}. {why}",
    (Code.SHARED_VALUE, "keeps"): _SHARED + "keeps {amount}.",
    (Code.SHARED_VALUE, "gets"): _SHARED + "gets {amount}.",
    (Code.SHARED_VALUE, "hook"): _SHARED + "runs too briefly to prove that less is enough.",
    (Code.SHARED_VALUE, "hook-peak"): _SHARED + "peaked at {peak:measured}.",
    (Code.SHARED_VALUE, "unobserved"): (
        "The {field} is shared with {other.workload} in {other.workload.cluster}, which this run did not measure."
    ),
    (Code.SHARED_VALUE, "for-a-job"): _SHARED + "runs all day, so it is not raised for a Job's sake.",
    (Code.SHARED_VALUE, "wasted"): "A higher shared {field} would be over twice what {container} uses.",
    (Code.SHARED_VALUE, "set-by"): "That is set by {basis:clause}.",
    (Code.SHARED_VALUE, "held"): "That workload is held itself.",
}

_BASES: Wordings = {
    (Code.BASIS, "percentile"): "p{rank:g} of the busiest pod ({level:measured}) plus headroom",
    (Code.BASIS, "recent"): "p{rank:g} of the busiest pod {period} ({level:measured}) plus headroom",
    (Code.BASIS, "p95"): "p95 of the busiest pod ({level:measured})",
    (Code.UNDER_REQUEST, "p95"): "the p95 ({p95:measured})",
    (Code.BASIS, "pooled"): "an equal part of the {total:measured} that {containers} containers of the pod need",
    (Code.BASIS, "beside-a-fix"): "today's: it is shared, and the higher limit is the fix",
    (Code.BASIS, "common"): "the most that any of {workloads} workloads on the chart's defaults needs",
    (Code.BASIS, "last-week"): "in the last week",
    (Code.BASIS, "new-image"): "since the new image of {deployed:day}",
    (Code.BASIS, "spike"): "a spike to {level:measured} that returns {how_often}",
    (Code.BASIS, "cpu-peak"): "the peak with start-up ({peak:measured}) plus headroom",
    (Code.BASIS, "throttled"): "{factor} times the limit: {ratio:percent} of periods throttled",
    (Code.BASIS, "whole-cores"): "{basis:clause}, rounded up to whole cores",
    (Code.BASIS, "memory-peak"): "the peak ({peak:measured}, {at:day}) plus {room:measured} of room",
    (Code.BASIS, "killed-at"): "the {peak:measured} at which it was killed, plus {room:measured} of room",
    (Code.BASIS, "kills"): "{kills:count OOM kill} at {limit:measured}, so at least 50% more",
    (Code.BASIS, "kills-without-limit"): "{kills:count OOM kill} with no limit: the peak plus headroom",
    (Code.BASIS, "rss"): "RSS reached {share:percent} of the limit",
    (Code.BASIS, "tight"): "the peak ({peak:measured}) is {share:percent} of the limit: one step up",
    (Code.BASIS, "vpa"): lambda has_headroom, **_: (
        "VPA's target ({target:measured})" + (" plus headroom" if has_headroom else "")
    ),
    (Code.BASIS, "floor"): "the floor of {floor}",
    (Code.BASIS, "cap"): "the cap of {cap}",
    (Code.BASIS, "equal"): "equal to the request",
    (Code.BASIS, "above-request"): "{share:.0%} above the request",
    (Code.BASIS, "ratio"): lambda ratio: ("equal to" if ratio == 1 else "{ratio:g} times") + " the request, by policy",
    (Code.BASIS, "removed"): "removed by policy",
    (Code.STEP, "half"): "half of today's limit" + _LARGEST_STEP,
    (Code.STEP, "twice-the-peak"): "twice the peak" + _LARGEST_STEP,
    (Code.STEP, "vpa-alone"): "twice today's request, the largest step on VPA's word alone",
    (Code.UNDER_PEAK, "peak"): "the peak ({peak:measured})",
    (Code.THROTTLING, "peak"): "the peak ({peak:measured})",
}

_NOTES: Wordings = {
    (Code.NOTE, "need-unknown"): "The true need is unknown: the kills cut off what it could use.",
    (Code.NOTE, "pooled"): (
        "One CPU request serves {containers:join}. CPU is shared out by pod, so their sum is what counts."
    ),
    (Code.NOTE, "init-follows"): "Init container {container} reads the same value in Git, so it changes too.",
    (Code.NOTE, "vpa-floor"): "VPA's {field} target of {target:measured} is VPA's own floor, and is set aside.",
    (Code.NOTE, "vpa-disagrees"): (
        "VPA's {field} target of {target:measured} is over three times the measured need, and is set aside."
    ),
    (Code.NOTE, "limit-range-needs-limit"): (
        "The CPU limit is not removed: LimitRange {rule} would put one back or refuse the pod."
    ),
    (Code.NOTE, "quota-needs-limit"): "The CPU limit is not removed: ResourceQuota {quota} needs one.",
    (Code.NOTE, "pod-reads-limit"): "The CPU limit is not removed: the pod reads it through resourceFieldRef.",
}

_STATUSES: Wordings = {
    (Code.STATUS, "ignored"): "Ignored by {source}.",
    (Code.STATUS, "right-sized"): "No change is worth a restart.",
    (Code.STATUS, "rollback"): "its last cut regressed",
    (Code.STATUS, "kills"): "{kills:count OOM kill}",
    (Code.STATUS, "throttled"): "{ratio:percent} of CPU periods throttled",
    (Code.STATUS, "killed"): "{container} had {kills:count OOM kill}",
    (Code.STATUS, "is-throttled"): "{container} is throttled in {ratio:percent} of periods",
    (Code.STATUS, "beside"): "{held} Changed meanwhile: {motive}",
    (Code.STATUS, "routine"): "{directions:join ; }",
    (Code.STATUS, "no-request"): "no {resource:resource} request",
    (Code.STATUS, "limit-changes"): "{resource:resource} limit changes",
    (Code.STATUS, "over"): "{resource:resource} is over-requested",
    (Code.STATUS, "under"): "{resource:resource} is under-requested",
}

_RISKS: Wordings = {
    (Code.RISK, "past-kills"): _past_kills,
    (Code.RISK, "killed-by-node"): "With no limit, it is killed when its node runs out",
    (Code.RISK, "no-memory-limit"): "No memory limit",
    (Code.RISK, "kills-at"): "{kills:count kill} at {limit}",
    (Code.RISK, "raised"): "The limit rises to {limit}",
    (Code.RISK, "no-higher"): "The limit is no higher",
    (Code.RISK, "no-memory-history"): "No memory history",
    (Code.RISK, "peak"): _peak_in_limit,
    (Code.RISK, "rss"): "RSS peaked at {rss:measured}",
    (Code.RISK, "lowered"): "A lowered limit is never rated low",
    (Code.RISK, "evictions"): "{evictions:count eviction} in the window",
    (Code.RISK, "evictions-unknown"): "Evictions of deleted pods are not recorded",
    (Code.RISK, "qos"): lambda before, after: (
        "QoS stays {after}" if before == after else "QoS changes from {before} to {after}"
    ),
    (Code.RISK, "memory-within-request"): "The request covers the peak",
    (Code.RISK, "memory-now-within"): "The new request covers the peak, which the old one did not",
    (Code.RISK, "memory-over-request"): "Memory would pass the request in {share:percent} of hours",
    (Code.RISK, "no-cpu-limit"): "No CPU limit, so none can occur",
    (Code.RISK, "throttling-unknown"): lambda limit: "Not measured at " + _cpu_limit(limit),
    (Code.RISK, "throttled"): _throttled,
    (Code.RISK, "cpu-over-request"): lambda share: (
        "CPU would be over the request {share:percent} of the time" if share else "The request covers the CPU peak"
    ),
    (Code.RISK, "cpu-capped"): "The limit capped its use, so the true peak is unknown",
    (Code.RISK, "startup"): "Start-up uses {use:measured}",
    (Code.RISK, "no-hpa"): "No HPA",
    (Code.RISK, "hpa-elsewhere"): "HPA {hpa} does not scale on requests",
    (Code.RISK, "hpa-unknown"): "HPA {hpa} cannot be replayed",
    (Code.RISK, "hpa-same"): "HPA {hpa} asks for the same {replicas} throughout",
    (Code.RISK, "hpa-moves"): "HPA {hpa} would ask for {after} in place of {before}, {change:+.0%} on average",
    (Code.RISK, "replicas"): lambda least, most: "{most:count replica}" if least == most else "{least}–{most} replicas",
}

_RESTARTS: Wordings = {
    (Code.RESTART, "next-run"): "The next run gets the new numbers; nothing restarts.",
    (Code.RESTART, "no-pods"): "It has no pods now, so nothing restarts.",
    (Code.RESTART, "on-delete"): "Pods get the new numbers only when they are deleted.",
    (Code.RESTART, "recreate"): "Merging stops every pod before the new ones start (Recreate).",
    (Code.RESTART, "replaces-only-pod"): "Merging replaces the only pod once its successor is ready.",
    (Code.RESTART, "stops-only-pod"): "Merging stops the only pod before its successor starts.",
    (Code.RESTART, "rolling"): lambda strategy: _restarts_by(strategy) + ".",
    (Code.RESTART, "past-budget"): lambda strategy, **_: (
        _restarts_by(strategy) + ", though PodDisruptionBudget {budget} allows no disruption."
    ),
}

_MODES: Wordings = {
    (Code.MODE, "default"): "default_mode",
    (Code.MODE, "rule"): "rule {number}",
    (Code.MODE, "annotation"): "podtailor/mode on the {source}",
    (Code.MODE, "goldilocks"): "Goldilocks' opt-out on the {source}",
    (Code.MODE, "every-container"): "the opt-out of each container",
    (Code.BAD_ANNOTATION, ""): "Annotation {key} on the {source}: {error}.",
}

WORDINGS: Wordings = {**_HOLDS, **_BASES, **_NOTES, **_STATUSES, **_RISKS, **_RESTARTS, **_MODES}
