"""`check` follows a change that points a live delivery at other paths, though the cluster still has the old ones."""

import pytest

from bot.commands.check.compare import compare
from bot.config.options import Options
from bot.model.cluster.delivery import Delivery, DeliverySource
from bot.model.progress import no_progress
from bot.observe.snapshot_file import dump_snapshot
from tests.builders import container, snapshot, usage, workload
from tests.gitops.trees import DEFAULTS, LIVE, ORIGIN, application, chart, deployment, flux_kustomization
from tests.lab import commit_files, git

BY_ARGO = {"annotations": {"argocd.argoproj.io/tracking-id": "api:apps/Deployment:shop/api"}}
BY_FLUX = {"labels": {"kustomize.toolkit.fluxcd.io/name": "api"}}
FILES = {
    "large/api.yaml": deployment(namespace="shop"),
    "small/api.yaml": deployment(namespace="shop").replace("1Gi", "64Mi"),
    **chart("app"),
    "app/large.yaml": DEFAULTS,
    "app/small.yaml": DEFAULTS.replace("1Gi", "64Mi"),
}
LAYOUTS = {
    "argo": (lambda to: application("api", to), "Application", {"path": "large"}, BY_ARGO),
    "flux": (lambda to: flux_kustomization(f"./{to}", "api"), "Kustomization", {"path": "./large"}, BY_FLUX),
    "values": (
        lambda to: application("api", "app", helm={"valueFiles": [f"{to}.yaml"]}),
        "Application",
        {"path": "app", "value_files": ("large.yaml",), "tools": ("helm",)},
        BY_ARGO,
    ),
}


@pytest.fixture(params=LAYOUTS)
def point_at(request, repo, tmp_path):
    written, kind, source, tracking = LAYOUTS[request.param]
    commit_files(repo.folder, FILES | {"gitops/api.yaml": written("large")})
    git(repo.folder, "remote", "add", "origin", ORIGIN)
    live = Delivery(kind, "gitops", "api", (DeliverySource(ORIGIN, **source),), "shop")
    api = workload(container(LIVE, usage(memory="300Mi")), **tracking)
    (stored := tmp_path / "snapshot").write_bytes(dump_snapshot(snapshot(api, deliveries=(live,))))

    def check(path):
        repo.write({"gitops/api.yaml": written(path)})
        return compare(Options(repo=repo.folder, snapshots=(stored,), offline=True), "main", no_progress)

    return check


def test_the_numbers_at_the_new_path_are_judged(point_at):
    result = point_at("small")
    assert [finding.code for resize in result.resizes for finding in resize.findings] == ["under-peak"]
    assert not result.failures


@pytest.mark.parametrize("point_at", ["values"], indirect=True)
def test_a_values_file_that_does_not_exist_fails(point_at):
    (failure,) = point_at("missing").failures
    assert failure.startswith("app/missing.yaml cannot be read")
