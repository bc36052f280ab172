"""How much memory the kernel and its descendants use. The supervisor measures the descendants."""

from . import memory
from .shared_status import IS_EXEMPT, LARGEST_OTHER_BYTES, OTHERS_BYTES, marks


def of_kernel(limit: int) -> tuple[int, bool]:
    """The bytes that count against `limit`, and whether the kernel itself uses most."""
    own = 0 if marks[IS_EXEMPT] else memory.resident_bytes()
    return own + marks[OTHERS_BYTES], own >= marks[LARGEST_OTHER_BYTES]


def exempt_kernel(is_exempt: bool) -> None:
    """Whether to leave the kernel's own memory out of the count."""
    marks[IS_EXEMPT] = is_exempt
