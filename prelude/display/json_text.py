"""Users' values as strict JSON."""

from _json import encode_basestring, encode_basestring_ascii, make_encoder
from os import PathLike, fsdecode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _plain(value: Any) -> object:
    if isinstance(value, PathLike):
        return fsdecode(value)
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def _encode(value: object, quote: Callable[[str], str]) -> str:
    # A new encoder each time, since it keeps its record of cycles in the dictionary that it is given.
    return "".join(make_encoder({}, _plain, quote, None, ":", ",", False, False, False)(value, 0))


def for_host(value: object) -> bytes:
    """Exact, or an error."""
    return _encode(value, encode_basestring_ascii).encode()


def for_display(value: object) -> bytes:
    """NaN and the infinities become null, and lone surrogates become `?`."""
    try:
        text = _encode(value, encode_basestring)
    except ValueError:
        text = _encode(_finite(value), encode_basestring)
    return text.encode("utf-8", "replace")


def _finite(value: Any) -> object:
    if isinstance(value, float):
        return value if value - value == 0 else None
    if isinstance(value, dict):
        return {key: _finite(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(member) for member in value]
    return _finite(value.tolist()) if type(value).__module__ == "numpy" else value
