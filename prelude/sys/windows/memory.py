"""Allocates, frees and limits this process's memory."""

from ctypes import byref, c_char
from mmap import mmap

from . import counters, jobs, win32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LARGE_BYTES = 2 << 20
_MEM_RESET, _PAGE_NOACCESS = 0x80000, 1
CAN_LIMIT_HEAP = True


def allocate(size: int) -> bytearray | mmap:
    """A writable buffer. A large `bytearray` would be filled with zeros first, only to be overwritten."""
    return bytearray(size) if size < _LARGE_BYTES else mmap(-1, size)


def discard(buffer: mmap, start: int, length: int) -> None:
    """Gives up these whole pages of a large buffer from `allocate`."""
    pages = byref(c_char.from_buffer(buffer, start))
    win32.attempt("VirtualAlloc", pages, length, _MEM_RESET, _PAGE_NOACCESS)
    # For pages that are not locked, this is documented to take them out of the working set, and to report a failure.
    win32.attempt("VirtualUnlock", pages, length)


def release_unused() -> None:
    """The allocator does that by itself here."""


def heap_limiter() -> Callable[[int | None], None]:
    """A function that sets the limit on `heap_bytes`, or with None lifts it."""
    job = jobs.create()
    jobs.limit_memory(job, None)
    jobs.add(job, win32.THIS_PROCESS)
    return lambda most: jobs.limit_memory(job, most)


def heap_bytes() -> int:
    """How much this process has committed, which is what a job limits."""
    return counters.read(counters.COMMITTED)


def resident_bytes() -> int:
    return counters.read(counters.WORKING_SET)
