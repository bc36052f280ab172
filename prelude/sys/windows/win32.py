"""The Win32 calls that CPython does not wrap. They are looked up in a copy of our own, which no cell's types change."""

from ctypes import WinDLL, WinError, c_size_t, c_ssize_t, get_last_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_kernel32 = WinDLL("kernel32", use_last_error=True)
_POINTER_RESULTS = ("CreateJobObjectW", "CreateToolhelp32Snapshot", "MapViewOfFile")

THIS_PROCESS = -1


def attempt(name: str, *arguments: Any) -> int:
    """Calls a function of `kernel32`. An `int` is passed with the width of a pointer, which suits a `DWORD` too."""
    function = getattr(_kernel32, name)
    if name in _POINTER_RESULTS:
        function.restype = c_size_t
    return int(function(*(c_ssize_t(each) if type(each) is int else each for each in arguments)))


def call(name: str, *arguments: Any) -> int:
    """Like `attempt`, but raises if the result is zero."""
    if not (result := attempt(name, *arguments)):
        raise WinError(get_last_error())
    return result
