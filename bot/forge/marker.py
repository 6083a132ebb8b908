"""The hidden line that ends a body and holds the bot's state: `<!-- podtailor:v1 KIND base64(zlib(JSON)) -->`.

Reasons are stored as their sentences and come back as `QUOTED`, so that no case's name is part of the format. A state
and what is read back from it may therefore differ: compare what `encode` makes of them.
"""

import base64
import functools
import re
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter

from bot.forge.own_text import rewritten, shortened
from bot.model.plan.dashboard import Dashboard
from bot.model.plan.decision import Urgency
from bot.model.plan.history import Marker
from bot.model.reasons import QUOTED, Code, Reason
from bot.present.lifecycle.comments import verdict_text
from bot.present.lifecycle.dashboard import state_text
from bot.present.reasons import sentence

VERSION = 1
BODY_LIMIT = 65_536  # GitHub's, in characters
LARGEST_STATE_BYTES = 2_000_000

Stored = TypeVar("Stored", Marker, Dashboard)
_KINDS: dict[type, str] = {Marker: "pull-request", Dashboard: "dashboard"}
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)  # each is slow to build
_LINE = re.compile(r"<!-- podtailor:v(\d{1,9}) (pull-request|dashboard) ([A-Za-z0-9+/=]*) -->")
_HOLD_CODES = {code.value: code for code in Code}
_STORED_URGENCIES = {
    Urgency.ROLLBACK: "rollback",
    Urgency.OOM_FIX: "OOM fix",
    Urgency.THROTTLING_FIX: "throttling fix",
    Urgency.ROUTINE: "right-sizing",
}
_URGENCIES = {name: urgency for urgency, name in _STORED_URGENCIES.items()}


def encode(state: Marker | Dashboard) -> str:
    return f"<!-- podtailor:v{VERSION} {_KINDS[type(state)]} {pack(state)} -->"


def pack(state: Marker | Dashboard) -> str:
    document = _marker_document(state) if isinstance(state, Marker) else _dashboard_document(state)
    return base64.b64encode(zlib.compress(_adapter(dict[str, Any]).dump_json(document), 9)).decode()


def decode(body: str, kind: type[Stored]) -> Stored | None:
    """None unless the body holds exactly one marker, whole and of this version."""
    found = _LINE.findall(body)
    if len(found) != 1 or found[0][:2] != (str(VERSION), _KINDS[kind]):
        return None
    return unpack(found[0][2], kind)


def unpack(packed: str, kind: type[Stored]) -> Stored | None:
    try:
        inflater = zlib.decompressobj()
        document = inflater.decompress(base64.b64decode(packed, validate=True), LARGEST_STATE_BYTES)
        if not inflater.eof:
            return None
        fields = _marker_fields if kind is Marker else _dashboard_fields
        state: Stored = _adapter(kind).validate_python(fields(orjson.loads(document)))
    except (ValueError, KeyError, TypeError, AttributeError, zlib.error):  # JSON of any other shape
        return None
    return state


def is_newer(body: str) -> bool:
    return any(int(version) > VERSION for version, _, _ in _LINE.findall(body))


def is_dashboard(body: str) -> bool:
    return any(kind == _KINDS[Dashboard] for _, kind, _ in _LINE.findall(body))


def visible(body: str) -> str:
    return _LINE.sub("", body).replace("\r\n", "\n").strip()


def with_marker(body: str, state: Marker | Dashboard, text: str | None = None) -> str:
    """Replaces any earlier marker, and the bot's own text if `text` is given. People's words stay."""
    line, earlier = encode(state), visible(body)
    room = BODY_LIMIT - len(line) - len("\n\n")
    return f"{shortened(earlier if text is None else rewritten(earlier, text), room)}\n\n{line}"


def comment_tag(topic: str) -> str:
    return f"<!-- podtailor:v{VERSION} comment {topic} -->"


def _marker_document(marker: Marker) -> dict[str, Any]:
    """Version 1 calls a verdict `finding`, and has all of its reasons in one text."""
    document = _dumped(marker, without={"entries": {"__all__": {"verdict": {"reasons", "confounders"}}}})
    for entry, stored in zip(marker.entries, document["entries"], strict=True):
        if verdict := entry.verdict:
            words = {"reason": verdict_text(verdict), "confounders": list(map(sentence, verdict.confounders))}
            stored["finding"] = stored.pop("verdict") | {key: value for key, value in words.items() if value}
    return document


def _marker_fields(document: Any) -> Any:
    for entry in document["entries"]:
        verdict = entry["verdict"] = entry.pop("finding", None)
        if verdict is not None:
            reason = verdict.pop("reason", "")
            verdict["reasons"] = [_quoted(Code.VERDICT, reason)] if reason else []
            verdict["confounders"] = [_quoted(Code.VERDICT, text) for text in verdict.get("confounders", ())]
    return document


def _dashboard_document(dashboard: Dashboard) -> dict[str, Any]:
    document = _dumped(dashboard, without={"rows": {"__all__": {"state"}}, "held_cures": {"__all__": {"reason"}}})
    for cure, stored in zip(dashboard.held_cures, document.get("held_cures", ()), strict=True):
        stored["reason"] = sentence(cure.reason)
    for row, stored in zip(dashboard.rows, document.get("rows", ()), strict=True):
        stored["state"] = _STORED_URGENCIES[row.state] if isinstance(row.state, Urgency) else state_text(row.state)
    return document


def _dashboard_fields(document: Any) -> Any:
    """A hold code that only another release knows stays as text."""
    for cure in document.get("held_cures", ()):
        cure["reason"] = _quoted(Code.ACTION, cure["reason"])
    for row in document.get("rows", ()):
        text = row["state"]
        if row["section"] == "held" and text in _HOLD_CODES:
            row["state"] = _HOLD_CODES[text]
        elif row["section"] == "queued" and text in _URGENCIES:
            row["state"] = _URGENCIES[text]
        else:
            row["state"] = _quoted(Code.ACTION, text)
    return document


def _dumped(state: Marker | Dashboard, without: Any) -> dict[str, Any]:
    return dict(_adapter(type(state)).dump_python(state, mode="json", exclude=without, exclude_defaults=True))


def _quoted(code: Code, text: object) -> Reason:
    if not isinstance(text, str):
        raise TypeError(text)
    return Reason(code, QUOTED, text=text)
