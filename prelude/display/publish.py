"""Sends bundles and events to the host."""

from ..host.calls import send_in_order
from ..output import ownership
from ..wire import MAX_FRAME_BYTES, clean, settings, to_utf8
from . import json_text
from .bundle import is_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..wire import Frame
    from .bundle import Bundle

_MAX_PLAIN_CHARS = 4 << 20
_MAX_EVENT_CHARS = 1 << 16

captured: list[Bundle] | None = None
"""Where displays go instead, under `%%capture`."""


def display_frame(bundle: Bundle, *, is_result: bool = False) -> Frame:
    """The host applies the limits. A part that no frame could carry is only announced."""
    parts: list[dict[str, object]] = []
    contents = []
    room = MAX_FRAME_BYTES // 2
    for mime, content in bundle.items():
        if is_json(mime):
            try:
                kind, data = "json", json_text.for_display(content)
            except Exception:
                continue
        elif isinstance(content, bytes):
            kind, data = "binary", content
        else:
            kind, data = "text", to_utf8(_shortened(content, _MAX_PLAIN_CHARS) if mime == "text/plain" else content)
        if len(data) <= room or mime == "text/plain":
            room -= len(data)
            contents.append(data)
        else:
            kind = "omitted"
        parts.append({"mime": clean(mime), "kind": kind, "bytes": len(data)})
    header = {"type": "display", "cell": ownership.working_for(), "isResult": is_result, "parts": parts}
    return header, b"".join(contents)


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[... {len(text) - limit} characters truncated ...]\n{text[-limit // 2 :]}"


def publish(bundle: Bundle) -> None:
    """Goes to `%%capture` if one is open. A forked child can only print the plain text."""
    if captured is not None:
        captured.append(bundle)
    elif ownership.forked:
        print(bundle.get("text/plain", ""))
    else:
        send_in_order(*display_frame(bundle))


def send_event(**event: Any) -> None:
    """Long strings among its members are cut."""
    short = {key: _shortened(value, _MAX_EVENT_CHARS) if type(value) is str else value for key, value in event.items()}
    send_in_order({"type": "event"}, json_text.for_display(short))


def send_status(op: str, **details: object) -> None:
    """Does nothing if `statusEvents` is off."""
    if settings.get("statusEvents", True):
        send_event(type="status", event={"op": op, **details})
