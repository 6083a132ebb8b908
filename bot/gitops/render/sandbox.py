"""Run kustomize and Helm on staged files, with no secrets, no plugins and bounded time and output."""

import contextlib
import functools
import itertools
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from bot.gitops.holds import HoldError
from bot.gitops.tree import NewTexts, Tree
from bot.model.reasons import Code, Hold, Reason
from bot.model.units import MIB

MAX_RENDER_SECONDS = 60
MAX_RENDER_BYTES = 128 * MIB
MAX_RENDER_MEMORY = 4096 * MIB

# A tool's own message may quote values, so it is only ever searched for these.
_CAUSES = {
    "out of memory|cannot allocate memory": Reason(Code.RENDER_FAILED, "out-of-memory", mib=MAX_RENDER_MEMORY // MIB),
    # At the limit, Go's runtime sometimes crashes before it can say why.
    r"(?m)^(SIG[A-Z]+: |fatal error: |runtime/cgo: )": Reason(
        Code.RENDER_FAILED, "crashed", mib=MAX_RENDER_MEMORY // MIB
    ),
    "no such file or directory": Reason(Code.RENDER_FAILED, "missing-file"),
    "specifications of the schema": Reason(Code.RENDER_FAILED, "schema"),
    "already registered id": Reason(Code.RENDER_FAILED, "repeated-object"),
    "no matches for Id|failed to find unique target|no resource matches": Reason(Code.RENDER_FAILED, "no-target"),
    "external plugins disabled|unable to load exec plugin": Reason(Code.RENDER_FAILED, "plugin"),
    "execution error": Reason(Code.RENDER_FAILED, "required-value"),
    "MalformedYAML|YAML parse error|error converting YAML|yaml: line": Reason(Code.RENDER_FAILED, "not-yaml"),
}
_PASSING = re.compile(r"no space left|too many open files|temporarily unavailable|allocate memory|input/output error")


class Text(str):
    """A staged file's content, where a plain string is the path of a file in the tree."""


class Link(str):
    """Another staged path, which a staged name is to stand for."""


class Sandbox:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._lock = threading.Lock()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = itertools.count()
        self._running: set[int] = set()
        self._closed = False
        self.runs: Counter[str] = Counter()
        self.was_disturbed = False  # a render failed for a cause that is not in its files, such as a full disk
        self._versions: dict[str, str] = {}
        self._asking_version = threading.Lock()
        self._copies: dict[tuple[tuple[str, str], ...], Path] = {}
        self._copying = threading.Lock()

    def close(self) -> None:
        self._closed = True
        for process in list(self._running):
            _kill(process)
        if self._scratch:
            self._scratch.cleanup()

    def folder(self) -> Path:
        with self._lock:
            if self._closed:
                raise HoldError(Hold(Code.RENDER_FAILED, "stopped"))
            self._scratch = self._scratch or tempfile.TemporaryDirectory(None, "podtailor-", None, True)
        folder = Path(self._scratch.name, str(next(self._numbers)))
        folder.mkdir()
        return folder

    @contextlib.contextmanager
    def staged(self, files: Mapping[str, str], texts: NewTexts) -> Iterator[Path]:
        """A folder with only these files. Those that are unchanged are links, so nothing is copied."""
        folder = self.folder()
        try:
            self._fill(folder, files, texts)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _fill(self, folder: Path, files: Mapping[str, str], texts: NewTexts) -> None:
        for parent in {name.rpartition("/")[0] for name in files}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for name, source in files.items():
            real = "" if isinstance(source, Text | Link) else self._tree.real(source) or ""
            if isinstance(source, Link):
                (folder / name).symlink_to(folder / source)
            elif isinstance(source, Text) or real in texts:
                (folder / name).write_bytes(texts.get(real, source).encode())
            elif real:
                os.symlink(self._tree.on_disk(real), f"{folder}/{name}")  # noqa: PTH211 - Path is slower

    def with_folders_linked(self, files: Mapping[str, str], texts: NewTexts) -> dict[str, str]:
        """The same files, where each top folder that no edit touches is one link to a copy that all renders share."""
        folders: dict[str, dict[str, str]] = defaultdict(dict)
        for name, source in files.items():
            top, _, inside = name.partition("/")
            folders[top][inside] = source
        linked: dict[str, str] = {}
        for top, inner in folders.items():
            is_edited = texts and any(self._tree.real(source) in texts for source in inner.values())
            if "" in inner or is_edited:
                linked |= {f"{top}/{inside}".rstrip("/"): source for inside, source in inner.items()}
                continue
            with self._copying:
                if (key := tuple(inner.items())) not in self._copies:
                    self._fill(copy := self.folder(), inner, {})
                    self._copies[key] = copy
            linked[top] = Link(self._copies[key])
        return linked

    @functools.cached_property
    def _environment(self) -> dict[str, str]:
        home = str(self.folder())
        return {
            "PATH": os.environ.get("PATH", ""),
            "HOME": home,
            "TMPDIR": home,
            "KUBECONFIG": os.devnull,
            "GIT_ALLOW_PROTOCOL": "",
            "GOMEMLIMIT": str(MAX_RENDER_MEMORY // 2),
            "GOGC": "400",  # a render is short, and collecting garbage is much of it
            "GOMAXPROCS": "1",  # it has one thread's work, and the other cores have other renders
        }

    def version(self, tool: str) -> str:
        with self._asking_version:  # or every thread of the first renders would start the tool for it
            if tool not in self._versions:
                self._versions[tool] = self._version(tool)
            return self._versions[tool]

    def _version(self, tool: str) -> str:
        try:
            return self._run([tool, "version"], self.folder(), Reason(Code.ROOT, "path", path=tool))
        except HoldError:
            return ""

    def run(self, command: list[str], folder: Path, subject: Reason) -> str:
        self.runs[command[0]] += 1
        return self._run(command, folder, subject)

    def _run(self, command: list[str], folder: Path, subject: Reason) -> str:
        with tempfile.TemporaryFile() as errors:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise HoldError(Hold(Code.RENDER_FAILED, "no-tool", root=subject, tool=command[0])) from None
            except ValueError:
                raise HoldError(Hold(Code.RENDER_FAILED, "nul", root=subject)) from None
            output = self._collect(process)
            errors.seek(0)
            complaint = errors.read(4 * MIB).decode(errors="replace")
        self.was_disturbed |= bool(process.returncode and (process.returncode != 1 or _PASSING.search(complaint)))
        if len(output) > MAX_RENDER_BYTES:
            raise HoldError(Hold(Code.RENDER_FAILED, "too-large", root=subject, mib=MAX_RENDER_BYTES // MIB))
        if process.returncode == -signal.SIGKILL:
            raise HoldError(Hold(Code.RENDER_FAILED, "too-slow", root=subject, seconds=MAX_RENDER_SECONDS))
        if process.returncode:
            raise HoldError(_failure(subject, command, complaint))
        return output.decode(errors="replace")

    def _collect(self, process: "subprocess.Popen[bytes]") -> bytearray:
        deadline = threading.Timer(MAX_RENDER_SECONDS, _kill, [process.pid])
        self._running.add(process.pid)
        with process:
            try:
                deadline.start()
                _limit_memory(process.pid)
                output = bytearray()
                while process.stdout and len(output) <= MAX_RENDER_BYTES and (chunk := process.stdout.read(MIB)):
                    output += chunk
                if len(output) <= MAX_RENDER_BYTES:
                    process.wait()
                return output
            finally:
                deadline.cancel()
                self._running.discard(process.pid)
                if process.returncode is None:
                    _kill(process.pid)


def _limit_memory(process: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):  # it has ended, or has a lower limit already
            resource.prlimit(process, resource.RLIMIT_DATA, (MAX_RENDER_MEMORY, MAX_RENDER_MEMORY))


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _failure(subject: Reason, command: list[str], complaint: str) -> Hold:
    error = complaint.partition("Error:")[2] or complaint
    unknown = Reason(Code.RENDER_FAILED, "unknown-cause", tool=command[0])
    cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, error)), unknown)
    template = re.search(r"templates/[\w./-]+:\d+", error)
    line = template[0] if template else ""
    return Hold(Code.RENDER_FAILED, "failed", root=subject, cause=cause, line=line, command=" ".join(command[:2]))
