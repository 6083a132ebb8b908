"""Every root of the repository, and which files each one reads."""

import copy
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from bot.gitops.cache.known import KnownRenders
from bot.gitops.cache.store import Store
from bot.gitops.discover.guesses import Guesses, deployed_by, guess_roots
from bot.gitops.discover.names import WrittenNames
from bot.gitops.discover.outward import is_outward
from bot.gitops.render.kustomize import KUSTOMIZATION_NAMES, kustomization_in
from bot.gitops.render.renderer import Renderer
from bot.gitops.render.roots import Chart, Folder, Kustomization, Recipe, Root
from bot.gitops.tree import MANIFEST_SUFFIXES, folder_of, is_under, join
from bot.model.reasons import Hold

MAX_CHAIN = 8

_DELIVERS = re.compile(r"""kind"?: *["']?(?:Application|HelmRelease)|kustomize\.toolkit\.fluxcd\.io/v""")
_PATH = re.compile(r"""(?m)^ *path: *["']?([\w./-]+)""")


class Catalog:
    """Entry roots, which nothing in Git delivers, are guessed from the files. The others are found by rendering.

    A guess is dropped once an Application or a Flux object turns out to deliver the same files. A parent that delivers
    only charts from elsewhere adds no reader to any file, so it stays `unopened` until its children are needed.
    """

    def __init__(self, renderer: Renderer, store: Store | None = None) -> None:
        self.renderer, self.known = renderer, KnownRenders(renderer, store or Store(is_kept=False))
        self.names = WrittenNames(renderer)
        self.roots: dict[Root, Recipe] = {}  # a delivered root has only the sketch of its recipe here
        self.guessed: set[Root] = set()
        self.doubtful: set[Root] = set()  # such as a chart's bare defaults: may match, but never block an edit
        self.unlikely: set[Root] = set()  # doubtful from the start: not reported if they fail to render
        self.outward: set[Root] = set()  # the parents that deliver only charts from elsewhere
        self.unopened: set[Root] = set()  # those of them whose children are not among the roots yet
        self._readers: dict[str, set[Root]] = defaultdict(set)
        self._suspects: dict[str, set[Root]] = defaultdict(set)
        self._below: dict[Root, list[Root]] = defaultdict(list)
        self._variants: dict[Root, set[Root]] = {}
        self._generated: set[tuple[str, Recipe]] = set()
        self._delivers = functools.cache(lambda file: bool(_DELIVERS.search(renderer.tree.peek(file))))
        self._deployed_by = functools.cache(lambda recipe: deployed_by(renderer, recipe))

    def copy(self) -> "Catalog":
        """One that a cluster's facts can change, while this one keeps what Git alone shows."""
        other = copy.copy(self)
        other.roots, other._generated = dict(self.roots), set(self._generated)
        other.guessed, other.doubtful, other.unlikely = set(self.guessed), set(self.doubtful), set(self.unlikely)
        other.outward, other.unopened = set(self.outward), set(self.unopened)
        other._readers = defaultdict(set, {file: set(roots) for file, roots in self._readers.items()})
        other._suspects = defaultdict(set, {file: set(roots) for file, roots in self._suspects.items()})
        other._below = defaultdict(list, {root: list(children) for root, children in self._below.items()})
        other._variants = {guess: set(variants) for guess, variants in self._variants.items()}
        return other

    @functools.cached_property
    def guesses(self) -> Guesses:
        return guess_roots(self.renderer)

    @functools.cached_property
    def broken(self) -> dict[Recipe, Hold]:
        """The loose manifests that do not parse."""
        files = (recipe for recipe in self.guesses.recipes if isinstance(recipe, Folder))
        return {file: hold for file in files if (hold := self.renderer.syntax_hold(file.path))}

    def discover(self, follow: bool = True) -> None:
        """With `follow`, render the roots that hold Applications and Flux objects, and add what those point at."""
        self.discover_manifests(follow)
        self.discover_charts(follow)

    def discover_manifests(self, follow: bool = True) -> None:
        for kind in (Folder, Kustomization):
            self.add_guesses([recipe for recipe in self.guesses.recipes if isinstance(recipe, kind)], follow)

    def discover_charts(self, follow: bool = True, live: Iterable[Recipe] = ()) -> None:
        """`live`: what the clusters' objects point at. A parent among those needs no render under a guessed name."""
        installed = {(chart.path, file) for chart in live if isinstance(chart, Chart) for file in chart.files}
        guessed = (recipe for recipe in self.guesses.recipes if isinstance(recipe, Chart))
        charts = [one for one in guessed if (one.path, self.anchor(one)) not in installed or not self.may_deliver(one)]
        later = self._likely_delivered(charts) if follow else set()
        self.add_guesses([recipe for recipe in charts if recipe not in later], follow)
        self.add_guesses([recipe for recipe in charts if recipe in later], follow)
        self.drop_covered()

    def _likely_delivered(self, guesses: Sequence[Chart]) -> set[Chart]:
        """Parent charts that another parent names as a path. If it delivers them, they need no render as guesses."""
        parents = list(filter(self.may_deliver, guesses))
        files = {file for recipe in parents for file in self.renderer.inputs(recipe) if self._delivers(file)}
        named = {path for file in files for path in _PATH.findall(self.renderer.tree.peek(file))}
        return {recipe for recipe in parents if recipe.path in named and not recipe.files}

    def add_guesses(self, recipes: Iterable[Recipe], follow: bool = True) -> None:
        entries = [entry for entry in map(Root, recipes) if entry not in self.roots and not self._is_covered(entry)]
        self.guessed.update(entries)
        for doubted in (self.doubtful, self.unlikely):
            doubted.update(entry for entry in entries if entry.outermost in self.guesses.doubtful)
        self.add(entries, follow)

    def add(self, entries: Iterable[Root], follow: bool = True) -> None:
        self._add({entry: entry.outermost for entry in entries}, follow)

    def open(self, roots: Iterable[Root]) -> bool:
        """Add all that the unopened ones among them deliver. Whether there were any."""
        parents = [root for root in roots if root in self.unopened]
        self.unopened.difference_update(parents)
        if children := self._children(parents):
            self._add(children, follow=True)
            self.open(children)
        return bool(parents)

    def _add(self, wave: Mapping[Root, Recipe], follow: bool) -> None:
        while wave:
            for root, recipe in wave.items():
                self.roots[root] = recipe
                for file in self.renderer.inputs(recipe):
                    self._readers[file].add(root)
            parents = [root for root, recipe in wave.items() if follow and self.may_deliver(recipe)]
            answers = self.renderer.in_parallel("Finding roots", parents, self._is_outward)
            for kept in (self.outward, self.unopened):
                kept.update(root for root in parents if answers[root] is True)
            wave = self._children([root for root in parents if root not in self.unopened])

    def _children(self, parents: Sequence[Root]) -> dict[Root, Recipe]:
        found = {}
        for parent, children in self.known.children("Finding roots", parents).items():
            if isinstance(children, Hold):
                self._suspect(parent)
                continue
            for ref, recipe in children.items():
                child = parent._replace(via=(*parent.via, ref))
                if self._is_new(child, recipe):
                    found[child] = recipe
                    self._below[parent].append(child)
        return found

    def _is_outward(self, parent: Root) -> bool:
        """Not said of plain manifests, which cost nothing to open."""
        renderer, known = self.renderer, self.known
        if known.is_plain(parent):
            return False
        fact = ("outward", renderer.neighbours.origin)
        return known.store.entry(known.key(parent)).recall(fact, lambda: is_outward(renderer, renderer.recipe(parent)))

    def _suspect(self, parent: Root) -> None:
        """It does not render, so what it delivers is read from its files as they stand."""
        files = (file for file in self.renderer.inputs(self.roots[parent]) if self._delivers(file))
        loose = [Root(Folder(file)) for file in files]
        for children in self.known.children("Finding roots", loose).values():
            if not isinstance(children, Hold):
                for file in {file for recipe in children.values() for file in self.renderer.inputs(recipe)}:
                    self._suspects[file].add(parent)

    def add_variants(self, guess: Root, recipes: Iterable[Recipe]) -> list[Root]:
        """A guessed chart under other release names. Each is doubtful until a live workload matches it."""
        variants = [Root(recipe) for recipe in recipes]
        self._variants.setdefault(guess, set()).update(variants)
        self.add((each for each in variants if each not in self.roots), follow=False)
        self.doubtful.update(variants)
        self.unlikely.update(variants if guess in self.unlikely else ())
        return variants

    def settle_variants(self, matched: set[Root]) -> None:
        """A release that a live workload has matched is real, and the guess that it was made from is not."""
        for guess, variants in self._variants.items():
            if variants & matched:
                self.doubtful.add(guess)
        self.doubtful -= matched

    def may_deliver(self, recipe: Recipe) -> bool:
        if isinstance(recipe, Chart) and recipe.remote:
            return recipe.remote.name == "argocd-apps"
        return any(file.endswith(MANIFEST_SUFFIXES) and self._delivers(file) for file in self.renderer.inputs(recipe))

    def _is_new(self, child: Root, recipe: Recipe) -> bool:
        ref = child.via[-1]
        # Compared by name and recipe, because the same object may gain a namespace when it is delivered.
        is_repeat = any(above.name == ref.name and self.roots.get(above) == recipe for above in child.chain[1:-1])
        if len(child.via) > MAX_CHAIN or is_repeat or ref in child.via[:-1]:
            return False  # a root that manages itself
        if ref.delivery.kind == "ApplicationSet":  # one generated name is one destination, from whichever parent
            if (ref.name, recipe) in self._generated and "{{" not in ref.name:
                return False
            self._generated.add((ref.name, recipe))
        return True

    def anchor(self, recipe: Recipe) -> str:
        """The file that tells this root from others."""
        match recipe:
            case Folder():
                return recipe.path
            case Kustomization():
                return kustomization_in(self.renderer.tree, recipe.path) or recipe.path
            case Chart():
                return recipe.files[-1] if recipe.files else join(recipe.path, "Chart.yaml")

    def includers(self, entry: Root) -> set[Root]:
        """The roots under other entry roots that read all of this one."""
        anchor, tree = self.anchor(entry.outermost), self.renderer.tree
        files = self.renderer.inputs(entry.outermost) if tree.is_folder(anchor) else [anchor]
        real = [tree.real(file) or file for file in files]
        found = set.intersection(*(self._readers.get(file, set()) for file in real)) if real else set()
        if tree.links and not tree.is_folder(anchor):  # reading a file by one name is not deploying it by another
            found = {root for root in found if anchor in self._deployed_by(self.roots[root])}
        return {root for root in found if root.chain[0] != entry and root not in self.doubtful}

    def _is_covered(self, entry: Root) -> bool:
        return any(root not in self.guessed for root in self.includers(entry))

    def drop_covered(self) -> None:
        for entry in [root for root in self.roots if not root.via]:
            if entry in self.guessed and self._is_covered(entry):
                self.remove(entry)
            elif copies := [
                root
                for root in self._readers.get(self.anchor(entry.outermost), ())
                if root.via and root.chain[0] == entry
            ]:
                self._replace_by_copies(entry, copies)

    def _replace_by_copies(self, entry: Root, copies: list[Root]) -> None:
        """Drop a guess that delivers its own folder, as Flux's clusters/prod does through `flux-system`.

        The delivered copies stay, because they carry that object's name and patches. A child that both the guess and
        a copy deliver is one environment, so it is kept once.
        """
        again = {(child.via[-1].delivery.kind, child.name) for twin in copies for child in self._below.get(twin, ())}
        kept = {twin.chain[1] for twin in copies}
        for child in self._below.get(entry, ()):
            if child not in kept and (child.via[-1].delivery.kind, child.name) in again:
                self.remove(child)
        self._forget(entry)

    def remove(self, root: Root) -> None:
        for each in self.below(root):
            if each.via and each in self.roots:
                self._generated.discard((each.name, self.roots[each]))
            self._forget(each)
            self._below.pop(each, None)

    def _forget(self, root: Root) -> None:
        self.unopened.discard(root)
        if recipe := self.roots.pop(root, None):
            for file in self.renderer.inputs(recipe):
                self._readers[file].discard(root)

    def confirm(self, named: Iterable[Root]) -> None:
        """What the config names is no guess, so nothing replaces it. A chart stays one until its release is known."""
        if confirmed := {root for root in named if not isinstance(root.outermost, Chart)} & self.guessed:
            self.guessed -= confirmed
            self.drop_covered()

    def adopt(self, recipe: Recipe) -> Root:
        """Take a root that the user names.

        If just one guess includes it, as clusters/prod may include apps/api/prod, both are the same deployment. That
        guess is dropped, so that it does not count as a second reader of the files.
        """
        entry = Root(recipe)
        self.guessed.discard(entry)
        self.doubtful.discard(entry)
        for twin in self.includers(entry) & self.guessed:
            if twin.outermost.path == recipe.path and self.anchor(twin.outermost) == self.anchor(recipe):
                self.remove(twin)
        includers = self.includers(entry) if not isinstance(recipe, Chart) or recipe.files else set()
        if len(includers) == 1 and (includer := includers.pop()).chain[0] in self.guessed:
            parts = self._other_parts(self.roots[includer], recipe)
            self.remove(includer)
            self.add_guesses(parts, follow=False)
        self.remove(entry)
        self.add([entry])
        return entry

    def _other_parts(self, whole: Recipe, named: Recipe) -> list[Recipe]:
        """What else it includes, such as another environment's overlay."""
        inputs, anchor = self.renderer.inputs, self.anchor(named)
        files = (
            file for file in sorted(inputs(whole) - inputs(named)) if posixpath.basename(file) in KUSTOMIZATION_NAMES
        )
        parts = {file: part for file in files if anchor not in inputs(part := Kustomization(folder_of(file)))}
        inner = {read for file, part in parts.items() for read in inputs(part) if read != file}
        return [part for file, part in parts.items() if file not in inner]

    def below(self, root: Root) -> list[Root]:
        """The root, and all that it delivers."""
        return [root, *(each for child in self._below.get(root, ()) for each in self.below(child))]

    def within(self, path: str) -> list[Root]:
        """The roots that a path names: a root, a values file, or a folder of roots."""
        exact = bool(kustomization_in(self.renderer.tree, path))
        recipes = {entry: entry.outermost for entry in self._below if not entry.via} | self.roots
        named = [
            root
            for root, recipe in recipes.items()
            if recipe.path == path or (not exact and self._lies_in(recipe, path))
        ]
        return list({each: True for root in named for each in self.below(root) if each in self.roots})

    def _lies_in(self, recipe: Recipe, path: str) -> bool:
        files = [recipe.path, *recipe.files] if isinstance(recipe, Chart) else [self.anchor(recipe)]
        return any(file and is_under(file, path) for file in files)

    def chain_inputs(self, root: Root) -> set[str]:
        """The files that the root reads, and those that the roots above it read."""
        return {file for stage in root.chain for file in self.renderer.inputs(self.known.recipe(stage), fetch=True)}

    def readers(self, file: str) -> set[Root]:
        """The roots that an edit of the file could change."""
        return (self._readers.get(file, set()) - self.doubtful) | self.suspects(file)

    def suspects(self, file: str) -> set[Root]:
        """Roots that do not render, and may deliver a file that another root is known to deliver."""
        suspects = self._suspects.get(file)
        is_delivered = suspects and any(root.name for root in self._readers.get(file, ()))
        return {root for root in suspects or () if is_delivered and root in self.roots}

    def affected(self, files: Iterable[str]) -> list[Root]:
        found = {each for file in files for root in self.readers(file) for each in self.below(root)}
        return sorted(found & self.roots.keys(), key=repr) if len(found) > 1 else list(found)

    def without_outward_children(self, roots: Iterable[Root]) -> list[Root]:
        """The same whether or not the outward parents have been opened."""
        return [root for root in roots if self.outward.isdisjoint(root.chain[:-1])]

    def is_private(self, file: str, root: Root) -> bool:
        """Whether only this root, or a root above it, reads the file, and it may be written."""
        if isinstance(root.outermost, Chart) and file in root.outermost.files[:-1]:
            return False  # a file such as values-common.yaml, which roots outside Git may list too
        return self.readers(file) <= {*root.chain} and not self.renderer.tree.protection(file)
