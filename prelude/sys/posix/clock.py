"""A clock for deadlines in the kernel's process, which keeps running when a cell mocks time."""

from time import CLOCK_MONOTONIC, CLOCK_REALTIME, clock_gettime

WALL_CLOCK, STEADY_CLOCK = CLOCK_REALTIME, CLOCK_MONOTONIC
"""Ids for `time.clock_gettime`."""


def monotonic() -> float:
    """Not `time.monotonic`: freezegun replaces that in every module, and our deadlines would never pass."""
    return clock_gettime(CLOCK_MONOTONIC)
