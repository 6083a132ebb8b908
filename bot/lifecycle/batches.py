"""`group: auto`: once there are more proposals than may be open, the long tail shares pull requests."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from bot.lifecycle.facts import LifecycleFacts
from bot.lifecycle.proposals import batch_branch, combined, with_spares
from bot.model.plan.actions import Proposal
from bot.model.plan.decision import TRIVIAL
from bot.model.plan.location import can_set_once
from bot.model.workload import WorkloadId

# A batch holds up to 12 workloads, or 20 whose cuts are trivial. A tail is split evenly, so most hold about ten.
BATCH_EFFORT, ROW, TRIVIAL_ROW = 60, 5, 3
LARGE_SHARE = 0.1  # of all that the queue saves: such a change is worth a review of its own


def batched(proposals: Sequence[Proposal], facts: LifecycleFacts) -> list[Proposal]:
    open_now = [pull for pull in facts.history.in_state("open") if not facts.is_orphan(pull)]
    if len(open_now) + len(proposals) <= facts.max_open:
        return list(proposals)
    large = max(LARGE_SHARE * sum(max(proposal.freed.worth, 0) for proposal in proposals), TRIVIAL)
    alone = [proposal for proposal in proposals if not _may_join(proposal) or abs(proposal.freed.worth) > large]
    return [*alone, *in_batches([one for one in proposals if not any(one is other for other in alone)], facts)]


def with_defaults_set_once(proposals: Sequence[Proposal], facts: LifecycleFacts) -> list[Proposal]:
    """Those that one edit of a chart's default can serve share a pull request, however much room there is."""
    alike: dict[tuple[frozenset[WorkloadId], Hashable], list[Proposal]] = defaultdict(list)
    for proposal in filter(_may_join, proposals):
        first = proposal.decisions[0]
        if first.has_common_numbers and first.location:
            alike[first.location.on_same_defaults, kind_of_review(proposal, facts)].append(proposal)
    groups = [group for (readers, _), group in alike.items() if can_set_once(len(group), len(readers))]
    joined = {proposal.branch for group in groups for proposal in group}
    once = (replace(combined(_free_branch(group, facts), group, None), sets_default=True) for group in groups)
    return [*(proposal for proposal in proposals if proposal.branch not in joined), *once]


def _free_branch(members: Sequence[Proposal], facts: LifecycleFacts) -> str:
    in_use = {pull.branch for pull in facts.history.in_state("open")}
    return next(name for name in with_spares(batch_branch(members[0].workloads[0])) if name not in in_use)


def in_batches(proposals: Sequence[Proposal], facts: LifecycleFacts) -> Iterator[Proposal]:
    alike: dict[Hashable, list[Proposal]] = defaultdict(list)
    for proposal in sorted(proposals, key=lambda proposal: (-proposal.freed.worth, proposal.workloads)):
        alike[kind_of_review(proposal, facts) if _may_join(proposal) else proposal.branch].append(proposal)
    for members in (part for tail in alike.values() for part in _evenly(tail)):
        branch = _free_branch(members, facts)
        if len(members) == 1:
            yield replace(members[0], waits_for_company=_is_trivial(members[0]))
        elif branch in facts.unprovable:  # each is proved alone, and only together they failed
            yield from members
        else:
            yield combined(branch, members, None)


def _may_join(proposal: Proposal) -> bool:
    goes_alone = proposal.is_cure or proposal.group or proposal.is_asked or proposal.sets_default
    return not goes_alone and all(decision.policy.batches for decision in proposal.decisions)


def kind_of_review(proposal: Proposal, facts: LifecycleFacts) -> Hashable:
    """Equal for proposals that the same people would treat in the same way. None may hold up the others."""
    decisions = proposal.decisions
    policies = [decision.policy for decision in decisions]
    reviewers = (
        facts.code_owners.get(decision.id, ()) if decision.policy.reviewers is None else decision.policy.reviewers
        for decision in decisions
    )
    return (
        frozenset(workload.cluster for workload in proposal.workloads),
        frozenset(name.removeprefix("@").lower() for names in reviewers for name in names),
        frozenset(rule for policy in policies for rule in policy.max_open),
        any(decision.disruptive for decision in decisions),
        proposal.is_draft,
        all(decision.policy.merge == "low-risk" and decision.risk == "low" for decision in decisions),
    )


def _evenly(tail: Sequence[Proposal]) -> Iterator[list[Proposal]]:
    """In order. Workloads that share a value stay together, so a batch may be a little larger."""
    efforts = list(map(_effort, tail))
    left, start = sum(efforts), 0
    for stop in range(1, len(tail) + 1):
        effort, batches = sum(efforts[start:stop]), -(-left // BATCH_EFFORT)
        if effort >= left / batches:
            yield list(tail[start:stop])
            start, left = stop, left - effort


def _effort(proposal: Proposal) -> int:
    return len(proposal.workloads) * (TRIVIAL_ROW if _is_trivial(proposal) else ROW)


def _is_trivial(proposal: Proposal) -> bool:
    """A raise is for safety, whatever it costs."""
    raises = any(resize.raises for entry in proposal.entries for resize in entry.containers.values())
    return not raises and proposal.freed.worth < TRIVIAL
