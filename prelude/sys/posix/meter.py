"""Measures the CPU time and the peak memory of a cell: the kernel's, and those of the children that it waited for."""

import sys
from os import O_WRONLY, close, write
from os import open as open_descriptor
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from time import process_time

_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_RESET_AFTER_SECONDS = 0.00025
"""Memory cannot move far in less CPU time than this, and a reset costs a good part of a trivial cell."""

_reset_at = 0.0


def start() -> tuple[float, int]:
    """Returns what `stop` takes."""
    global _reset_at
    own, children = process_time(), getrusage(RUSAGE_CHILDREN)
    # The time falls back to 0 in a clone of the kernel.
    if sys.platform == "linux" and abs(own - _reset_at) > _RESET_AFTER_SECONDS:
        _reset_at = own
        _reset_peak()
    return own + children[0] + children[1], children[2]


def stop(started: tuple[float, int]) -> tuple[float, int]:
    """The seconds and the bytes."""
    own, children = getrusage(RUSAGE_SELF), getrusage(RUSAGE_CHILDREN)
    # The children's peak cannot be reset, so it is this cell's only if it has risen.
    peak = max(own[2], children[2] if children[2] > started[1] else 0)
    return process_time() + children[0] + children[1] - started[0], peak * _RSS_UNIT_BYTES


def _reset_peak() -> None:
    try:
        descriptor = open_descriptor("/proc/self/clear_refs", O_WRONLY)
        try:
            write(descriptor, b"5")
        finally:
            close(descriptor)
    except OSError:
        pass  # The peak is then that of an earlier cell.
