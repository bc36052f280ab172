"""Carries what cells define into `spawn` and `forkserver` workers, which have no script to import it from."""

import marshal
import sys

from .. import PACKAGE, code_of
from ..kernel.namespace import variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# Runs in the worker, which has none of our modules, before it reads its task.
_RECEIVE = """
import marshal, pickle, sys, types
sys.path[:] = path
for name in (package, package + ".vendor", package + ".vendor.cloudpickle"):
    module = sys.modules.setdefault(name, types.ModuleType(name))
if not hasattr(module, "Pickler"):
    exec(marshal.loads(cloudpickle), vars(module))
vars(sys.modules["__main__"]).update(pickle.loads(definitions))
"""


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Any, *args: Any) -> None:
        self.call = function, args

    def __reduce__(self) -> Any:
        return self.call


def _global_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_global_names(inner) for inner in code.co_consts if type(inner) is type(code)))


def _dump(values: dict[str, Any], referenced: set[str]) -> bytes:
    """Pickles functions without their globals, and notes in `referenced` which ones they use."""
    from io import BytesIO

    from ..imports import load

    class Pickler(load("vendor.cloudpickle").Pickler):  # type: ignore[misc]
        def _dynamic_function_reduce(self, function: Any) -> Any:
            reduced = super()._dynamic_function_reduce(function)
            if function.__globals__ is variables:
                referenced.update(_global_names(function.__code__))
                reduced[2][1]["__globals__"] = {}
            return reduced

    output = BytesIO()
    pickler = Pickler(output)
    pickler.globals_ref[id(variables)] = _Call(vars, _Call(__import__("importlib").import_module, "__main__"))
    pickler.dump(values)
    return output.getvalue()


def _definitions() -> bytes:
    """The cells' functions and classes and every global that they use, less what cannot be pickled."""
    live = {name: value for name, value in variables.copy().items() if not str(name).startswith("__")}
    wanted = {name for name, value in live.items() if _is_definition(value)}
    tried: set[str] = set()
    carried = {}
    while untried := (wanted & live.keys()) - tried:
        tried |= untried
        for name in untried:
            try:
                _dump({name: live[name]}, wanted)
            except Exception:
                continue
            carried[name] = live[name]
    return _dump(carried, set())


def _is_definition(value: object) -> bool:
    try:
        return callable(value) and value.__module__ == "__main__" and hasattr(value, "__qualname__")
    except Exception:
        return False


class _Definitions:
    def __reduce__(self) -> Any:
        given = {
            "path": list(sys.path),
            "package": PACKAGE,
            "cloudpickle": marshal.dumps(code_of("vendor/cloudpickle.py")),
            "definitions": _definitions(),
        }
        return exec, (_RECEIVE, given)


def install(spawn: Any) -> None:
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), "cell_definitions": _Definitions()}
