"""The whole lifecycle: follow what was merged, review and merge what is open, then open what the limits allow."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.lifecycle.batches import batched, in_batches, kind_of_review, with_defaults_set_once
from bot.lifecycle.facts import LifecycleFacts
from bot.lifecycle.in_review import EXPIRE_AFTER, close, is_stale, review
from bot.lifecycle.merged import follow_all
from bot.lifecycle.merging.choose import choose_merges, with_merge_promise
from bot.lifecycle.merging.freezes import freeze_hold, may_expire
from bot.lifecycle.past.declines import renewals
from bot.lifecycle.past.waits import free_to_follow, waits_of
from bot.lifecycle.proposals import (
    after_cures,
    grouped,
    smallest_proposals,
    with_spares,
    without_collisions,
)
from bot.lifecycle.queue import admit, in_order, make_room
from bot.lifecycle.rollback import awaiting_rollback, hold_on_rollback, rollback
from bot.model.plan.actions import Action, ActionPlan, Close, DeleteBranch, Open, Proposal, Rebuild, Wait
from bot.model.plan.history import Marker, OwnPullRequest
from bot.model.reasons import Code, Hold, Reason
from bot.model.units import DAY
from bot.model.workload import WorkloadId

Waits = dict[WorkloadId, Wait]


def reconcile(facts: LifecycleFacts) -> ActionPlan:
    notes, facts = follow_all(facts)  # first, so that a regression gets its rollback in the run that finds it
    notes += [note for note in renewals(facts) if all(other.pull.number != note.pull.number for other in notes)]
    proposals = smallest_proposals(facts)
    waits = waits_of(proposals, facts)

    reviews = _reviews(proposals, waits, facts)
    rebuilt = {key for action in reviews.values() if isinstance(action, Rebuild) for key in action.proposal.workloads}
    for action in reviews.values():
        for workload in _cures_leaving(action, proposals):
            waits.pop(workload, None)
    queue = _queue(proposals, rebuilt, waits, facts)

    closing = {number for number, action in reviews.items() if isinstance(action, Close)}
    still_open = [pull for pull in facts.history.in_state("open") if pull.number not in closing]
    stale = [pull for pull in still_open if may_expire(facts) and is_stale(pull, facts)]
    for pull in make_room(queue, still_open, stale, facts):
        reason = Reason(Code.ACTION, "expired", days=EXPIRE_AFTER // DAY)
        reviews[pull.number] = close(pull, "expired", reason, facts.now)
        still_open.remove(pull)

    admitted = admit(queue, still_open, facts)
    for pull in still_open:
        reviewed = reviews.get(pull.number)
        as_it_will_be = pull.with_marker(reviewed.marker) if isinstance(reviewed, Rebuild) else pull
        if cure := next((proposal for proposal in admitted if _displaces(proposal, as_it_will_be, facts)), None):
            reason = Reason(Code.ACTION, "displaced", workload=cure.workloads[0])
            reviews[pull.number] = close(pull, "withdrawn", reason, facts.now)
    queued = tuple(proposal for proposal in queue if not any(proposal is other for other in admitted))
    waits |= {workload: Wait("queued") for proposal in queued for workload in proposal.workloads}
    opens = [Open(proposal, _first_marker(proposal, facts.now)) for proposal in admitted]
    settled = (pull for pull in still_open if pull.number not in reviews and not facts.history.leaving(pull))
    merging = choose_merges(settled, facts)
    upkeep: list[Action] = [*merging.notes, *reviews.values(), *_abandoned_branches(admitted, facts)]
    actions = [with_merge_promise(action, facts) for action in (*notes, *merging.merges, *upkeep, *opens)]
    later = free_to_follow(after_cures([proposal for proposal in queue if proposal.is_cure], facts), facts)
    return ActionPlan(
        tuple(actions), queued, waits, tuple(in_batches(later, facts)), merging.stops, tuple(merging.to_inspect)
    )


def _cures_leaving(action: Action, proposals: Sequence[Proposal]) -> set[WorkloadId]:
    """The workloads that a batch is rebuilt without, because they need a cure. That opens in this same run."""
    if not isinstance(action, Rebuild):
        return set()
    cured = {workload for proposal in proposals if proposal.is_cure for workload in proposal.workloads}
    return cured & {*action.pull.marker.workloads} - {*action.marker.workloads}


def _displaces(proposal: Proposal, pull: OwnPullRequest, facts: LifecycleFacts) -> bool:
    """A cure never waits for a cut. So of two that cannot both be merged, the cut goes."""
    if not proposal.is_cure or facts.history.is_taken_over(pull) or pull.marker.rolls_back:
        return False
    if not set(proposal.workloads).isdisjoint(pull.marker.workloads):
        return True
    decisions = [facts.decisions.get(workload) for workload in pull.marker.workloads]
    is_routine = all(decision and not decision.cures for decision in decisions)
    return is_routine and facts.collide(proposal.branch, pull.branch)


def _reviews(proposals: Sequence[Proposal], waits: Waits, facts: LifecycleFacts) -> dict[int, Action]:
    """By pull request number."""
    reviews = {}
    for pull in facts.history.in_state("open"):
        waiting_elsewhere = {workload for workload, wait in waits.items() if wait.hold or wait.number != pull.number}
        usable = [proposal for proposal in proposals if waiting_elsewhere.isdisjoint(proposal.workloads)]
        action = review(pull, usable, facts)
        is_only_a_refresh = isinstance(action, Rebuild) and action.unless_approved and not action.proposal.is_cure
        if action and not (is_only_a_refresh and freeze_hold(facts)):
            reviews[pull.number] = action
    return reviews


def _queue(
    proposals: Sequence[Proposal], rebuilt: set[WorkloadId], waits: Waits, facts: LifecycleFacts
) -> list[Proposal]:
    """The proposals that could open now. Adds to `waits` each workload that something else holds."""
    rollbacks = list(_rollbacks(waits, facts))
    taken = rebuilt | {workload for proposal in rollbacks for workload in proposal.workloads}
    free, frozen = [], freeze_hold(facts)
    for proposal in proposals:
        waiting = [workload for workload in proposal.workloads if workload in waits]
        if waiting:  # those that share a value with it must wait too
            for workload in proposal.workloads:
                waits.setdefault(workload, waits[waiting[0]])
        elif not taken.isdisjoint(proposal.workloads):
            continue
        elif frozen and not proposal.is_cure:
            waits |= dict.fromkeys(proposal.workloads, Wait("held", frozen))
        else:
            free.append(proposal)
    joined = batched([*rollbacks, *with_defaults_set_once(grouped(free), facts)], facts)
    candidates = [_on_free_branch(proposal, facts) for proposal in in_order(joined)]
    queue = []
    for proposal in without_collisions(candidates, facts.collisions, lambda one: kind_of_review(one, facts)):
        if hold := facts.unprovable.get(proposal.branch) or _hold_on_branch(proposal.branch, facts):
            waits |= dict.fromkeys(
                proposal.workloads, Wait("rollback-blocked" if proposal.rolls_back else "blocked", hold)
            )
        else:
            queue.append(proposal)
    return queue


def _rollbacks(waits: Waits, facts: LifecycleFacts) -> Iterator[Proposal]:
    """Only another rollback makes one wait."""
    open_now = facts.history.in_state("open")
    busy = {workload for pull in open_now if pull.marker.rolls_back for workload in pull.marker.workloads}
    for pull, entry in awaiting_rollback(facts.history):
        workload = entry.workload
        if workload in busy or workload not in facts.decisions or facts.is_paused(workload):
            continue
        proposal = rollback(pull, entry, facts)
        if proposal and busy.isdisjoint(proposal.workloads):
            busy.update(proposal.workloads)
            yield proposal
        elif hold := hold_on_rollback(entry, facts):
            waits[workload] = Wait("rollback-blocked", hold)


def _on_free_branch(proposal: Proposal, facts: LifecycleFacts) -> Proposal:
    if not proposal.is_cure:
        return proposal
    history = facts.history
    in_use = {pull.branch for pull in (*history.own, *history.unreadable) if pull.state == "open"}
    free = (name for name in with_spares(proposal.branch) if name not in in_use and not _hold_on_branch(name, facts))
    return replace(proposal, branch=next(free))


def _hold_on_branch(name: str, facts: LifecycleFacts) -> Hold | None:
    history = facts.history
    if any(pull.branch == name and pull.state == "open" for pull in history.foreign):
        return Hold(Code.BRANCH_IN_USE, "foreign", branch=name)
    branch = history.branches.get(name)
    if branch is None or branch.commit:
        return None
    # A person's commits may go only once they are merged. While their pull request is open, the queue waits for it.
    pulls = [pull for pull in history.own if pull.branch == name]
    if any(pull.state == "open" or (pull.state == "merged" and pull.head == branch.head) for pull in pulls):
        return None
    return Hold(Code.BRANCH_IN_USE, "commits", branch=name)


def _abandoned_branches(admitted: Sequence[Proposal], facts: LifecycleFacts) -> Iterator[DeleteBranch]:
    """The bot's own branches that a crash left without an open pull request."""
    history = facts.history
    pulls = [*history.own, *history.unreadable, *history.foreign]
    in_use = {pull.branch for pull in pulls if pull.state == "open"} | {proposal.branch for proposal in admitted}
    closed_by_bot = {pull.number for pull in history.in_state("closed") if pull.marker.closing}
    left_by_people = {(pull.branch, pull.head) for pull in pulls if pull.number not in closed_by_bot}
    for name, branch in sorted(history.branches.items()):
        if name in in_use or not branch.commit or (name, branch.head) in left_by_people:
            continue
        if branch.workloads and not any(map(facts.is_unseen, branch.workloads)):
            yield DeleteBranch(name, branch.workloads)


def _first_marker(proposal: Proposal, now: int) -> Marker:
    rolls_back = proposal.rolls_back.number if proposal.rolls_back else None
    return Marker(proposal.entries, now, now, now, rolls_back=rolls_back, group=proposal.group)
