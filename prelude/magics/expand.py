"""Reads a magic's arguments. An `{expression}` or a `$name` that does not resolve is left for the shell."""

import ast
import builtins
import re
import shlex

from ..core import namespace
from ..sys import system
from .table import Scope, UsageError

_FIELD = re.compile(
    r"""
      \{\{(?:[^{}]*[\s(])?\.[^{}]*\}\}  # A Go template, such as `{{.Names}}`, needs both of its braces.
    | (?P<opening>\{\{)(?![^{}]*\}(?!\}))(?=.*\}\})
    | (?P<closing>\}\})
    | \$\$(?P<dollar>[^\W\d]\w*)
    | \$\{[^{}]*\}
    | \$(?P<name>[^\W\d]\w*(?:\.[^\W\d]\w*)*)
    | \{(?P<expression>(?:[^{}]|\{[^{}]*\})+)\}
    | (?P<quote>\\.|['"])
    """,
    re.VERBOSE,
)


_SHELL_LOOP = re.compile(r"\bfor\s+(\w+)\s+in\b[^;]*;\s*do\b|\bread\s+(?:-\w+\s+)*([\w ]+);\s*do\b")
_JSON_OBJECT = re.compile(r"""\s*(?:"[^"]*"|'[^']*')\s*:""")


def _is_variable(name: str, scope: Scope) -> bool:
    """`$output` and `{print}` are meant for the shell or for awk, not for our helper or Python's builtin."""
    value = scope.locals.get(name, scope.globals.get(name, builtins))
    return value is not builtins and value is not namespace.helpers.get(name, builtins)


def _is_meant_for_python(expression: str, scope: Scope) -> bool:
    tree = ast.parse(expression.strip(), mode="eval").body
    if isinstance(tree, ast.Name):
        return _is_variable(tree.id, scope)
    # `{3}` and `{1,3}` are counts in a regular expression, and `{a,b}` is the shell's own expansion.
    if isinstance(tree, ast.UnaryOp):
        tree = tree.operand  # `@{-1}` is git's.
    is_count = isinstance(tree, ast.Constant) and isinstance(tree.value, int)
    return not is_count and not isinstance(tree, ast.Tuple)


def _value(field: str, scope: Scope) -> str | None:
    """Tries the whole field, then the part before a format such as `:.2f` or `!r`."""
    if _JSON_OBJECT.match(field):
        return None
    names = {**scope.globals, **scope.locals}
    head, suffix = re.fullmatch(r"(.*?)((?:![rsa])?(?::[^:\]]*)?)", field, re.DOTALL).groups()  # type: ignore[union-attr]
    for expression, form in ((field, ""), (head, suffix)):
        try:
            if _is_meant_for_python(expression, scope):
                return f"{{{form}}}".format(eval(expression.strip(), names))
        except Exception:
            continue  # It is not Python, so it is left for the shell.
    return None


def expand(text: str, scope: Scope) -> str:
    """Fills in each `{expression}` and `$name`."""
    open_quote, open_braces = "", 0
    # The `$f` of `for f in *; do` is the shell's, even if a Python variable is called `f`.
    loop_variables = {name for found in _SHELL_LOOP.findall(text) for name in " ".join(found).split()}

    def replace(field: re.Match[str]) -> str:
        nonlocal open_quote, open_braces
        value = None
        if quote := field["quote"]:
            if len(quote) == 1 and open_quote in ("", quote):
                open_quote = "" if open_quote else quote
        elif field["dollar"]:
            value = f"${field['dollar']}"
        elif field["opening"]:
            value, open_braces = "{", open_braces + 1
        elif field["closing"] and open_braces:
            value, open_braces = "}", open_braces - 1
        elif field["name"] and open_quote != "'" and field["name"].partition(".")[0] not in loop_variables:
            value = _dotted_value(field["name"], scope)
        elif field["expression"]:
            value = _value(field["expression"], scope)
        return field[0] if value is None else value

    return _FIELD.sub(replace, text)


def _dotted_value(dotted: str, scope: Scope) -> str | None:
    """`$name.txt` is the attribute if there is one, and else the variable followed by `.txt`."""
    name, dot, rest = dotted.partition(".")
    if not _is_variable(name, scope):
        return None
    whole = _value(dotted, scope)
    return f"{_value(name, scope)}{dot}{rest}" if whole is None else whole


def split_words(text: str) -> list[str]:
    """Splits as a shell would. An unclosed quote is a `UsageError`."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", system.ESCAPE
    try:
        return list(words)
    except ValueError as error:
        raise UsageError(f"cannot read the arguments {text!r}: {error}") from None
