"""Sends bundles and events to the host."""

from contextvars import ContextVar

from ..core import cut, json_text, ownership
from ..core.host_calls import send_in_order
from ..wire import MAX_FRAME_BYTES, clean, settings, to_utf8
from .bundle import is_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..wire import Frame
    from .bundle import Bundle

_PLAIN_END_CHARS = 2 << 20
_EVENT_END_CHARS = 1 << 15

captured: list[Bundle] | None = None
"""Where displays go instead, under `%%capture`."""
change: ContextVar[object] = ContextVar("change", default=None)
"""What a display does to its cell's output, if more than add to it: a `Change` of `src/output/display.rs`."""


def display_frame(bundle: Bundle, *, is_result: bool = False) -> Frame:
    """The host applies the user's limits. A part too large for a frame is listed as omitted, with its size."""
    parts: list[dict[str, object]] = []
    contents = []
    room = MAX_FRAME_BYTES // 2
    for mime, content in bundle.items():
        gap = None
        if is_json(mime):
            try:
                kind, data = "json", json_text.for_display(content)
            except Exception:
                continue  # `display()` offers every dict and list as JSON, and many are not. They keep their text.
        elif isinstance(content, bytes):
            kind, data = "binary", content
        elif mime == "text/plain":
            head, missing, tail = cut.ends(content, _PLAIN_END_CHARS, _PLAIN_END_CHARS)
            kind, data = "text", to_utf8(head)
            gap = {"at": len(data), "chars": missing} if missing else None
            data += to_utf8(tail)
        else:
            kind, data = "text", to_utf8(content)
        if len(data) <= room or mime == "text/plain":
            room -= len(data)
            contents.append(data)
        else:
            kind = "omitted"
        parts.append({"mime": clean(mime), "kind": kind, "bytes": len(data), "gap": gap})
    header = {"type": "display", "cell": ownership.working_for(), "isResult": is_result, "parts": parts}
    return header, b"".join(contents)


def publish(bundle: Bundle) -> None:
    """Sends a display to the host, or to `%%capture` if one is open. A forked child prints its plain text."""
    if captured is not None:
        captured.append(bundle)
    elif ownership.forked:
        print(bundle.get("text/plain", ""))
    else:
        header, body = display_frame(bundle)
        send_in_order({**header, "change": change.get()}, body)


def clear(wait: bool) -> None:
    """Removes the cell's output so far, now or when the next comes. What `%%capture` holds is not output."""
    if captured is None and not ownership.forked:
        header, body = display_frame({})
        send_in_order({**header, "change": "clear_later" if wait else "clear"}, body)


def send_event(**event: Any) -> None:
    """Sends an event to the host, with long strings cut in the middle."""
    short = {
        key: cut.marked(*cut.ends(value, _EVENT_END_CHARS, _EVENT_END_CHARS)) if type(value) is str else value
        for key, value in event.items()
    }
    send_in_order({"type": "event"}, json_text.for_display(short))


def send_status(op: str, **details: object) -> None:
    """Does nothing if `statusEvents` is off."""
    if settings.get("statusEvents", True):
        send_event(type="status", event={"op": op, **details})
