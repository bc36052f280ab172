"""Decides what a signal does from the stack it lands on: it raises in the user's code, and waits in ours.

Invariant: no exception from a signal ever crosses our bookkeeping, and none is lost. `call_user` marks where the
user's code begins, `uninterruptible` marks the parts of ours that the user's code calls, and the innermost mark wins.
An awaiting cell has no frame on the stack, so it is cancelled. What can still fail: C code that never checks for
signals, and Python code that swallows the exception. The host's stop ladder is for those.
"""

import _signal
from _signal import SIG_UNBLOCK, SIGINT, getsignal, pthread_sigmask, signal
from _thread import get_ident
from sys import _getframe

from ..output import ownership

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any, ParamSpec, TypeVar

    from ..sys.slate import Slate

    P = ParamSpec("P")
    T = TypeVar("T")

_IN_CELL, _IN_TASK, _IN_OURS = range(3)
main_thread = get_ident()
_slate: Slate
_finished = 0
_asked_to_stop = 0
_ever_stopped: set[int] = set()
_pending: BaseException | None = None

cancel_awaiting_cell: Callable[[BaseException], None] | None = None
"""Set while the running cell is a task of the event loop."""
loop_callback_code: CodeType | None = None
"""The frame under every callback of an event loop."""


def call_user(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    if _pending:
        _raise_pending()
    return function(*args, **kwargs)


def _call_ours(function: Callable[..., T], args: Any) -> T:
    return function(*args)


def uninterruptible(function: Callable[P, T]) -> Callable[P, T]:
    """Holds a signal's exception back until `function` has returned."""

    def protected(*args: Any) -> T:
        result = _call_ours(function, args)
        if _pending and get_ident() == main_thread and _locate(_getframe()) == _IN_CELL:
            _raise_pending()
        return result

    return protected  # type: ignore[return-value]


def _raise_pending() -> None:
    global _pending
    error, _pending = _pending, None
    if error:
        raise error


def _locate(innermost: FrameType | None) -> int:
    place, frame = _IN_OURS, innermost
    while innermost and frame:
        code = frame.f_code
        if code is _call_ours.__code__:
            return _IN_OURS
        if code is call_user.__code__:
            return _IN_CELL
        if code is loop_callback_code and innermost.f_globals.get("__package__") != "asyncio":
            place = _IN_TASK
        frame = frame.f_back
    return place


def _deliver_later(error: BaseException) -> None:
    global _pending
    if cancel_awaiting_cell:
        cancel_awaiting_cell(error)
    else:
        _pending = error


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    global _asked_to_stop
    request = _slate.asked_to_stop()
    insisting = _finished < request == _asked_to_stop
    _asked_to_stop = request
    _ever_stopped.add(request)
    place = _locate(frame)
    if place == _IN_CELL:
        raise KeyboardInterrupt
    if ownership.running:
        _deliver_later(KeyboardInterrupt())
    # An earlier cell's task is spared, unless it hogs the loop and so keeps this cell from starting or stopping.
    if place == _IN_TASK and (insisting or ownership.current() == ownership.running != 0):
        raise KeyboardInterrupt


class _GuardedHandler:
    """A cell's own signal handler. It may raise, and it may fire long after that cell."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as error:
            if _locate(frame) != _IN_OURS or ownership.forked:
                raise
            if ownership.running:
                _deliver_later(error)
            else:
                from ..output.errors import print_error

                print_error(error)


def _unwrap(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _GuardedHandler) else handler


def _guarded_signal(number: int, handler: Any, /) -> Any:
    needs_guard = callable(handler) and handler is not _on_interrupt
    return _unwrap(signal(number, _GuardedHandler(handler) if needs_guard else handler))


def install(slate: Slate) -> None:
    global _slate
    _slate = slate
    vars(_signal).update(signal=_guarded_signal, getsignal=lambda number, /: _unwrap(getsignal(number)))
    take_over()


def leave_to_child() -> None:
    """Gives a forked child the handling that any script has."""
    global _pending, main_thread
    _pending, main_thread = None, get_ident()
    if getsignal(SIGINT) is _on_interrupt:
        signal(SIGINT, _signal.default_int_handler)


def begin(request: int) -> None:
    global _pending
    _pending = None
    ownership.running = request
    _slate.mark_begun(request)
    if _asked_to_stop == request:
        _pending = KeyboardInterrupt()


def last_stopped() -> int:
    """The latest request that the host has asked to stop."""
    return _asked_to_stop


def is_stopping() -> bool:
    """Whether the host has asked for the running request to stop."""
    return _asked_to_stop == ownership.running != 0


def was_own_cell_stopped() -> bool:
    """For any thread. The slate knows before the cell's processes get their signal, and our handler only after."""
    cell = 0 if ownership.forked else ownership.working_for()
    return cell != 0 and (cell == _slate.asked_to_stop() or cell in _ever_stopped)


def end() -> None:
    global _finished, _pending
    _finished, ownership.running, _pending = ownership.running, 0, None


def take_over() -> None:
    """Puts our handler back. There is no telling whether a C library has replaced it."""
    signal(SIGINT, _on_interrupt)
    pthread_sigmask(SIG_UNBLOCK, (SIGINT,))
