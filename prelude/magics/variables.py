"""`%who`, `%whos`, `%reset`, `name?` and `name??`."""

import inspect
import reprlib
from contextlib import suppress

from .. import helpers
from ..core import last_result, namespace
from ..core.errors import safe_repr
from .table import Scope, UsageError

_SHOWN_CHARS = 200


def _listed(types: str) -> dict[str, object]:
    wanted = types.split()
    found = {
        name: value
        for name, value in sorted(namespace.user_variables().items())
        if not name.startswith("_") and (not wanted or type(value).__name__ in wanted)
    }
    if not found:
        print("No variables match your requested type." if wanted else "Interactive namespace is empty.")
    return found


def who(types: str, scope: Scope) -> None:
    """`%who [TYPE ...]`."""
    if found := _listed(types):
        print("  ".join(found))


def _summary(value: object) -> str:
    with suppress(Exception):  # The `repr` below will do.
        if isinstance(shape := getattr(value, "shape", None), tuple):
            return f"shape {shape}"
        if isinstance(value, list | tuple | dict | set):
            return f"n={len(value)}"
    return " ".join(reprlib.repr(value).split())


def whos(types: str, scope: Scope) -> None:
    """`%whos [TYPE ...]`."""
    if found := _listed(types):
        rows = [("Variable", "Type", "Data/Info")]
        rows += [(name, type(value).__name__, _summary(value)) for name, value in found.items()]
        name_width, type_width = (max(len(row[column]) for row in rows) for column in (0, 1))
        for name, kind, summary in rows:
            print(f"{name:{name_width}}   {kind:{type_width}}   {summary}")


def reset(arguments: str, scope: Scope) -> None:
    """`%reset`, which never asks, and binds the helpers again."""
    if arguments not in ("", "-f", "-s", "-sf"):
        raise UsageError(f"%reset takes no argument but -f, not {arguments!r}")
    for name in namespace.user_variables():
        namespace.variables.pop(name, None)
    last_result.unbind()
    helpers.bind()


def describe(name: str, scope: Scope, *, with_source: bool = False) -> None:
    """`name?`."""
    try:
        value = helpers.unwrap(eval(name, scope.globals, scope.locals))
    except (NameError, AttributeError, SyntaxError):
        print(f"Object `{name}` not found.")
        return
    facts = {"Type": type(value).__name__}
    if callable(value):
        with suppress(TypeError, ValueError):  # Some callables have no signature.
            facts["Signature"] = f"{name}{inspect.signature(value)}"
    else:
        facts["String form"] = safe_repr(value)[:_SHOWN_CHARS]
    with suppress(TypeError, OSError):  # Built-in objects have no source.
        facts["File"] = inspect.getfile(value)
        if with_source:
            facts["Source"] = f"\n{inspect.getsource(value).rstrip()}"
    if "Source" not in facts:
        facts["Docstring"] = f"\n{inspect.getdoc(value) or '<no docstring>'}"
    for label, text in facts.items():
        print(f"{label}:{text}" if text.startswith("\n") else f"{label}: {text}")


def describe_with_source(name: str, scope: Scope) -> None:
    """`name??`."""
    describe(name, scope, with_source=True)
