"""The cells' globals, which are those of a real `__main__`."""

import builtins
import sys
from _contextvars import copy_context

from ..wire import clean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

main = type(sys)("__main__")
variables: dict[str, Any] = vars(main)
variables.update(__builtins__=builtins, __annotations__={}, __loader__=sys.modules["__main__"].__loader__)
_essentials = dict(variables)
_modules = sys.modules
# The module that we replace still has our first frames running in it.
_replaced = _modules["__main__"]

context = copy_context()
"""Every cell runs in this one context, awaiting or not, so that context variables carry over."""

_reported: tuple[str, ...] = ()


def repair() -> None:
    _modules["__main__"] = main
    for name in ("__name__", "__builtins__", "__spec__"):
        variables.setdefault(name, _essentials[name])


def user_names() -> list[str]:
    return sorted(clean(name) for name in list(variables) if type(name) is str and not name.startswith("_"))


def names_if_changed() -> list[str] | None:
    """The host keeps the latest list, to say what was lost if this process dies."""
    global _reported
    names = tuple(variables)
    if names == _reported:
        return None
    _reported = names
    return user_names()
