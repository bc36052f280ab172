"""File descriptors: where the prelude keeps its own, and how it waits for them."""

import os
import sys
from os import sched_yield
from select import POLLIN, POLLOUT, poll

from .clock import monotonic

READABLE, WRITABLE = POLLIN, POLLOUT

_SPIN_SECONDS = 0.000_25
_HARMLESS_DEVICES = (1, 5, *range(136, 144))
"""The major numbers of memory devices and of terminals."""
_RESERVED = 32
_limit = os.sysconf("SC_OPEN_MAX")
# Past 1024 where the limit allows, since that is where careless `closerange` calls stop.
_first = min(_limit - _RESERVED, 1100) if _limit > 0 else 1100
RESERVED = range(_first, _first + _RESERVED)
_numbers = iter(RESERVED)


def reserve_copy(fd: int) -> int:
    """Duplicates `fd` to a high number, so that a cell finds 3 and up free, as a script does. It is not inherited."""
    return os.dup2(fd, next(_numbers), inheritable=False)


def close_inherited(lowest: int) -> None:
    """Closes what the host left inheritable by mistake, which would otherwise stay open as long as the kernel lives."""
    for fd in map(int, os.listdir("/dev/fd")):
        if fd >= lowest:
            os.closerange(fd, fd + 1)


def has_user_descriptors() -> bool:
    """Whether anything is open besides the standard streams and the reserved copies."""
    # The listing has a descriptor of its own.
    return sum(fd > 2 and fd not in RESERVED for fd in map(int, os.listdir("/dev/fd"))) > 1


def _user_links() -> list[str]:
    """The mode of such a link is that in which its file was opened. Linux only."""
    return [f"/proc/self/fd/{fd}" for fd in map(int, os.listdir("/proc/self/fd")) if fd > 2 and fd not in RESERVED]


def files_being_written() -> list[int]:
    """The inodes of the regular files that cells have open for writing, other than those that have no name."""
    from fcntl import F_GETFL, fcntl
    from stat import S_ISREG

    found = []
    for fd in (fd for fd in map(int, os.listdir("/dev/fd")) if fd > 2 and fd not in RESERVED):
        try:
            status, is_read_only = os.fstat(fd), fcntl(fd, F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        except OSError:
            continue  # The listing's own.
        if S_ISREG(status.st_mode) and status.st_nlink and not is_read_only:
            found.append(status.st_ino)
    return found


def has_devices() -> bool:
    """Whether a cell has a device open, other than a terminal or one such as `/dev/null`."""
    for link in _user_links():
        try:
            device = os.stat(link).st_rdev
        except OSError:
            continue  # It has been closed since.
        if device and os.major(device) not in _HARMLESS_DEVICES:
            return True
    return False


def offsets_of_readers() -> dict[int, int]:
    """By descriptor, of the regular files that are open only for reading."""
    readers = (link for link in _user_links() if os.path.isfile(link) and os.lstat(link).st_mode & 0o600 == 0o400)
    return {fd: os.lseek(fd, 0, os.SEEK_CUR) for fd in (int(os.path.basename(link)) for link in readers)}


def release_all_but(*kept: int) -> None:
    """Points descriptors at the null device. Closing them would let a stale file object write to a new file."""
    null = os.open(os.devnull, os.O_RDWR)
    for fd in set(map(int, os.listdir("/dev/fd"))) - {null, *kept}:
        os.dup2(null, fd)


def reopen_readers(offsets: dict[int, int]) -> None:
    """Opens these files anew, so that they share no offset and no lock with another process."""
    for fd, offset in offsets.items():
        try:
            own = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
            os.lseek(own, offset, os.SEEK_SET)
        except OSError:
            own = os.open(os.devnull, os.O_WRONLY)  # A read then fails, rather than finding an empty file.
        os.dup2(own, fd)
        os.close(own)


def silence_output() -> None:
    """Points stdout and stderr at the null device."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)


def replace_files(replacements: dict[int, int]) -> None:
    """Makes each key, and every other descriptor for the same file, a duplicate of its value."""
    by_file = {os.readlink(f"/proc/self/fd/{old}"): new for old, new in replacements.items()}
    for entry in list(os.scandir("/proc/self/fd")):
        # The listing's own descriptor is closed by now.
        if os.path.lexists(entry.path) and (new := by_file.get(os.readlink(entry.path))) is not None:
            os.dup2(new, int(entry.name), inheritable=os.get_inheritable(int(entry.name)))


set_blocking = os.set_blocking


def bytes_waiting(pipe: int) -> int:
    """How much can be read without blocking."""
    from fcntl import ioctl
    from termios import FIONREAD

    return int.from_bytes(ioctl(pipe, FIONREAD, bytes(4)), sys.byteorder)


class Poller:
    """Waits for descriptors. It begins by watching those given for `READABLE`."""

    def __init__(self, *readable: int) -> None:
        self._watched = poll()
        for fd in readable:
            self.watch(fd, READABLE)

    def watch(self, fd: int, events: int) -> None:
        """Replaces the events that `fd` was watched for."""
        self._watched.register(fd, events)

    def unwatch(self, fd: int) -> None:
        self._watched.unregister(fd)

    def wait(self, timeout_ms: float | None = None) -> list[tuple[int, int]]:
        """Each descriptor that is ready, with its events. The list is empty after a timeout."""
        return self._watched.poll(timeout_ms)


class SpinningPoller(Poller):
    """Busy-waits briefly while events come back to back, since sleeping and waking cost more than a small cell."""

    _should_spin = False

    def wait(self, timeout_ms: float | None = None) -> list[tuple[int, int]]:
        poll, until = self._watched.poll, monotonic() + _SPIN_SECONDS
        while self._should_spin and timeout_ms != 0 and monotonic() < until:
            if events := poll(0):
                return events
            # The sender may be waiting for this very core.
            sched_yield()
        events = poll(timeout_ms)
        self._should_spin = monotonic() < until
        return events
