"""Knows which variables came from `from module import name`. A constant's value cannot tell that."""

from .. import imports
from ..core import compiler, namespace, sources
from ..core.module_sources import namespace_of, own
from ..cpython import source_hash

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONSTANTS = (bool, bytes, complex, float, frozenset, int, str, tuple, type(None))

origins: dict[str, tuple[str, str]] = {}
"""By variable, the module and the name in it."""
_restored: dict[str, Any] | None = None
"""What `restore` was given, until the next cell."""


def public_names(members: dict[str, Any]) -> list[str]:
    """What `import *` takes from a module with these members."""
    return list(members.get("__all__", [name for name in members if not name.startswith("_")]))


def is_same(one: object, other: object) -> bool:
    """Equal constants count, since restoring a variable makes a new object."""
    try:
        return one is other or (type(one) is type(other) and type(one) in _CONSTANTS and one == other)
    except Exception:
        return False  # A tuple of arrays.


def note(cell: compiler.Compiled, filename: str) -> None:
    """Call it after each cell."""
    source = sources.by_filename.get(filename, "")
    if "import" not in source and origins.keys().isdisjoint(cell.statements.co_names if cell.statements else ()):
        return
    from .syntax import bindings_in

    if "%" in source or "!" in source:
        source = compiler.load_magics().python_of_cell(source)
    for alias, module, name in bindings_in(source):
        origins.pop(alias, None)
        if name == "*" and module in own:
            origins.update({each: (module, each) for each in public_names(namespace_of(module))})
            origins["*" + module] = module, name
        elif name and module in own:
            origins[alias] = module, name


def _versions() -> dict[str, bytes]:
    return {name: source_hash(0, module.source) for name, module in sorted(own.items())}


def describe() -> dict[str, Any] | None:
    """For a snapshot, as plain data."""
    if _restored or not origins:
        return _restored
    current = [
        alias
        for alias, (module, name) in origins.items()
        if alias in namespace.variables and is_same(namespace.variables[alias], namespace_of(module).get(name))
    ]
    return {"origins": dict(origins), "current": current, "versions": _versions()}


def restore(saved: dict[str, Any] | None) -> None:
    global _restored
    _restored = saved
    origins.clear()
    if saved:
        origins.update(saved["origins"])
        imports.note_first_import()  # The cells that made these did import.


def catch_up(is_wanted: bool) -> None:
    """An undo or a resume may have put back values from before an edit, while the module has the new ones."""
    global _restored
    saved, _restored = _restored, None
    if not saved or not is_wanted:
        return
    edited = {name for name, version in _versions().items() if saved["versions"].get(name, version) != version}
    for alias in saved["current"] if edited else ():
        from .syntax import in_import_order

        module, name = origins[alias]
        behind = edited.intersection(in_import_order([module], {}))
        # On a resume other data stays, since it may hold what cells have put in it.
        is_replaced = any(hasattr(own[each].spec, "reloaded_source") for each in behind)
        is_constant = alias in namespace.variables and type(namespace.variables[alias]) in _CONSTANTS
        if behind and (is_replaced or is_constant) and name in namespace_of(module):
            namespace.variables[alias] = namespace_of(module)[name]
