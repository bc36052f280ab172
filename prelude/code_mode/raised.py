"""Records the exception that a step raised. The script gets a proxy for it, the same in the first run and a replay."""

import sys
from ast import literal_eval
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from importlib import import_module
from types import MemberDescriptorType
from typing import Any, NoReturn

_PLAIN = (type(None), bool, int, float, str, bytes, tuple, list, dict, set)
_MAX_DETAIL_CHARS = 1 << 21
"""Applies to all attributes together, and again to the `repr`. That keeps a record far below a result's limit."""


def record(error: Exception) -> list[object]:
    """What the journal stores, which is the arguments of `revive`."""
    classes = [
        (cls.__module__, cls.__qualname__)
        for cls in type(error).__mro__
        if issubclass(cls, Exception)
        and cls.__module__ in sys.modules
        and _find(cls.__module__, cls.__qualname__) is cls
    ]
    message, shown = _text(str, error), _text(repr, error)[:_MAX_DETAIL_CHARS]
    return [type(error).__name__, message, classes, _literals(error), shown]


def _text(convert: Callable[[object], str], error: Exception) -> str:
    try:
        return convert(error)
    except Exception:
        return f"<exception {convert.__name__}() failed>"


def _literals(error: Exception) -> dict[str, str]:
    members = (member for cls in type(error).__mro__ for member in vars(cls).items())
    fields = [name for name, member in members if type(member) is MemberDescriptorType]
    literals = {}
    for name in ("args", *fields, *vars(error)):
        with suppress(Exception):  # An attribute that is not plain data is left out, and reading it says so.
            value = getattr(error, name)
            if type(value) in _PLAIN and len(text := ascii(value)) <= _MAX_DETAIL_CHARS and literal_eval(text) == value:
                literals[name] = text
    excess = sum(map(len, literals.values())) - _MAX_DETAIL_CHARS
    for name in sorted(literals, key=lambda name: -len(literals[name])):
        if excess > 0:
            excess -= len(literals.pop(name))
    return literals


def _find(module: str, name: str) -> Any:
    """The class, or None. It imports the module, since a replay skips the step that first did."""
    try:
        return reduce(getattr, name.split("."), import_module(module))
    except Exception:
        return None


class _Proxy:
    """Comes before the exception's own classes, whose methods may need what the journal could not hold."""

    __slots__ = ()
    __init__ = Exception.__init__
    __setattr__ = Exception.__setattr__

    def __init_subclass__(cls) -> None:
        """Keeps those classes' own hooks from running: they expect a class that the script defined."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"{name!r} is not there: an exception from a step keeps only attributes that are plain data"
        )


def revive(
    name: str,
    message: str,
    classes: Sequence[Sequence[str]] = (),
    literals: dict[str, str] | None = None,
    shown: str | None = None,
) -> Exception:
    """A proxy that inherits from as many of the original's classes as it can. Old records have only two arguments."""
    bases = [found for place in classes or [("builtins", name)] if (found := _find(*place))]
    body = {
        "__module__": classes[0][0] if classes else "builtins",
        "__str__": lambda error: message,
        "__repr__": lambda error: shown or f"{name}({message!r})",
    }
    while True:
        try:
            error: Exception = type(name, (_Proxy, *(bases or [Exception])), body)(message)
            break
        except Exception:
            del bases[0]  # That class cannot be subclassed this way, so try its ancestors.
    for attribute, text in (literals or {}).items():
        with suppress(Exception):  # It is read-only.
            setattr(error, attribute, literal_eval(text))
    return error
