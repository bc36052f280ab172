"""What the kernel and the supervisor tell each other without sending a message.

Numbers are in shared memory, since a cell can make writes to a file fail. Texts, which have no fixed length, are in an
anonymous file: first the stack that `faulthandler` writes on a crash, and then the latest order for a frozen copy.
"""

import os
import sys
import time
from mmap import mmap
from os import pread, pwrite
from time import clock_gettime_ns

from .descriptors import reserve_copy

_BEGUN, _BEGUN_AT, _LAST_PID, _STOP, _UNDELIVERED, _FORKSERVER, _OVER_LIMIT = range(7)
_CRASH_BYTES = 32 << 10
_ORDER_OFFSET = 40 << 10

if sys.platform == "linux":
    _BIRTH_CLOCK, _LAST_PID_FILE = time.CLOCK_BOOTTIME, "/proc/loadavg"
else:
    _BIRTH_CLOCK, _LAST_PID_FILE = time.CLOCK_REALTIME, os.devnull


def _anonymous_file() -> int:
    # Builds for older systems, conda's among them, lack this even on Linux.
    if create := getattr(os, "memfd_create", None):
        return int(create("ipython-provisioner"))
    folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else os.environ.get("TMPDIR", "/tmp")
    path = f"{folder}/ipython-provisioner-{os.urandom(8).hex()}"
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return fd


class SharedStatus:
    """Create it before the fork. `fd` is the file, for `faulthandler`."""

    def __init__(self) -> None:
        opened = _anonymous_file(), os.open(_LAST_PID_FILE, os.O_RDONLY)
        self.fd, self._loadavg = map(reserve_copy, opened)
        for fd in opened:
            os.close(fd)
        self._marks = memoryview(mmap(-1, 64)).cast("Q")

    def mark_begun(self, request: int) -> None:
        """If the kernel dies before this, the host runs the request again in a new one.

        The time tells the supervisor which processes the request started. Their start times tick only every 10 ms, so
        the system's latest pid, which is the last field of `loadavg`, breaks a tie.
        """
        self._marks[_BEGUN_AT] = clock_gettime_ns(_BIRTH_CLOCK)
        self._marks[_LAST_PID] = int(pread(self._loadavg, 80, 0).rpartition(b" ")[2] or 0)
        self._marks[_BEGUN] = request

    def begun(self) -> tuple[int, int, int]:
        """The request that the kernel began last, the time in nanoseconds, and the last pid given out by then."""
        return self._marks[_BEGUN], self._marks[_BEGUN_AT], self._marks[_LAST_PID]

    def ask_to_stop(self, request: int) -> None:
        """The supervisor calls this before it sends the signal, which cannot say what request it is meant for."""
        self._marks[_STOP] = request
        self._marks[_UNDELIVERED] = True

    def asked_to_stop(self) -> int:
        return self._marks[_STOP]

    def mark_delivered(self) -> None:
        """The kernel has raised the latest interrupt, so the supervisor can stop waking it."""
        self._marks[_UNDELIVERED] = False

    def has_undelivered_interrupt(self) -> bool:
        return bool(self._marks[_UNDELIVERED]) and self._marks[_BEGUN] <= self._marks[_STOP]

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

    def write_save_order(self, order: bytes) -> None:
        """For the frozen copy that the supervisor signals next."""
        pwrite(self.fd, len(order).to_bytes(8, "little") + order, _ORDER_OFFSET)

    def read_save_order(self) -> bytes:
        return pread(self.fd, int.from_bytes(pread(self.fd, 8, _ORDER_OFFSET), "little"), _ORDER_OFFSET + 8)
