"""What a step raised, as the journal holds it. The script gets a stand-in, the same the first time as in a replay."""

import sys
from ast import literal_eval
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NoReturn

_PLAIN = (type(None), bool, int, float, str, bytes, tuple, list, dict)
_BUILT_IN_FIELDS = ("args", "errno", "strerror", "filename", "filename2")
_MAX_LITERAL_CHARS = 1 << 20


def record(error: Exception) -> list[object]:
    """The arguments of `revive`."""
    classes = [(cls.__module__, cls.__qualname__) for cls in type(error).__mro__ if issubclass(cls, Exception)]
    literals = {}
    for name in (*_BUILT_IN_FIELDS, *vars(error)):
        with suppress(Exception):
            value = getattr(error, name)
            if type(value) in _PLAIN and len(text := repr(value)) <= _MAX_LITERAL_CHARS:
                literal_eval(text)
                literals[name] = text
    return [type(error).__name__, str(error), classes, literals]


def _loaded(classes: Sequence[Sequence[str]]) -> list[Any]:
    """A replay lacks a module that only the step imported. The script cannot name its classes either."""
    found = []
    for module, name in classes:
        with suppress(KeyError, AttributeError):
            found.append(reduce(getattr, name.split("."), sys.modules[module]))
    return found


def _lacks(error: Exception, name: str) -> NoReturn:
    raise AttributeError(f"{name!r} is not there: an exception from a step keeps only attributes that are plain data")


def revive(
    name: str, message: str, classes: Sequence[Sequence[str]] = (), literals: dict[str, str] | None = None
) -> Exception:
    """An instance of as many of its classes as allow it. Some journals have only a built-in name and a message."""
    bases = _loaded(classes or [("builtins", name)])
    # Some classes want more than a message, and `KeyError` would quote it again.
    body = {"__init__": Exception.__init__, "__str__": lambda error: message, "__getattr__": _lacks}
    while True:
        try:
            error: Exception = type(name, tuple(bases) or (Exception,), body)(message)
            break
        except Exception:
            del bases[0]
    for attribute, text in (literals or {}).items():
        with suppress(Exception):
            BaseException.__setattr__(error, attribute, literal_eval(text))
    return error
