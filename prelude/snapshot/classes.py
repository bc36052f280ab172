"""Gives each of the cells' classes a lasting token, so that loading its saved form finds the live class again.

The kernel assigns tokens before it forks a frozen copy to be saved. A token assigned in the copy would die with it.
"""

from os import urandom
from weakref import WeakValueDictionary

from ..core import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_by_token: WeakValueDictionary[str, type] = WeakValueDictionary()
_tokens: dict[int, str] = {}


def token_of(cls: object) -> str | None:
    """None for a class that `note_named` never reached, which is then made anew at each load."""
    token = _tokens.get(id(cls))
    return token if token and _by_token.get(token) is cls else None


def live_or_adopt(token: str | None, cls: type) -> type:
    """The live class that has this token. If there is none, `cls` becomes it."""
    if token:
        cls = _by_token.setdefault(token, cls)
        _tokens[id(cls)] = token
    return cls


def note_named() -> None:
    """Gives tokens to the classes that the variables name, and to their bases and metaclasses."""
    _note(namespace.variables.values())


def _note(values: Iterable[object]) -> None:
    for value in list(values):
        if issubclass(type(value), type) and vars(value).get("__module__") == "__main__" and not token_of(value):
            _note_class(value)


def _note_class(cls: Any) -> None:
    live_or_adopt(urandom(8).hex(), cls)
    # A class that is restored in place keeps its bases and its metaclass, so those must be restored in place too.
    for parent in (*cls.__bases__, type(cls)):
        if not token_of(parent):
            _note_class(parent)
    if vars(cls).get("__module__") == "__main__":
        _note(vars(cls).values())
