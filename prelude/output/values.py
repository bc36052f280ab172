"""Turns a cell's final value into text."""

from ..kernel import control
from .errors import summarize


def safe_repr(value: object) -> str:
    """The cell itself went well, so a broken `__repr__` is described rather than raised."""
    try:
        return repr(value)
    except Exception as error:
        return f"<{type(value).__name__} object, whose repr() raised {summarize(error)}>"


def result_frames(value: object) -> bytes:
    return control.text_frames("result", safe_repr(value))
