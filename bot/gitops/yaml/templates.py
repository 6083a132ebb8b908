"""Find the `resources` blocks of a chart template, which as a whole is no YAML."""

import contextlib
import re

from bot.parse.yaml_documents import YamlDocument
from bot.parse.yaml_syntax import YamlError, compose

_TEMPLATE_BLOCK = re.compile(r"(?m)^( *)(?:- )?resources:.*\n(?:(?:\1 +\S.*| *\{\{.*| *#.*|[ \r]*)(?:\n|\Z))*")
_ACTION = re.compile(r"\{\{.*\}\}")


class _TemplatePiece(YamlDocument):
    """A `resources` block of a chart template. Its actions are blanked, at their own length, for the parser."""

    def __init__(self, text: str, is_block: bool) -> None:
        super().__init__(text)
        self._node = None
        if is_block:
            masked = re.sub(r"(?m)^( *)\{(?=\{)", r"\1#", text)
            with contextlib.suppress(YamlError):
                self._node = compose(_ACTION.sub(lambda action: "x" * len(action[0]), masked))


def split_template(text: str) -> list[YamlDocument]:
    """Blocks, and the text between them, in turn."""
    pieces: list[YamlDocument] = []
    done = 0
    for block in _TEMPLATE_BLOCK.finditer(text):
        pieces += [_TemplatePiece(text[done : block.start()], False), _TemplatePiece(block[0], True)]
        done = block.end()
    return [*pieces, _TemplatePiece(text[done:], False)]
