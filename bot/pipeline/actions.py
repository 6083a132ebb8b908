"""Reconcile the decisions with the pull requests, and read or prove whatever that turns out to need."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from bot.forge.codeowners import CodeOwners
from bot.forge.merging import read_readiness
from bot.gitops.repository import ProvableEdit, Repository, outcome_of
from bot.lifecycle.facts import LifecycleFacts
from bot.lifecycle.overrule import left_open
from bot.lifecycle.reconcile import reconcile
from bot.model.plan.actions import ActionPlan, Open, Rebuild
from bot.model.plan.conflicts import would_conflict
from bot.model.plan.decision import Decision
from bot.model.plan.location import Change, Resizes
from bot.model.reasons import Hold
from bot.model.workload import WorkloadId
from bot.pipeline.inputs import Inputs
from bot.pipeline.proofs import Proofs
from bot.workspace import Workspace


def lifecycle_facts(inputs: Inputs, repository: Repository, decisions: Mapping[WorkloadId, Decision]) -> LifecycleFacts:
    workspace, reading, located = inputs.workspace, inputs.reading, inputs.located
    declared = None
    if not workspace.is_behind:
        with_history = sorted(decisions.keys() & workspace.history.latest.keys())
        declared = repository.numbers(located, with_history)
    settings = workspace.config.pull_requests
    owners = CodeOwners(workspace.checkout.tree)
    return LifecycleFacts(
        reading.now,
        settings.max_open,
        settings.max_per_run,
        reading.snapshots,
        decisions,
        workspace.history,
        declared,
        code_owners={key: owners.of(one.location.files) for key, one in decisions.items() if one.location},
        freezes=settings.freezes,
        merge_window=settings.window,
        has_failed_source=bool(inputs.failures),
    )


def planned_actions(
    lifecycle: LifecycleFacts, workspace: Workspace, proofs: Proofs | None
) -> tuple[LifecycleFacts, ActionPlan, dict[str, Change]]:
    """`reconcile` is pure, so it runs again whenever an approval, a check, a failed proof or a collision is learnt."""
    asked: set[int] = set()
    while True:
        action_plan = reconcile(lifecycle)
        pushing = [action for action in action_plan.actions if isinstance(action, Open | Rebuild)]
        optional = [action.pull for action in pushing if isinstance(action, Rebuild) and action.unless_approved]
        unasked = [pull for pull in optional if pull.number not in asked]
        if workspace.connection and unasked:
            for pull in unasked:
                asked.add(pull.number)
                reviewed = replace(pull, approved=workspace.connection.forge.is_approved(pull.number))
                lifecycle = replace(lifecycle, history=lifecycle.history.with_pull(reviewed))
            continue
        if workspace.connection and action_plan.to_inspect:
            connection, history = workspace.connection, lifecycle.history
            read = {pull.number: read_readiness(connection, pull, history) for pull in action_plan.to_inspect}
            lifecycle = replace(lifecycle, readiness={**lifecycle.readiness, **read})
            continue
        if proofs is None:
            return lifecycle, action_plan, {}
        wanted = {action.proposal.branch: action.proposal.resizes for action in pushing}
        changes = dict(zip(wanted, proofs.of(wanted.values()), strict=True)) if proofs.afresh != "nothing" else {}
        outcomes = list(map(outcome_of, changes.values())) or proofs.joined(wanted.values())
        results = dict(zip(wanted, outcomes, strict=True))
        holds = {branch: result for branch, result in results.items() if isinstance(result, Hold)}
        if holds:
            proofs.doubt_parts_of(wanted[branch] for branch in holds)
            lifecycle = replace(lifecycle, unprovable={**lifecycle.unprovable, **holds})
            continue
        pushes = {branch: change for branch, change in changes.items() if isinstance(change, Change)}
        files = {branch: set(result.files) for branch, result in results.items() if isinstance(result, ProvableEdit)}
        collisions = _collisions(lifecycle, action_plan, wanted, files, proofs)
        if collisions <= lifecycle.collisions:
            return lifecycle, action_plan, pushes
        lifecycle = replace(lifecycle, collisions=lifecycle.collisions | collisions)


def _collisions(
    lifecycle: LifecycleFacts,
    action_plan: ActionPlan,
    pushes: Mapping[str, Resizes],
    files: Mapping[str, set[str]],
    proofs: Proofs,
) -> set[frozenset[str]]:
    """Of what is about to be pushed, with each other and with what stays open."""
    branches = lifecycle.history.branches
    staying = [pull.branch for pull in left_open(lifecycle, action_plan) if pull.branch in branches]
    found = set()
    for one, other in itertools.combinations(pushes, 2):
        if (shared := files[one] & files[other]) and proofs.collide(pushes[one], pushes[other], shared):
            found.add(frozenset((one, other)))
    for branch, other in itertools.product(pushes, staying):
        merged = branches[other].merged or ()
        if other != branch and any(file.path in files[branch] for file in merged):
            (change,) = proofs.of([pushes[branch]])
            if isinstance(change, Change) and would_conflict(change, replace(change, files=merged)):
                found.add(frozenset((branch, other)))
    return found
