"""Turns a value into JSON and raw bytes for the host. `ts/values/decode.ts` is the other end.

What JSON lacks is written as `{TAG: [kind, ...data]}`. The tag of raw bytes has their length, and their place among the
parts that follow the JSON.
"""

import sys
from os import PathLike, fsdecode

from ..wire import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TAG = "\0tag"
_MAX_SAFE_INTEGER = 2**53 - 1
_MAX_DEPTH = 200
_NUMPY_KINDS = {"f2": "f4"} | {kind: kind for kind in ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")}
"""The typed array that holds each of numpy's types exactly."""
_ADVICE = {
    "set": "; use `sorted(...)`",
    "DataFrame": '; ask for the format "records", or use `.to_dict("records")` or `.to_dicts()`',
    "Series": '; ask for the format "records", or use `.to_list()`',
}


class CannotCrossError(TypeError):
    """Its path grows as it passes through the containers."""

    def __init__(self, what: str) -> None:
        self.what, self.path = what, ""

    def naming(self, name: str) -> str:
        return f"`{name}{self.path[:200]}` {self.what}"


class Instant:
    """A time in nanoseconds since 1970, for libraries whose own objects would round it."""

    def __init__(self, nanoseconds: int) -> None:
        self.nanoseconds = nanoseconds


def _is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: a value cannot be of a class that has not been loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def encode(value: object) -> tuple[bytes, list[memoryview]]:
    """The raw parts are views of the value's own memory."""
    encoder = _Encoder()
    return to_json(encoder.plain(value)), encoder.parts


class _Encoder:
    def __init__(self) -> None:
        self.parts: list[memoryview] = []
        self._enclosing: set[int] = set()

    def plain(self, value: Any) -> object:
        if value is None or isinstance(value, (str, bool)):
            return value
        if isinstance(value, int):
            return value if abs(value) <= _MAX_SAFE_INTEGER else {TAG: ["bigint", f"{int(value):x}"]}
        if isinstance(value, float):
            finite = float(value) - float(value) == 0
            return value if finite else {TAG: ["number", repr(float(value)).replace("inf", "Infinity")]}
        if isinstance(value, (dict, list, tuple)):
            return self._container(value)
        if isinstance(value, (bytes, bytearray)):
            return self._raw("u1", value)
        if _is_a(value, "numpy", "ndarray") or _is_a(value, "numpy", "generic"):
            return self._numpy(value)
        if isinstance(value, memoryview) or _is_a(value, "array", "array"):
            return self._buffer(memoryview(value))
        return _scalar(value)

    def _container(self, value: Any) -> object:
        if id(value) in self._enclosing or len(self._enclosing) > _MAX_DEPTH:
            raise CannotCrossError("holds itself" if id(value) in self._enclosing else "is nested too deeply")
        self._enclosing.add(id(value))
        is_dict = isinstance(value, dict)
        keys = _keys_of(value) if is_dict else ()
        members = []
        try:
            for member in value.values() if is_dict else value:
                members.append(self.plain(member))
        except CannotCrossError as error:
            error.path = f"[{list(value)[len(members)] if is_dict else len(members)!r}]{error.path}"
            raise
        self._enclosing.remove(id(value))
        return dict(zip(keys, members, strict=True)) if is_dict else members

    def _raw(self, kind: str, data: Any) -> object:
        self.parts.append(memoryview(data))
        return {TAG: [kind, self.parts[-1].nbytes, len(self.parts) - 1]}

    def _buffer(self, view: Any) -> object:
        family = (
            "f" if view.format in "fd" else "i" if view.format in "bhilq" else "u" if view.format in "BHILQ" else ""
        )
        if view.ndim != 1 or not family:
            raise CannotCrossError(f"is a buffer of {view.ndim} dimensions in the format {view.format!r}")
        return self._raw(f"{family}{view.itemsize}", view.cast("B") if view.c_contiguous and view else view.tobytes())

    def _numpy(self, value: Any) -> object:
        numpy, dtype = sys.modules["numpy"], value.dtype
        if _is_a(value, "numpy.ma", "MaskedArray") and value.ndim and dtype.kind not in "mM":
            return self.plain(value.tolist())
        if value.ndim == 0:
            if dtype.kind in "mM" and type(item := value.item()) is int:
                if numpy.datetime_data(dtype) != ("ns", 1):
                    raise CannotCrossError(f"is of the type {dtype}, which has no counterpart in JavaScript")
                return _scalar(Instant(item)) if dtype.kind == "M" else _duration(item)
            item = value.item()
            return _scalar(item) if isinstance(item, numpy.generic) else self.plain(item)
        if value.ndim == 1 and (kind := _NUMPY_KINDS.get(f"{dtype.kind}{dtype.itemsize}")):
            return self._raw(kind, numpy.ascontiguousarray(value, f"<{kind}").view("u1"))
        if value.ndim == 1 and dtype.kind not in "mM":
            return self.plain(value.tolist())
        return self.plain(list(numpy.asarray(value) if isinstance(value, numpy.matrix) else value))


def _keys_of(value: dict[Any, Any]) -> list[str]:
    keys = [key if type(key) is str else _key_text(key) for key in value]
    if TAG in value or (keys != list(value) and len(set(keys)) < len(keys)):
        raise CannotCrossError("has two keys that read the same in JavaScript, or one that is reserved")
    return keys


def _key_text(key: Any) -> str:
    """As JSON writes it."""
    key = key.item() if _is_a(key, "numpy", "number") or _is_a(key, "numpy", "bool_") else key
    if key is None or isinstance(key, int) or (isinstance(key, float) and key - key == 0):
        return to_json(key).decode()
    if isinstance(key, str):
        return str.__str__(key)
    raise CannotCrossError(f"has a key of the type {type(key).__name__}, where JavaScript has only text")


def _scalar(value: Any) -> object:
    if isinstance(value, Instant):
        if abs(value.nanoseconds) > 864 * 10**19:
            raise CannotCrossError("is out of the range of a Date")
        return {TAG: ["date", *divmod(value.nanoseconds, 1_000_000)]}
    pandas = vars(sys.modules["pandas"]) if "pandas" in sys.modules else {}
    if value is pandas.get("NaT") or value is pandas.get("NA"):
        return None
    if _is_a(value, "datetime", "date"):
        return _scalar(Instant(nanoseconds_of(value)))
    if _is_a(value, "datetime", "timedelta"):
        microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        return _duration(microseconds * 1000 + getattr(value, "nanoseconds", 0))
    if _is_a(value, "datetime", "time"):
        return value.isoformat()
    if _is_a(value, "decimal", "Decimal") or _is_a(value, "uuid", "UUID"):
        return str(value)
    if isinstance(value, PathLike):
        return fsdecode(value)
    name = type(value).__name__
    raise CannotCrossError(f"is of the type {name}, which has no counterpart in JavaScript{_ADVICE.get(name, '')}")


def nanoseconds_of(day: Any) -> int:
    """Since 1970, of a `date` or a `datetime`. One without a time zone is taken to be in UTC."""
    seconds: int = (day.toordinal() - 719_163) * 86_400
    if not hasattr(day, "hour"):
        return seconds * 10**9
    seconds += day.hour * 3600 + day.minute * 60 + day.second
    offset = day.utcoffset()
    ahead = (offset.days * 86_400 + offset.seconds) * 10**6 + offset.microseconds if offset else 0
    return int((seconds * 10**6 + day.microsecond - ahead) * 1000 + getattr(day, "nanosecond", 0))


def _duration(nanoseconds: int) -> str:
    """In the form of ISO 8601."""
    seconds, rest = divmod(abs(nanoseconds), 10**9)
    return f"{'-' * (nanoseconds < 0)}PT{seconds}{f'.{rest:09}'.rstrip('.0')}S"
