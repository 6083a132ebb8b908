"""`doctor`: try each thing that a run needs. One failure hides no other that can still be tried."""

import contextlib
import time
from dataclasses import replace
from typing import cast

from bot.commands.doctor.cluster import check_rights, suggest_prometheus
from bot.commands.doctor.coverage import check_coverage
from bot.commands.doctor.forge import check_token, check_workflow
from bot.commands.doctor.health import check_health_queries
from bot.commands.doctor.metrics import check_metrics
from bot.commands.doctor.tools import check_tools
from bot.config.load import load_config
from bot.config.options import Options
from bot.config.sections import ClusterConfig, Config
from bot.model.errors import PodtailorError
from bot.model.plan.findings import Diagnosis
from bot.model.progress import Progress
from bot.model.reasons import QUOTED, Code, Reason
from bot.observe.cluster.api.client import KubeClient
from bot.observe.metrics.store.prometheus import Prometheus
from bot.observe.shards import checked_scope
from bot.observe.sources import chosen_clusters
from bot.pipeline.inputs import read_fleet
from bot.present.reasons import distinct
from bot.workspace import Workspace, working_tree


def doctor(options: Options, progress: Progress) -> list[Diagnosis]:
    config = load_config(options.repo, options.config)
    options = replace(options, namespaces=checked_scope(options.namespaces))
    findings = list(check_tools(options.repo))
    clusters = {} if options.snapshots else dict(chosen_clusters(options, config))
    usable, has_failed = {}, False
    for name, cluster in clusters.items():
        client, of_cluster = _check_cluster(options, cluster)
        answers, of_prometheus = _check_prometheus(options, cluster, client)
        found = [*of_cluster, *of_prometheus]
        findings += [replace(diagnosis, cluster=name) for diagnosis in found] if len(clusters) > 1 else found
        has_failed |= any(diagnosis.status == "fail" for diagnosis in found)
        if client:  # what failed is not waited for a second time
            prometheus = cluster.prometheus if answers else cluster.prometheus.model_copy(update={"url": None})
            usable[name] = cluster.model_copy(update={"prometheus": prometheus})
    if usable or options.snapshots:
        findings += _check_fleet(options, config, usable, progress, is_quiet=has_failed)
    return [*findings, *check_token(options, config), *check_workflow(options.repo)]


def _check_cluster(options: Options, cluster: ClusterConfig) -> tuple[KubeClient | None, list[Diagnosis]]:
    """With a client, if the cluster answers."""
    try:
        client = KubeClient(options.kubeconfig, cluster.context)
        return client, list(check_rights(client, options.namespaces))
    except PodtailorError as error:
        return None, [Diagnosis("fail", "cluster", Reason(Code.CHECKUP, QUOTED, text=str(error)))]


def _check_prometheus(
    options: Options, cluster: ClusterConfig, client: KubeClient | None
) -> tuple[bool, list[Diagnosis]]:
    """With whether it answers."""
    if not cluster.prometheus.url:
        return False, [suggest_prometheus(client)]
    if client is None and cluster.prometheus.url.startswith("service://"):
        return False, []
    found: list[Diagnosis] = []  # what was found before an error is kept
    try:
        with contextlib.closing(Prometheus(cluster.prometheus, lambda: cast(KubeClient, client))) as store:
            now = options.at or int(time.time())
            found.extend(check_metrics(store, cluster.prometheus.selector, options.namespaces, now))
    except PodtailorError as error:
        return False, [*found, Diagnosis("fail", "Prometheus", Reason(Code.CHECKUP, QUOTED, text=str(error)))]
    return True, found


def _check_fleet(
    options: Options, config: Config, clusters: dict[str | None, ClusterConfig], progress: Progress, is_quiet: bool
) -> list[Diagnosis]:
    if not options.snapshots:
        urls = [each.prometheus.url for each in clusters.values()]
        named = {name: each for name, each in clusters.items() if name}
        config = config.model_copy(update={"clusters": named})
        options = replace(options, prometheus=None if named else urls[0])
    try:
        workspace = Workspace(working_tree(options), config)
        with workspace.repository(options, progress) as repository:
            inputs = read_fleet(workspace, repository, options, progress, trace=False)
        # After a failure above, these would only repeat it.
        failures = [] if is_quiet else [Diagnosis("fail", "reading", failure) for failure in distinct(inputs.failures)]
        queries = [found for each in clusters.items() for found in check_health_queries(inputs, options, *each)]
        return [*failures, *check_coverage(inputs), *queries]
    except PodtailorError as error:
        return [Diagnosis("fail", "reading", Reason(Code.CHECKUP, QUOTED, text=str(error)))]
