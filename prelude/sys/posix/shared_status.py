"""What the kernel and the supervisor tell each other without sending a message.

Numbers are in shared memory, since a cell can make writes to a file fail. Texts, which have no fixed length, are in an
anonymous file: first the stack that `faulthandler` writes on a crash, and then the details of orders for frozen copies.
"""

import os
import sys
import time
from mmap import mmap
from os import pread, pwrite
from time import clock_gettime_ns

from .descriptors import reserve_copy
from .lifetime import NEEDS_EXEC_AFTER_FORK
from .signals import COPY_ORDERS

_BEGUN, _BEGUN_AT, _LAST_PID, _STOP, _UNDELIVERED, _FORKSERVER, _OVER_LIMIT, _REVIVAL, _FORKED_KERNEL, _CLONED = range(
    10
)
_MARKS_BYTES = 128
_CRASH_BYTES = 32 << 10
MARKS_OFFSET = _CRASH_BYTES
"""Where a file from `create_file` has the numbers, since a new program inherits no memory."""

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


def create_file() -> int:
    """A file that also holds the numbers, for a status that is to be shared with a new program."""
    fd = anonymous_file()
    # Not a hole, which on a full disk would raise SIGBUS at the first mark.
    pwrite(fd, bytes(_MARKS_BYTES), MARKS_OFFSET)
    return fd


class SharedStatus:
    """Create it before the fork. A new program passes the `file` that it has inherited instead."""

    REVIVAL, SAVE_ORDER = 36 << 10, 64 << 10
    """The places of texts in the file."""
    OFFSET_OF_FORKED_KERNEL = _FORKED_KERNEL * 8
    """Where in `marks` a fork's supervisor is left the pid of its kernel."""

    def __init__(self, file: int | None = None) -> None:
        if not file and NEEDS_EXEC_AFTER_FORK:
            file = create_file()
        opened = file or anonymous_file(), os.open(_LAST_PID_FILE, os.O_RDONLY)
        self.fd, self._loadavg = map(reserve_copy, opened)
        for fd in opened:
            os.close(fd)
        shared = mmap(self.fd, _MARKS_BYTES, offset=MARKS_OFFSET) if file else mmap(-1, _MARKS_BYTES)
        self.marks = memoryview(shared).cast("Q")

    def switch_to(self, file: int) -> None:
        """Leaves the supervisor that this status was shared with. The caller must then map `marks` from the file."""
        os.dup2(file, self.fd, inheritable=False)
        os.close(file)

    def forked_kernel(self) -> int:
        return self.marks[_FORKED_KERNEL]

    def reset(self) -> None:
        """Forgets what a kernel that has ended left here."""
        self.marks[_FORKSERVER] = self.marks[_UNDELIVERED] = 0
        if os.lseek(self.fd, 0, os.SEEK_CUR):
            pwrite(self.fd, bytes(_CRASH_BYTES), 0)
            os.lseek(self.fd, 0, os.SEEK_SET)

    def mark_begun(self, request: int) -> None:
        """If the kernel dies before this, the host runs the request again in a new one.

        The time tells the supervisor which processes the request started. Their start times tick only every 10 ms, so
        the system's latest pid, which is the last field of `loadavg`, breaks a tie.
        """
        self.marks[_BEGUN_AT] = clock_gettime_ns(_BIRTH_CLOCK)
        self.marks[_LAST_PID] = int(pread(self._loadavg, 80, 0).rpartition(b" ")[2] or 0)
        self.marks[_BEGUN] = request

    def begun(self) -> tuple[int, int, int]:
        """The request that the kernel began last, the time in nanoseconds, and the last pid given out by then."""
        return self.marks[_BEGUN], self.marks[_BEGUN_AT], self.marks[_LAST_PID]

    def ask_to_stop(self, request: int) -> None:
        """The supervisor calls this before it sends the signal, which cannot say what request it is meant for."""
        self.marks[_STOP] = request
        self.marks[_UNDELIVERED] = True

    def asked_to_stop(self) -> int:
        return self.marks[_STOP]

    def mark_delivered(self) -> None:
        """The kernel has raised the latest interrupt, so the supervisor can stop waking it."""
        self.marks[_UNDELIVERED] = False

    def has_undelivered_interrupt(self) -> bool:
        return bool(self.marks[_UNDELIVERED]) and self.marks[_BEGUN] <= self.marks[_STOP]

    def crash_report(self) -> bytes:
        return pread(self.fd, _CRASH_BYTES, 0).rstrip(b"\0")

    def mark_forkserver(self, pid: int) -> None:
        self.marks[_FORKSERVER] = pid

    def forkserver(self) -> int:
        return self.marks[_FORKSERVER]

    def mark_over_limit(self, request: int) -> None:
        self.marks[_OVER_LIMIT] = request

    def over_limit(self) -> int:
        """The latest request during which the memory limit was passed."""
        return self.marks[_OVER_LIMIT]

    def offset_of_pid(self, order: int) -> int:
        """Where in `marks` a frozen copy notes the clone that it made at the signal `order`, as a C `int`."""
        return (_CLONED + COPY_ORDERS.index(order)) * self.marks.itemsize

    def set_cloned(self, order: int, pid: int) -> None:
        self.marks.cast("B").cast("i")[self.offset_of_pid(order) // 4] = pid

    def cloned(self, order: int) -> int:
        """The clone's pid. It is 0 until there is one, and negative if none could be made."""
        return self.marks.cast("B").cast("i")[self.offset_of_pid(order) // 4]

    def report_revival(self, *, is_ready: bool | None) -> None:
        self.marks[_REVIVAL] = (None, False, True).index(is_ready)

    def revival(self) -> bool | None:
        """Whether the latest clone is ready to be a kernel. None until it has said."""
        return (None, False, True)[self.marks[_REVIVAL] % 3]

    def write_text(self, place: int, text: bytes) -> None:
        pwrite(self.fd, len(text).to_bytes(8, "little") + text, place)

    def read_text(self, place: int) -> bytes:
        return pread(self.fd, int.from_bytes(pread(self.fd, 8, place), "little"), place + 8)
