"""What a cluster says about where its workloads come from: tracking labels, live Applications and Kustomizations."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.gitops.discover.argo import follow_source
from bot.gitops.discover.catalog import Catalog
from bot.gitops.holds import HoldError
from bot.gitops.locate.arrival import skipped_by_flux, suspension
from bot.gitops.locate.unreproduced import check_artifact, check_fields, check_patches, check_values
from bot.gitops.render.objects import Object
from bot.gitops.render.roots import Chart, Delivered, Recipe, Root
from bot.model.cluster.delivery import Delivery, DeliverySource
from bot.model.cluster.snapshot import Snapshot, Workload
from bot.model.reasons import Code, Hold

INSTANCE_LABEL = "app.kubernetes.io/instance"
HELM_RELEASE = "meta.helm.sh/release-name"
_RELEASE_LABEL = "helm.toolkit.fluxcd.io/name"


class Branches(NamedTuple):
    """None where it is not known."""

    base: str | None  # that changes are proposed to
    default: str | None = None  # the remote's, which `HEAD` stands for
    checked_out: str | None = None

    def is_base(self, revision: str | None) -> bool:
        branch = (revision or "HEAD").removeprefix("refs/heads/")
        if branch == "HEAD":
            return self.default in (None, self.base)
        return branch == self.base if self.base else branch in ("main", "master", self.checked_out)


class Tracking:
    def __init__(self, catalog: Catalog, snapshot: Snapshot, branches: Branches) -> None:
        self._catalog, self._renderer, self._neighbours = catalog, catalog.renderer, catalog.renderer.neighbours
        self._known, self._branches, self._unlisted = catalog.known, branches, snapshot.unlisted
        self._live: dict[str, list[Delivery]] = defaultdict(list)
        for delivery in snapshot.deliveries:
            self._live[delivery.name].append(delivery)
        self._followed = {id(delivery): list(self._follow(delivery)) for delivery in snapshot.deliveries}
        self._recipes = {key: [found.recipe for found in followed] for key, followed in self._followed.items()}
        # The URL and revision of each Flux source, as the objects that name it tell.
        self._flux_sources = {
            delivery.source_ref: source
            for delivery in snapshot.deliveries
            for source in delivery.sources
            if delivery.source_ref and source.url
        }
        self._applying: dict[Root, dict[int, Delivery]] = {}  # by matched root: what its workloads' labels name
        self.tracked = {self.name_of(workload) for workload in snapshot.workloads}

    def name_of(self, workload: Workload) -> str:
        """Of the HelmRelease, Kustomization or Application that applied the workload. Empty if none is named."""
        labels, identity = workload.labels, workload.id
        app, _, target = workload.annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")
        # An operator may copy its owner's id.
        if target.endswith(f"/{identity.name}") and f"/{identity.kind}:" in target:
            return app.rpartition("_")[2]
        for key in (_RELEASE_LABEL, "kustomize.toolkit.fluxcd.io/name", "argocd.argoproj.io/instance"):
            if key in labels:
                return labels[key]
        instance = labels.get(INSTANCE_LABEL, "")  # charts set it too
        return instance if any(each.kind == "Application" for each in self._live.get(instance, ())) else ""

    def points_here(self, workload: Workload) -> bool:
        """Whether the live object that applied it reads files of this repository."""
        return any(self._recipes[id(delivery)] for delivery in self._named_by(workload))

    def _is_here(self, source: DeliverySource) -> bool:
        return not source.chart and (not source.url or self._neighbours.is_here(source.url))

    def _follow(self, delivery: Delivery) -> Iterator[Delivered]:
        """Only to roots that read a file of this repository."""
        for source in delivery.sources:
            if delivery.kind == "Application":
                found = follow_source(delivery, _known(source), self._neighbours)
            elif delivery.source_ref and delivery.source_ref.kind == "ExternalArtifact" and not source.copies:
                found = None  # its path is one in the artifact, which says nothing of the repository
            else:
                recipe = self._renderer.flux.recipe(delivery, source) if self._is_here(source) else None
                found = Delivered(recipe, delivery, source) if recipe else None
            if found and any(_paths(found.recipe)):
                yield found

    @property
    def recipes(self) -> list[Recipe]:
        """All that the cluster's objects point at in this repository."""
        return [recipe for recipes in self._recipes.values() for recipe in recipes]

    @property
    def pointing_here(self) -> list[Delivery]:
        return [delivery for named in self._live.values() for delivery in named if self._recipes[id(delivery)]]

    def undeclared(self, delivery: Delivery) -> list[Root]:
        known = {_paths(self._catalog.roots[root]) for root in self._roots_named(delivery.name)}
        return [
            Root(recipe, (), delivery.name) for recipe in self._recipes[id(delivery)] if _paths(recipe) not in known
        ]

    def is_delivered_by_another(self, entry: Root) -> bool:
        """By one of this cluster. Another cluster's may give a namesake other values."""
        others = (root for root in self._roots_named(entry.name) if root.via and root.chain[0] != entry)
        ours = (root for root in others if self._deliveries(root.chain[0]))
        return _paths(entry.outermost) in (_paths(self._catalog.roots[root]) for root in ours)

    def feeds_same_cluster(self, root: Root, beside: Root) -> bool:
        """Whether a live workload names the root, or live objects deliver the two to one place."""
        ours, theirs = ({each.destination for each in self._deliveries(stage)} for stage in (beside, root))
        return not ours.isdisjoint(theirs) or any(name and is_named(root, name) for name in self.tracked)

    def _roots_named(self, name: str) -> list[Root]:
        is_tracked = name in self.tracked
        named = (root for root in self._catalog.roots if root.name == name or (is_tracked and is_named(root, name)))
        return [root for root in named if self.confirmations(root) is not None]

    def depth(self, delivery: Delivery) -> tuple[bool, bool, int]:
        """To sort parents before children: the bootstrap object, the other parents, and the shortest paths first."""
        recipes = self._recipes[id(delivery)]
        is_parent = any(map(self._catalog.may_deliver, recipes))
        return delivery.name != "flux-system", not is_parent, sum(recipe.path.count("/") for recipe in recipes)

    def _deliveries(self, stage: Root) -> list[Delivery]:
        named = self._live.get(stage.name, [])
        if not stage.via:
            return [delivery for delivery in named if stage.outermost in self._recipes[id(delivery)]]
        written = stage.via[-1].delivery
        named = [delivery for delivery in named if delivery.kind == written.kind.removesuffix("Set")]
        return [delivery for delivery in named if delivery.namespace == written.namespace] or named

    def delivering(self, root: Root, stage: Root) -> list[Delivery]:
        """The live objects that deliver a stage of the root's chain. Empty if the root does not feed this cluster."""
        if root not in self._applying:
            return []
        found = {id(delivery): delivery for delivery in self._deliveries(stage)}
        return list((found | self._applying[root] if stage == root else found).values())

    def agreeing(self, stage: Root) -> list[Delivery]:
        """Its live objects that point at the paths that Git gives them."""
        paths = _paths(self._known.recipe(stage))
        return [each for each in self._deliveries(stage) if paths in map(_paths, self._recipes[id(each)])]

    def confirmations(self, root: Root) -> int | None:
        """How many deliveries of its chain the cluster confirms. None if the cluster points one of them elsewhere."""
        confirmed = 0
        for stage in root.chain if self._live else ():
            if self.agreeing(stage):
                confirmed += 1
            elif self._known.recipe(stage).path and any(self._recipes[id(each)] for each in self._deliveries(stage)):
                return None
        return confirmed

    def generated_as(self, stage: Root) -> set[str]:
        """The live Applications that a cluster generator has made of this root."""
        paths = _paths(self._known.recipe(stage))
        alike = (each for name, named in self._live.items() if is_named(stage, name) for each in named)
        return {each.name for each in alike if not paths[0] or paths in map(_paths, self._recipes[id(each)])}

    def check(self, workload: Workload, root: Root | None, roots_given: bool) -> None:
        """Hold unless the engines deliver the workload from what was read, and from nothing else."""
        own = self._named_by(workload)
        if root:
            self._renderer.settle(root)
            self._applying.setdefault(root, {}).update((id(delivery), delivery) for delivery in own)
        chain = root.chain if root else []
        for delivery in [*own, *(delivery for stage in chain for delivery in self._deliveries(stage))]:
            self._check_revision(delivery)
        if own and not (root and (roots_given or is_named(root, own[0].name))):
            self._check_origin(own, root)
        for stage, child in zip(chain, [*chain[1:], None], strict=False):
            self._check_stage(stage, workload, child, own)
        written = root and self._known.delivered(root)
        for delivery in [*own, written.delivery] if written else own:
            check_fields(delivery)
            if hold := suspension(delivery):
                raise HoldError(hold)
        if not root or not root.name:
            for delivery in own:
                self._check_generator(delivery)
        if _RELEASE_LABEL in workload.labels:
            if not own and not written and "helmreleases" in self._unlisted:
                raise HoldError(_unknown("HelmRelease", workload.labels[_RELEASE_LABEL], "helmreleases"))
        elif "kustomize.toolkit.fluxcd.io/name" in workload.labels:
            subject = f"{workload.id.kind}/{workload.id.name}"
            if hold := skipped_by_flux({**workload.labels, **workload.annotations}, subject):
                raise HoldError(hold)

    def _named_by(self, workload: Workload) -> list[Delivery]:
        is_release = _RELEASE_LABEL in workload.labels
        namespace = workload.labels.get(f"{'helm' if is_release else 'kustomize'}.toolkit.fluxcd.io/namespace")
        return [
            delivery
            for delivery in self._live.get(self.name_of(workload), [])
            if (delivery.kind == "HelmRelease") == is_release and namespace in (None, delivery.namespace)
        ]

    def _check_origin(self, own: Sequence[Delivery], root: Root | None) -> None:
        """For a workload that was not matched through the object that applies it."""
        sources = [source for delivery in own for source in delivery.sources]
        if not sources or any(map(self._is_here, sources)):
            return
        kind, name, source = own[0].kind, own[0].name, sources[0]
        if not any(other.chart or other.url.startswith("oci:") for other in sources):
            path, url = source.path, source.url
            raise HoldError(Hold(Code.SOURCE_NOT_FOUND, "other-repository", kind=kind, name=name, path=path, url=url))
        if root and root.is_guessed_release:
            chart = source.chart or source.url
            raise HoldError(Hold(Code.NOT_DELIVERED, "published-chart", kind=kind, name=name, chart=chart))

    def _check_stage(self, stage: Root, workload: Workload, child: Root | None, own: Sequence[Delivery]) -> None:
        in_git, live = self._known.delivered(stage), self._deliveries(stage)
        if not child:
            live += [delivery for delivery in own if delivery not in live]
        written = in_git.delivery if in_git else None
        if written and not any(source.url for delivery in live for source in delivery.sources):
            self._check_revision(self._with_live_source(written))
        paths = _paths(self._known.recipe(stage))
        followed = [found for each in live for found in self._followed[id(each)] if _paths(found.recipe) == paths]
        views = [*followed, in_git] if in_git else followed
        for view in views:
            check_fields(view.delivery)
            if view.source.copies:
                check_artifact(self._known, stage, view.delivery, view.source)
        if views and not any(view.source.copies for view in views) and paths[0]:
            self._check_generator(views[0].delivery)
        targets = self._targets(stage, workload, child) if live or written else []
        for delivery in live:
            check_patches(delivery, written, targets)
        for delivery in live or ([written] if written else []):
            check_values(self._known, stage, delivery, written, targets)

    def _targets(self, stage: Root, workload: Workload, child: Root | None) -> list[Object]:
        """The objects of the stage's render that the workload is, or comes from."""
        output = self._known.output(stage)
        if child:
            return list(filter(None, [output.get(child.via[-1].delivery)]))
        named = (identity for identity in (workload.id, workload.template_from, workload.owner) if identity)
        return [
            target
            for identity in named
            for key, target in output.of_kind(identity.kind).items()
            if key.name == identity.name
        ]

    def _with_live_source(self, written: Delivery) -> Delivery:
        """A HelmRelease that cannot be listed may share its GitRepository with a Kustomization that can."""
        reference = written.source_ref
        if not reference or reference.kind != "GitRepository":
            return written
        for known, live in self._flux_sources.items():
            if (known.kind, known.name) == (reference.kind, reference.name) and reference.namespace in (
                "",
                known.namespace,
            ):
                return replace(written, sources=(live,))
        is_known = any(source.url for source in written.sources) or reference.name == "flux-system"
        if written.kind == "HelmRelease" and not is_known and "helmreleases" in self._unlisted:
            raise HoldError(_unknown(written.kind, written.name, "helmreleases"))
        return written

    def _check_generator(self, delivery: Delivery) -> None:
        reference, kind, name = delivery.source_ref, delivery.kind, delivery.name
        if not reference or reference.kind != "ExternalArtifact":
            return
        if any(source.copies for source in delivery.sources):
            raise HoldError(Hold(Code.NOT_REPRODUCED, "artifact", kind=kind, name=name))
        if "artifactgenerators" in self._unlisted:
            raise HoldError(_unknown(kind, name, "artifactgenerators"))
        raise HoldError(Hold(Code.NOT_REPRODUCED, "no-generator", kind=kind, name=name, artifact=reference.name))

    def _check_revision(self, delivery: Delivery) -> None:
        sources = list(filter(self._is_here, delivery.sources))
        copies = (copy for source in sources for copy in source.copies)
        revisions = [copy.revision for copy in copies if copy.url and self._neighbours.is_here(copy.url)]
        # With no URL, Flux's source is not known, and neither is its revision.
        revisions += [source.revision for source in sources if source.url or source.revision]
        kind, name, (base, default, _) = delivery.kind, delivery.name, self._branches
        for revision in revisions:
            if self._branches.is_base(revision):
                continue
            if not revision or revision == "HEAD":
                raise HoldError(Hold(Code.OTHER_REVISION, "head", kind=kind, name=name, default=default, base=base))
            shown = revision.removeprefix("refs/tags/")
            raise HoldError(Hold(Code.OTHER_REVISION, "tracks", kind=kind, name=name, revision=shown, base=base))


def add_undeclared(catalog: Catalog, trackings: Sequence[Tracking]) -> None:
    """Add what is live but could not be found in Git, such as the output of a cluster generator."""
    live = [(tracking, delivery) for tracking in trackings for delivery in tracking.pointing_here]
    live.sort(key=lambda pair: pair[0].depth(pair[1]))

    def add() -> list[tuple[Tracking, Root]]:
        parents = []
        for tracking, delivery in live:
            catalog.add(entries := tracking.undeclared(delivery))
            parents += [(tracking, entry) for entry in entries if catalog.may_deliver(entry.outermost)]
        return parents

    has_removed = False
    for tracking, parent in add():
        if tracking.is_delivered_by_another(parent):  # which was added after it
            catalog.remove(parent)
            has_removed = True
    if has_removed:
        add()  # a live child that only a removed parent gave needs a root of its own
    catalog.drop_covered()


def _unknown(kind: str, name: str, plural: str) -> Hold:
    return Hold(Code.DELIVERY_UNKNOWN, "unlisted", kind=kind, name=name, plural=plural)


def check_destinations(root: Root, trackings: Sequence[Tracking]) -> None:
    """Git does not say how many clusters a cluster generator feeds. All must be known, and observed."""
    for stage in (stage for stage in root.chain if "{{" in stage.name):
        names = {name for tracking in trackings for name in tracking.generated_as(stage)}
        unobserved = sorted(name for name in names if not any(name in each.tracked for each in trackings))
        if unobserved or not names:
            generator = str(stage.via[-1].delivery)
            if unobserved:
                raise HoldError(Hold(Code.SHARED_VALUE, "unobserved-cluster", generator=generator, name=unobserved[0]))
            raise HoldError(Hold(Code.SHARED_VALUE, "unknown-clusters", generator=generator))


def is_named(root: Root, name: str) -> bool:
    """A generated name keeps the placeholders that only a cluster can fill: `api-{{name}}` matches `api-prod`."""
    own = root.name
    return own == name or ("{{" in own and fnmatch.fnmatchcase(name, re.sub(r"\{\{.*?\}\}", "*", own)))


def release_of(workload: Workload) -> str:
    labels = workload.labels
    return workload.annotations.get(HELM_RELEASE) or labels.get(INSTANCE_LABEL) or labels.get("release", "")


def _paths(recipe: Recipe) -> tuple[str, ...]:
    return (recipe.path, *recipe.files) if isinstance(recipe, Chart) else (recipe.path,)


def _known(source: DeliverySource) -> DeliverySource:
    """Without the parameters whose values the snapshot withheld."""
    return replace(source, parameters={name: value for name, value in source.parameters.items() if value})
