"""Frames: a magic number, two lengths, a JSON header and raw bytes. `src/frame.rs` is the other end."""

from . import given
from .cpython import json_encoder, json_scanner
from .sys import channels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Header = dict[str, Any]
    Frame = tuple[Header, bytes]

MAX_FRAME_BYTES = 64 << 20
_MAGIC = b"\xf0ipp"
_PREFIX_BYTES = 12


class Descriptor:
    """The descriptor on which the host passes each channel. None from `UNUSED` up is ours."""

    CONTROL = 3
    SUPERVISOR = 4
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
    """Escapes lone surrogates, which the host's JSON parser would refuse in a header."""
    return to_utf8(text).decode()


def frame(header: Header, body: bytes = b"") -> bytes:
    return _before_body(to_json(header), len(body)) + body


def raw_frame(head: bytes, body: bytes) -> bytes:
    """A frame whose header is not JSON."""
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
    with memoryview(received) as view:
        taken = bytes(view[_PREFIX_BYTES:body_start]), bytes(view[body_start:end])
    del received[:end]
    return taken


settings: Header = from_json(given[b"settings"])


class Channel:
    """One connection to the host. `fd` is a descriptor, or on Windows a handle."""

    def __init__(self, inherited: int) -> None:
        self.fd = channels.inherit(inherited)
        self._received = bytearray()
        self._readable = channels.Waiter(self.fd)

    def close(self) -> None:
        channels.close(self.fd)

    def send(self, frames: bytes | memoryview) -> None:
        sent = channels.write(self.fd, frames)
        while sent < len(frames):
            sent += channels.write(self.fd, memoryview(frames)[sent:])

    def send_large(self, header: Header, pieces: list[memoryview]) -> None:
        """Sends one frame without copying its body."""
        self.send(_before_body(to_json(header), sum(piece.nbytes for piece in pieces)))
        for piece in pieces:
            self.send(piece)

    def receive_into(self, target: memoryview) -> int:
        """Reads the body of a frame that has no header straight into `target`, and returns its length."""
        length = self._read_length()
        self._read_exactly(target[:length])
        return length

    def skip_frame(self) -> int:
        """Like `receive_into`, for a body that is not wanted."""
        length = self._read_length()
        self._read_exactly(memoryview(bytearray(length)))
        return length

    def _read_length(self) -> int:
        prefix = bytearray(_PREFIX_BYTES)
        self._read_exactly(memoryview(prefix))
        return int.from_bytes(prefix[8:], "little")

    def _read_exactly(self, target: memoryview) -> None:
        count = min(len(self._received), len(target))
        target[:count] = self._received[:count]
        del self._received[:count]
        while count < len(target):
            if not (more := channels.read_into(self.fd, target[count:])):
                raise EOFError
            count += more

    def wait(self, timeout_ms: int | None = None) -> bool:
        """Waits until `fill` would not block, and returns False after a timeout.

        This is cheaper than blocking in `fill`, since the system wakes a blocked reader whenever the host reads.
        """
        return bool(self._readable.wait(timeout_ms))

    def has_more(self) -> bool:
        """Whether anything has arrived that has not been taken, or the host is gone."""
        return bool(self._received) or self.wait(0)

    def fill(self) -> None:
        """Waits for more bytes. Raises `EOFError` once the host is gone."""
        try:
            data = channels.read(self.fd, 1 << 16)
        except ConnectionResetError:
            data = b""
        if not data:
            raise EOFError
        self._received += data

    def skip_past(self, marker: bytes) -> None:
        """Throws away all that arrives, up to the end of `marker`."""
        while (start := self._received.find(marker)) < 0:
            del self._received[: -len(marker)]
            self.wait()
            self.fill()
        del self._received[: start + len(marker)]

    def take(self) -> Frame | None:
        """The next frame, if all of it has arrived."""
        taken = split_frame(self._received)
        return taken and (from_json(taken[0]), taken[1])
