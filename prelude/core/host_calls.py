"""The one way to call the host. Calls go out on the control channel; replies come back on a channel of their own.

One thread reads the replies while calls are open. The main thread does so when no other call is open, which saves a
thread switch. Otherwise a helper thread reads. It exits with the last open call, so that a kernel with no open calls
has no thread of ours but the main one.

Two decorators protect the bookkeeping. `uninterruptible` defers an interrupt of the main thread until the function has
returned. `atomic` also holds the control channel's lock, without which no other thread can be aborted.
"""

from _thread import allocate_lock, get_ident

from ..cpython import BytesIO, RLock
from ..wire import MAX_FRAME_BYTES, clean, frame
from . import control, interrupts, ownership, sources, waiting
from .atomic import WAKE_SECONDS, atomic, start_thread
from .decoding import decode
from .encoding import CannotCrossError, encode
from .interrupts import uninterruptible

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from ..wire import Frame, Header

_HEADER_BYTES = 256
_JSON_ESCAPE_BYTES = len(r"\u0000")
_NOBODY, _MAIN_THREAD, _HELPER = range(3)

_replies = control.replies
_lock = RLock()
_open: dict[int, "_Call"] = {}
_numbers = iter(range(1, 1 << 53))
_reader = _NOBODY
_helper_thread: int | None = None


class _Call:
    def __init__(self, header: Header, body: bytes, wake: Callable[[], object]) -> None:
        self.number, self.wake = next(_numbers), wake
        self.outcome: str | None = None
        self.reply = b""
        self.frame = frame({**header, "call": self.number}, body)

    def body(self) -> bytes:
        """JSON, and then perhaps a NUL and raw bytes."""
        if self.outcome == "value":
            return self.reply
        if self.outcome == "aborted":
            raise KeyboardInterrupt
        raise RuntimeError(self.reply.decode())

    def result(self) -> Any:
        text, _, raw = self.body().partition(b"\0")
        return decode(text, BytesIO(raw))


def has_open_calls() -> bool:
    return bool(_open)


@atomic
def _send(call: _Call, may_read: bool) -> bool:
    """Returns whether the caller must read the replies itself."""
    global _reader
    with _lock:
        _open[call.number] = call
        reads = may_read and _reader != _HELPER
        if reads:
            _reader = _MAIN_THREAD
        else:
            _ensure_reader()
    control.send(call.frame)
    call.frame = b""
    return reads


@atomic
def _close(call: _Call, may_read: bool) -> None:
    global _reader
    with _lock:
        # An unanswered call stays in `_open` until the host confirms its cancellation. That reply wakes the reader.
        abandoned = call.number in _open
        if may_read and _reader == _MAIN_THREAD:
            _reader = _NOBODY
        if _open:
            _ensure_reader()
    if abandoned:
        control.send(frame({"type": "cancel", "call": call.number}))


def _ensure_reader() -> None:
    global _reader
    if _reader == _NOBODY:
        start_thread(_read_while_open)
        _reader = _HELPER


@uninterruptible
def _read_replies() -> None:
    try:
        _replies.fill()
    except EOFError:
        for number in list(_open):
            _answer(number, "error", b"the host has gone away")
    while taken := _replies.take():
        _answer(taken[0]["call"], taken[0]["outcome"], taken[1])


def _answer(number: int, outcome: str, reply: bytes) -> None:
    if call := _open.pop(number, None):
        call.reply, call.outcome = reply, outcome
        call.wake()


def _read_while_open() -> None:
    global _reader, _helper_thread
    _helper_thread = get_ident()
    while True:
        with _lock:
            if not _open:
                _reader, _helper_thread = _NOBODY, None
                return
        has_reply = _replies.wait(waiting.PERIOD_MS)
        # Report before reading: the reply would end the wait, and the host would count it against the timeout.
        waiting.report()
        if has_reply:
            _read_replies()


def _would_wait_for_itself() -> bool:
    """True in a signal handler or a finalizer that runs on a thread in the middle of sending or reading."""
    reading = interrupts.main_thread if _reader == _MAIN_THREAD else _helper_thread
    return reading == get_ident() or control.is_held_by_this_thread()


def _message(kind: str, payload: dict[str, Any] | None) -> Frame:
    if not isinstance(kind, str) or not isinstance(payload, dict | None):
        raise TypeError("a host request takes a type, which is a str, and a payload, which is a dict")
    if ownership.forked:
        raise RuntimeError("a child process cannot call the host; use a thread, or call before forking")
    cell = ownership.working_for()
    try:
        text, parts = encode({**(payload or {}), "type": kind, "cellSourceCode": sources.of_request(cell)})
    except CannotCrossError as error:
        raise TypeError(f'cannot send host request "{kind}": {error.naming("payload")}') from None
    size = len(text) + sum(part.nbytes for part in parts)
    # `kind` is repeated in the frame's header, where JSON may escape each of its characters.
    if size + _JSON_ESCAPE_BYTES * len(kind) > MAX_FRAME_BYTES - _HEADER_BYTES:
        raise ValueError(f'host request "{kind}" is {size} bytes, past the limit of 64 MiB; pass a file\'s path')
    return {"type": "call", "kind": clean(kind), "cell": cell, "blocksCell": False}, _body(text, parts)


def _body(text: bytes, parts: Sequence[memoryview]) -> bytes:
    return b"".join((text, b"\0", *parts)) if parts else text


def exchange_bytes(kind: str, *parts: memoryview) -> memoryview:
    """A blocking call of the main thread that carries only raw bytes, each way."""
    header = {"type": "call", "kind": kind, "cell": ownership.working_for(), "blocksCell": True}
    reply = _exchange(header, _body(b"{}", parts)).body()
    return memoryview(reply)[reply.find(0) + 1 or len(reply) :]


def request(kind: str, payload: dict[str, Any] | None = None) -> Any:
    """Calls the host's handler for `kind`, and blocks until it replies."""
    header, body = _message(kind, payload)
    if _would_wait_for_itself():
        raise RuntimeError("a signal handler or finalizer cannot call the host in the middle of another call")
    return _exchange({**header, "blocksCell": get_ident() == interrupts.main_thread}, body).result()


def send_in_order(header: Header, body: bytes) -> None:
    """Sends a frame and waits for the host to acknowledge it. Otherwise later stdout could reach the host first."""
    if ownership.forked or _would_wait_for_itself():
        control.send(frame(header, body))
    else:
        _exchange(header, body)


def _exchange(header: Header, body: bytes) -> _Call:
    answered = allocate_lock()
    answered.acquire()
    call = _Call(header, body, answered.release)
    is_main = get_ident() == interrupts.main_thread
    try:
        if _send(call, is_main):
            # The wait is outside `_read_replies`, so that an interrupt can end it.
            while call.outcome is None:
                _replies.wait()
                _read_replies()
        else:
            while not answered.acquire(timeout=WAKE_SECONDS):
                pass
        _close(call, is_main)
    except BaseException:
        # Not `finally`, where an interrupt could land on the way into `_close` and leave nobody to read.
        _close(call, is_main)
        raise
    return call


async def host_request(type: str, payload: dict[str, Any] | None = None) -> Any:
    """Call the host's handler for `type`, and return its reply. If the handler throws, raise RuntimeError."""
    from .event_loop import Wakeup

    answered = Wakeup()
    call = _Call(*_message(type, payload), answered.set)
    try:
        _send(call, False)
        await answered.future
    finally:
        _close(call, False)
    if call.outcome == "aborted":
        from asyncio import CancelledError

        raise CancelledError
    return call.result()
