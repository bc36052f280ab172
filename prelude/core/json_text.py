"""Users' values as strict JSON, for a display."""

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


def _encode(value: object) -> str:
    return "".join(json_encoder(_plain, is_ascii=False, finds_cycles=True)(value, 0))


def for_display(value: object) -> bytes:
    """NaN and the infinities become null, and lone surrogates become `?`."""
    try:
        text = _encode(value)
    except ValueError:
        text = _encode(_finite(value))
    return text.encode("utf-8", "replace")


def _finite(value: Any) -> object:
    if isinstance(value, float):
        return value if value - value == 0 else None
    if isinstance(value, dict):
        return {key: _finite(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(member) for member in value]
    return _finite(value.tolist()) if type(value).__module__ == "numpy" else value
