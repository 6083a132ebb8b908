"""What `init` leaves for a person to do."""

from bot.model.reasons import Code
from bot.present.reasons.wording import Wordings

WORDINGS: Wordings = {
    (Code.NOTE, "set-prometheus"): "Set Prometheus' URL in {config}. `podtailor doctor` looks for one in the cluster.",
    (Code.NOTE, "secret-in-url"): (
        "Prometheus' URL may hold a secret, so it was left out. Set it, and PROMETHEUS_TOKEN, in the workflow."
    ),
    (Code.NOTE, "local-prometheus"): (
        "A runner cannot reach Prometheus on this machine. Give it service://NAMESPACE/NAME:PORT or its address."
    ),
    (Code.NOTE, "name-the-action"): (
        "Replace {placeholder} in {workflow} with OWNER/NAME@COMMIT of your copy of podtailor on GitHub."
    ),
    (Code.NOTE, "action-must-be-readable"): "The workflow runs {action}, which GitHub must be able to read.",
    (Code.NOTE, "add-kubeconfig"): (
        "Give the workflow a login that lasts: OIDC, or a token Secret's kubeconfig in the repository secret "
        "PODTAILOR_KUBECONFIG. A token from `kubectl create token` expires. podtailor's docs/setup.md has each way."
    ),
    (Code.NOTE, "context-pinned"): "The workflow's kubeconfig needs the context {context}, which {config} names.",
    (Code.NOTE, "choose-roots"): "Set `roots` in {config} to what feeds this cluster, such as {folders:join  or }.",
    (Code.NOTE, "allow-pull-requests"): (
        'Turn on "Allow GitHub Actions to create and approve pull requests" under Settings > Actions > General.'
    ),
}
