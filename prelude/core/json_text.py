"""Users' values as strict JSON."""

from os import PathLike, fsdecode

from ..cpython import json_encoder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _plain(value: Any) -> object:
    if isinstance(value, PathLike):
        return fsdecode(value)
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def _encode(value: object, *, is_ascii: bool) -> str:
    return "".join(json_encoder(_plain, is_ascii=is_ascii, finds_cycles=True)(value, 0))


def for_host(value: object) -> bytes:
    """For a host call. Raises for whatever JSON cannot hold exactly."""
    return _encode(value, is_ascii=True).encode()


def for_display(value: object) -> bytes:
    """NaN and the infinities become null, and lone surrogates become `?`."""
    try:
        text = _encode(value, is_ascii=False)
    except ValueError:
        text = _encode(_finite(value), is_ascii=False)
    return text.encode("utf-8", "replace")


def _finite(value: Any) -> object:
    if isinstance(value, float):
        return value if value - value == 0 else None
    if isinstance(value, dict):
        return {key: _finite(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(member) for member in value]
    return _finite(value.tolist()) if type(value).__module__ == "numpy" else value
