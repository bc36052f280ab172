"""Lets an interrupt end the main thread's waits in `threading`, and so those of queues, futures and pools.

Python does not run signal handlers while it waits for a lock on Windows. So these wait a short while at a time.
"""

from _thread import allocate_lock, get_ident
from functools import wraps

from ...cpython import internals
from .clock import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SLICE_SECONDS = 0.02


def _in_slices(wait: Callable[[float], bool], timeout: float | None) -> bool:
    deadline = float("inf") if timeout is None else monotonic() + timeout
    while not wait(max(0, min(_SLICE_SECONDS, left := deadline - monotonic()))):
        if left <= _SLICE_SECONDS:
            return False
    return True


class _Waiter:
    """Stands in for the lock on which `Condition.wait` blocks."""

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self.release = self._lock.release

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not blocking:
            return self._lock.acquire(False)
        return _in_slices(lambda seconds: self._lock.acquire(True, seconds), None if timeout < 0 else timeout)


def install(threading: Any, main_thread: int) -> None:
    usual_join = threading.Thread.join

    @wraps(usual_join)
    def join(thread: Any, timeout: float | None = None) -> None:
        if get_ident() != main_thread:
            usual_join(thread, timeout)
        else:
            _in_slices(lambda seconds: usual_join(thread, seconds) or not thread.is_alive(), timeout)

    threading.Thread.join = join
    internals.replace_waiter_factory(threading, lambda: _Waiter() if get_ident() == main_thread else allocate_lock())
