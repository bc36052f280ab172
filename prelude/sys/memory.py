"""Memory for large blobs, and how much of it is in use."""

import sys
from mmap import MAP_PRIVATE, mmap

_LARGE_BYTES = 2 << 20


def allocate(size: int) -> bytearray | mmap:
    """Writable. A large `bytearray` would be filled with zeros first, only to be overwritten."""
    return bytearray(size) if size < _LARGE_BYTES else mmap(-1, size, flags=MAP_PRIVATE)


def heap_bytes() -> int:
    """What this process has now of what `RLIMIT_DATA` limits. Off Linux that limit has no effect."""
    if sys.platform != "linux":
        return 0
    with open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(b"VmData:")) << 10
