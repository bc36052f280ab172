"""Finds magics: at the start of a logical line or right of an `=`, and never inside strings, comments or brackets."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..sys import system

# Where a backslash separates folders, a path may end in one.
_CONTINUATION = r"\\\n" if system.ESCAPE else r"(?<=[ \t])\\\n"
_REST_OF_LINE = rf"(?:{_CONTINUATION}|[^\n])*"
_MAGIC = re.compile(rf"[ \t\f]*((?:!(?!=)|%%?[^\W\d]){_REST_OF_LINE})")
_HELP = re.compile(r"[ \t\f]*(\?\??[ \t]*[^\W\d][\w.]*|[^\W\d][\w.]*\?\??)[ \t]*(?:#[^\n]*)?(?=\n|\Z)")
_TOKEN = re.compile(
    r"""
      \#[^\n]*
    | '''(?:\\.|[^\\])*?(?:'''|\Z) | \"\"\"(?:\\.|[^\\])*?(?:\"\"\"|\Z)
    | '(?:\\.|[^\\'\n])*'? | "(?:\\.|[^\\"\n])*"?
    | \\\n
    | [-+*/%&|^@<>=!:]+=
    | [\w \t]+
    | .
    """,
    re.VERBOSE | re.DOTALL,
)


class Magic(NamedTuple):
    """A magic's position in the source, and its text with continued lines joined."""

    start: int
    end: int
    text: str
    is_assigned: bool


def find_magics(source: str) -> Iterator[Magic]:
    """In the order of the source."""
    at, depth, previous = 0, 0, "\n"
    while at < len(source):
        if depth == 0 and previous in ("\n", "="):
            found = _MAGIC.match(source, at) or (_HELP.match(source, at) if previous == "\n" else None)
            if found:
                yield Magic(found.start(1), found.end(), found[1].replace("\\\n", " ").rstrip(), previous == "=")
                at, previous = found.end(), ""
                continue
        token = _TOKEN.match(source, at)
        assert token
        at, previous = token.end(), token[0]
        if previous in ("(", "[", "{"):
            depth += 1
        elif previous in (")", "]", "}"):
            depth = max(depth - 1, 0)
