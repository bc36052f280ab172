"""Ties the lifetimes of processes together. Off Linux, or without `ctypes`, only the host's clean-up ends orphans."""

import os
import sys

from ...cpython import call_c_function
from . import signals
from .processes import children, command_of, is_exiting, read_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_EXECUTABLE = sys.executable

CAN_BE_COPIED = sys.platform == "linux"
NEEDS_EXEC_AFTER_FORK = sys.platform == "darwin"
"""Apple's frameworks may crash in a process that was only forked, and `urllib` asks one of them for proxies."""
FROZEN_NAME = b"python-snapshot"
"""The process name of a frozen copy and of its clones, until one becomes a kernel.

The kernel takes it while it clones itself, since a new process may not get to run, and so to name itself, for a while.
"""
_FORK_ARGUMENT = "ipython-provisioner-fork"
"""The last argument of a fork's supervisor."""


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
    follow_supervisor()
    if os.getppid() != supervisor:
        os._exit(1)
    return 0


def follow_supervisor() -> None:
    """For a kernel, which is to die with its parent."""
    _prctl(_PR_SET_PDEATHSIG, signals.KILL)
    # A group of its own, so that a cell which signals its group misses the supervisor.
    os.setpgid(0, 0)


def become_supervisor() -> None:
    """For the first process of a fork, which leaves the session of the kernel that it came from."""
    os.setsid()
    adopt_orphans()


def fork_supervisor_command(arguments: list[str]) -> list[str]:
    return [_EXECUTABLE, *arguments, _FORK_ARGUMENT]


def name_as_frozen() -> bytes:
    """Returns the name that this process had."""
    previous = read_file("/proc/self/comm").removesuffix(b"\n")
    _prctl(_PR_SET_NAME, FROZEN_NAME)
    return previous


def name_as_kernel(name: bytes = b"") -> None:
    _prctl(_PR_SET_NAME, name or os.fsencode(os.path.basename(_EXECUTABLE)))


def is_frozen(pid: int) -> bool:
    return read_file(f"/proc/{pid}/comm").rstrip() == FROZEN_NAME


def is_fork(pid: int) -> bool:
    """Whether it looks like a fork's supervisor."""
    return read_file(f"/proc/{pid}/cmdline").endswith(f"\0{_FORK_ARGUMENT}\0".encode())


def may_be_fork(pid: int) -> bool:
    """A process has no arguments while it is being replaced."""
    return not read_file(f"/proc/{pid}/cmdline") or is_fork(pid)


def started_by_cells() -> dict[int, str]:
    """For a kernel: the commands of its children, and of the orphans that its supervisor has adopted, by pid."""
    kernel = os.getpid()
    relatives = [pid for pid in (*children(kernel), *children(os.getppid())) if pid != kernel]
    # The name is read first: a fork has a frozen copy's name until its command line shows what it is.
    commands = {pid: command_of(pid) for pid in relatives if not is_frozen(pid) and not is_exiting(pid)}
    return {pid: command for pid, command in commands.items() if command and not command.endswith(_FORK_ARGUMENT)}


def favour_others() -> None:
    """Lowers this process's priority a little, so that it delays no cell and still gets on beside a busy one."""
    os.nice(5)


def yield_to_others() -> None:
    """Gives this process the lowest priority."""
    from contextlib import suppress

    os.nice(19)
    if sys.platform == "linux":
        # Unlike a nice process, such a one is put aside the moment that another wakes up.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def become_frozen_copy() -> None:
    """Leaves the kernel's group, so as to outlive it."""
    os.setpgid(0, 0)


def in_forked_children(function: Callable[[], object]) -> None:
    """Calls `function` in each child that this process forks from now on."""
    os.register_at_fork(after_in_child=function)
