"""Asks macOS about processes. `/bin/ps` would do, but it is setuid, and Seatbelt's sandboxes refuse to run it.

What the system will not tell, or cannot be asked without `ctypes`, reads as if the process were gone.
"""

import os
import sys
from struct import Struct, pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PROC_PIDTBSDINFO = 3
_BSDINFO = Struct("16x I 100x Q Q")
"""Of `struct proc_bsdinfo`: the parent's pid, and the start in seconds and microseconds."""
_CTL_KERN, _KERN_PROCARGS2 = 1, 49
_INT_BYTES = 4

try:
    import ctypes

    _system: Any = ctypes.CDLL(None)
except ImportError:
    _system = None
_IS_AVAILABLE = hasattr(_system, "proc_pidinfo")


def all_pids() -> list[int]:
    if not _IS_AVAILABLE:
        return []
    # With no buffer it gives the count, and some room for processes that start meanwhile.
    pids = (ctypes.c_int * max(_system.proc_listallpids(None, 0), 0))()
    count = _system.proc_listallpids(pids, ctypes.sizeof(pids))
    # The list has the system's own process 0, which to other calls means the caller.
    return [pid for pid in pids[: max(count, 0)] if pid > 0]


def parent_and_birth(pid: int) -> tuple[int, int]:
    """The birth is in nanoseconds of the wall clock. Both are 0 for a zombie, and for another user's process."""
    if not _IS_AVAILABLE:
        return 0, 0
    info = ctypes.create_string_buffer(_BSDINFO.size)
    _system.proc_pidinfo(pid, _PROC_PIDTBSDINFO, ctypes.c_uint64(0), info, len(info))
    parent, seconds, microseconds = _BSDINFO.unpack(info.raw)
    return parent, seconds * 10**9 + microseconds * 10**3


def arguments(pid: int) -> list[bytes]:
    if not _IS_AVAILABLE:
        return []
    # A shorter buffer would get the end of the list, not its start.
    answer = ctypes.create_string_buffer(os.sysconf("SC_ARG_MAX"))
    size = ctypes.c_size_t(len(answer))
    name = pack("3i", _CTL_KERN, _KERN_PROCARGS2, pid)
    if _system.sysctl(name, 3, answer, ctypes.byref(size), None, ctypes.c_size_t(0)):
        return []
    # The count of arguments, the program's path, padding, the arguments, and then the environment.
    raw = answer.raw[: size.value]
    count = int.from_bytes(raw[:_INT_BYTES], sys.byteorder)
    return raw[_INT_BYTES:].partition(b"\0")[2].lstrip(b"\0").split(b"\0")[:count]
