"""Polls the number of the kernel's descendants. Past the limit it has the host stop the cell, and kills some."""

import os
from time import monotonic

from ..sys import lifetime, processes, signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..sys import shared_status
    from ..wire import Header

_PAUSE, _PAUSE_WHILE_OVER = 0.05, 0.002
"""In seconds."""


class ProcessMonitor:
    def __init__(self, limit: int, status: shared_status.SharedStatus, report: Callable[[Header], None]) -> None:
        self._limit, self._status, self._report = limit, status, report
        self._due = 0.0
        self._was_over = False

    def check(self, kernel: int) -> float:
        """Returns the milliseconds until it should be called again."""
        if monotonic() >= self._due:
            # Read this first: the next cell may begin while we count, and must not be blamed.
            request, moment, last_pid = self._status.begun()
            found = [pid for pid in processes.descendants(os.getpid(), _is_counted) if pid != kernel]
            is_over = len(found) > self._limit
            if is_over:
                if not self._was_over:
                    self._report({"type": "tooManyProcesses", "request": request, "limit": self._limit})
                # All of the latest request's, since any that is left could take the place of the others.
                new = [pid for pid in found if processes.born_after(pid, moment, last_pid)]
                for pid in new if len(found) - len(new) <= self._limit else found:
                    processes.send_signal(pid, signals.KILL)
            self._was_over = is_over
            self._due = monotonic() + (_PAUSE_WHILE_OVER if is_over else _PAUSE)
        return max(self._due - monotonic(), 0) * 1000


def _is_counted(pid: int) -> bool:
    return not lifetime.is_frozen(pid) and not lifetime.may_be_fork(pid)
