"""Protects bookkeeping that an abort must not leave half done, whichever thread it runs on.

An abort stops the main thread with a signal, which `uninterruptible` defers. It stops a worker thread of `parallel()`
with an asynchronous exception, which is only ever set under the control lock. So a worker that holds the lock is safe.
An exception that was set while it waited for the lock is raised on entering the function, before any of its work.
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
"""How often to wake during a wait. A thread of `parallel()` can receive an abort only between bytecodes."""


def atomic(function: Callable[P, T]) -> Callable[P, T]:
    """Runs `function` under the control lock, and defers interrupts until it returns. It takes no keywords."""

    def locked(*args: Any) -> T:
        run: Callable[..., T] = function
        # In a forked child, the lock may be held by a thread that exists only in the parent.
        if ownership.forked:
            return run(*args)
        return control.call_locked(run, *args)

    return interrupts.uninterruptible(locked)  # type: ignore[arg-type]


def start_thread(function: Callable[..., object], *args: object) -> None:
    """Starts a thread from within an atomic function.

    A worker waits until the new thread runs. Before that, CPython lists the new thread under its creator's id, so an
    abort meant for the creator could be raised in it instead.
    """
    started = allocate_lock()
    started.acquire()

    def run() -> None:
        started.release()
        function(*args)

    start_new_thread(run, ())
    if get_ident() != interrupts.main_thread:
        started.acquire()
