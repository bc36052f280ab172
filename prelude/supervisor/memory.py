"""Polls memory use. Past the limit it asks the host to stop the cell, and kills only if memory does not then fall."""

import os
from time import monotonic

from ..sys import processes, signals, usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..sys import shared_status
    from ..wire import Header

_GRACE_SECONDS = 2.0
_MIN_OVERSHOOT_BYTES = 256 << 20
_FASTEST_GROWTH = 4 << 30
"""In bytes a second. The next poll comes before growth at this rate could reach the limit."""
_MIN_PAUSE, _MAX_PAUSE = 0.01, 0.5


class MemoryMonitor:
    """`limit` is in bytes, for the kernel and its descendants together."""

    def __init__(self, limit: int, status: shared_status.SharedStatus, report: Callable[[Header], None]) -> None:
        self._limit, self._status, self._report = limit, status, report
        self._ceiling = limit + max(limit // 2, _MIN_OVERSHOOT_BYTES)
        self._due = 0.0
        self._over_since: float | None = None
        self._reported = self._killed = 0

    def check(self, kernel: int) -> float:
        """Returns the milliseconds until it should be called again."""
        if (now := monotonic()) >= self._due:
            # Read this first: the next cell may begin while we measure, and must not be blamed.
            request = self._status.begun()[0]
            used, largest = usage.measure(os.getpid(), self._limit)
            if used <= self._limit:
                self._over_since = None
            else:
                self._enforce(request, used, largest, kernel, now)
            pause = min(max((self._limit - used) / _FASTEST_GROWTH, _MIN_PAUSE), _MAX_PAUSE)
            # Under the limit, polling takes no more than a tenth of a core.
            self._due = monotonic() + max(pause, 0 if self._over_since else 9 * (monotonic() - now))
        return max(self._due - monotonic(), 0) * 1000

    def _enforce(self, request: int, used: int, largest: int, kernel: int, now: float) -> None:
        self._over_since = self._over_since or now
        if request != self._reported:
            self._reported = request
            self._status.mark_over_limit(request)
            self._report({"type": "overLimit", "request": request})
        if (used > self._ceiling or now - self._over_since > _GRACE_SECONDS) and largest != self._killed:
            self._report({"type": "killing", "limit": self._limit, "isKernel": largest == kernel, "pid": largest})
            processes.send_signal(largest, signals.KILL)
            self._killed, self._over_since = largest, now
