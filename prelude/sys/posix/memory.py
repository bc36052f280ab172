"""Memory for large blobs, and how much of it is in use."""

import sys
from mmap import MAP_PRIVATE, mmap

from .lifetime import call_libc

_LARGE_BYTES = 2 << 20
CAN_LIMIT_HEAP = sys.platform == "linux"
"""macOS refuses an `RLIMIT_DATA` below all that a process has mapped, which is gigabytes from the start."""


def allocate(size: int) -> bytearray | mmap:
    """Writable. A large `bytearray` would be filled with zeros first, only to be overwritten."""
    return bytearray(size) if size < _LARGE_BYTES else mmap(-1, size, flags=MAP_PRIVATE)


def release_unused() -> None:
    """Has the C allocator give freed memory back to the system, which it does not do by itself for small objects."""
    call_libc("malloc_trim", 0)


def heap_bytes() -> int:
    """What this process has now of what `RLIMIT_DATA` limits. Only where `CAN_LIMIT_HEAP`."""
    with open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(b"VmData:")) << 10
