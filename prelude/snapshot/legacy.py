"""Imports `kernel-state.dill`, as older harnesses wrote it: one pickle of `{name: dill bytes}`."""

import io
import pickle
import types
from functools import partial
from typing import TYPE_CHECKING, Any

from ..kernel import namespace
from ..kernel.interrupts import call_user
from ..output.errors import summarize
from ..wire import clean

if TYPE_CHECKING:
    from ..wire import Header


def _unpickle(data: bytes, live: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """The value, and the globals that dill saved with the cells' functions in it. These get `live`, if given."""
    try:
        import dill  # type: ignore[import-not-found]
    except ImportError:
        raise pickle.UnpicklingError("kernel-state.dill needs the `dill` package, which this Python lacks") from None
    copies: list[dict[str, Any]] = []

    def create_function(create: Any, code: types.CodeType, saved: dict[str, Any], name: str, *rest: object) -> Any:
        # A wrapper takes the name and module of what it wraps, though its globals may be a library's.
        is_cells = saved.get("__name__", "__main__") == "__main__" and name == code.co_name
        if is_cells and saved is not namespace.variables:
            copies.append(saved)
            saved = live or saved
        return create(code, saved, name, *rest)

    class Unpickler(dill.Unpickler):  # type: ignore[misc]
        def find_class(self, module: str, name: str) -> Any:
            # dill would open the file again in its old mode, which empties one that was open for writing.
            if name == "_create_filehandle":
                raise pickle.UnpicklingError("it holds a file handle, and files are not opened again")
            found = super().find_class(module, name)
            return partial(create_function, found) if name == "_create_function" else found

    value = Unpickler(io.BytesIO(data)).load()
    return value, {name: used for copy in copies for name, used in copy.items() if not name.startswith("__")}


def _load(data: bytes) -> Any:
    """Twice if it has functions that use globals: loading may call them, so what they use must be bound first."""
    value, used = _unpickle(data, None)
    if not used:
        return value
    missing = used.keys() - namespace.variables.keys()
    namespace.variables.update({name: used[name] for name in missing})
    value, used = _unpickle(data, namespace.variables)
    namespace.variables.update({name: used[name] for name in missing})
    return value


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
