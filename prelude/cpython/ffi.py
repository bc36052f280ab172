"""Calls into DLLs through the C module behind `ctypes`, whose own import would cost a third of a start on Windows."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ffi: Any = __import__("_ctypes")
Word: Any = type("Word", (_ffi._SimpleCData,), {"_type_": "Q"})
"""As `ctypes.c_uint64`, which on x64 can carry any integer or pointer."""
_Int: Any = type("Int", (_ffi._SimpleCData,), {"_type_": "i"})
byref: Callable[..., object] = _ffi.byref


def _prototype(flags: int, result: Any, **more: object) -> Any:
    return type(_ffi.CFuncPtr)("Function", (_ffi.CFuncPtr,), {"_flags_": flags, "_restype_": result, **more})


class Library:
    """With `holds_gil`, no other thread runs Python during a call."""

    def __init__(self, name_or_handle: str | int, *, holds_gil: bool = False) -> None:
        self._handle = _ffi.LoadLibrary(name_or_handle) if isinstance(name_or_handle, str) else name_or_handle
        flags = _ffi.FUNCFLAG_USE_LASTERROR | (_ffi.FUNCFLAG_PYTHONAPI if holds_gil else 0)
        self._prototypes = _prototype(flags, _Int), _prototype(flags, Word)
        self._functions: dict[str, Callable[..., int]] = {}

    def function(self, name: str, *, returns_pointer: bool = False) -> Callable[..., int]:
        if name not in self._functions:
            self._functions[name] = self._prototypes[returns_pointer]((name, self))
        return self._functions[name]


def callback(function: Callable[[], None]) -> object:
    """A C function pointer, which is valid while this object lives. On x64 its caller may pass unused arguments."""
    return _prototype(0, None, _argtypes_=())(function)


def last_error() -> OSError:
    """That of this thread's latest call."""
    code = _ffi.get_last_error()
    return OSError(None, _ffi.FormatError(code).strip(), None, code)
