"""The findings of `check`, and the notes that the commands share."""

from typing import Any

from bot.model.reasons import Amount, Code, Reason
from bot.present.reasons.wording import Wordings


def _with_advice(text: str, advice: Reason | None) -> str:
    return text + " {advice}" if advice else text


def _request_under_peak(request: Amount, advice: Reason | None, **_: Any) -> str:
    subject = "A memory request of {request}" if request.value else "No memory request"
    return _with_advice(subject + " is under {seen}: its pods are the first that a full node evicts.", advice)


_CHECK: Wordings = {
    (Code.UNDER_PEAK, "limit"): "A memory limit of {limit} is under {seen}: expect OOM kills.",
    (Code.UNDER_PEAK, "near-kills"): lambda advice, **_: _with_advice(
        "A memory limit of {limit} is too near the {killed_at} at which it was OOM-killed: expect more kills.", advice
    ),
    (Code.UNDER_PEAK, "request"): _request_under_peak,
    (Code.THROTTLING, "limit"): "A CPU limit of {limit} is under the peak of {peak:measured}: expect throttling.",
    (Code.UNDER_REQUEST, ""): "The CPU request falls under the mean use of {mean:measured}: it slows on a busy node.",
    (Code.OVER_REQUEST, ""): lambda advice, **_: _with_advice(
        "A {field} of {request} is {times:,.0f} times {seen}.", advice
    ),
    (Code.OOM_RISK, ""): "High OOM risk. {replay:join . }.",
    (Code.CHECK, "replayed"): "{replay:join . }.",
    (Code.CHECK, "refused"): "Its pods would not start. {hold} To fix: {hold:remedy}.",
    (Code.CHECK, "held"): "podtailor would not make this cut. {hold}",
    (Code.CHECK, "thin"): "Too little history to vouch for this. {hold}",
    (Code.CHECK, "no-prometheus"): "Not judged against usage: no Prometheus was read.",
    (Code.CHECK, "unread"): "Its usage could not be read: {failure}",
    (Code.CHECK, "killed-at"): "the {limit:measured} at which it was OOM-killed",
    (Code.CHECK, "peak"): lambda rss, **_: (
        "the peak of {peak:measured} on {at:day}" + (", with RSS up to {rss:measured}" if rss else "")
    ),
    (Code.CHECK, "p95"): "the busiest pod's p95 of {p95:measured}",
    (Code.CHECK, "advice"): "podtailor would write {amount}.",
    (Code.CHECK, "blind"): (
        "No live workload was found in this repository, so nothing can be judged. See `podtailor plan` for why."
    ),
    (Code.CHECK, "broken"): "{hold:clause}. To fix: {hold:remedy}.",
    (Code.CHECK, "unknown-reach"): (
        "The change may resize {workload}, which cannot be judged: {hold:clause}. To fix: {hold:remedy}."
    ),
    (Code.CHECK, "untraced"): "{workload}: {hold:clause}.",
    (Code.CHECK, "feeds-nothing"): (
        "{file}:{line} sets CPU or memory for no live container that was read, as for a new workload."
    ),
}

_NOTES: Wordings = {
    (Code.NOTE, "no-token"): "Past pull requests were not consulted: GITHUB_TOKEN is not set.",
    (Code.NOTE, "no-history"): "Past pull requests were not consulted. {error}",
    (
        Code.NOTE,
        "behind",
    ): "This checkout is behind {base} at origin, which `run` works on. Pull to see what it would do.",
    (Code.NOTE, "idle-rule"): "Rule {number} of the config matches no workload. Correct its `match`, or remove it.",
    (Code.NOTE, "root-held"): "{hold:clause}. Its workloads are held: {hold:remedy}.",
    (Code.NOTE, "root-missing"): "The root {path} does not exist. Correct `roots` in the config.",
    (Code.NOTE, "unused-label"): "No workload or namespace has the label {label}. Check its spelling.",
    (Code.NOTE, "vpas-printed"): "Printed {vpas:count VPA}. {cluster} has {workloads:count workload}.",
    (Code.NOTE, "vpas-left-out"): "Left out: {ignored:count workload} that podtailor is told to ignore.",
    (Code.NOTE, "vpa-crd-first"): (
        "The VPA CRD is not installed. Install it, with VPA's recommender, before you apply these."
    ),
}

WORDINGS: Wordings = {**_CHECK, **_NOTES}
