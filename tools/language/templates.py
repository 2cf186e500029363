"""Expand the model-written templates in `templates/` into messages with marked spans.

A file maps each symbol to a list of alternatives. In an alternative, `{symbol}` stands for one of that symbol's
alternatives, `(a|b|)` for one of its options, and `[LABEL text]` marks the expansion of `text` with `LABEL`. All three
can be nested. A backslash escapes the next character.
"""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from graphstore.mentions.tagger import Span

_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
_SYNTAX = re.compile(
    r"\\(?P<escaped>.)|\{(?P<symbol>\w+)\}|\[(?P<label>\S+) |(?P<bracket>[(|)\]])|(?P<text>[^\\{[(|)\]]+)"
)


class MarkedText(NamedTuple):
    """A generated message."""

    text: str
    marks: list[tuple[Span, str]]  # character spans with their labels, inner ones first


def load_grammar(name):
    """Return the alternatives of each symbol in the file `templates/NAME.toml`."""
    return tomllib.loads((_TEMPLATE_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))


def escape_text(text):
    """Return the template that expands to `text`, to use titles or other data as a symbol's alternatives."""
    return re.sub(r"[\\{[(|)\]]", r"\\\g<0>", text)


@cache
def _parse_template(template):
    """Return a list of nodes: text, `("symbol", name)`, `("options", lists of nodes)` or `("mark", nodes, label)`."""
    stack = [("options", [[]])]
    for match in _SYNTAX.finditer(template):
        nodes = stack[-1][1][-1]
        if match["symbol"]:
            nodes.append(("symbol", match["symbol"]))
        elif match["label"] or match["bracket"] == "(":
            stack.append(("mark", [[]], match["label"]) if match["label"] else ("options", [[]]))
            nodes.append(stack[-1])
        elif match["bracket"] == "|":
            stack[-1][1].append([])
        elif match["bracket"]:
            stack.pop()
        else:
            nodes.append(match["escaped"] or match["text"])
    if len(stack) != 1:
        raise ValueError(f"Unbalanced brackets in the template {template!r}")
    return stack


def generate_message(grammar, symbol, random):
    """Expand `symbol` with the `random.Random` instance `random`. Repeated spaces are collapsed."""
    text, marks = "", []

    def expand_nodes(nodes):
        nonlocal text
        for node in nodes:
            if isinstance(node, str):
                text += node.lstrip(" ") if text[-1:] in ("", " ") else node
            elif node[0] == "symbol":
                expand_nodes(_parse_template(random.choice(grammar[node[1]])))
            else:
                start = len(text)
                expand_nodes(random.choice(node[1]))
                if node[0] == "mark" and (marked_text := text[start:].strip()):
                    start = text.index(marked_text, start)
                    marks.append(((start, start + len(marked_text)), node[2]))

    expand_nodes([("symbol", symbol)])
    return MarkedText(text.rstrip(), marks)
