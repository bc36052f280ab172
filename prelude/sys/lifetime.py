"""Ties the lives of processes together. Off Linux, or without `_ctypes`, the host's own sweep has to do."""

import os
import sys
from _signal import SIGKILL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> bool:
    if sys.platform != "linux":
        return False
    try:
        # The `ctypes` package on top of it would take several milliseconds to import.
        ffi: Any = __import__("_ctypes")
        return bool(ffi.call_function(ffi.dlsym(ffi.dlopen(None), "prctl"), (option, value, 0, 0, 0)) == 0)
    except (ImportError, OSError):
        return False


def adopt_orphans() -> bool:
    """Makes this process the parent of every descendant that loses its own, `setsid` or not."""
    return _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
