"""Memory for large blobs."""

import mmap
from contextlib import suppress

_HUGE_PAGE_BYTES = 2 << 20


def allocate(size: int) -> bytearray | mmap.mmap:
    """Writable, and in huge pages where it can be: faulting in small ones would be most of a restore."""
    if size < _HUGE_PAGE_BYTES:
        return bytearray(size)
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(KeyError, OSError):
        memory.madvise(vars(mmap)["MADV_HUGEPAGE"])
    return memory
