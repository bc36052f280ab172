"""Forks without `fork()`.

The C library's fork runs every library's at-fork handlers, and OpenBLAS's deadlocks while another thread multiplies
matrices. Its child would also turn up in the cells' own `waitpid(-1)`. So we make the system call ourselves.
"""

import os
import sys

from ...cpython import methodcaller, partial
from .signals import CHILD_ENDED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CLONE_PARENT = 0x8000
_SYSTEM_CALL = {"x86_64": 56, "aarch64": 220}.get(os.uname().machine) if sys.platform == "linux" else None

try:
    from ctypes import PyDLL, c_long, c_size_t, c_void_p, sizeof

    # `PyDLL` keeps the GIL, so no other thread is in the middle of Python when the copy is taken.
    _c: Any = PyDLL(None)
    for _name, _result, _arguments in (
        ("PyOS_BeforeFork", None, []),
        ("PyOS_AfterFork_Parent", None, []),
        ("PyOS_AfterFork_Child", None, []),
        ("PyInterpreterState_Get", c_void_p, []),
        ("PyThreadState_New", c_void_p, [c_void_p]),
        ("PyThreadState_Next", c_void_p, [c_void_p]),
        ("PyThreadState_Clear", None, [c_void_p]),
        ("PyThreadState_Delete", None, [c_void_p]),
        ("memset", None, [c_void_p, c_long, c_size_t]),
        ("syscall", c_long, [c_long] * 6),
    ):
        getattr(_c, _name).restype, getattr(_c, _name).argtypes = _result, _arguments
except (ImportError, AttributeError):
    _SYSTEM_CALL = None  # `clone` then returns None.


def clone(system_call: Callable[[], int] | None = None) -> int | None:
    """Like `os.fork`, but None if it cannot be done. The clone is a child of this process's parent, not of this one.

    `system_call` is a C function that does the cloning instead.
    """
    if _SYSTEM_CALL is None:
        return None
    # The child destroys every other thread's state that it finds in the interpreter's list, and with it their locals:
    # a log would be flushed twice, a temporary folder deleted. So we put an empty state at the head of that list,
    # and the child ends the list there. `next` is a state's second field in every version so far, which is checked.
    head = _c.PyThreadState_New(_c.PyInterpreterState_Get())
    next_field = head + sizeof(c_void_p)
    pid = None
    try:
        if c_void_p.from_address(next_field).value == _c.PyThreadState_Next(head):
            cut = partial(_c.memset, next_field, 0, sizeof(c_void_p))
            pid = _clone(system_call or partial(_c.syscall, _SYSTEM_CALL, CHILD_ENDED | _CLONE_PARENT, 0, 0, 0, 0), cut)
    finally:
        if pid != 0:
            _c.PyThreadState_Clear(head)
            _c.PyThreadState_Delete(head)
    return pid


def _clone(system_call: Callable[[], int], first_in_child: Callable[[], None]) -> int | None:
    call = methodcaller("__call__")
    after = {0: partial(tuple, map(call, (first_in_child, _c.PyOS_AfterFork_Child)))}
    me = os.getpid()
    _c.PyOS_BeforeFork()
    # `map` chains the system call and the C functions after it, with no bytecode in between. In the child, bytecode
    # could wait for a thread that no longer exists. The call's result, 0 or a pid, picks the entry of `after`.
    pids = map(call, [system_call])
    tuple(map(call, map(after.setdefault, pids, [_c.PyOS_AfterFork_Parent])))
    return 0 if os.getpid() != me else max(after) or None
