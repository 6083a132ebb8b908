"""What `doctor` says of each check. Unless all is well, it ends with the fix."""

from collections.abc import Sequence
from typing import Any

from bot.model.reasons import Code
from bot.present.reasons.observe import PURPOSES, SET_PROMETHEUS
from bot.present.reasons.wording import Wordings

_DAYS_SEEN = "{days:g} of the {window:g} days asked for"


def _cannot_list(
    plurals: Sequence[str], namespaces: Sequence[str], status: int, is_optional: bool, rules: Sequence[str]
) -> str:
    text = "Cannot list {plurals:join}"
    if namespaces:
        text += " in {namespaces:few}"
    if is_optional:
        text += f", so {', '.join(PURPOSES[plural] for plural in plurals)} are not considered"
    if status == 403:
        return text + (
            ". Apply config/rbac.yaml from podtailor's repository, or choose namespaces with --namespace. "
            f"To extend a role of your own, add {'this rule' if len(rules) == 1 else 'these rules'}: {{rules:join}}"
        )
    return text + ". The API server answered {status}. Run again."


def _no_prometheus(urls: Sequence[str]) -> str:
    text = f"None is set, so sizes come from VPA alone and risk is unknown. {SET_PROMETHEUS}"
    return text + " Seen in the cluster: {urls:few}" if urls else text


def _short_history(window: float, needed: int, **_: Any) -> str:
    fix = "Raise `window`." if window < needed else "Wait, raise Prometheus' retention, or keep a --history snapshot."
    return _DAYS_SEEN + ". Under {needed}, only OOM kills lead to a change. " + fix


def _token_expires(days: int, **_: Any) -> str:
    left = "{days:count day}" if days > 2 else "{hours:count hour}"
    return (
        f"The kubeconfig's token expires in {left}, and a workflow that stores it fails from then on. "
        "Log in by OIDC, or use a service account's token Secret, as podtailor's docs/setup.md shows."
    )


def _located(ignored: int, **_: Any) -> str:
    text = "{found:,} of {workloads:count live workload} found in this repository"
    return text + "; {ignored:,} more ignored" if ignored else text


WORDINGS: Wordings = {
    # Tools.
    (Code.CHECKUP, "version"): "{version}",
    (Code.CHECKUP, "no-git"): "It does not run. Install it on PATH.",
    (Code.CHECKUP, "renderer-needed"): "It does not run, and {path} needs it. Install it on PATH.",
    (Code.CHECKUP, "no-renderer"): "It does not run. Install it on PATH if Argo CD or Flux uses it for you.",
    # The cluster.
    (Code.CHECKUP, "context"): "Context {context} at {server}",
    (Code.CHECKUP, "token-expires"): _token_expires,
    (Code.CHECKUP, "may-list"): "May list all that podtailor reads",
    (Code.CHECKUP, "cannot-list"): _cannot_list,
    (Code.CHECKUP, "no-namespace"): "There is no namespace {namespaces:few}. Correct --namespace.",
    # Prometheus.
    (Code.CHECKUP, "no-prometheus"): _no_prometheus,
    (Code.CHECKUP, "answers"): "{address} answers",
    (Code.CHECKUP, "history"): _DAYS_SEEN,
    (Code.CHECKUP, "short-history"): _short_history,
    # VPA.
    (Code.CHECKUP, "recommendations"): "{recommending:,} of {workloads:count workload} with a recommendation",
    (Code.CHECKUP, "no-vpa-crd"): "Its CRD is not installed",
    (Code.CHECKUP, "install-vpa"): "Install VPA's recommender, then apply what `podtailor vpa` prints.",
    (Code.CHECKUP, "start-recommender"): "Check that VPA's recommender is running.",
    (Code.CHECKUP, "add-vpas"): "`podtailor vpa` prints the missing VPAs.",
    (Code.CHECKUP, "prometheus-alone"): "{seen}, so Prometheus alone sizes the rest. For a second opinion: {fix}",
    (Code.CHECKUP, "vpa-alone"): "{seen}, and no Prometheus was read. {fix}",
    # The repository.
    (Code.CHECKUP, "located"): _located,
    (Code.CHECKUP, "all-ignored"): "{seen}. Opt some in.",
    (Code.CHECKUP, "none-located"): "{seen}. Check --repo, --context and --namespace.",
    (Code.CHECKUP, "not-located"): "{total:,} {hold.code} ({names:few}): {hold:remedy}.",
    (Code.CHECKUP, "unrendered"): (
        "{total:,} matched by numbers alone ({names:few}): an operator makes them, or their chart cannot be fetched. "
        "Their changes are never low risk. For a chart, give Helm access to it, or pass --chart NAME=DIR."
    ),
    # The forge.
    (Code.CHECKUP, "no-token"): "GITHUB_TOKEN is not set. `plan` works without it; set it for `run`.",
    (Code.CHECKUP, "token"): "{login} may read {repository} and its pull requests",
    (Code.CHECKUP, "read-only"): "{login} may only read the repository. Give it write access.",
    (Code.CHECKUP, "push-refused"): "{url} refused a dry run. Give the token `contents: write`.",
    (Code.CHECKUP, "merge-rights"): "`merge` is set, and the token may read checks and statuses",
    (Code.CHECKUP, "merge-no-rights"): (
        "`merge` is set, but checks cannot be read, so nothing would be merged. "
        "Give the token `checks: read` and `statuses: read`. {error}"
    ),
    (Code.CHECKUP, "push"): "A dry run was accepted. Only `run` can try the right to open pull requests",
    (Code.CHECKUP, "config-differs"): (
        "It differs from {base} at origin, where `run` reads it. Push it, or give `run` --config."
    ),
    (Code.CHECKUP, "issues-off"): "Issues are off. Turn them on, or set pull_requests.dashboard: false.",
    (Code.CHECKUP, "scheduled"): (
        "It has a schedule. In a public repository GitHub turns that off after 60 days without activity; "
        "`gh workflow enable {file}` turns it on again"
    ),
    (Code.CHECKUP, "unnamed-action"): "It cannot run yet. {fix}",
}
