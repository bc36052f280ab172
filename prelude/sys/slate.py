"""A small file that kernel and warden share, to tell each other things without waking up."""

import os
import sys
import time
from os import pread, pwrite
from time import clock_gettime_ns

from .descriptors import tuck_away

_BEGUN, _STOP, _FORKSERVER, _OVER_LIMIT, _UNHEEDED, _CRASH, _ORDER = 0, 128, 136, 144, 152, 160, 40 << 10
_CRASH_BYTES = 32 << 10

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
        # Our own writes name their offset; `faulthandler` appends from here.
        os.lseek(self.fd, _CRASH, os.SEEK_SET)

    def mark_begun(self, request: int) -> None:
        """Notes the moment. Birth times tick only every 10 ms; the last pid, which ends `loadavg`, breaks a tie."""
        mark = b"%d %d 0 %b" % (request, clock_gettime_ns(_BIRTH_CLOCK), pread(self._loadavg, 80, 0))
        try:
            pwrite(self.fd, mark.ljust(_STOP), _BEGUN)
        except OSError:
            return  # A cell has limited the size of files. Aborts then miss its child processes.

    def begun(self) -> tuple[int, int, int]:
        """The request that the kernel began last, the time in nanoseconds, and the last pid given out by then."""
        fields = pread(self.fd, _STOP, _BEGUN).strip(b"\0").split() or [b"0", b"0"]
        return int(fields[0]), int(fields[1]), int(fields[-1])

    def ask_to_stop(self, request: int) -> None:
        pwrite(self.fd, request.to_bytes(8, "little"), _STOP)
        pwrite(self.fd, b"\1", _UNHEEDED)

    def asked_to_stop(self) -> int:
        return int.from_bytes(pread(self.fd, 8, _STOP), "little")

    def mark_heeded(self) -> None:
        """The latest interrupt needs no more nudges."""
        try:
            pwrite(self.fd, b"\0", _UNHEEDED)
        except OSError:
            return  # As in `mark_begun`. The nudges then run their course.

    def is_unheeded(self) -> bool:
        return pread(self.fd, 1, _UNHEEDED) == b"\1" and self.begun()[0] <= self.asked_to_stop()

    def crash_report(self) -> bytes:
        return pread(self.fd, _CRASH_BYTES, _CRASH).rstrip(b"\0")

    def mark_forkserver(self, pid: int) -> None:
        pwrite(self.fd, pid.to_bytes(8, "little"), _FORKSERVER)

    def forkserver(self) -> int:
        return int.from_bytes(pread(self.fd, 8, _FORKSERVER), "little")

    def mark_over_limit(self, request: int) -> None:
        pwrite(self.fd, request.to_bytes(8, "little"), _OVER_LIMIT)

    def over_limit(self) -> int:
        """The latest request during which the memory limit was passed."""
        return int.from_bytes(pread(self.fd, 8, _OVER_LIMIT), "little")

    def leave_order(self, order: bytes) -> None:
        """For the frozen copy that is woken next."""
        pwrite(self.fd, len(order).to_bytes(8, "little") + order, _ORDER)

    def order(self) -> bytes:
        return pread(self.fd, int.from_bytes(pread(self.fd, 8, _ORDER), "little"), _ORDER + 8)
