"""What the kernel and the supervisor tell each other without sending a message, in shared memory."""

import os
from msvcrt import open_osfhandle

from ...cpython.ffi import Word, byref
from . import inherited, win32
from .descriptors import reserve_copy

KERNEL, BEGUN, BEGUN_AT, STOP, UNDELIVERED, OVER_LIMIT, IS_EXEMPT, OTHERS_BYTES, LARGEST_OTHER_BYTES = range(9)
"""`Mark` in `src/sys/windows/shared_status.rs`."""
_FILE_MAP_WRITE = 2

marks = (Word * 9).from_address(win32.call("MapViewOfFile", inherited.STATUS, _FILE_MAP_WRITE, 0, 0, 0))


class SharedStatus:
    """`fd` is where `faulthandler` is to write."""

    def __init__(self) -> None:
        marks[KERNEL] = os.getpid()
        opened = open_osfhandle(inherited.CRASH_REPORT, os.O_WRONLY)
        self.fd = reserve_copy(opened)
        os.close(opened)

    def mark_begun(self, request: int) -> None:
        """If the kernel dies before this, the host runs the request again in a new one.

        The time tells the supervisor which processes the request started. It is rounded down, and so before them all.
        """
        win32.attempt("GetSystemTimeAsFileTime", byref(marks, BEGUN_AT * 8))
        marks[BEGUN] = request

    def mark_forkserver(self, pid: int) -> None:
        """`multiprocessing` starts none here."""

    def asked_to_stop(self) -> int:
        return int(marks[STOP])

    def mark_delivered(self) -> None:
        """The kernel has raised the latest interrupt, so the supervisor can stop waking it."""
        marks[UNDELIVERED] = False

    def over_limit(self) -> int:
        """The latest request during which the memory limit was passed."""
        return int(marks[OVER_LIMIT])
