"""Allocates, frees and limits this process's memory."""

import sys
from mmap import MADV_DONTNEED, MAP_PRIVATE, mmap

from .lifetime import call_libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LARGE_BYTES = 2 << 20
CAN_LIMIT_HEAP = sys.platform == "linux"
"""macOS refuses an `RLIMIT_DATA` below all that a process has mapped, which is gigabytes from the start."""


def allocate(size: int) -> bytearray | mmap:
    """A writable buffer. A large `bytearray` would be filled with zeros first, only to be overwritten."""
    return bytearray(size) if size < _LARGE_BYTES else mmap(-1, size, flags=MAP_PRIVATE)


def discard(buffer: mmap, start: int, length: int) -> None:
    """Gives these whole pages of a large buffer from `allocate` back to the system."""
    buffer.madvise(MADV_DONTNEED, start, length)


def release_unused() -> None:
    """Has the C allocator give freed memory back to the system, which it does not do by itself for small objects."""
    call_libc("malloc_trim", 0)


def heap_limiter() -> Callable[[int | None], None]:
    """A function that lowers the limit on `heap_bytes`, or with None puts back the limit that holds now."""
    from resource import RLIMIT_DATA, getrlimit, setrlimit

    soft, hard = getrlimit(RLIMIT_DATA)
    return lambda most: setrlimit(RLIMIT_DATA, (soft if most is None or 0 <= soft < most else most, hard))


def heap_bytes() -> int:
    """How much this process uses, as `RLIMIT_DATA` counts it. Call it only if `CAN_LIMIT_HEAP`."""
    with open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(b"VmData:")) << 10
