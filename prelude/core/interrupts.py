"""Decides what an interrupt does from the stack it lands on: it raises in the user's code, and is deferred in ours.

Invariant: no exception from a signal ever unwinds our bookkeeping, and none is lost. `call_user` marks where the user's
code begins, `uninterruptible` marks the parts of ours that the user's code calls, and the innermost mark wins.

An exception that cannot be raised at once is pending. Whichever comes first takes it: the next entry into the cell's
code; the event loop, which cancels an awaiting cell; or the handler of a second signal, the wake-up.

The supervisor (the Python process that forked this kernel) sends both signals. It repeats the wake-up until the status
file that the two share says that nothing is pending. A wake-up also breaks off a blocking system call that began just
after SIGINT had been handled, and so would never see it.

What can still fail: C code that never checks for signals, Python code that swallows the exception, and a task that
begins to block once the cell has been cancelled. For those, the host interrupts again and in the end kills the kernel.
"""

from _thread import get_ident
from sys import _getframe

from ..cpython import SIGINT, default_int_handler, getsignal, replace_signal_functions, signal
from ..sys import clock, signals
from . import ownership

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any, NoReturn, ParamSpec, TypeVar

    from ..sys import shared_status

    P = ParamSpec("P")
    T = TypeVar("T")

_IN_CELL, _IN_TASK, _IN_OURS = range(3)
_TASK_PATIENCE_SECONDS = 0.2
"""How long a task gets to reach an await and be cancelled. An interrupt on top of that could cut its clean-up short."""
main_thread = get_ident()
_status: shared_status.SharedStatus
_print_error: Callable[[BaseException], None]
_finished = 0
_asked_to_stop = 0
_interrupted_at = 0.0
_ever_stopped: set[int] = set()
_pending: BaseException | None = None
_interrupted_callback: FrameType | None = None
"""The loop callback in which a task was last interrupted. It may be cleaning up, so wake-ups leave it alone."""

cancel_awaiting_cell: Callable[[], object] | None = None
"""Set while the running cell is a task of the event loop. It has the loop call `take_pending` soon."""
loop_callback_code: CodeType | None = None
"""Once `asyncio` is loaded: the code of the frame that runs each callback of a loop."""


def call_user(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls the user's code. An interrupt is raised anywhere below this frame."""
    if _pending and not cancel_awaiting_cell:
        raise_pending()
    return function(*args, **kwargs)


def _call_ours(function: Callable[..., T], args: Any) -> T:
    return function(*args)


def uninterruptible(function: Callable[P, T]) -> Callable[P, T]:
    """Defers a signal's exception until `function` has returned. The wrapper takes no keywords."""

    def protected(*args: Any) -> T:
        try:
            return _call_ours(function, args)
        finally:
            if _pending and get_ident() == main_thread and _locate(_getframe())[0] == _IN_CELL:
                raise_pending()

    return protected  # type: ignore[return-value]


def take_pending() -> BaseException | None:
    global _pending
    _status.mark_delivered()
    error, _pending = _pending, None
    return error


def raise_pending() -> None:
    if _pending and (error := take_pending()):
        raise error


def _locate(innermost: FrameType | None) -> tuple[int, FrameType | None]:
    """Whose code a stack is running, and for a task the frame of the loop's callback."""
    callback, frame = None, innermost
    while innermost and frame:
        code = frame.f_code
        if code is _call_ours.__code__:
            return _IN_OURS, None
        if code is call_user.__code__:
            return _IN_CELL, None
        if code is loop_callback_code and innermost.f_globals.get("__package__") != "asyncio":
            callback = frame
        frame = frame.f_back
    return _IN_TASK if callback else _IN_OURS, callback


def _deliver_later(error: BaseException) -> None:
    global _pending
    _pending = error
    if cancel_awaiting_cell:
        cancel_awaiting_cell()


def _is_cells_own_task() -> bool:
    """Whether the running cell started this task. One of unknown origin (`current` is 0) does not count."""
    return ownership.current() == ownership.running != 0


def _interrupt_task(callback: FrameType | None) -> NoReturn:
    global _interrupted_callback
    _interrupted_callback = callback
    raise KeyboardInterrupt


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    global _asked_to_stop, _interrupted_at
    request = _status.asked_to_stop()
    is_repeated = _finished < request == _asked_to_stop
    _asked_to_stop, _interrupted_at = request, clock.monotonic()
    _ever_stopped.add(request)
    place, callback = _locate(frame)
    if place == _IN_CELL:
        take_pending()
        raise KeyboardInterrupt
    if ownership.running:
        _deliver_later(KeyboardInterrupt())
    # An earlier cell's task is spared, unless a second interrupt shows that it is blocking the loop.
    if place == _IN_TASK and (is_repeated or _is_cells_own_task()):
        _interrupt_task(callback)


def _is_in_handler(frame: FrameType | None) -> bool:
    while frame and frame.f_code not in (_on_interrupt.__code__, _on_wake_up.__code__):
        frame = frame.f_back
    return frame is not None


def _on_wake_up(number: int, frame: FrameType | None) -> None:
    if _is_in_handler(frame) or signals.is_interrupt_queued():
        return  # The interrupt itself is still to be handled.
    if not (error := _pending):
        return _status.mark_delivered()
    if getsignal(SIGINT) is not _on_interrupt:
        return  # The cell has installed its own SIGINT handler, or ignores the signal.
    place, callback = _locate(frame)
    if place == _IN_CELL:
        return raise_pending()
    # Schedule the cancellation again: this signal may have landed in the callback that was to do it.
    _deliver_later(error)
    is_overdue = clock.monotonic() > _interrupted_at + _TASK_PATIENCE_SECONDS
    if place == _IN_TASK and is_overdue and callback is not _interrupted_callback and _is_cells_own_task():
        _interrupt_task(callback)


class _GuardedHandler:
    """Wraps a signal handler that a cell installed, so that what it raises never unwinds our own code."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as error:
            if _locate(frame)[0] != _IN_OURS or ownership.forked:
                raise
            if ownership.running:
                _deliver_later(error)
            else:
                _print_error(error)


def _unwrap(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _GuardedHandler) else handler


def _guarded_signal(number: int, handler: Any, /) -> Any:
    needs_guard = callable(handler) and handler is not _on_interrupt
    return _unwrap(signal(number, _GuardedHandler(handler) if needs_guard else handler))


def install(status: shared_status.SharedStatus, print_error: Callable[[BaseException], None]) -> None:
    """`print_error` reports what a cell's signal handler raises while no cell runs."""
    global _status, _print_error
    _status, _print_error = status, print_error
    replace_signal_functions(signal=_guarded_signal, getsignal=lambda number, /: _unwrap(getsignal(number)))
    # Never reinstalled: a library written in Go replaces this handler with one that it needs, which calls ours.
    signals.on_wake_up(_on_wake_up)
    restore_handler()


def reset_in_child() -> None:
    """Returns a forked child the handling that any script has."""
    global _pending, main_thread
    _pending, main_thread = None, get_ident()
    if getsignal(SIGINT) is _on_interrupt:
        signal(SIGINT, default_int_handler)
    signals.remove_wake_up(_on_wake_up)


def begin(request: int) -> None:
    global _pending
    _pending = None
    ownership.running = request
    _status.mark_begun(request)
    if _asked_to_stop == request:
        _pending = KeyboardInterrupt()


def last_stopped() -> int:
    """The latest request that the host has asked to stop."""
    return _asked_to_stop


def is_stopping() -> bool:
    """Whether the host has asked for the running request to stop."""
    return _asked_to_stop == ownership.running != 0


def was_own_cell_stopped() -> bool:
    """Whether the cell that started this thread or task was aborted. If that is unknown, the running cell stands in.

    It also reads the shared status, since a child process can die of the interrupt before our handler has run.
    """
    cell = 0 if ownership.forked else ownership.working_for()
    return cell != 0 and (cell == _status.asked_to_stop() or cell in _ever_stopped)


def end() -> None:
    global _finished, _pending, _interrupted_callback
    _finished, ownership.running, _pending, _interrupted_callback = ownership.running, 0, None, None


def restore_handler() -> None:
    """Called after every cell, since Python cannot tell whether a C library has replaced our handler."""
    signal(SIGINT, _on_interrupt)
    signals.repair()
