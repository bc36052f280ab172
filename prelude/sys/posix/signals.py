"""Each signal that the prelude sends, named for its purpose, and how our processes receive them."""

import os

# Not `signal`, whose import of `enum` would slow the start.
from _signal import (  # noqa: TID251
    SIG_BLOCK,
    SIG_SETMASK,
    SIG_UNBLOCK,
    SIGALRM,
    SIGCHLD,
    SIGCONT,
    SIGHUP,
    SIGKILL,
    SIGPIPE,
    SIGURG,
    SIGXFSZ,
    alarm,
    getitimer,
    pthread_kill,
    pthread_sigmask,
    set_wakeup_fd,
    sigpending,
    sigwait,
    valid_signals,
)

from ...cpython import SIG_DFL, SIG_IGN, SIGINT, SIGTERM, getsignal, signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import FrameType

    Handler = Callable[[int, FrameType | None], object]

INTERRUPT: int = SIGINT
TERMINATE: int = SIGTERM
KILL: int = SIGKILL
RESUME: int = SIGCONT
WAKE_UP: int = SIGURG
"""Follows an interrupt that has not been raised yet. Many libraries quit on a second SIGINT, and none on SIGURG."""
COPY_ORDERS = SAVE, REPLACE, FORK = 40, 41, 42
"""Real-time signals of Linux, for a frozen copy. `src/checkpoint/lib.rs` has the same numbers."""
CHILD_ENDED: int = SIGCHLD
IGNORED_BY_PYTHON: tuple[int, ...] = (SIGPIPE, SIGXFSZ)
"""A program that Python starts would inherit that, unless these are reset."""

_ALL = valid_signals()


def do_nothing(number: int, frame: FrameType | None) -> None:
    """A handler. Unlike `SIG_IGN`, it is not inherited by programs, and the signal can still be waited for."""


def on_wake_up(handler: Handler) -> None:
    signal(WAKE_UP, handler)


def remove_wake_up(handler: Handler) -> None:
    """Does nothing if a cell has installed another handler since."""
    if getsignal(WAKE_UP) is handler:
        signal(WAKE_UP, SIG_DFL)


def is_interrupt_queued() -> bool:
    """Whether one has been sent to this process, which is blocking it."""
    return SIGINT in sigpending()


def interrupt_thread(thread: int) -> None:
    pthread_kill(thread, SIGINT)


def repair() -> None:
    """Undoes what a cell may have done to signals that would break the next cell."""
    pthread_sigmask(SIG_UNBLOCK, (SIGINT,))
    # While SIGCHLD is ignored the system discards exit codes, and every command seems to succeed.
    if getsignal(SIGCHLD) == SIG_IGN:
        signal(SIGCHLD, SIG_DFL)


def block_all() -> Iterable[int]:
    """Returns those that were blocked before, to pass to `block_only`."""
    return pthread_sigmask(SIG_BLOCK, _ALL)  # type: ignore[no-any-return]


def block_only(blocked: Iterable[int]) -> None:
    pthread_sigmask(SIG_SETMASK, blocked)


def wait_for(*numbers: int) -> int:
    """Returns the first of these to arrive. The caller must have blocked them."""
    return int(sigwait(numbers))


def has_timer() -> bool:
    """Whether an alarm or an interval timer is running, which a clone would not inherit."""
    return any(getitimer(timer)[0] for timer in range(3))


def open_pipe() -> int:
    """A pipe that gets one byte, the signal's number, when a child ends or this process is asked to terminate."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    set_wakeup_fd(writable, warn_on_full_buffer=False)
    signal(SIGINT, SIG_IGN)
    for number in (SIGCHLD, SIGTERM, SIGHUP):
        signal(number, do_nothing)
    block_only(())
    return readable


def on_termination(handler: Handler) -> None:
    """Handles every signal that asks this process to end, and the timer of `terminate_after`."""
    for number in (SIGALRM, SIGHUP, SIGINT, SIGTERM):
        signal(number, handler)


def terminate_after(seconds: int) -> None:
    """Replaces any earlier timer."""
    alarm(seconds)
