"""The cache's folder: a small file of facts for each key. Whatever is wrong with a file, it counts as absent."""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import io
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from bot.gitops.holds import HoldError
from bot.gitops.render.fetch import cache_folder
from bot.model.reasons import Hold
from bot.model.units import MIB

MAX_CACHE_BYTES = 64 * MIB
MAX_ENTRY_BYTES = 8 * MIB

_BLOCK_BYTES = 4096  # what even the smallest file takes on disk
_SEAL_BYTES = 32

Fact = TypeVar("Fact")


def digest(*parts: object) -> str:
    """Of values whose `repr` is the same in every run, so no sets."""
    return hashlib.sha256(repr(parts).encode(errors="surrogatepass")).hexdigest()


@functools.cache
def code_version() -> str:
    """Of the source itself: a version number does not change with each commit."""
    whole = hashlib.sha256(sys.version.encode())
    package = Path(__file__).parents[2]
    for folder in ("ceilings", "gitops", "model", "parse"):  # all that a kept fact is made by
        for file in sorted((package / folder).rglob("*.py")):
            whole.update(file.read_bytes())
    return whole.hexdigest()


class Entry:
    """The facts that follow from one set of inputs, by name."""

    def __init__(self, facts: dict[Hashable, Any]) -> None:
        self.facts = facts
        self.is_changed = False

    def put(self, name: Hashable, fact: object) -> None:
        if name not in self.facts or self.facts[name] != fact:
            self.facts[name], self.is_changed = fact, True

    def recall(self, name: Hashable, learn: Callable[[], Fact]) -> Fact:
        """A hold that `learn` raises is kept too, and raised again."""
        if name not in self.facts:
            try:
                self.put(name, learn())
            except HoldError as error:
                self.put(name, error.hold)
        fact: Fact = self.facts[name]
        if isinstance(fact, Hold):
            raise HoldError(fact)
        return fact


class Store:
    def __init__(self, *, is_kept: bool) -> None:
        """With `is_kept` off, it reads and writes no file."""
        self._folder: Path | None = None
        with contextlib.suppress(RuntimeError):  # a user with no home
            self._folder = cache_folder() / "renders" if is_kept else None
        self._entries: dict[str, Entry] = {}

    def entry(self, key: str) -> Entry:
        if key not in self._entries:
            self._entries.setdefault(key, Entry(self._read(key)))
        return self._entries[key]

    def _read(self, key: str) -> dict[Hashable, Any]:
        if not self._folder:
            return {}
        path = self._folder / _file_name(key)
        try:
            if not path.is_file() or path.stat().st_size > MAX_ENTRY_BYTES:
                return {}
            content = path.read_bytes()
            seal, payload = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
            facts = dict(_DataOnly(io.BytesIO(payload)).load()) if seal == _seal(key, payload) else {}
        except Exception:  # unpickling may raise any error
            return {}
        with contextlib.suppress(OSError):
            os.utime(path)  # what was not used for longest goes first
        return facts

    def save(self) -> None:
        """By rename, so that another run reads a whole file or none. A run that learnt nothing writes nothing."""
        changed = {key: entry for key, entry in self._entries.items() if entry.is_changed}
        if not self._folder or not changed:
            return
        with contextlib.suppress(OSError):
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            for key, entry in changed.items():
                if len(payload := pickle.dumps(entry.facts)) < MAX_ENTRY_BYTES:
                    with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as partial:
                        partial.write(_seal(key, payload) + payload)
                    with contextlib.suppress(OSError):  # such as a folder of that name
                        Path(partial.name).replace(self._folder / _file_name(key))
        with contextlib.suppress(OSError):  # another run may be at it too
            _trim(self._folder)


def _file_name(key: str) -> str:
    return digest(code_version(), key)[:40]


def _seal(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _trim(folder: Path) -> None:
    """It also takes the partial files of runs that were killed, once they are the oldest."""
    files = [(found.stat(follow_symlinks=False), found.path) for found in os.scandir(folder) if not found.is_dir()]
    total = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        total += max(status.st_size, _BLOCK_BYTES)
        if total > MAX_CACHE_BYTES:
            Path(path).unlink(missing_ok=True)


class _DataOnly(pickle.Unpickler):
    """A file that someone else wrote can name no function, and no class but our own records."""

    def find_class(self, module: str, name: str) -> type:
        found = getattr(sys.modules[module], name) if module.startswith(("bot.model.", "bot.gitops.")) else None
        if isinstance(found, type) and found.__module__ == module and _is_record(found):
            return found
        raise pickle.UnpicklingError(f"{module}.{name} is not data")


def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or issubclass(kind, tuple | enum.Enum)
