"""Tell which rendered object each live workload comes from. Evidence of identity counts before equal numbers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from bot.gitops.discover.catalog import Catalog
from bot.gitops.holds import HoldError
from bot.gitops.locate.candidates import Candidate, Candidates
from bot.gitops.locate.environments import home_paths, path_of
from bot.gitops.locate.tracking import HELM_RELEASE, Tracking, is_named
from bot.gitops.render.objects import VALUES, Object, RenderedKey
from bot.gitops.render.roots import BlockId, Chart, Kustomization, Root, name_parts
from bot.gitops.tree import is_under, join
from bot.model.cluster.snapshot import Container, Snapshot, Workload
from bot.model.documents.nested import dig, map_at, text_at
from bot.model.reasons import Amount, Code, Hold, Reason
from bot.model.resources import Resources
from bot.model.workload import POD_TEMPLATE_PATHS, WorkloadId

_MAJORITY = 3  # a word marks this cluster's environment once it has won three times as often as it has lost
_MOST_NAMED = 3
# These change with each release, as an image's tag does, so one environment's Git often has another's live value.
_RELEASE_LABEL = re.compile(r"(?i)version|chart|revision|commit|build|image|digest|(?<![a-z])(sha|tag)")
_RELEASE_VALUE = re.compile(r"\d\.\d|^v\d|^[0-9a-f]{7,}$")
_IMAGE_TAG = re.compile(r"(:[^/@]*)?(@.*)?$")

Rank = TypeVar("Rank", bound=tuple[Any, ...])

Ambiguities = Mapping[WorkloadId, Mapping[BlockId, Object]]
"""For each workload that matches several objects equally well, all their blocks."""
Origins = Mapping[WorkloadId, Collection[tuple[Root, RenderedKey]]]
"""The objects that each workload came from, or may have, in an earlier version of the repository."""


# Each rank is compared field by field, so an earlier field outweighs all later ones. Higher is better.
class _PathFit(NamedTuple):
    """What can be told of a root without rendering it."""

    is_tracked: bool  # the workload's labels name the object that delivers it
    confirmations: int  # how many deliveries of its chain are live
    states_namespace: bool
    has_cluster_name: bool  # a folder or file in its path has the whole name
    has_namespace_name: bool


class _ObjectFit(NamedTuple):
    """Git may be ahead of the cluster in any of these."""

    same_containers: bool = False
    minus_wrong_labels: int = 0  # those in Git that the live workload lacks, or has with another value
    minus_extra_labels: int = 0
    same_images: int = 0  # without their tags


class _Identity(NamedTuple):
    """The evidence that a change which is not live yet cannot alter."""

    is_tracked: bool
    confirmations: int
    is_rendered: bool  # the workload itself, and not an operator's resource or the values of an unfetched chart
    path: _PathFit
    fits_environment_labels: bool  # False: it is in a folder `prod` and says `env: prod`, and the workload does not


class _Agreement(NamedTuple):
    equal_numbers: int  # for a rendered workload, 1 if all containers agree; else how many find an equal block
    same_replicas: bool = True


class _TieBreak(NamedTuple):
    """The environment counts before the numbers: prod's Git may be ahead of its cluster, and equal to staging's."""

    has_no_foreign_word: bool
    has_own_word: bool
    is_home: bool  # it lies in the one path that holds most of the cluster's workloads
    agreement: _Agreement

    def shows_another_environment_than(self, other: "_TieBreak") -> bool:
        is_voted_for = self.has_own_word and self.has_no_foreign_word and not other.has_no_foreign_word
        return is_voted_for or (self.is_home and not other.is_home and not other.has_own_word)


class _Ballot(NamedTuple):
    """What one workload shows of its cluster. If blue/api.yaml fits it and green/api.yaml does not, `blue` wins."""

    won: set[str]
    lost: set[str]


@dataclass(frozen=True)
class WorkloadMatch:
    """The rendered object that a live workload comes from."""

    root: Root
    target: Object
    block_ids: dict[str, BlockId]  # by live container
    is_one_of_several: bool = False  # several objects deliver this same root
    borrower: Object | None = None  # the Rollout, where `target` only lends it a template

    @property
    def rendered(self) -> bool:
        return self.target.key.kind in POD_TEMPLATE_PATHS


class Matcher:
    def __init__(
        self, catalog: Catalog, snapshot: Snapshot, workloads: Sequence[Workload], tracking: Tracking, scope: list[Root]
    ) -> None:
        """`workloads`: those of the snapshot to match."""
        self._catalog, self._known, self._tracking = catalog, catalog.known, tracking
        self._workloads, self._cluster = workloads, snapshot.cluster
        self.candidates = Candidates(catalog, tracking, scope, is_for_all=len(workloads) == len(snapshot.workloads))
        self.ambiguities: dict[WorkloadId, dict[BlockId, Object]] = {}
        self.homes: list[str] = []  # the paths that most workloads come from. Several, where they cannot be told apart
        self._has_broken_a_tie = False

    def match(self, earlier: Origins) -> dict[WorkloadId, WorkloadMatch | Hold]:
        self.candidates.load(self._workloads, self._cluster)
        chosen = self._narrowed(earlier)
        self.homes = _homes(chosen)
        matches: dict[WorkloadId, WorkloadMatch | Hold] = {}
        for workload in self._workloads:
            try:
                matches[workload.id] = self._choose(workload, chosen[workload.id])
            except HoldError as error:
                matches[workload.id] = error.hold
        lenders = {workload.id: workload.template_from for workload in self._workloads if workload.template_from}
        borrowed = {rollout: _borrowed(matches[rollout], lender, matches) for rollout, lender in lenders.items()}
        return matches | borrowed

    def is_sure(self, matches: Mapping[WorkloadId, WorkloadMatch | Hold]) -> bool:
        """Whether neither the cluster's other workloads nor an unopened parent could change a match."""
        found = ((workload, matches[workload.id]) for workload in self._workloads)
        return not self._has_broken_a_tie and all(
            isinstance(match, WorkloadMatch) and self._is_sure(workload, match.root) for workload, match in found
        )

    def _is_sure(self, workload: Workload, root: Root) -> bool:
        name = self._tracking.name_of(workload)
        if name and is_named(root, name) and self._tracking.confirmations(root):
            return True
        return not root.is_guessed_release and self.candidates.has_every_root

    def _narrowed(self, earlier: Origins) -> dict[WorkloadId, list[Candidate]]:
        """The best candidates of each workload: by identity, then by what all the others show of the cluster."""
        finalists, ballots = {}, {}
        for workload in self._workloads:
            found = self.candidates.of(workload) or self.candidates.owners_of(workload)
            found = self._without_inflated_charts(workload, [*found, *self.candidates.unrendered_for(workload)])
            best = _best({each: self._identity(workload, each) for each in found}) if len(found) > 1 else found
            finalists[workload.id], ballots[workload.id] = best, self._ballot(workload, found, best)
        won = Counter(word for ballot in ballots.values() for word in ballot.won)
        lost = Counter(word for ballot in ballots.values() for word in ballot.lost)
        homes = _homes(finalists)
        home = homes[0] if len(homes) == 1 else None
        for workload in self._workloads:
            found, origins = finalists[workload.id], earlier.get(workload.id, ())
            if kept := [candidate for candidate in found if (candidate.root, candidate.target.key) in origins]:
                finalists[workload.id] = kept
            elif len(found) > 1:
                self._has_broken_a_tie = True
                finalists[workload.id] = self._break_tie(workload, found, ballots[workload.id], won, lost, home)
        return finalists

    def _without_inflated_charts(self, workload: Workload, found: list[Candidate]) -> list[Candidate]:
        """A chart that a kustomization inflates is no source of its own, unless Helm itself installed the workload."""
        if len(found) < 2 or HELM_RELEASE in workload.annotations:
            return found
        recipes = {candidate: self._known.recipe(candidate.root) for candidate in found}
        overlays = (recipe for recipe in recipes.values() if isinstance(recipe, Kustomization))
        read = {file for recipe in overlays for file in self._catalog.renderer.inputs(recipe)}
        return [
            candidate
            for candidate, recipe in recipes.items()
            if candidate.root.name or not isinstance(recipe, Chart) or join(recipe.path, "Chart.yaml") not in read
        ]

    def _path_fit(self, workload: Workload, root: Root, namespace: str) -> _PathFit:
        name, names = self._tracking.name_of(workload), self.candidates.names(root)
        return _PathFit(
            is_tracked=bool(name) and is_named(root, name),
            confirmations=self._tracking.confirmations(root) or 0,
            states_namespace=bool(namespace),
            has_cluster_name=names.has_cluster(workload.id.cluster),
            has_namespace_name=names.has(workload.id.namespace),
        )

    def _identity(self, workload: Workload, candidate: Candidate) -> _Identity:
        path = self._path_fit(workload, candidate.root, self.candidates.namespace_of(candidate))
        is_rendered = candidate.target.key.kind in POD_TEMPLATE_PATHS
        labels = _lasting(map_at(candidate.target.data, "metadata", "labels")) if is_rendered else {}
        contradicted = (value for key, value in labels.items() if workload.labels.get(key, value) != value)
        fits_labels = not any(map(self.candidates.names(candidate.root).has, contradicted))
        return _Identity(path.is_tracked, path.confirmations, is_rendered, path, fits_labels)

    def _words(self, candidates: Iterable[Candidate]) -> set[str]:
        return {word for candidate in candidates for word in self.candidates.names(candidate.root).words}

    def _ballot(self, workload: Workload, found: list[Candidate], finalists: list[Candidate]) -> _Ballot:
        """Words win only where the workload picks a single candidate."""
        if len(found) < 2:
            return _Ballot(set(), set())
        best = _best(
            {each: (_object_fit(workload, each.target), _agreement(workload, each.target)) for each in finalists}
        )
        winners, losers = self._words(best), self._words(candidate for candidate in found if candidate not in best)
        return _Ballot(won=winners - losers if len(best) == 1 else set(), lost=losers - winners)

    def _break_tie(
        self,
        workload: Workload,
        found: list[Candidate],
        own: _Ballot,
        won: Counter[str],
        lost: Counter[str],
        home: str | None,
    ) -> list[Candidate]:
        """By what the other workloads show of this cluster, so the workload's own ballot is taken out."""
        ranks = {}
        for candidate in found:
            words = self._words([candidate])
            votes = [(won[word] - (word in own.won), lost[word] - (word in own.lost)) for word in words]
            ranks[candidate] = _TieBreak(
                has_no_foreign_word=not any(_outvotes(losses, wins) for wins, losses in votes),
                has_own_word=any(_outvotes(wins, losses) for wins, losses in votes),
                is_home=home is not None and is_under(path_of(candidate.root), home),
                agreement=_agreement(workload, candidate.target),
            )
        most_alike = _best({candidate: _object_fit(workload, candidate.target) for candidate in found})
        best, by_cluster = _best({candidate: ranks[candidate] for candidate in most_alike}), _best(ranks)
        # Where it looks like one environment's object and its cluster is another, neither can be trusted.
        return [*best, *by_cluster] if ranks[by_cluster[0]].shows_another_environment_than(ranks[best[0]]) else best

    def _choose(self, workload: Workload, found: list[Candidate]) -> WorkloadMatch:
        if hold := self._unrendered_rival(workload, found):
            raise HoldError(hold)
        if not found:
            raise HoldError(self._why_unmatched(workload))
        if len({(self._known.recipe(candidate.root), candidate.target.key) for candidate in found}) > 1:
            labels = sorted(map(self._label, found), key=name_parts)
            named, more = labels[:_MOST_NAMED], len(labels[_MOST_NAMED:])
            self.ambiguities[workload.id] = {
                BlockId(root, target.key, name): target for root, target in found for name in target.blocks
            }
            homes = [home for home in self.homes if sum(is_under(path_of(root), home) for root, _ in found) == 1]
            raise HoldError(Hold(Code.AMBIGUOUS_SOURCE, "equal-matches", named=named, more=more, homes=homes))
        root, target = found[0]
        if target.key.kind in POD_TEMPLATE_PATHS:
            names = {each.name: each.name for each in _declared(workload) if each.name in target.blocks}
        else:
            names = self._by_numbers(workload, root, target)
        return WorkloadMatch(
            root, target, {live: BlockId(root, target.key, name) for live, name in names.items()}, len(found) > 1
        )

    def _label(self, candidate: Candidate) -> Reason:
        root, position = candidate.root, candidate.target.position
        label = self._known.label(root)
        if position and (root.via or position.file != root.outermost.path):
            return Reason(Code.ROOT, "file", file=position.file, root=label)
        return label

    def _unrendered_rival(self, workload: Workload, found: list[Candidate]) -> Hold | None:
        """If prod does not render and staging does, staging is the only match, and would be the wrong one to edit."""
        name = self._tracking.name_of(workload)
        best = self._path_fit(workload, found[0].root, self.candidates.namespace_of(found[0])) if found else None
        for root, hold in self.candidates.holds.items():
            if any(candidate.root == root for candidate in found):
                continue  # its values stand in for its chart
            namespace = self._stated_namespace(root)
            if namespace in ("", workload.id.namespace) and not (found and root in self._catalog.unlikely):
                is_rival = best is None or self._path_fit(workload, root, namespace) >= best
                if is_rival and ((name and is_named(root, name)) or self._known.may_hold(root, workload.id.name)):
                    return hold
        return None

    def may_wait(self, workload: Workload, root: Root) -> bool:
        """Whether a workload that was not located could come from this root, which does not render."""
        if self._stated_namespace(root) not in ("", workload.id.namespace):
            return False
        name = self._tracking.name_of(workload)
        return is_named(root, name) if name and root.name else True

    def _stated_namespace(self, root: Root) -> str:
        recipe = self._known.recipe(root)
        if isinstance(recipe, Kustomization):
            stated = re.search(
                r"""(?m)^namespace: *["']?([\w-]+)""", self._catalog.renderer.tree.peek(self._catalog.anchor(recipe))
            )
            return stated[1] if stated else recipe.namespace
        return recipe.namespace

    def _why_unmatched(self, workload: Workload) -> Hold:
        for file, hold in self._catalog.broken.items():
            if self._known.may_hold(Root(file), workload.id.name):
                return hold
        if owner := workload.owner:
            return Hold(Code.SOURCE_NOT_FOUND, "owner", kind=owner.kind, name=owner.name)
        live = workload.id
        return Hold(Code.SOURCE_NOT_FOUND, "workload", kind=live.kind, name=live.name, namespace=live.namespace)

    def _by_numbers(self, workload: Workload, root: Root, target: Object) -> dict[str, str]:
        """With no render to trace, a block stands for a container only if it alone has the live numbers."""
        blocks = readable_blocks(target)
        if target.key.kind == VALUES:
            where = Reason(Code.ROOT, "values", root=self._known.label(root))
        else:
            where = Reason(Code.ROOT, "object", object=str(target.key))
        names: dict[str, str] = {}
        for container in _declared(workload):
            equal = [name for name, numbers in blocks.items() if not numbers.differences(container.resources)]
            if not equal or container.resources == Resources():
                continue
            if len(equal) > 1:
                raise HoldError(
                    Hold(Code.AMBIGUOUS_SOURCE, "equal-blocks", blocks=equal[:2], where=where, container=container.name)
                )
            names[container.name] = equal[0]
        if names:
            return names
        if target.key.kind == VALUES and (missing := self._known.output(root).missing):
            raise HoldError(Hold(Code.CHART_UNAVAILABLE, "no-block", cause=missing))
        raise HoldError(Hold(Code.OPERATOR_OWNED, "no-block", where=where))

    def check_agreement(self, workload: Workload, match: WorkloadMatch) -> None:
        """Hold unless Git declares the numbers that the cluster has."""
        if not match.rendered:
            return
        live = {container.name: container.resources for container in _declared(workload)}
        recipe, label = self._known.recipe(match.root), self._known.label(match.root)
        for name in match.target.blocks:
            if name not in live:
                raise HoldError(Hold(Code.GIT_DIFFERS, "extra-container", root=label, container=name))
            in_git = match.target.resources(name)
            for field in in_git.differences(live[name]):
                git, cluster = Amount(field.resource, in_git[field]), Amount(field.resource, live[name][field])
                hold = Hold(Code.GIT_DIFFERS, "number", field=field, container=name, git=git, root=label, live=cluster)
                if isinstance(recipe, Chart) and recipe.reads_secret:
                    hold = Hold(Code.SECRET_VALUES, "differs", difference=hold)
                raise HoldError(hold)
        if not match.block_ids:
            raise HoldError(Hold(Code.GIT_DIFFERS, "no-containers", root=label))


def _borrowed(
    own: WorkloadMatch | Hold, lender: WorkloadId, matches: dict[WorkloadId, WorkloadMatch | Hold]
) -> WorkloadMatch | Hold:
    """A Rollout with a `workloadRef` is sized where its template is written."""
    lent = matches.get(lender) or Hold(Code.SOURCE_NOT_FOUND, "lender", lender=lender)
    return (
        replace(lent, borrower=own.target)
        if isinstance(lent, WorkloadMatch) and isinstance(own, WorkloadMatch)
        else lent
    )


def _homes(found: Mapping[WorkloadId, list[Candidate]]) -> list[str]:
    return home_paths({candidate.root for candidate in candidates} for candidates in found.values())


def _lasting(labels: Mapping[str, Any]) -> dict[str, str]:
    texts = {str(key): str(value) for key, value in labels.items()}
    return {key: text for key, text in texts.items() if not (_RELEASE_LABEL.search(key) or _RELEASE_VALUE.search(text))}


def _declared(workload: Workload) -> list[Container]:
    return [each for each in workload.containers if each.role != "injected"]


def _best(ranks: dict[Candidate, Rank]) -> list[Candidate]:
    highest = max(ranks.values())
    return [each for each, rank in ranks.items() if rank == highest]


def readable_blocks(target: Object) -> dict[str, Resources]:
    blocks = {}
    for name in target.blocks:
        try:
            blocks[name] = target.resources(name)
        except HoldError:
            continue
    return blocks


def _object_fit(workload: Workload, target: Object) -> _ObjectFit:
    if target.key.kind not in POD_TEMPLATE_PATHS:
        return _ObjectFit()
    live = {container.name: _IMAGE_TAG.sub("", container.image or "") for container in _declared(workload)}
    images = {
        name: _IMAGE_TAG.sub("", text_at(target.data, *path[:-1], "image")) for name, path in target.blocks.items()
    }
    labels, live_labels = _lasting(map_at(target.data, "metadata", "labels")), _lasting(workload.labels)
    return _ObjectFit(
        same_containers=images.keys() == live.keys(),
        minus_wrong_labels=-len(labels.items() - live_labels.items()),
        minus_extra_labels=-len(live_labels.keys() - labels.keys()),
        same_images=len(images.items() & live.items()),
    )


def _agreement(workload: Workload, target: Object) -> _Agreement:
    blocks, containers = readable_blocks(target), _declared(workload)
    if target.key.kind not in POD_TEMPLATE_PATHS:
        return _Agreement(sum(container.resources in blocks.values() for container in containers))
    equal = all(live.name in blocks and not blocks[live.name].differences(live.resources) for live in containers)
    same_replicas = workload.hpa is not None or dig(target.data, "spec", "replicas") in (None, workload.replicas)
    return _Agreement(int(equal), same_replicas)


def _outvotes(votes: int, against: int) -> bool:
    return votes > 0 and votes >= _MAJORITY * against
