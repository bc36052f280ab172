"""Memory for large blobs."""

from mmap import MAP_PRIVATE, mmap

_LARGE_BYTES = 2 << 20


def allocate(size: int) -> bytearray | mmap:
    """Writable. A large `bytearray` would be filled with zeros first, only to be overwritten."""
    return bytearray(size) if size < _LARGE_BYTES else mmap(-1, size, flags=MAP_PRIVATE)
