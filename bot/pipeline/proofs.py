"""Edit and prove the decisions, each once, and take an earlier run's word where that is enough."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from bot.gitops.locate.located import Located
from bot.gitops.repository import ProvableEdit, Repository, outcome_of
from bot.model.cluster.snapshot import Snapshot
from bot.model.plan.conflicts import would_conflict
from bot.model.plan.decision import Decision, Urgency, resizes_of
from bot.model.plan.location import Change, Resizes
from bot.model.reasons import Hold
from bot.model.workload import WorkloadId
from bot.pipeline.ties import Ties
from bot.sizing.decide import decide
from bot.sizing.decision import held
from bot.sizing.facts import WorkloadFacts
from bot.sizing.shared.values import changing_together
from bot.sizing.unprovable import unprovable_fields

Afresh = Literal["changes", "pushes", "nothing"]
"""What the plan holds, proved in this run. For the rest it takes an earlier run's word that an edit would pass."""


class Proofs:
    """Edits and proves each set of numbers once, however often it is asked for."""

    def __init__(self, repository: Repository, located: Located, afresh: Afresh) -> None:
        self._repository, self.located, self.afresh = repository, located, afresh
        self._results: dict[frozenset[object], Change | Hold] = {}
        self.passed: dict[WorkloadId, tuple[Resizes, ProvableEdit]] = {}  # with all that change together with it

    def of(self, wanted: Iterable[Resizes]) -> list[Change | Hold]:
        keys = [(frozenset[object](resizes.items()), resizes) for resizes in wanted]
        if new := {key: resizes for key, resizes in keys if key not in self._results}:
            self._results.update(zip(new, self._repository.edit(self.located, list(new.values())), strict=True))
        return [self._results[key] for key, _ in keys]

    def outcomes(self, wanted: Iterable[Resizes]) -> list[ProvableEdit | Hold]:
        """Only those that no earlier run has tried are proved."""
        items = list(wanted)
        known = [None if self.afresh == "changes" else self._repository.recall(self.located, item) for item in items]
        fresh = iter(self.of(item for item, outcome in zip(items, known, strict=True) if outcome is None))
        return [outcome_of(next(fresh)) if outcome is None else outcome for outcome in known]

    def joined(self, wanted: Collection[Resizes]) -> list[ProvableEdit | Hold]:
        """For pull requests, which are mostly made of edits that have passed."""
        known = list(map(self._made_of_passed_edits, wanted))
        others = iter(self.outcomes(item for item, outcome in zip(wanted, known, strict=True) if outcome is None))
        return [next(others) if outcome is None else outcome for outcome in known]

    def _made_of_passed_edits(self, wanted: Resizes) -> ProvableEdit | None:
        """In separate files they cannot clash."""
        parts = self._parts_of(wanted)
        if {key: block for resizes, _ in parts for key, block in resizes.items()} != wanted:
            return None
        files = [file for _, edit in parts for file in edit.files]
        if len(files) == len(set(files)):
            return ProvableEdit(tuple(sorted(files)))
        return self._repository.recall_joined(self.located, wanted)

    def _parts_of(self, wanted: Resizes) -> Collection[tuple[Resizes, ProvableEdit]]:
        return {id(part): part for key in wanted if (part := self.passed.get(key.workload))}.values()

    def doubt_parts_of(self, failed: Iterable[Resizes]) -> None:
        """A part may have passed with other numbers. Proved again, it is held alone from the next run on."""
        self.of(resizes for wanted in failed for resizes, _ in self._parts_of(wanted))

    def collide(self, one: Resizes, other: Resizes, shared_files: Collection[str]) -> bool:
        def compare() -> bool:
            first, second = self.of([one, other])
            return isinstance(first, Hold) or isinstance(second, Hold) or would_conflict(first, second)

        if self.afresh != "nothing":
            return compare()
        return self._repository.recall_collision(self.located, [one, other], shared_files, compare)


def with_proofs(
    facts: list[WorkloadFacts], decisions: dict[WorkloadId, Decision], proofs: Proofs, snapshots: Mapping[str, Snapshot]
) -> tuple[list[WorkloadFacts], dict[WorkloadId, Decision]]:
    """A field whose edit cannot be proved stays as it is, and all that is tied to its workload is decided again."""
    outcomes = _prove_each(decisions, proofs)
    while pinned := _with_unprovable_fields(facts, decisions, outcomes, proofs):
        tied = Ties(proofs.located, list(snapshots.values())).tied_to(set(pinned))
        facts = [pinned.get(one.workload.id, one) for one in facts]
        again = decide([one for one in facts if one.workload.id in tied])
        decisions = decisions | {decision.id: decision for decision in again}
        outcomes = _prove_each(decisions, proofs)
    return facts, decisions | {
        workload: _with_edit(decisions[workload], outcome, snapshots[workload.cluster])
        for workloads, outcome in outcomes.items()
        for workload in workloads
    }


def _wanted(decisions: Iterable[Decision], located: Located) -> dict[tuple[WorkloadId, ...], Resizes]:
    sets = changing_together(decision for decision in decisions if decision.id in located.traced)
    return {tuple(decision.id for decision in together): resizes_of(together) for together in sets}


def _prove_each(
    decisions: Mapping[WorkloadId, Decision], proofs: Proofs
) -> dict[tuple[WorkloadId, ...], ProvableEdit | Hold]:
    wanted = _wanted(decisions.values(), proofs.located)
    outcomes = dict(zip(wanted, proofs.outcomes(wanted.values()), strict=True))
    for workloads, outcome in outcomes.items():
        if isinstance(outcome, ProvableEdit):
            proofs.passed |= dict.fromkeys(workloads, (wanted[workloads], outcome))
    return outcomes


def _with_unprovable_fields(
    fleet: Sequence[WorkloadFacts],
    decisions: Mapping[WorkloadId, Decision],
    outcomes: Mapping[tuple[WorkloadId, ...], ProvableEdit | Hold],
    proofs: Proofs,
) -> dict[WorkloadId, WorkloadFacts]:
    """The new facts of the workloads in which a failed edit has shown more fields that must stay."""
    failed = [workloads for workloads, outcome in outcomes.items() if isinstance(outcome, Hold)]
    found = unprovable_fields(
        [[decisions[workload] for workload in workloads] for workloads in failed], proofs.outcomes
    )
    by_workload, pinned = {facts.workload.id: facts for facts in fleet}, dict[WorkloadId, WorkloadFacts]()
    for (container, field), hold in found.items():
        facts = pinned.get(container.workload) or by_workload.get(container.workload)
        if facts and (container.name, field) not in facts.unprovable:
            pinned[container.workload] = replace(facts, unprovable={**facts.unprovable, (container.name, field): hold})
    return pinned


def proved_changes(decisions: Mapping[WorkloadId, Decision], proofs: Proofs) -> dict[tuple[WorkloadId, ...], Change]:
    """A rollback is left out: it is made only as a pull request."""
    wanted = _wanted((one for one in decisions.values() if one.urgency != Urgency.ROLLBACK), proofs.located)
    results = zip(wanted, proofs.of(wanted.values()), strict=True)
    return {workloads: change for workloads, change in results if isinstance(change, Change)}


def _with_edit(decision: Decision, change: ProvableEdit | Hold, snapshot: Snapshot) -> Decision:
    """An edit may go to another file than the one that holds today's numbers, such as a new patch."""
    if isinstance(change, Hold):
        return held(decision, change, snapshot)
    return replace(decision, location=decision.location and replace(decision.location, files=change.files))
