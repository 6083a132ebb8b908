"""The notes on reading the cluster and its metrics."""

from typing import Any

from bot.model.cluster import metrics
from bot.model.reasons import Code
from bot.present.reasons.wording import Wordings

SET_PROMETHEUS = "Give --prometheus URL, or `prometheus.url` in the config."
# What each optional list is read for.
PURPOSES = {
    "nodes": "node sizes",
    "poddisruptionbudgets": "disruption budgets",
    "applications": "Argo CD's paths",
    "kustomizations": "Flux's paths",
    "gitrepositories": "Flux's branches",
    "helmreleases": "Flux's live Helm values",
    "artifactgenerators": "Flux's generated artifacts",
    "scaledobjects": "KEDA's triggers",
}
_UNUSED_BECAUSE = {
    "other-cluster": "it is of another cluster",
    "newer": "it is newer than this run",
    "shorter-window": "its window is shorter",
    "other-selector": "its selector differs",
    "other-store": "it was read from another metrics store or tenant",
}


def _unlisted(plural: str, **_: Any) -> str:
    purpose = PURPOSES.get(plural, "they")  # a later release's snapshot may name another list
    return "Could not list {plural} ({status}), so " + purpose + " are not considered."


WORDINGS: Wordings = {
    (Code.NOTE, "of-cluster"): "{cluster}: {note}",
    (Code.NOTE, "namespace-absent"): "Namespace {namespace} does not exist in {cluster}.",
    (Code.NOTE, "namespace-not-in-snapshot"): "The snapshot has no namespace {namespace}.",
    (Code.NOTE, "unlisted"): _unlisted,
    (Code.NOTE, "no-pod-owners"): (
        f"kube-state-metrics' {metrics.POD_OWNER} is not in Prometheus, so only the pods that exist now were measured. "
        "Collect it, with `honorLabels: true`, to see past pods too."
    ),
    (Code.NOTE, "vpa-alone"): f"No Prometheus is set, so sizes come from VPA alone. {SET_PROMETHEUS}",
    (Code.NOTE, "nothing-to-size-from"): (
        f"No Prometheus is set and the VPA CRD is not installed, so only OOM kills are fixed. {SET_PROMETHEUS}"
    ),
    (Code.NOTE, "history-unused"): lambda why: f"The history was not used, because {_UNUSED_BECAUSE[why]}.",
    (Code.NOTE, "history-missing"): "The history in {path} is missing, so it was not used.",
    (Code.NOTE, "history-unreadable"): "The history in {path} is unreadable, so it was not used.",
    (Code.NOTE, "argocd-unread"): "Argo CD's paths are not considered. {error}",
}
