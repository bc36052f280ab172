"""Imports `kernel-state.dill`, as older harnesses wrote it: one pickle of `{name: dill bytes}`."""

import builtins
import io
import pickle
import types
from collections.abc import Container
from typing import TYPE_CHECKING, Any

from ..core import namespace
from ..core.errors import summarize
from ..core.interrupts import call_user
from ..wire import clean

if TYPE_CHECKING:
    from ..wire import Header


def _load(data: bytes) -> Any:
    try:
        import dill  # type: ignore[import-not-found]
    except ImportError:
        raise pickle.UnpicklingError("kernel-state.dill needs the `dill` package, which this Python lacks") from None

    class Unpickler(dill.Unpickler):  # type: ignore[misc]
        def find_class(self, module: str, name: str) -> Any:
            # dill would open the file again in its old mode, which empties one that was open for writing.
            if name == "_create_filehandle":
                raise pickle.UnpicklingError("it holds a file handle, and files are not opened again")
            return super().find_class(module, name)

    return Unpickler(io.BytesIO(data)).load()


def _with_live_globals(value: Any, stored: Container[str]) -> Any:
    """Rebinds a function to the cells' globals. Not for methods, which need the copy of their class that dill made."""
    if type(value) is not types.FunctionType or value.__globals__.get("__name__", "__main__") != "__main__":
        return value
    lacking = {
        name: used
        for name, used in value.__globals__.items()
        if name not in stored and not name.startswith("__") and used is not getattr(builtins, name, ...)
    }
    # Such files omit only modules and private names. If another global is missing, this is a library's wrapper.
    if not all(name.startswith("_") or isinstance(used, types.ModuleType) for name, used in lacking.items()):
        return value
    for name, used in lacking.items():
        namespace.variables.setdefault(name, used)
    function = types.FunctionType(
        value.__code__, namespace.variables, value.__name__, value.__defaults__, value.__closure__
    )
    for name in ("__kwdefaults__", "__annotations__", "__dict__", "__doc__", "__qualname__"):
        setattr(function, name, getattr(value, name))
    return function


def load(request: Header, blobs: list[bytearray]) -> Header:
    """A value that fails costs only its own name."""
    restored, failed = [], []
    stored = call_user(pickle.loads, blobs[0])
    for name, data in stored.items():
        try:
            namespace.variables[name] = _with_live_globals(call_user(_load, data), stored)
            restored.append(clean(name))
        except Exception as error:
            failed.append({"name": clean(name), "reason": clean(summarize(error))})
    return {"restored": restored, "failed": failed}
