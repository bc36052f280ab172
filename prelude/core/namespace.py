"""The cells' globals, which are those of a real `__main__`."""

import builtins
import sys

from ..cpython import copy_context, is_
from ..wire import clean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

main = type(sys)("__main__")
variables: dict[str, Any] = vars(main)
variables.update(__builtins__=builtins, __annotations__={}, __loader__=sys.modules["__main__"].__loader__)
_essentials = dict(variables)
_PYTHONS_OWN = {*variables, "__annotate__", "__conditional_annotations__", "__warningregistry__"}
_modules = sys.modules
# Keeps the original `__main__` alive, since the frames that started the prelude are still running in it.
_replaced = _modules["__main__"]

context = copy_context()
"""Every cell runs in this one context, awaiting or not, so that context variables carry over."""

helpers: dict[str, object] = {}
"""The values that the kernel bound itself. A name that holds any other value is a user's variable."""

last_result_id: int | None = None
"""The id of the result that we bound to `_`. A reference would keep `del _` from freeing it."""

_reported: tuple[object, ...] = ()


def holds_last_result() -> bool:
    """Whether `_` is bound, and not by the user."""
    return id(variables.get("_")) == last_result_id


def bind(names: list[str], value: object) -> None:
    """Binds each name to `value`, as an assignment in a cell would."""
    global last_result_id
    variables.update(dict.fromkeys(map(sys.intern, names), value))
    if "_" in names:
        last_result_id = None


def repair() -> None:
    """Puts back what a cell may have deleted or replaced, and the next cell needs."""
    global last_result_id
    if not holds_last_result():
        last_result_id = None  # Another object may get that address.
    _modules["__main__"] = main
    for name in ("__name__", "__builtins__", "__spec__"):
        variables.setdefault(name, _essentials[name])


def user_variables() -> dict[str, Any]:
    """All that cells have bound, underscore names included."""
    bound = variables.copy()
    if id(bound.get("_")) == last_result_id:
        del bound["_"]
    return {
        name: value
        for name, value in bound.items()
        if type(name) is str and name not in _PYTHONS_OWN and helpers.get(name, helpers) is not value
    }


def user_names() -> list[str]:
    return sorted(clean(name) for name in user_variables())


def is_lazy_import(value: object) -> bool:
    """Whether this is what `lazy import` binds, from Python 3.15, until the name is first used."""
    kind = type(value)
    return type(kind) is type and kind.__name__ == "lazy_import" and kind.__module__ == "builtins"


def names_of_values(_: None) -> list[str]:
    """The names of the variables, less modules and names that begin with `_`. The host invokes this."""
    is_module = {
        name: issubclass(type(value), type(sys)) or is_lazy_import(value) for name, value in user_variables().items()
    }
    return sorted(name for name in is_module if not is_module[name] and not name.startswith("_"))


def names_if_changed() -> list[str] | None:
    """The variables' names, or None if they are as last time. The host needs them to say what a crash has lost."""
    global _reported
    names = (*variables, holds_last_result(), *map(is_, map(variables.get, helpers), helpers.values()))
    if names == _reported:
        return None
    _reported = names
    return user_names()
