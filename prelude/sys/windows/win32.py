"""The Win32 calls that CPython does not wrap."""

from ...cpython import ffi

_kernel32 = ffi.Library("kernel32")
_POINTER_RESULTS = ("CreateFileW", "CreateJobObjectW", "CreateToolhelp32Snapshot", "MapViewOfFile", "OpenThread")
_INVALID_HANDLE = 2**64 - 1

THIS_PROCESS = -1


def attempt(name: str, *arguments: object) -> int:
    """Calls a function of `kernel32`. An `int` is passed with the width of a pointer, which suits a `DWORD` too."""
    function = _kernel32.function(name, returns_pointer=name in _POINTER_RESULTS)
    return function(*(ffi.Word(each) if type(each) is int else each for each in arguments))


def call(name: str, *arguments: object) -> int:
    """Like `attempt`, but raises if the call has failed."""
    if (result := attempt(name, *arguments)) in (0, _INVALID_HANDLE):
        raise ffi.last_error()
    return result
