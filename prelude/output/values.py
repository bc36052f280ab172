"""Turns a cell's final value into text."""

from ..kernel import control
from ..wire import to_utf8
from .errors import summarize


def safe_repr(value: object) -> str:
    """The cell itself went well, so a broken `__repr__` is described rather than raised."""
    try:
        return repr(value)
    except Exception as error:
        return f"<{type(value).__name__} object, whose repr() raised {summarize(error)}>"


def result_text(value: object) -> bytes:
    """Sends a long text, and returns a short one, to go out with the end of the cell."""
    text = safe_repr(value)
    if len(text) <= control.TEXT_PART_CHARS:
        return to_utf8(text)
    control.send_text("result", text)
    return b""
