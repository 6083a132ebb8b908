"""What a GitOps engine is pointed at, and the chain of objects that leads from one root to the next."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from bot.gitops.render.capabilities import UNSTATED, Capabilities
from bot.gitops.render.objects import RenderedKey
from bot.gitops.render.parameters import Environment
from bot.gitops.tree import Position
from bot.model.cluster.delivery import Delivery, DeliverySource
from bot.model.documents.nested import KeyPath
from bot.model.reasons import Code, Reason


@dataclass(frozen=True, slots=True)
class Folder:
    """Plain manifests: one file, or those in a folder."""

    path: str
    namespace: str = ""
    recurse: bool = True
    include: str = ""
    exclude: str = ""


@dataclass(frozen=True, slots=True)
class Kustomization:
    path: str
    namespace: str = ""  # for objects that end up with none
    outer: str = ""  # JSON: the patches and such that Flux or Argo CD add on top
    variables: tuple[tuple[str, str], ...] | None = None  # Flux's substitution, where it is switched on
    capabilities: Capabilities = UNSTATED  # those that its Application states
    withheld: str = ""  # in a sketch: the digest of the whole recipe


@dataclass(frozen=True, slots=True)
class Inline:
    """Helm values that an object of the parent root carries."""

    text: str
    kind: str
    name: str
    path: KeyPath


@dataclass(frozen=True, slots=True)
class RemoteChart:
    """A chart in a Helm, OCI or other Git repository."""

    url: str
    name: str
    version: str = ""
    folder: str = ""  # set where `url` is a Git repository, and `version` its revision

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


class UnreadValues(NamedTuple):
    """Values that are in no file of the repository, such as a Secret's."""

    field: str  # that names them
    files_beneath: tuple[str, ...]  # the values files that they override, besides the chart's defaults


@dataclass(frozen=True, slots=True)
class Chart:
    path: str  # empty for a remote chart
    release: str
    namespace: str = ""
    values: tuple[str | Inline, ...] = ()  # lowest precedence first; a string is a file of the repository
    flags: tuple[str, ...] = ()  # such as --set=a=b
    remote: RemoteChart | None = None
    packaged_values: tuple[str, ...] = ()  # files inside a remote chart
    patches: str = ""  # JSON: a HelmRelease's post-renderer
    reads_secret: bool = False
    unread: UnreadValues | None = None
    capabilities: Capabilities = UNSTATED  # those that its Application states
    # Flux's.
    replaces_defaults: bool = False  # its values files take the place of values.yaml
    packaged_by_version: bool = False  # a change of its files arrives only with a new version
    # Argo CD's.
    file_parameters: tuple[tuple[str, str], ...] = ()  # a key, and the file that holds its value
    override_values: tuple[Position, ...] = ()  # in .argocd-source files; they win over `values`
    override_parameters: Position | None = None  # the .argocd-source file whose parameters count
    environment: Environment = ()  # for those parameters
    withheld: str = ""  # in a sketch: the digest of the whole recipe

    @property
    def files(self) -> list[str]:
        return [each for each in self.values if isinstance(each, str)]

    @property
    def own_inputs(self) -> set[str]:
        """The files that it reads besides the chart."""
        overrides = (position.file for position in (*self.override_values, self.override_parameters) if position)
        return {*self.files, *overrides, *(file for _, file in self.file_parameters)}


Recipe = Folder | Kustomization | Chart
"""All that is needed to render a root. Equal recipes give equal output, whoever delivers them."""


class Delivered(NamedTuple):
    """A recipe, with the object and the source that it was made from."""

    recipe: Recipe
    delivery: Delivery
    source: DeliverySource


class DeliveryRef(NamedTuple):
    """One step from a parent to a child root: an Application, HelmRelease or Flux Kustomization in Git."""

    delivery: RenderedKey
    name: str  # an Application that a set generates has a name of its own
    number: int = 0  # among the Applications that one set generates
    spec_path: KeyPath = ()  # where that object describes the root


class Root(NamedTuple):
    """What an engine is pointed at, in one environment. The same folder, delivered to two clusters, is two roots.

    It is named by the way to it, such as clusters/prod -> Kustomization apps -> HelmRelease api, because an edit of
    a parent can change its recipe. `Renderer.recipe` follows that way.
    """

    outermost: Recipe  # of the entry root, which nothing in Git delivers
    via: tuple[DeliveryRef, ...] = ()
    live_name: str = ""  # of the live Application or Kustomization that it was taken from

    @property
    def parent(self) -> "Root":
        return self._replace(via=self.via[:-1])

    @property
    def chain(self) -> list["Root"]:
        """From the outermost root down to this one."""
        return [self._replace(via=self.via[:depth]) for depth in range(len(self.via) + 1)]

    @property
    def name(self) -> str:
        return self.via[-1].name if self.via else self.live_name

    @property
    def is_guessed_release(self) -> bool:
        """A chart that no object, in Git or in a cluster, installs."""
        return isinstance(self.outermost, Chart) and not self.name


class BlockId(NamedTuple):
    """One `resources` block of a render."""

    root: Root
    key: RenderedKey
    name: str  # the container, or else the path of the block in its object

    @property
    def object_id(self) -> tuple[Root, RenderedKey]:
        return self.root, self.key


def describe(recipe: Recipe) -> Reason:
    """What to call it inside another reason, such as `charts/api with values-prod.yaml`."""
    if not isinstance(recipe, Chart):
        return Reason(Code.ROOT, "path", path=recipe.path)
    files = tuple(file.removeprefix(f"{recipe.path}/") for file in recipe.files)
    if recipe.path:
        return Reason(Code.ROOT, "chart", chart=recipe.path, files=files)
    return Reason(Code.ROOT, "remote-chart", chart=str(recipe.remote), files=files)


def label_of(root: Root, recipe: Recipe) -> Reason:
    """As `describe`, and with what delivers it: one folder may be the recipe of several roots."""
    own = describe(recipe)
    if not root.via:
        return own
    kind = root.via[-1].delivery.kind
    return Reason(Code.ROOT, "delivered", root=own, kind=kind, name=root.name, start=describe(root.outermost))


def name_parts(name: Reason) -> tuple[str, ...]:
    """The paths and names in a root's description, in the order that they are told: to sort by, or to search."""
    parts: list[str] = []
    for fact in name.facts.values():
        if isinstance(fact, Reason):
            parts += name_parts(fact)
        else:
            parts += [fact] if isinstance(fact, str) else fact
    return tuple(parts)


def repository_id(url: str) -> str:
    """Host and path, however the URL is spelt. Empty for a local path."""
    found = re.fullmatch(r"(?:[\w+]+://)?(?:[^/]*@)?(\w[\w.-]*)(?::\d+(?=/)|:|(?=/))/?(.+?)(?:\.git)?/*", url.strip())
    if not found or url.startswith("file:"):
        return ""
    host, path = found[1].lower().removeprefix("www.").removeprefix("ssh."), found[2].lower()
    return f"{host}/{re.sub(r'^(v3|scm)/|(?<=/)_git/', '', path)}"  # Azure DevOps and Bitbucket differ by protocol
