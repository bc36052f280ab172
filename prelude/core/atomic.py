"""Bookkeeping that an abort must not cut in two, whichever thread it runs on.

The main thread is stopped by a signal, which `uninterruptible` holds back. A thread of `parallel()` is stopped by an
exception that is set from outside, and only under the control lock. One that was set while the thread waited for that
lock is raised on entering the function, before any of its work.
"""

from _thread import allocate_lock, get_ident, start_new_thread

from . import control, interrupts, ownership

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ParamSpec, TypeVar

    P = ParamSpec("P")
    T = TypeVar("T")

WAKE_SECONDS = 0.1
"""A thread of `parallel()` sees an abort only between bytecodes, so no wait of ours in one may be endless."""


def atomic(function: Callable[P, T]) -> Callable[P, T]:
    def locked(*args: Any) -> T:
        run: Callable[..., T] = function
        # In a child, the lock may belong to a thread that the fork left behind.
        if ownership.forked:
            return run(*args)
        return control.call_locked(run, *args)

    return interrupts.uninterruptible(locked)  # type: ignore[arg-type]


def start_thread(function: Callable[..., object], *args: object) -> None:
    """For use in an atomic function. Until a thread runs it has its parent's id, and would take its parent's abort."""
    started = allocate_lock()
    started.acquire()

    def run() -> None:
        started.release()
        function(*args)

    start_new_thread(run, ())
    if get_ident() != interrupts.main_thread:
        started.acquire()
