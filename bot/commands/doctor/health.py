"""Try each `health` query once, on one workload that has it."""

import contextlib
from collections.abc import Iterator

from bot.config.options import Options
from bot.config.sections import ClusterConfig
from bot.model.errors import SourceError
from bot.model.plan.findings import Diagnosis
from bot.model.plan.policy import HealthCheck
from bot.model.reasons import Code, Reason
from bot.observe.cluster.api.client import KubeClient
from bot.observe.metrics.store.prometheus import Prometheus
from bot.observe.metrics.team.promql import for_workload
from bot.observe.metrics.team.read import values_now
from bot.pipeline.inputs import Inputs
from bot.sizing.facts import WorkloadFacts


def check_health_queries(
    inputs: Inputs, options: Options, name: str | None, cluster: ClusterConfig
) -> Iterator[Diagnosis]:
    """`name` is None for the one cluster of a config that names none."""
    examples: dict[HealthCheck, WorkloadFacts] = {}
    for facts in sorted(inputs.facts, key=lambda facts: not facts.workload.pods):  # one that runs has values
        for check in facts.policy.health if name in (None, facts.snapshot.cluster) else ():
            examples.setdefault(check, facts)
    if examples and cluster.prometheus.url:
        store = Prometheus(cluster.prometheus, lambda: KubeClient(options.kubeconfig, cluster.context))
        with contextlib.closing(store):
            yield from (_tried(store, check, facts) for check, facts in examples.items())


def _tried(store: Prometheus, check: HealthCheck, facts: WorkloadFacts) -> Diagnosis:
    name, workload = check.name, facts.workload.id
    try:
        values = values_now(store, for_workload(check.query, workload, facts.snapshot.selector), facts.now)
    except SourceError as error:
        failed = Reason(Code.CHECKUP, "health-failed", name=name, workload=workload, error=str(error))
        return Diagnosis("fail", "health", failed)
    if not values:
        return Diagnosis("warn", "health", Reason(Code.CHECKUP, "health-empty", name=name, workload=workload))
    if len(values) > 1:
        several = Reason(Code.CHECKUP, "health-several", name=name, workload=workload, series=len(values))
        return Diagnosis("warn", "health", several)
    return Diagnosis(
        "ok", "health", Reason(Code.CHECKUP, "health-value", name=name, workload=workload, value=values[0])
    )
