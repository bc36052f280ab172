"""What kernel and warden share, to tell each other things without waking up.

Marks are words of shared memory, since a cell can make writes to a file fail. When a kernel dies, the host runs
its cell again unless the mark says that the cell had begun. Texts, which have no fixed length, are in a file.
"""

import os
import sys
import time
from mmap import mmap
from os import pread, pwrite
from time import clock_gettime_ns

from .descriptors import tuck_away

_BEGUN, _BEGUN_AT, _LAST_PID, _STOP, _UNHEEDED, _FORKSERVER, _OVER_LIMIT = range(7)
_CRASH_BYTES = 32 << 10
_ORDER = 40 << 10
"""An offset in the file, which begins with what `faulthandler` writes."""

if sys.platform == "linux":
    _BIRTH_CLOCK, _LAST_PID_FILE = time.CLOCK_BOOTTIME, "/proc/loadavg"
else:
    _BIRTH_CLOCK, _LAST_PID_FILE = time.CLOCK_REALTIME, os.devnull


def anonymous_file() -> int:
    # Builds for older systems, conda's among them, lack this even on Linux.
    if create := getattr(os, "memfd_create", None):
        return int(create("ipython-provisioner"))
    folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else os.environ.get("TMPDIR", "/tmp")
    path = f"{folder}/ipython-provisioner-{os.urandom(8).hex()}"
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return fd


class Slate:
    def __init__(self) -> None:
        opened = anonymous_file(), os.open(_LAST_PID_FILE, os.O_RDONLY)
        self.fd, self._loadavg = map(tuck_away, opened)
        for fd in opened:
            os.close(fd)
        self._marks = memoryview(mmap(-1, 64)).cast("Q")

    def mark_begun(self, request: int) -> None:
        """Notes the moment. Birth times tick only every 10 ms; the last pid, which ends `loadavg`, breaks a tie."""
        self._marks[_BEGUN_AT] = clock_gettime_ns(_BIRTH_CLOCK)
        self._marks[_LAST_PID] = int(pread(self._loadavg, 80, 0).rpartition(b" ")[2] or 0)
        self._marks[_BEGUN] = request

    def begun(self) -> tuple[int, int, int]:
        """The request that the kernel began last, the time in nanoseconds, and the last pid given out by then."""
        return self._marks[_BEGUN], self._marks[_BEGUN_AT], self._marks[_LAST_PID]

    def ask_to_stop(self, request: int) -> None:
        self._marks[_STOP] = request
        self._marks[_UNHEEDED] = True

    def asked_to_stop(self) -> int:
        return self._marks[_STOP]

    def mark_heeded(self) -> None:
        """The latest interrupt needs no more nudges."""
        self._marks[_UNHEEDED] = False

    def is_unheeded(self) -> bool:
        return bool(self._marks[_UNHEEDED]) and self._marks[_BEGUN] <= self._marks[_STOP]

    def crash_report(self) -> bytes:
        return pread(self.fd, _CRASH_BYTES, 0).rstrip(b"\0")

    def mark_forkserver(self, pid: int) -> None:
        self._marks[_FORKSERVER] = pid

    def forkserver(self) -> int:
        return self._marks[_FORKSERVER]

    def mark_over_limit(self, request: int) -> None:
        self._marks[_OVER_LIMIT] = request

    def over_limit(self) -> int:
        """The latest request during which the memory limit was passed."""
        return self._marks[_OVER_LIMIT]

    def leave_order(self, order: bytes) -> None:
        """For the frozen copy that is woken next."""
        pwrite(self.fd, len(order).to_bytes(8, "little") + order, _ORDER)

    def order(self) -> bytes:
        return pread(self.fd, int.from_bytes(pread(self.fd, 8, _ORDER), "little"), _ORDER + 8)
