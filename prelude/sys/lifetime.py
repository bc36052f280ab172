"""Ties the lives of processes together. Off Linux, or without `ctypes`, the host's own sweep has to do."""

import os
import sys

from ..cpython import SIGKILL, call_c_function

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36


def call_libc(function: str, *arguments: int | bytes) -> int:
    """Gives -1 where it cannot be called."""
    if sys.platform != "linux":
        return -1
    try:
        return call_c_function(function, arguments)
    except (ImportError, OSError):
        return -1


def _prctl(option: int, value: int | bytes) -> bool:
    return call_libc("prctl", option, value, 0, 0, 0) == 0


def forbid_tracing() -> None:
    """The first process of a sandbox gets no signal from inside, and then cannot be stopped as a debugger would."""
    _prctl(_PR_SET_DUMPABLE, 0)


def set_name(name: bytes) -> None:
    _prctl(_PR_SET_NAME, name)


def adopt_orphans() -> bool:
    """Makes this process the parent of every descendant that loses its own, `setsid` or not."""
    return _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
