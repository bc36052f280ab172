"""The warden's watch on the memory limit. It has the host stop the cell, and kills only if memory does not fall."""

import os
from time import monotonic

from ..cpython import SIGKILL
from ..sys.processes import send_signal
from ..sys.usage import measure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..sys.slate import Slate
    from ..wire import Header

_GRACE_SECONDS = 2.0
_MIN_OVERSHOOT_BYTES = 256 << 20
_FASTEST_GROWTH = 4 << 30
"""In bytes a second. The next look comes before that could use up what is left."""
_MIN_PAUSE, _MAX_PAUSE = 0.01, 0.5


class Meter:
    """`limit` is in bytes, for the kernel and its descendants together."""

    def __init__(self, limit: int, slate: Slate, report: Callable[[Header], None]) -> None:
        self._limit, self._slate, self._report = limit, slate, report
        self._ceiling = limit + max(limit // 2, _MIN_OVERSHOOT_BYTES)
        self._due = 0.0
        self._over_since: float | None = None
        self._reported = self._killed = 0

    def check(self, kernel: int) -> float:
        """Gives the milliseconds until it should be called again."""
        if (now := monotonic()) >= self._due:
            # Read first: a look takes long enough for the next cell to begin, which must not get the blame.
            request = self._slate.begun()[0]
            used, largest = measure(os.getpid(), self._limit)
            if used <= self._limit:
                self._over_since = None
            else:
                self._enforce(request, used, largest, kernel, now)
            pause = min(max((self._limit - used) / _FASTEST_GROWTH, _MIN_PAUSE), _MAX_PAUSE)
            # Under the limit, looking takes no more than a tenth of a core.
            self._due = monotonic() + max(pause, 0 if self._over_since else 9 * (monotonic() - now))
        return max(self._due - monotonic(), 0) * 1000

    def _enforce(self, request: int, used: int, largest: int, kernel: int, now: float) -> None:
        self._over_since = self._over_since or now
        if request != self._reported:
            self._reported = request
            self._slate.mark_over_limit(request)
            self._report({"type": "overLimit", "request": request})
        if (used > self._ceiling or now - self._over_since > _GRACE_SECONDS) and largest != self._killed:
            self._report({"type": "killing", "limit": self._limit, "isKernel": largest == kernel, "pid": largest})
            send_signal(largest, SIGKILL)
            self._killed, self._over_since = largest, now
