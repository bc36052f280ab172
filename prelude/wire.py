"""Frames: a magic number, two lengths, a JSON header and raw bytes. `src/frame.rs` is the other end."""

from os import close, read, readv, sched_yield, write
from select import POLLIN, poll

from . import given
from .cpython import json_encoder, json_scanner
from .sys.clock import monotonic
from .sys.descriptors import tuck_away

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Header = dict[str, Any]
    Frame = tuple[Header, bytes]

MAX_FRAME_BYTES = 64 << 20
_MAGIC = b"\xf0ipp"
_PREFIX_BYTES = 12
_LINGER_SECONDS = 0.000_25


class Descriptor:
    """Where the host puts each channel."""

    CONTROL = 3
    WARDEN = 4
    REPLIES = 5
    SNAPSHOTS = 6
    UNUSED = 7


def _refuse(value: object) -> None:
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


_scan = json_scanner()
_encode = json_encoder(_refuse, is_ascii=True, finds_cycles=False)


def from_json(data: bytes) -> Any:
    return _scan(data.decode(), 0)[0]


def to_json(value: object) -> bytes:
    return "".join(_encode(value, 0)).encode()


def to_utf8(text: str) -> bytes:
    return str.encode(text, "utf-8", "backslashreplace")


def clean(text: str) -> str:
    """Text fit for a header: the host's parser refuses lone surrogates."""
    return to_utf8(text).decode()


def frame(header: Header, body: bytes = b"") -> bytes:
    return _before_body(to_json(header), len(body)) + body


def raw_frame(head: bytes, body: bytes) -> bytes:
    return _before_body(head, len(body)) + body


def _before_body(head: bytes, body_bytes: int) -> bytes:
    return _MAGIC + (len(head) | body_bytes << 32).to_bytes(8, "little") + head


def split_frame(received: bytearray) -> tuple[bytes, bytes] | None:
    """Takes the header and body of the first frame out of `received`, if all of it has arrived."""
    if len(received) < _PREFIX_BYTES:
        return None
    lengths = int.from_bytes(received[4:_PREFIX_BYTES], "little")
    body_start = _PREFIX_BYTES + (lengths & 0xFFFFFFFF)
    end = body_start + (lengths >> 32)
    if len(received) < end:
        return None
    taken = bytes(received[_PREFIX_BYTES:body_start]), bytes(received[body_start:end])
    del received[:end]
    return taken


settings: Header = from_json(given[b"settings"])


class Waiter:
    """Waits for `fd` to be readable, or for whatever else is registered with `watched`.

    Falling asleep and waking cost more than a small cell does. So while events come back to back, this stays awake for
    the next one, for a moment. One that comes later ends that.
    """

    def __init__(self, fd: int) -> None:
        self.watched = poll()
        self.watched.register(fd, POLLIN)
        self._is_brisk = False

    def wait(self, timeout_ms: int | None = None) -> list[tuple[int, int]]:
        poll, until = self.watched.poll, monotonic() + _LINGER_SECONDS
        while self._is_brisk and monotonic() < until:
            if events := poll(0):
                return events
            # The other end may be waiting for this very core.
            sched_yield()
        events = poll(timeout_ms)
        self._is_brisk = monotonic() < until
        return events


class Channel:
    """One socket to the host, kept where a cell's own descriptors and children do not meet it."""

    def __init__(self, inherited: int) -> None:
        self.fd = tuck_away(inherited)
        close(inherited)
        self._received = bytearray()
        self._readable = Waiter(self.fd)

    def close(self) -> None:
        close(self.fd)

    def send(self, frames: bytes | memoryview) -> None:
        sent = write(self.fd, frames)
        while sent < len(frames):
            sent += write(self.fd, memoryview(frames)[sent:])

    def send_large(self, header: Header, pieces: list[memoryview]) -> None:
        """Sends one frame without copying its body."""
        self.send(_before_body(to_json(header), sum(piece.nbytes for piece in pieces)))
        for piece in pieces:
            self.send(piece)

    def receive_into(self, target: memoryview) -> int:
        """Reads the body of a frame that has no header straight into `target`, and gives its length."""
        prefix = bytearray(_PREFIX_BYTES)
        self._read_exactly(memoryview(prefix))
        length = int.from_bytes(prefix[8:], "little")
        self._read_exactly(target[:length])
        return length

    def _read_exactly(self, target: memoryview) -> None:
        count = min(len(self._received), len(target))
        target[:count] = self._received[:count]
        del self._received[:count]
        while count < len(target):
            if not (more := readv(self.fd, [target[count:]])):
                raise EOFError
            count += more

    def wait(self, timeout_ms: int | None = None) -> bool:
        """Waits until `fill` would not block. A blocked read is also woken whenever the host reads, for nothing."""
        return bool(self._readable.wait(timeout_ms))

    def fill(self) -> None:
        """Waits for more bytes. Raises `EOFError` once the host is gone."""
        try:
            data = read(self.fd, 1 << 16)
        except ConnectionResetError:
            data = b""
        if not data:
            raise EOFError
        self._received += data

    def take(self) -> Frame | None:
        """The next frame, if all of it has arrived."""
        taken = split_frame(self._received)
        return taken and (from_json(taken[0]), taken[1])
