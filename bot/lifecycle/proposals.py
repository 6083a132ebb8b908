"""Which workloads share a branch, and what that branch is called."""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bot.lifecycle.facts import LifecycleFacts
from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.actions import Proposal
from bot.model.plan.decision import ContainerDecision, Decision
from bot.model.plan.history import Baseline, Resize, WorkloadResize
from bot.model.quantity import Resource
from bot.model.reasons import Code
from bot.model.units import DAY
from bot.model.workload import WorkloadId
from bot.sizing.decision import after_cure
from bot.sizing.links import linked
from bot.sizing.shared.values import changing_together

BRANCH_PREFIX = "podtailor/"
LARGEST_GROUP = 25  # more workloads than a person can review at once; the rest go in the group's next pull request


def branch_name(workload: WorkloadId) -> str:
    return _branch(workload.name, (workload.cluster, workload.namespace, workload.kind, workload.name))


def group_branch(cluster: str, group: str) -> str:
    return _branch(group, (cluster, group))


def batch_branch(largest: WorkloadId) -> str:
    return _branch(f"{largest.name}-and-more", ("batch", branch_name(largest)))


def with_spares(branch: str) -> Iterator[str]:
    """The branch, and then those that a cure takes where it is in use."""
    return itertools.chain([branch], (f"{branch}-{number}" for number in itertools.count(2)))


def _branch(name: str, key: Sequence[str]) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-") or "group"
    digest = hashlib.sha256("\0".join(key).encode(errors="replace")).hexdigest()
    return f"{BRANCH_PREFIX}{slug}-{digest[:8]}"


def smallest_proposals(facts: LifecycleFacts) -> list[Proposal]:
    """One for each proposed workload, with those that must change in the same commit. A cure carries no cut."""
    firsts: list[Decision] = []
    for together in changing_together(facts.decisions.values()):
        has_cure = any(decision.is_cure for decision in together)
        firsts += [decision.cure_alone or decision for decision in together] if has_cure else together
    return [
        replace(proposal, is_asked=not facts.history.asked.isdisjoint(proposal.workloads))
        for proposal in _proposals(firsts, facts.snapshot)
    ]


def after_cures(cures: Iterable[Proposal], facts: LifecycleFacts) -> list[Proposal]:
    """What is left to propose once these are merged. It is shown, and decided afresh when its turn comes."""
    cured = {workload for proposal in cures if not proposal.rolls_back for workload in proposal.workloads}
    sets = changing_together(facts.decisions.values())
    waiting = (decision for together in sets if any(one.id in cured for one in together) for decision in together)
    return _proposals(filter(None, map(after_cure, waiting)), facts.snapshot)


def _proposals(decisions: Iterable[Decision], snapshots: Mapping[str, Snapshot]) -> list[Proposal]:
    proposals = []
    for together in changing_together(decisions):
        is_cure = any(decision.is_cure for decision in together)
        entries = tuple(replace(_entry(one, snapshots[one.id.cluster]), is_cure=is_cure) for one in together)
        proposals.append(Proposal(branch_name(together[0].id), together, entries))
    return proposals


def group_of(proposal: Proposal) -> tuple[str, str] | None:
    """Its cluster and group. A cure goes alone, so that it does not wait for the review of its group."""
    first = proposal.decisions[0]
    goes_alone = proposal.is_cure or proposal.is_asked
    return (first.id.cluster, first.policy.group) if first.policy.group and not goes_alone else None


def grouped(proposals: Iterable[Proposal]) -> list[Proposal]:
    """A group past `LARGEST_GROUP` gives several proposals on one branch, which the queue opens in turn."""
    found = []
    groups: defaultdict[tuple[str, str], list[Proposal]] = defaultdict(list)
    for proposal in proposals:
        if group := group_of(proposal):
            groups[group].append(proposal)
        else:
            found.append(proposal)
    for (cluster, name), members in groups.items():
        members.sort(key=lambda proposal: -proposal.freed.worth)
        for start in range(0, len(members), LARGEST_GROUP):
            found.append(combined(group_branch(cluster, name), members[start : start + LARGEST_GROUP], name))
    return found


def without_collisions(
    proposals: Sequence[Proposal], collisions: Iterable[frozenset[str]], kind_of_review: Callable[[Proposal], Hashable]
) -> list[Proposal]:
    """Those whose edits would conflict share a pull request, as far as it has room. Keeps the order.

    Cures of one urgency do, as none may wait. The others do only if they are reviewed alike, and else one is queued.
    """

    def kind(proposal: Proposal) -> Hashable:
        return proposal.urgency if proposal.is_cure else kind_of_review(proposal)

    by_branch = {proposal.branch: proposal for proposal in reversed(proposals) if not proposal.rolls_back}
    pairs = [pair for pair in collisions if pair <= by_branch.keys()]
    alike = [pair for pair in pairs if len({kind(by_branch[branch]) for branch in pair}) == 1]
    found = list(proposals)
    for branches in linked(alike):
        first, *others = (one for one in proposals if one.branch in branches and one is by_branch[one.branch])
        members = [first]
        for other in others:
            if sum(len(member.entries) for member in (*members, other)) <= LARGEST_GROUP:
                members.append(other)
        shared = combined(first.branch, members, first.group)
        found = [shared if one is first else one for one in found if not any(one is joined for joined in members[1:])]
    return found


def combined(branch: str, members: Sequence[Proposal], group: str | None) -> Proposal:
    decisions = sorted((part for member in members for part in member.decisions), key=lambda part: part.id)
    entries = sorted((part for member in members for part in member.entries), key=lambda part: part.workload)
    return Proposal(branch, tuple(decisions), tuple(entries), group, is_asked=any(one.is_asked for one in members))


def _entry(decision: Decision, snapshot: Snapshot) -> WorkloadResize:
    window_days = snapshot.window / DAY
    days = max([min(window_days, max(container.evidence.cpu_days, 1)) for container in decision.containers])
    containers = {
        container.name: Resize(container.current, container.after, _baseline(container, days), _capped(container))
        for container in decision.changed
    }
    evictions_a_day = round(len(decision.workload.evictions) / days, 3)
    replicas = round(decision.replicas, 2)
    return WorkloadResize(decision.id, containers, replicas, evictions_a_day, cluster_identity=snapshot.identity)


def _capped(decision: ContainerDecision) -> tuple[Resource, ...]:
    cuts = decision.current.cuts_to(decision.after)
    stepped = {which.resource for which, basis in decision.basis.items() if basis.code == Code.STEP}
    return tuple(sorted(stepped & {which.resource for which in cuts}))


def _baseline(decision: ContainerDecision, days: float) -> Baseline:
    evidence, cpu = decision.evidence, decision.container.usage.cpu
    measured = cpu is not None and evidence.cpu_p95 is not None
    return Baseline(
        image=decision.container.image,
        cpu_total=round(float(np.nanmean(cpu.total)) * 1000, 1) if cpu is not None and measured else None,
        memory_peak=evidence.memory_peak,
        throttled_ratio=None if evidence.throttled_ratio is None else round(evidence.throttled_ratio, 4),
        restarts_a_day=None if evidence.restarts is None else round(evidence.restarts / days, 3),
        oom_kills_a_day=None if evidence.oom_kills is None else round(evidence.oom_kills / days, 3),
        unready_seconds=decision.container.usage.unready_seconds,
        running_image=next((life.image for life in reversed(decision.container.usage.lives) if life.image), None),
    )
