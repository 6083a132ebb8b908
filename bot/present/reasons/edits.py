"""The reasons of editing, proving and `set`."""

from collections.abc import Sequence

from bot.model.reasons import Code, Reason
from bot.present.reasons.gitops import _if
from bot.present.reasons.wording import Wordings

_HOW_PROVED = {
    "parser": "Parsed",
    "kustomize": "Rendered with kustomize",
    "helm": "Rendered with Helm",
    "several": "Rendered",
}
_NOT_RENDERED = ", so the block was matched by its numbers and not rendered. Nothing else in the file changes."


def _proof(tool: str, other_roots: int, **_: object) -> str:
    where = "{root}" + _if(other_roots, " and {other_roots:count other root} that the edit can reach")
    return f"{_HOW_PROVED[tool]} before and after: in {where}, only these quantities change."


def _written(other_roots: Sequence[Reason], **_: object) -> str:
    count = f"{len(other_roots):,} other root{_if(len(other_roots) > 1, 's')}"
    return "written to {files:join}" + _if(other_roots, f"; this also changes {count}, such as {{other_roots[0]}}")


def _no_container(container: str | None, containers: Sequence[str], **_: object) -> str:
    lack = "has no container {container}" if container else "needs --container"
    return f"{{object}} {lack}; it has {'{containers:join}' if containers else 'none'}"


_EDITING: Wordings = {
    (Code.SHARED_VALUE, "wanted-otherwise"): "{object} shares a value that is wanted otherwise",
    (Code.SHARED_VALUE, "spreads"): lambda more, **_: (
        "changing {object} in {file} would also change {named:join ; }" + _if(more, " and {more:count other}")
    ),
    (Code.SHARED_VALUE, "in-template"): lambda more, **_: (
        "the numbers of {object} are written in the template {file}, not in values, so a change would also reach "
        "{named:join ; }" + _if(more, " and {more:count other}")
    ),
    (Code.NO_VALUES_KEY, "none"): "no values key of {root} sets these resources of {object} ({container})",
    (Code.PROOF_FAILED, "no-effect"): "no edit that was tried gives {object} ({container}) the numbers in {root}",
    (Code.PROOF_FAILED, "no-room"): "{file} has no place where the value can be written",
    (Code.PROOF_FAILED, "removes"): "the edit would remove {object}",
    (Code.PROOF_FAILED, "breaks-render"): "with the new numbers, {cause}",
    (Code.PROOF_FAILED, "bad-quantity"): "the edit would leave {object} with a quantity that is not valid",
    (Code.PROOF_FAILED, "other-field"): "the edit would also change {path:join .} of {object} in {root}",
    (Code.PROOF_FAILED, "other-objects"): "the edit would also change which objects of kind {kind} there are in {root}",
    (Code.PROOF, "rendered"): _proof,
    (Code.PROOF, "unfetched-chart"): f"The chart could not be fetched{_NOT_RENDERED}",
    (Code.PROOF, "operator"): f"An operator writes this workload{_NOT_RENDERED}",
}

_SET: Wordings = {
    (Code.STATUS, "written"): _written,
    (Code.STATUS, "already-written"): "it already has these numbers",
    (Code.SOURCE_NOT_FOUND, "container"): _no_container,
    (Code.SOURCE_NOT_FOUND, "not-in-namespace"): "{where} has no {object} in namespace {namespace}",
    (Code.SOURCE_NOT_FOUND, "not-named"): lambda nearest, **_: (
        "{where} has no {object}" + _if(nearest, "; did you mean {nearest[0]}?")
    ),
    (Code.AMBIGUOUS_SOURCE, "several-roots"): lambda more, **_: (
        "{object} is in {named:join}" + _if(more, " and {more} more") + "; choose with --root or --namespace"
    ),
    (Code.SECRET_VALUES, "unread"): "a Secret may set the resources of {object}, and it is not read",
}

WORDINGS: Wordings = {**_EDITING, **_SET}
