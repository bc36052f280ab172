"""A clock for deadlines in the kernel's process, which keeps running when a cell mocks time."""

from time import perf_counter

from ...cpython import partial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

WALL_CLOCK, STEADY_CLOCK = None, None
"""There is no `time.clock_gettime` to have ids for."""

monotonic: Callable[[], float] = partial(perf_counter)
"""Wrapped, since freezegun replaces the function itself in every module. `time.monotonic` ticks only every 16 ms."""
