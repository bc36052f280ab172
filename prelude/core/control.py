"""The control channel: reads the host's requests, and sends frames from any thread, whole and in order."""

from ..cpython import RLock, is_held
from ..wire import frame, to_utf8
from . import ownership
from .interrupts import uninterruptible

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from ..wire import Channel, Frame

    T = TypeVar("T")

TEXT_PART_CHARS = 1 << 18

_channel: Channel
replies: Channel
"""The host's replies to our calls. They have their own channel, so that any thread can read them during a cell."""
while_idle: Callable[[int], None] | None = None
"""Once `asyncio` is loaded: runs background tasks until the given descriptor is readable."""
lock = RLock()
_unsent: list[bytes] = []
_sending = False


def connect(channel: Channel, replies_channel: Channel) -> None:
    global _channel, replies
    _channel, replies = channel, replies_channel


def next_request() -> Frame:
    """Waits for it. Raises `EOFError` once the host is gone."""
    while (request := _channel.take()) is None:
        if while_idle:
            while_idle(_channel.fd)
        else:
            _channel.wait()
        _channel.fill()
    return request


def call_locked(function: Callable[..., T], *args: object) -> T:
    """Not `with lock`: from 3.14, an asynchronous exception can land between acquiring it and entering the block."""
    try:
        lock.acquire()
        return function(*args)
    finally:
        if is_held_by_this_thread():
            lock.release()


@uninterruptible
def send(frames: bytes) -> None:
    if not ownership.forked:
        call_locked(_send, frames)


def _send(frames: bytes) -> None:
    global _sending
    _unsent.append(frames)
    # A finalizer or a signal handler may print in the middle of a frame. The outer call then sends its text.
    while _unsent and not _sending:
        _sending = True
        try:
            _channel.send(_unsent.pop(0))
        finally:
            _sending = False


def is_held_by_this_thread() -> bool:
    """True in a finalizer or a signal handler that runs in the middle of `send`."""
    return is_held(lock)


def send_text(field: str, text: str) -> None:
    """Sends one field of the running cell's result, in parts, since a text may be longer than a frame."""
    for start in range(0, len(text), TEXT_PART_CHARS):
        send(frame({"type": "text", "field": field}, to_utf8(text[start : start + TEXT_PART_CHARS])))
