"""Plan on the commit where the branch left its base, and judge each `resources` that the working tree changes."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bot.config.options import Options
from bot.git import Git
from bot.gitops.locate.located import Located
from bot.gitops.locate.match import readable_blocks
from bot.gitops.reached import as_repointed, reached_by_change
from bot.gitops.render.roots import BlockId
from bot.gitops.repository import Repository
from bot.gitops.tree import MAX_FILE_BYTES
from bot.model.cluster.snapshot import Snapshot
from bot.model.errors import InputError
from bot.model.plan.findings import CheckedResize
from bot.model.plan.location import Declared, Resizes
from bot.model.progress import Progress
from bot.model.reasons import Code, Hold, Reason
from bot.model.resources import Resources
from bot.model.workload import ContainerId, WorkloadId
from bot.pipeline import Needs, build_plan
from bot.present.reasons import distinct_sentences
from bot.present.terminal.check import Comparison, Places
from bot.sizing.judge import judge
from bot.workspace import on_checkout, working_tree

_FETCH_ALL = "Set `fetch-depth: 0` on actions/checkout, or run `git fetch --unshallow`."
_BROKEN = (Code.BAD_QUANTITY, Code.RENDER_FAILED, Code.UNREADABLE_FILE)
_REMOVED = (Code.SOURCE_NOT_FOUND, Code.GIT_DIFFERS)  # the change deletes the workload, or one of its containers
_SIZING = re.compile(r"""\b(?:cpu|memory)["']?\s*:\s*["']?[\d.]\w*""")

Declarations = Mapping[ContainerId, Declared]


class _Sides:
    """The tree before the change and after it, with the same workloads matched in both."""

    base: Located
    head: Located

    def __init__(self, old: Repository, new: Repository) -> None:
        self._old, self._new = old, new

    def changed(self, snapshots: Sequence[Snapshot]) -> set[WorkloadId]:
        """Only those whose numbers change need a trace and a decision."""
        unmatched, at_head = self._old.match(snapshots, ()), self._new.match(snapshots, ())
        if repointed := as_repointed(unmatched, at_head, snapshots):
            at_head = self._new.match(repointed, ())
        reached = reached_by_change(unmatched, at_head, snapshots)
        if reached == set():  # one match must still show that this is the clusters' repository
            fewest = sorted(filter(None, unmatched.passed_over.values()), key=len)[:1]
            reached = {min(workloads) for workloads in fewest} or None
        self._match(snapshots, repointed or snapshots, reached)
        return _changed(self._old.numbers(self.base), self._new.numbers(self.head))

    def _match(
        self, before: Sequence[Snapshot], after: Sequence[Snapshot], asked: Collection[WorkloadId] | None
    ) -> None:
        self.base = self._old.match(before, asked)
        self.head = self._new.match(after, self.base.locations, self.base)
        if self.head.left_out != self.base.left_out:
            self._match(before, after, self.head.locations)


def compare(options: Options, ref: str, progress: Progress) -> Comparison:
    git = Git(options.repo)
    commit = _merge_base(git, ref)
    options = replace(options, base=_branch_named(git, ref))
    with tempfile.TemporaryDirectory(prefix="podtailor-") as scratch:
        old_tree = Path(scratch, "tree")
        git.export(commit, old_tree, index=Path(scratch, "index"), checkout=git)
        # The config is the working tree's, so that a rule in the same pull request counts.
        with on_checkout(options, replace(working_tree(options), tree=old_tree, commit=commit)) as base:
            head = replace(base, checkout=replace(base.checkout, tree=options.repo))
            with base.repository(options, progress) as old, head.repository(options, progress, beside=old) as new:
                sides = _Sides(old, new)
                plan = build_plan(base, old, options, progress, Needs(proofs=False, question=sides.changed))
                at_base, located = sides.base, sides.head
                before, after = old.numbers(at_base), new.numbers(located)
                broken, untraced = _lost({key.workload for key in before.keys() - after.keys()}, at_base, located)
                unsure = list(_changes_of_unknown_reach(at_base, located))
                changed = _changed(before, after)
                declared = new.declared(located, changed)
                unread: list[Reason] = []
                if not broken and not unsure:
                    unread = list(_unread_changes(git, commit, old_tree, old.declared(at_base, changed), declared))
                if unread:  # such a line may feed a container whose numbers stay as they are
                    unread = list(_unread_changes(git, commit, old_tree, old.declared(at_base), new.declared(located)))
    resizes = judge(before, after, plan.facts, plan.decisions)
    blind = [Reason(Code.CHECK, "blind")] if located.locations and not (before or after or located.ambiguities) else []
    notes = [note for note in plan.notes if note not in plan.located.notes]
    newly_broken = [note for note in located.all_notes if note not in at_base.all_notes]
    return Comparison(
        base=f"{ref} at {commit[:7]}",
        snapshots=list(plan.snapshots.values()),
        resizes=resizes,
        places={resize.container: _places(resize, declared[resize.container]) for resize in resizes},
        failures=distinct_sentences([*plan.failures, *broken, *unsure, *blind]),
        unjudged=distinct_sentences([*untraced, *unread]),
        notes=distinct_sentences([*notes, *(note for note in (*located.notes, *newly_broken) if note not in broken)]),
    )


def _branch_named(git: Git, ref: str) -> str | None:
    """Whose pull requests to consult. A tag or a commit stands for the default branch."""
    name = ref.removeprefix("refs/").removeprefix("heads/").removeprefix("remotes/").removeprefix("origin/")
    is_at_origin = name != "HEAD" and git.optional("rev-parse", "--verify", "-q", f"refs/remotes/origin/{name}")
    return name if is_at_origin and not re.search(r"[~^@:]", name) else None


def _merge_base(git: Git, base: str) -> str:
    if not git.optional("rev-parse", "--verify", "-q", "HEAD") or git.optional("rev-parse", "--show-prefix"):
        raise InputError(f"{git.directory} is not a Git checkout with a commit. Point --repo at one.")
    shallow = git.optional("rev-parse", "--is-shallow-repository") == "true"
    # actions/checkout makes no local branch for the base.
    found = (
        git.optional("rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")
        for ref in (base, f"origin/{base}")
    )
    if not (commit := next(filter(None, found), None)):
        if shallow:
            raise InputError(f"--base {base} is not in this shallow checkout. {_FETCH_ALL}")
        raise InputError(f"--base {base} names no branch, tag or commit here. Check its spelling, or fetch it.")
    if not (shared := git.optional("merge-base", commit, "HEAD")):
        if shallow:
            raise InputError(f"This shallow checkout lacks the commit where HEAD left {base}. {_FETCH_ALL}")
        raise InputError(f"HEAD and {base} share no history. Give --base the branch that this one merges into.")
    return shared


def _changed(before: Resizes, after: Resizes) -> set[WorkloadId]:
    return {container.workload for container in after if before.get(container) != after[container]}


def _places(resize: CheckedResize, declared: Declared) -> Places:
    """A removed value has no line, so it takes that of a neighbour."""
    places = {}
    for field in resize.before.differences(resize.after):
        near = sorted(declared.places, key=lambda other: (other != field, other.resource != field.resource))
        if near:
            places[field] = declared.places[near[0]]
    return places


def _lost(workloads: Collection[WorkloadId], base: Located, head: Located) -> tuple[list[Reason], list[Reason]]:
    """Why workloads that the base declares are gone: what the change broke, and what it put out of sight."""
    if not workloads:
        return [], []
    locations = {workload: head.locations[workload] for workload in sorted(workloads)}
    holds = {workload: location for workload, location in locations.items() if isinstance(location, Hold)}
    # A chart that cannot be fetched is reported once a workload waits for it, but the change did not break it.
    unfetched = [Located.note_on(hold) for hold in head.problems if hold.code == Code.CHART_UNAVAILABLE]
    broken = [note for note in head.all_notes if note not in base.all_notes and note not in unfetched]
    broken = broken or [Reason(Code.CHECK, "broken", hold=hold) for hold in holds.values() if hold.code in _BROKEN]
    untraced = [
        Reason(Code.CHECK, "untraced", workload=workload, hold=hold)
        for workload, hold in holds.items()
        if hold.code not in (*_BROKEN, *_REMOVED) and workload not in head.ambiguities
    ]
    return broken, untraced


def _changes_of_unknown_reach(base: Located, head: Located) -> Iterator[Reason]:
    """New numbers in a block that may feed a live workload, or may be another environment's."""
    for workload in sorted({*base.ambiguities, *head.ambiguities}):
        old, new = _possible_blocks(base, workload), _possible_blocks(head, workload)
        # A block that has moved is held against all the old ones.
        if any(block != old[key] if key in old else block not in old.values() for key, block in new.items()):
            ambiguous = head if workload in head.ambiguities else base
            yield Reason(Code.CHECK, "unknown-reach", workload=workload, hold=ambiguous.locations[workload])


def _possible_blocks(located: Located, workload: WorkloadId) -> dict[BlockId, Resources | None]:
    """None stands for a block that cannot be read."""
    match = located.matches.get(workload)
    targets = dict.fromkeys(match.block_ids.values(), match.target) if match else located.ambiguities.get(workload, {})
    return {key: readable_blocks(target).get(key.name) for key, target in targets.items()}


def _unread_changes(
    git: Git, commit: str, old_tree: Path, before: Declarations, after: Declarations
) -> Iterator[Reason]:
    """New numbers that feed no container of the clusters that were read."""
    flags = ("--name-only", "-z", "--no-renames", "-G(cpu|memory)")
    names = os.fsdecode(git.run("diff", *flags, commit, "--", "*.yaml", "*.yml", "*.json"))
    for file in filter(None, names.split("\0")):
        old, new = _unread_lines(old_tree, file, before), _unread_lines(git.directory, file, after)
        added = Counter(new.values()) - Counter(old.values())
        if line := next((line for line, text in new.items() if text in added), None):
            yield Reason(Code.CHECK, "feeds-nothing", file=file, line=line)


def _unread_lines(tree: Path, file: str, declared: Declarations) -> dict[int, tuple[str, ...]]:
    path = tree / file
    if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return {}
    read = {line for each in declared.values() for source, line in each.places.values() if source == file}
    lines = enumerate(path.read_text("utf-8", "replace").split("\n"), 1)
    return {line: tuple(found) for line, text in lines if line not in read and (found := _SIZING.findall(text))}
