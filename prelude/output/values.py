"""Turns a cell's final value into frames."""

from ..kernel import control
from ..wire import frame, to_utf8
from .errors import summarize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_ONLY_TEXT = frozenset({bool, bytes, dict, float, int, list, set, str, tuple})

show_figure: Callable[[object, bool], bool] | None = None
"""Once Matplotlib is loaded: says whether a value is a figure, and if so puts it out, `again` or only if new."""


def safe_repr(value: object) -> str:
    """The cell itself went well, so a broken `__repr__` is described rather than raised."""
    try:
        return repr(value)
    except Exception as error:
        return f"<{type(value).__name__} object, whose repr() raised {summarize(error)}>"


def result_text(value: object) -> bytes:
    """Sends the rich forms and a long text. Returns a short text, to go out with the end of the cell."""
    is_plain = type(type(value)) is type and type(value) in _ONLY_TEXT
    if not is_plain and not (show_figure and show_figure(value, False)):
        from ..display.bundle import rich_forms

        bundle = rich_forms(value)
        bundle.pop("text/plain", None)
        if bundle:
            from ..display.publish import display_frame

            control.send(frame(*display_frame(bundle, is_result=True)))
    text = safe_repr(value)
    if len(text) <= control.TEXT_PART_CHARS:
        return to_utf8(text)
    control.send_text("result", text)
    return b""
