"""Finds the variables that are a module's own data, as after `from settings import LIMITS`.

Such a variable is saved whole, since a cell may have changed it, along with where it came from. `revive.module_data`
then makes it the module's object again.
"""

import sys
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any

from .. import PACKAGE
from ..core import module_sources
from . import revive
from .calls import Call

_MOST_BYTES_TO_PARSE = 1 << 20

Home = tuple[str, str]
"""A module's name, and the name of one of its globals."""


def _namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    """A module enters `sys.modules` anew when it has run, so one that defines a value precedes those that import it."""
    for name, module in sys.modules.copy().items():
        is_foreign = type(name) is str and name.partition(".")[0] not in (
            "__main__",
            "__mp_main__",
            "builtins",
            PACKAGE,
        )
        if is_foreign and issubclass(type(module), ModuleType):
            # Not `vars`, which would make a lazily loaded module load.
            namespace = object.__getattribute__(module, "__dict__")
            if namespace.get("__spec__") is not None and namespace is not vars(sys.modules["__main__"]):
                yield name, namespace


def _is_data_name(module: str, name: object) -> bool:
    """The rest of `sys` is what cells have put there, or the interpreter's own workings."""
    return name in ("path", "argv") if module == "sys" else type(name) is str and not name.startswith("__")


def find(ids: Collection[int]) -> dict[int, Home]:
    """The homes of those of these objects that have one."""
    wanted, homes = set(ids), {}
    for module, namespace in _namespaces() if wanted else ():
        if not wanted.isdisjoint(map(id, namespace.values())):
            for name, value in namespace.copy().items():
                if id(value) in wanted and _is_data_name(module, name):
                    wanted.remove(id(value))
                    homes[id(value)] = module, name
    return homes


def of_type(kind: type) -> dict[int, Home]:
    """The homes of all the modules' globals that have exactly this type."""
    return find([id(each) for _, namespace in _namespaces() for each in list(namespace.values()) if type(each) is kind])


def linked(value: object, home: Home, is_held: bool, holds_variables: bool) -> Call:
    """What to pickle for `value`. `is_held` says whether the rest of its unit may refer to it."""
    module, name = home
    if home == ("sys", "path"):
        # It belongs to the process, and the surroundings have the cells' changes.
        return Call(revive.attribute, module, name)
    source = module_sources.as_imported(module)
    literal = (
        source and len(source) < _MOST_BYTES_TO_PARSE and type(value) in (dict, list, set) and _literal(source, name)
    )
    definition = revive.digest(source or revive.source_of(module)), revive.digest(literal.encode()) if literal else None
    is_as_defined = bool(literal) and literal == revive.literal_text(value)
    facts = source is not None, is_as_defined, is_held, holds_variables
    return Call(revive.module_data, value, module, name, definition, *facts)


def _literal(source: bytes, name: str) -> str | None:
    """The `literal_text` of what the module's top level assigns to `name`, if that is a literal."""
    import ast

    try:
        for statement in reversed(ast.parse(source).body):
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                if any(isinstance(target, ast.Name) and target.id == name for target in targets):
                    return revive.literal_text(ast.literal_eval(statement.value))
    except (SyntaxError, ValueError, TypeError):
        pass  # It is computed, so nothing tells whether a cell has changed it.
    return None
