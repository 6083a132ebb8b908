"""Cut a file or a render into documents. Each is parsed when first needed, and equal text is parsed once."""

import functools
import re
from typing import Any
from weakref import WeakValueDictionary

from bot.model.documents.nested import KeyPath, text_at
from bot.parse.yaml_syntax import INSIDE, YamlError, YamlNode, check_syntax, compose, embedded, to_data

_START = re.compile(r"\n(?=%YAML |---(?:\s|$))")
_KIND = re.compile(r"""\nkind: +["']?(\w+)["']?\s""")
_UNREAD: Any = object()


class YamlDocument:
    def __init__(self, text: str) -> None:
        self.text = text
        self._node: YamlNode | None = _UNREAD
        self._data: Any = _UNREAD
        self._checked = False

    @property
    def node(self) -> YamlNode | None:
        if self._node is _UNREAD:
            self._node = compose(self.text)
        return self._node

    @property
    def data(self) -> Any:
        if self._data is _UNREAD:
            self._data = self.node and to_data(self.node)
        return self._data

    @functools.cached_property
    def kind(self) -> str:
        """Most documents give their kind away without being parsed."""
        found = _KIND.search(f"\n{self.text}\n")
        try:
            return found[1] if found else text_at(self.data, "kind")
        except YamlError:
            return ""

    def check(self, fully: bool) -> None:
        """Raise if it does not parse. Only a full check finds bad aliases."""
        if fully:
            _ = self.node
        elif not self._checked and self._node is _UNREAD:
            check_syntax(self.text)
            self._checked = True

    def find(self, path: KeyPath) -> YamlNode | None:
        node = self.node
        for step in path:
            if node:
                node = embedded(self.text, node) if step is INSIDE else node.child(step)
        return node


_known: WeakValueDictionary[str, YamlDocument] = WeakValueDictionary()


def document(text: str) -> YamlDocument:
    return _known.get(text) or _known.setdefault(text, YamlDocument(text))


def split(text: str) -> list[YamlDocument]:
    """The pieces join to the whole text. YAML allows no `---` at the start of a line inside a document."""
    cuts = [0]
    for found in _START.finditer(text):
        if not (
            text.startswith(("%YAML ", "\ufeff%YAML "), cuts[-1]) and text.find("\n---", cuts[-1]) == found.start()
        ):
            cuts.append(found.end())
    return [document(text[start:end]) for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]


def load(text: str) -> Any:
    """The first document that holds anything."""
    return next((each.data for each in split(text) if each.data is not None), None)
