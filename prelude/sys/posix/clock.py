"""A clock for deadlines in the kernel's process, which a cell's tests do not stop."""

from time import CLOCK_MONOTONIC, clock_gettime


def monotonic() -> float:
    """freezegun replaces `time.monotonic` in every module that has it, and a wait by that would never end."""
    return clock_gettime(CLOCK_MONOTONIC)
