"""Makes a value of the host's JSON and raw bytes. `ts/values/encode.ts` is the other end."""

from ..cpython import json_scanner
from ..wire import from_json, to_json
from .encoding import TAG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from io import BufferedIOBase
    from typing import Any

_TAG_IN_JSON = to_json(TAG)
_ARRAY_CODES = dict(zip(("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"), "fdbhiqBHIQ", strict=True))


def decode(text: bytes, raw: BufferedIOBase) -> Any:
    """It reads the raw bytes of each tag as it gets there."""
    if _TAG_IN_JSON not in text:
        return from_json(text)
    return json_scanner(lambda found: _revive(raw, *found[TAG]) if TAG in found else found)(text.decode(), 0)[0]


def _revive(raw: BufferedIOBase, kind: str, data: Any, nanoseconds: int = 0) -> object:
    if kind == "bigint":
        return int(data, 16)
    if kind == "number":
        return float(data)
    if kind == "date":
        return _datetime(data, nanoseconds)
    return raw.read(data) if kind == "bytes" else _array(raw, kind, data)


def _datetime(milliseconds: int, nanoseconds: int) -> object:
    from datetime import datetime, timedelta, timezone

    if nanoseconds % 1000:
        return __import__("pandas").Timestamp(milliseconds * 10**6 + nanoseconds, tz="UTC")
    return datetime(1970, 1, 1, tzinfo=timezone.utc) + timedelta(microseconds=milliseconds * 1000 + nanoseconds // 1000)


def _array(raw: BufferedIOBase, kind: str, size: int) -> object:
    try:
        numpy = __import__("numpy")
    except ImportError:
        from array import array

        return array(_ARRAY_CODES[kind], raw.read(size))
    values = numpy.empty(size // int(kind[1:]), kind)
    raw.readinto(values.view("u1"))
    return values
