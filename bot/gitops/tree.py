"""The repository's files, read once and never written. Fetched charts and bases are mounted beside them."""

import functools
import hashlib
import os
import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from bot.git import Git, GitError
from bot.gitops.holds import HoldError
from bot.gitops.yaml.splice import SpliceError, splice
from bot.gitops.yaml.templates import split_template
from bot.model.documents.nested import KeyPath, KeyStep
from bot.model.reasons import Code, Hold
from bot.model.units import MIB
from bot.parse.yaml_documents import YamlDocument, document, split
from bot.parse.yaml_syntax import YamlError

MAX_FILE_BYTES = 16 * MIB
MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
MOUNTS = ".podtailor-fetched"

NewTexts = Mapping[str, str]
"""The new text of files, by path. Renders see these in place of the files on disk."""
UNEDITED: NewTexts = {}

_BULK_BYTES = 16 * 1024
_NEVER_BULK = (".yaml", ".yml", ".tpl", ".txt", "Kustomization", ".gitattributes", ".gitmodules", ".helmignore")
_SKIPPED = {".git", ".github", "node_modules", ".venv", ".terraform"}
_VENDOR_FOLDERS = {"vendor", "upstream", "third_party"}
_HEADER = re.compile(r"\ufeff?(?:[ \t]*(?:#.*|---)?\r?\n)*")
_GENERATED = re.compile(r"(?im)do not (\w+ )?edit|auto-?generated|@generated|^#\s*(code )?generated (by|from|with)")
_SOPS = re.compile(r'(?m)^(sops:|[ \t]*"sops": *\{)')


class Position(NamedTuple):
    """Where a value is written, or would be."""

    file: str
    document: int  # its index in the file
    path: KeyPath

    @property
    def document_id(self) -> tuple[str, int]:
        return self.file, self.document

    def below(self, *steps: KeyStep) -> "Position":
        return Position(self.file, self.document, (*self.path, *steps))


Edit = tuple[Position, Any]
"""One splice: the value is a Quantity, plain data or REMOVE."""


def join(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def folder_of(path: str) -> str:
    return posixpath.dirname(path) or "."


def is_under(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


class Tree:
    """Paths are relative, with forward slashes. Whatever resolves to outside the repository does not exist."""

    def __init__(self, directory: Path, never_edit: Iterable[str] = ()) -> None:
        self.directory = directory.resolve()
        self._never_edit = GitIgnoreSpec.from_lines(never_edit)
        self._mounts: dict[str, Path] = {}
        self._texts: dict[str, str] = {}
        self._documents: dict[tuple[str, str], list[YamlDocument]] = {}
        self.real = functools.cache(self._real)
        self.files_under = functools.cache(self._files_under)
        self.protection = functools.cache(self._protection)
        self.is_file = functools.cache(self._is_file)
        self.is_bulk = functools.cache(self._find_is_bulk)
        self.digest = functools.cache(self._digest)
        self._submodule_at = functools.cache(self._find_submodule)

    def mount(self, name: str, directory: Path) -> str:
        self._mounts[name] = directory.resolve()
        return f"{MOUNTS}/{name}"

    def on_disk(self, path: str) -> str:
        if path.startswith(f"{MOUNTS}/"):
            _, name, *rest = path.split("/")
            if name in self._mounts:
                return "/".join([str(self._mounts[name]), *rest])
        return f"{self.directory}/{path}"

    def _real(self, path: str) -> str | None:
        """The path with its symbolic links resolved."""
        if path == "." or (folder_of(path) == MOUNTS and posixpath.basename(path) in self._mounts):
            return path
        if path.startswith(("/", "../")) or path == ".." or "\0" in path:
            return None
        if (parent := self.real(folder_of(path))) is None:
            return None
        path = join(parent, posixpath.basename(path))
        if not os.path.islink(self.on_disk(path)):  # noqa: PTH114 - strings are several times faster than Path
            return path
        boundary = "/".join(path.split("/")[:2]) if path.startswith(f"{MOUNTS}/") else "."
        inside = os.path.relpath(os.path.realpath(self.on_disk(path)), self.on_disk(boundary))
        return None if is_under(inside, "..") else join(boundary, inside)

    def _is_file(self, path: str) -> bool:
        return (real := self.real(path)) is not None and os.path.isfile(self.on_disk(real))  # noqa: PTH113

    def is_own(self, path: str) -> bool:
        return not path.startswith(f"{MOUNTS}/")

    def exists(self, path: str) -> bool:
        """Even as a link that leads nowhere."""
        return os.path.lexists(self.on_disk(path))

    def is_folder(self, path: str) -> bool:
        return (real := self.real(path)) is not None and os.path.isdir(self.on_disk(real))  # noqa: PTH112

    def _files_under(self, folder: str) -> tuple[str, ...]:
        return tuple(self._walk(folder, frozenset())) if self.is_folder(folder) else ()

    def _walk(self, folder: str, above: frozenset[str]) -> Iterator[str]:
        real = self.real(folder)
        if real is None or real in above:
            return
        for entry in sorted(os.scandir(self.on_disk(real)), key=lambda entry: entry.name):
            path = join(folder, entry.name)
            if entry.name in _SKIPPED or (entry.is_symlink() and self.real(path) is None):
                continue
            if entry.is_dir():
                yield from self._walk(path, above | {real})
            elif entry.is_file():
                yield path

    @functools.cached_property
    def listing(self) -> list[str]:
        """Where to look for roots: every file but links, submodules and what Git ignores."""
        return [path for path in self._entries if self.real(path) == path and self.is_file(path)]

    @functools.cached_property
    def links(self) -> dict[str, str]:
        """The other paths of listed files, through a link to the file or to a folder above it, with the real ones."""
        links: dict[str, str] = {}
        for path in self._entries:
            real = self.real(path)
            if real is None or real == path or is_under(path, real):
                continue
            files = [real] if self.is_file(real) else [file for file in self.listing if is_under(file, real)]
            links |= {path + file.removeprefix(real): file for file in files}
        return links

    @functools.cached_property
    def _entries(self) -> list[str]:
        if (self.directory / ".git").exists():
            try:
                listed = Git(self.directory).run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
                paths = {os.fsdecode(path) for path in listed.split(b"\0") if path}
                return [path for path in sorted(paths) if _SKIPPED.isdisjoint(path.split("/"))]
            except GitError:
                pass  # such as a checkout of another user, which Git will not read
        return [path for path in self.files_under(".") if not self._submodule_of(path)]

    def text(self, path: str, texts: NewTexts = UNEDITED) -> str:
        real = self.real(path)
        if real is None:
            raise HoldError(Hold(Code.OUTSIDE_REPOSITORY, "path", path=path))
        if real in texts:
            return texts[real]
        if real not in self._texts:
            self._texts[real] = self._read(real)
        return self._texts[real]

    def _read(self, path: str) -> str:
        try:
            with open(self.on_disk(path), "rb") as file:  # noqa: PTH123
                if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                    raise HoldError(Hold(Code.UNREADABLE_FILE, "too-large", file=path, mib=MAX_FILE_BYTES // MIB))
                return file.read().decode()
        except UnicodeDecodeError:
            raise HoldError(Hold(Code.UNREADABLE_FILE, "not-text", file=path)) from None
        except OSError as error:
            raise HoldError(Hold(Code.UNREADABLE_FILE, "os-error", file=path, error=error.strerror)) from None

    def _digest(self, path: str) -> str:
        """Of a file of any size, which is not kept. Empty if it cannot be read."""
        if (real := self.real(path)) in self._texts:
            return hashlib.sha256(self._texts[real].encode()).hexdigest()
        try:
            with open(self.on_disk(real) if real and self.is_file(real) else "", "rb") as file:  # noqa: PTH123
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return ""

    def peek(self, path: str) -> str:
        """For searching: a file that cannot be read counts as empty, and so does bulky data."""
        try:
            return "" if self.is_bulk(path) else self.text(path)
        except HoldError:
            return ""

    def _find_is_bulk(self, path: str) -> bool:
        """A large file that is neither a manifest nor values, such as a dashboard. It is read once, and not kept."""
        if path.endswith(_NEVER_BULK) or not (real := self.real(path)) or not self.is_file(real):
            return False
        try:
            file = Path(self.on_disk(real))
            if not _BULK_BYTES < file.stat().st_size <= MAX_FILE_BYTES:
                return False
            content = file.read_bytes()
        except OSError:
            return False
        return b'"apiVersion"' not in content and b'"resources"' not in content

    def is_chart_defaults(self, file: str) -> bool:
        return file.endswith("values.yaml") and self.is_file(join(folder_of(file), "Chart.yaml"))

    def is_template(self, path: str) -> bool:
        chart, found, _ = f"/{path}".rpartition("/templates/")
        return bool(found) and self.is_file(join(chart[1:], "Chart.yaml"))

    def documents(self, path: str, texts: NewTexts = UNEDITED) -> list[YamlDocument]:
        key = (path, self.text(path, texts))
        if key not in self._documents:
            self._documents[key] = (split_template if self.is_template(path) else split)(key[1])
        return self._documents[key]

    def parsed(self, path: str, texts: NewTexts = UNEDITED) -> list[Any]:
        """The data of each document of the file, empty ones included."""
        pieces, parsed = self.documents(path, texts), []
        for index, piece in enumerate(pieces):
            try:
                parsed.append(piece.data)
            except YamlError as error:
                raise unparsable(path, pieces[:index], error) from None
        return parsed

    def first(self, path: str, texts: NewTexts = UNEDITED) -> tuple[Position, Any]:
        """The content of a file that holds one document, such as values or a kustomization."""
        parsed = self.parsed(path, texts)
        index = next((index for index, data in enumerate(parsed) if data is not None), len(parsed) - 1)
        return Position(self.real(path) or path, index, ()), parsed[index]

    def _submodule_of(self, path: str) -> str | None:
        return None if (folder := folder_of(path)) == "." else self._submodule_at(folder)

    def _find_submodule(self, folder: str) -> str | None:
        is_one = self.exists(f"{folder}/.git") or folder in self._declared_submodules
        return folder if is_one else self._submodule_of(folder)

    @functools.cached_property
    def _declared_submodules(self) -> set[str]:
        return set(re.findall(r"(?m)^\s*path\s*=\s*(.*?)\s*$", self.peek(".gitmodules")))

    def _protection(self, path: str) -> Hold | None:
        """Why the file must not be written, if there is a reason."""
        if not self.is_own(path):
            return Hold(Code.OUTSIDE_REPOSITORY, "remote")
        if self.real(path) != path:
            return Hold(Code.OUTSIDE_REPOSITORY, "symlink", file=path)
        if submodule := self._submodule_of(path):
            return Hold(Code.OUTSIDE_REPOSITORY, "submodule", file=path, submodule=submodule)
        if self._never_edit.match_file(path):
            return Hold(Code.NEVER_EDIT, file=path)
        text = self.peek(path)
        if "sops" in text and _SOPS.search(text):
            return Hold(Code.ENCRYPTED_FILE, "sops", file=path)
        if (header := _HEADER.match(text, 0, 4000)) and _GENERATED.search(header[0]):
            return Hold(Code.GENERATED_FILE, "marked", file=path)
        return None

    def is_vendored(self, path: str) -> bool:
        """A copy of someone else's file, which the next update would overwrite. Git's attribute beats the folder."""
        in_vendor_folder = not _VENDOR_FOLDERS.isdisjoint(path.split("/")[:-1])
        return self._marked_vendored.get(path, in_vendor_folder)

    @functools.cached_property
    def _marked_vendored(self) -> dict[str, bool]:
        attributes = (file for file in self.listing if posixpath.basename(file) == ".gitattributes")
        if not any("linguist-vendored" in self.peek(file) for file in attributes):
            return {}
        with tempfile.TemporaryDirectory() as empty:  # an exported tree has no .git, and git needs one
            Git(Path(empty)).run("init", "--quiet", "--template=")
            git = Git(self.directory, {"GIT_DIR": f"{empty}/.git", "GIT_WORK_TREE": "."})
            paths = os.fsencode("\0".join(self.listing))
            answer = os.fsdecode(git.run("check-attr", "-z", "--stdin", "linguist-vendored", stdin=paths)).split("\0")
        values = zip(answer[::3], answer[2::3], strict=False)
        return {path: value not in ("unset", "false") for path, value in values if value != "unspecified"}

    def edited(self, edits: Iterable[Edit]) -> dict[str, str]:
        """The new text of each file that the edits change. An edit of a file that does not exist creates it."""
        by_file: dict[str, dict[int, list[tuple[KeyPath, Any]]]] = defaultdict(lambda: defaultdict(list))
        for position, value in edits:
            if (position.path, value) not in by_file[position.file][position.document]:
                by_file[position.file][position.document].append((position.path, value))
        texts = {}
        for file, by_document in by_file.items():
            old = self.text(file) if self.is_file(file) else ""
            pieces = list(self.documents(file, {file: old}))
            reread = (lambda text: split_template(text)[1]) if self.is_template(file) else document
            neighbours = (self.peek(other) for other in by_file if folder_of(other) == folder_of(file))
            newline = "\r\n" if "\r\n" in (old or "".join(neighbours)) else "\n"
            try:
                for index, changes in by_document.items():
                    pieces[index] = splice(pieces[index], changes, reread, newline)
            except (SpliceError, YamlError):
                raise HoldError(Hold(Code.PROOF_FAILED, "no-room", file=file)) from None
            if (new := "".join(piece.text for piece in pieces)) != old:
                texts[file] = new
                self._documents.setdefault((file, new), pieces)
        return texts


def unparsable(path: str, above: list[YamlDocument], error: YamlError) -> HoldError:
    line = error.line + sum(each.text.count("\n") for each in above)
    return HoldError(Hold(Code.UNREADABLE_FILE, "not-yaml", file=path, line=line, error=error.problem))
