"""Forks without `fork()`.

The C library's fork runs every library's at-fork handlers, and OpenBLAS's deadlocks while another thread multiplies
matrices. Its child would also turn up in the cells' own `waitpid(-1)`. So we make the system call ourselves.
"""

import os
import sys
from _operator import methodcaller
from _signal import SIGCHLD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CLONE_PARENT = 0x8000
_SYSTEM_CALL = {"x86_64": 56, "aarch64": 220}.get(os.uname().machine) if sys.platform == "linux" else None

try:
    import ctypes

    # `PyDLL` keeps the GIL, so no other thread is in the middle of Python when the copy is taken.
    _libc: Any = ctypes.PyDLL(None)
    for _name in ("PyOS_BeforeFork", "PyOS_AfterFork_Parent", "PyOS_AfterFork_Child"):
        getattr(_libc, _name).restype = None
    _libc.syscall.argtypes = [ctypes.c_long] * 6
except (ImportError, AttributeError):
    _SYSTEM_CALL = None


def clone(*, as_sibling: bool) -> int | None:
    """Like `os.fork`, but None if it cannot be done. A sibling is the warden's child."""
    if _SYSTEM_CALL is None:
        return None
    arguments = (_SYSTEM_CALL, SIGCHLD | _CLONE_PARENT * as_sibling, 0, 0, 0, 0)
    after = {0: _libc.PyOS_AfterFork_Child}
    me = os.getpid()
    _libc.PyOS_BeforeFork()
    # One chain of C calls: bytecode before `AfterFork_Child` could wait for a thread that the child does not have.
    pids = map(_libc.syscall, *zip(arguments))
    tuple(map(methodcaller("__call__"), map(after.setdefault, pids, [_libc.PyOS_AfterFork_Parent])))
    if os.getpid() != me:
        return 0
    return max(after) or None
