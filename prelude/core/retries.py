"""Repeats an abort that was lost: Python discards an exception raised in a finalizer, and a thread may be importing."""

import sys
from _thread import get_ident, start_new_thread
from time import sleep

from ..sys import signals
from . import control, interrupts, ownership

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_RETRY_SECONDS = 0.002
_usual_hook = sys.unraisablehook

_stopping_threads: dict[int, Callable[[], bool]] = {}
"""How to interrupt each thread that has been told to stop and has not yet, by its id. Guarded by the control lock."""


def _on_unraisable(details: Any) -> None:
    thread = get_ident()
    is_stopping = interrupts.is_stopping() if thread == interrupts.main_thread else thread in _stopping_threads
    if details.exc_type is KeyboardInterrupt and is_stopping and not ownership.forked:
        # From another thread, since an interrupt from here would land in this very hook.
        start_new_thread(_interrupt_again, (thread, ownership.running))
    else:
        _usual_hook(details)


def _interrupt_again(thread: int, request: int) -> None:
    sleep(_RETRY_SECONDS)
    # While we hold the lock, the cell cannot be answered, so the next cannot begin.
    with control.lock:
        if thread in _stopping_threads:
            stop_thread(thread, _stopping_threads[thread])
        elif thread == interrupts.main_thread and ownership.running == request:
            signals.interrupt_thread(thread)


def stop_thread(thread: int, interrupt: Callable[[], bool]) -> None:
    """Calls `interrupt` until it returns True, and again if a finalizer swallows the error. Hold the control lock."""
    _stopping_threads[thread] = interrupt
    if not interrupt():
        start_new_thread(_interrupt_again, (thread, 0))


def note_stopped() -> None:
    """A thread calls this before it ends, to stop the retries. Hold the control lock."""
    _stopping_threads.pop(get_ident(), None)


def install() -> None:
    sys.unraisablehook = _on_unraisable
