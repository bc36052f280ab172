"""Imports `kernel-state.dill`, as older harnesses wrote it: one pickle of `{name: dill bytes}`."""

import io
import pickle
import types
from typing import TYPE_CHECKING, Any

from ..kernel import namespace
from ..kernel.interrupts import call_user
from ..output.errors import summarize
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

    return _with_live_globals(Unpickler(io.BytesIO(data)).load())


def _with_live_globals(value: Any) -> Any:
    if type(value) is not types.FunctionType or value.__globals__.get("__name__", "__main__") != "__main__":
        return value
    for name, needed in value.__globals__.items():
        if isinstance(needed, types.ModuleType):
            namespace.variables.setdefault(name, needed)
    function = types.FunctionType(
        value.__code__, namespace.variables, value.__name__, value.__defaults__, value.__closure__
    )
    for name in ("__kwdefaults__", "__annotations__", "__dict__", "__doc__", "__qualname__"):
        setattr(function, name, getattr(value, name))
    return function


def load(request: Header, blobs: list[bytearray]) -> Header:
    """A value that fails costs only its own name."""
    restored, failed = [], []
    for name, data in call_user(pickle.loads, blobs[0]).items():
        try:
            namespace.variables[name] = call_user(_load, data)
            restored.append(clean(name))
        except Exception as error:
            failed.append({"name": clean(name), "reason": clean(summarize(error))})
    return {"restored": restored, "failed": failed}
