"""Rewrites each magic as one call on the same line, so that line numbers stay true."""

import ast
import re
from functools import partial

from .. import PACKAGE
from ..core.compiler import Compiled, compile_tree, parse
from . import table
from .scan import Magic, find_magics

_CELL_MAGIC = re.compile(r"(?P<lead>(?:[ \t]*(?:#[^\n]*)?\n)*)[ \t]*%%(?P<name>\w+)(?P<arguments>[^\n]*)\n?")
# Needs no name in the namespace, so a function with a magic in it still works after a restore.
_RUNNER = f"__import__('{PACKAGE}.magics.table', fromlist=['run']).run"


def has_magics(source: str) -> bool:
    """Whether the source has a magic outside of its strings and comments."""
    return any(find_magics(source))


def redirect_imports(tree: ast.Module) -> None:
    """Points the imports of IPython at our stand-ins, which most cells with magics have no need to load."""
    from . import ipython_imports

    ipython_imports.redirect_imports(tree)


def _body_after(head: re.Match[str], filename: str) -> table.Body:
    return table.Body(head.string[head.end() :], filename, head["lead"].count("\n") + 2)


def compile_with_magics(source: str, filename: str) -> Compiled:
    """Compiles a cell that is not plain Python."""
    if head := _CELL_MAGIC.match(source):
        body = _body_after(head, filename)
        compiled = Compiled()
        compiled.magic = partial(table.cell_magic(head["name"]), head["arguments"].strip(), body)
        return compiled

    rewritten, lines = _rewrite(source)
    try:
        tree = parse(rewritten, filename)
    except SyntaxError as error:
        if error.lineno in lines:
            error.text, error.offset = lines[error.lineno], None
        raise
    # Columns would point into our call, and the traceback would underline nonsense.
    for node in ast.walk(tree):
        if isinstance(node, ast.expr | ast.stmt) and node.lineno == node.end_lineno and node.lineno in lines:
            line = lines[node.lineno].encode()
            node.col_offset, node.end_col_offset = len(line) - len(line.lstrip()), len(line.rstrip())
    ends_in_magic = bool(tree.body) and tree.body[-1].end_lineno in lines
    return compile_tree(tree, "" if ends_in_magic else rewritten, filename)


def as_python(source: str) -> str:
    """Rewrites line magics as calls, for code that `timeit` or `ast` is to read."""
    try:
        ast.parse(source)
    except SyntaxError:
        return _rewrite(source)[0]
    return source


def python_of_cell(source: str) -> str:
    """The part of a cell that runs in its namespace, as Python with the same line numbers."""
    if head := _CELL_MAGIC.match(source):
        return python_of_cell(_body_after(head, "").in_place()) if head["name"] in ("time", "capture") else ""
    try:
        return as_python(source)
    except table.UsageError:
        return ""  # None of the cell ran.


def _rewrite(source: str) -> tuple[str, dict[int, str]]:
    """The Python, and the original of each line that changed, by number."""
    original = source.split("\n")
    pieces: list[str] = []
    lines = {}
    at, number = 0, 1
    for magic in find_magics(source):
        number += source.count("\n", at, magic.start)
        lines[number] = original[number - 1]
        continued = source.count("\n", magic.start, magic.end)
        pieces += source[at : magic.start], _call(magic), "\n" * continued
        at, number = magic.end, number + continued
    return "".join([*pieces, source[at:]]), lines


def _call(magic: Magic) -> str:
    text = magic.text
    if text.startswith("!!"):
        name, arguments = "!!", text[2:]
    elif text.startswith("!"):
        name, arguments = "!=" if magic.is_assigned else "!", text[1:]
    elif text.startswith("%%"):
        raise table.UsageError(f"{text.split()[0]} is a cell magic, and must be the first line of its cell")
    elif text.startswith("%"):
        name, arguments = [*text[1:].split(None, 1), ""][:2]
    else:
        name, arguments = "?" * text.count("?"), text.strip("? \t")
    # Look it up now, so that a misspelt magic stops the cell before any of it has run.
    table.line_magic(name)
    return f"{_RUNNER}({name!r}, {arguments!r})"
