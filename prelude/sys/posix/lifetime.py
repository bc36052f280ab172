"""Ties the lifetimes of processes together. Off Linux, or without `ctypes`, only the host's clean-up ends orphans."""

import os
import sys

from ...cpython import call_c_function
from . import signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36

FROZEN_NAME = b"python-snapshot"
"""The process name of a frozen copy and of its workers."""


def call_libc(function: str, *arguments: int | bytes) -> int:
    """Returns -1 off Linux, or if the function cannot be called."""
    if sys.platform != "linux":
        return -1
    try:
        return call_c_function(function, arguments)
    except (ImportError, OSError):
        return -1


def _prctl(option: int, value: int | bytes) -> bool:
    return call_libc("prctl", option, value, 0, 0, 0) == 0


def adopt_orphans() -> bool:
    """Makes this process a subreaper: the parent of every descendant that loses its own. False where it cannot be."""
    return _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def fork_kernel() -> int:
    """Returns the kernel's pid in the supervisor, and 0 in the kernel, which dies when the supervisor does."""
    supervisor = os.getpid()
    if kernel := os.fork():
        # No cell can signal process 1 of its sandbox, but one could still stop it with `ptrace`.
        if supervisor == 1:
            _prctl(_PR_SET_DUMPABLE, 0)
        return kernel
    _prctl(_PR_SET_PDEATHSIG, signals.KILL)
    if os.getppid() != supervisor:
        os._exit(1)
    # A group of its own, so that a cell which signals its group misses the supervisor.
    os.setpgid(0, 0)
    return 0


def become_frozen_copy() -> None:
    """Leaves the kernel's group, so as to outlive it, and takes the name that exempts it from the memory limit."""
    os.setpgid(0, 0)
    _prctl(_PR_SET_NAME, FROZEN_NAME)


def in_forked_children(function: Callable[[], object]) -> None:
    """Calls `function` in each child that this process forks from now on."""
    os.register_at_fork(after_in_child=function)
