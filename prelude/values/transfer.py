"""Moves one value of any size to or from the host, in pieces. `ts/values/transfer.ts` is the other end.

Each piece is a host call, so neither side runs ahead of the other, and an abort can land between any two. Together
they hold the length of the value's JSON in four bytes, that JSON, and its raw parts.
"""

import io

from ..core.decoding import decode
from ..core.encoding import CannotCrossError, encode
from ..core.host_calls import exchange_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CALL = "value.piece"
_PIECE_BYTES = 1 << 20
_MAX_JSON_BYTES = 256 << 20
_MAX_RAW_BYTES = 2 << 30


class _Pieces(io.RawIOBase):
    def __init__(self) -> None:
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        self._unread = self._unread or exchange_bytes(_CALL)
        count = min(len(target), len(self._unread))
        target[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


def receive() -> Any:
    stream = io.BufferedReader(_Pieces())
    return decode(stream.read(int.from_bytes(stream.read(4), "little")), stream)


def send(value: object) -> None:
    text, parts = encode(value)
    if len(text) > _MAX_JSON_BYTES or sum(part.nbytes for part in parts) > _MAX_RAW_BYTES:
        raise CannotCrossError("is past the limit of 256 MiB of JSON and 2 GiB of raw bytes; write it to a file")
    piece: list[memoryview] = []
    room = _PIECE_BYTES
    for part in (memoryview(len(text).to_bytes(4, "little")), memoryview(text), *parts):
        while part:
            piece.append(part[:room])
            part, room = part[room:], room - len(piece[-1])
            if not room:
                exchange_bytes(_CALL, *piece)
                piece, room = [], _PIECE_BYTES
    if piece:
        exchange_bytes(_CALL, *piece)
