"""Turns the supervisor's two events into signals, since Windows cannot send one to another process.

For an interrupt, a thread of the system calls the C runtime's `raise`. That needs no GIL, so it also stops C code
that checks for signals while it holds the GIL, such as a regular expression.

Unlike a real signal, it breaks off no system call. Python itself ends a `sleep`, the wake-up ends the wait of an event
loop and cancels a read or a write, and `waits.py` covers `threading`. What can still fail: a bare lock, and `select`.
"""

import sys
from _signal import SIGBREAK  # noqa: TID251
from _thread import get_ident, interrupt_main

from ... import FILE_PREFIX
from ...cpython import SIGINT, SIGTERM, ffi, getsignal, signal
from . import blocking_io, inherited, win32
from .shared_status import UNDELIVERED, marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    Handler = Callable[[int, FrameType | None], object]

INTERRUPT: int = SIGINT
TERMINATE: int = SIGTERM
KILL = 9
WAKE_UP: int = SIGBREAK
"""Follows an interrupt that has not been raised yet. Only Python's handler is run, and only if it is ours."""

_INFINITE = 0xFFFFFFFF
_IN_WAIT_THREAD = 4
"""One thread then makes all calls. `raise` resets the handler for a moment, and a second call would end the process."""

_main_thread = get_ident()
_callbacks: list[object] = []
"""Kept alive, since the system holds only their addresses."""


def _call_when_set(event: int, function: object, argument: int, flags: int) -> None:
    _callbacks.append(function)
    win32.call("RegisterWaitForSingleObject", ffi.byref(ffi.Word()), event, function, argument, _INFINITE, flags)


def on_wake_up(handler: Handler) -> None:
    """Also begins to receive interrupts."""
    ends_sleep = ffi.Library(sys.dllhandle, holds_gil=True).function("_PyOS_SigintEvent", returns_pointer=True)()

    def wake_up() -> None:
        if getsignal(WAKE_UP) is handler:
            interrupt_main(WAKE_UP)  # type: ignore[arg-type]
        win32.attempt("SetEvent", ends_sleep)
        frame = sys._current_frames().get(_main_thread)
        # Our own code cannot raise the interrupt, and would lose what it is writing.
        is_ours = frame and frame.f_code.co_filename.startswith(FILE_PREFIX) and not blocking_io.is_in_socket_call()
        if marks[UNDELIVERED] and callable(getsignal(SIGINT)) and not is_ours:
            blocking_io.cancel()
        _wake_event_loop(frame)

    signal(WAKE_UP, handler)
    _call_when_set(inherited.INTERRUPT, ffi.Library("ucrtbase").function("raise"), SIGINT, _IN_WAIT_THREAD)
    _call_when_set(inherited.WAKE_UP, ffi.callback(wake_up), 0, 0)


def _wake_event_loop(frame: FrameType | None) -> None:
    """Python wakes only the proactor loop that was made last, and none once that has been closed."""
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) != ("asyncio.base_events", "_run_once"):
        frame = frame.f_back
    try:
        if frame:
            frame.f_locals["self"].call_soon_threadsafe(int)
    except (KeyError, RuntimeError):
        return  # It has woken, and ended, by itself.


def remove_wake_up(handler: Handler) -> None:
    """Only a forked child would."""


def is_interrupt_queued() -> bool:
    """Signals cannot be blocked here."""
    return False


def interrupt_thread(thread: int) -> None:
    """It must be the main thread."""
    win32.call("SetEvent", inherited.INTERRUPT)


def repair() -> None:
    """There is no mask for a cell to have changed."""
