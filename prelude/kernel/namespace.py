"""The cells' globals, which are those of a real `__main__`."""

import builtins
import sys
from _contextvars import copy_context
from _operator import is_

from ..wire import clean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

main = type(sys)("__main__")
variables: dict[str, Any] = vars(main)
variables.update(__builtins__=builtins, __annotations__={}, __loader__=sys.modules["__main__"].__loader__)
_essentials = dict(variables)
_PYTHONS_OWN = {*variables, "_", "__annotate__", "__conditional_annotations__", "__warningregistry__"}
_modules = sys.modules
# The module that we replace still has our first frames running in it.
_replaced = _modules["__main__"]

context = copy_context()
"""Every cell runs in this one context, awaiting or not, so that context variables carry over."""

helpers: dict[str, object] = {}
"""What we bound. A name that holds anything else is the user's."""

_reported: tuple[object, ...] = ()


def repair() -> None:
    _modules["__main__"] = main
    for name in ("__name__", "__builtins__", "__spec__"):
        variables.setdefault(name, _essentials[name])


def user_variables() -> dict[str, Any]:
    """All that cells have bound, underscore names included."""
    return {
        name: value
        for name, value in variables.copy().items()
        if type(name) is str and name not in _PYTHONS_OWN and helpers.get(name, helpers) is not value
    }


def user_names() -> list[str]:
    return sorted(clean(name) for name in user_variables())


def names_of_values(_: None) -> list[str]:
    """Without modules and underscore names."""
    is_module = {name: issubclass(type(value), type(sys)) for name, value in user_variables().items()}
    return sorted(name for name in is_module if not is_module[name] and not name.startswith("_"))


def names_if_changed() -> list[str] | None:
    """The host keeps the latest list, to say what was lost if this process dies."""
    global _reported
    names = (*variables, *map(is_, map(variables.get, helpers), helpers.values()))
    if names == _reported:
        return None
    _reported = names
    return user_names()
