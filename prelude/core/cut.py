"""Takes the middle out of what is too long to keep or to send."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    Text = TypeVar("Text", str, bytearray)


def ends(text: Text, head: int, tail: int) -> tuple[Text, int, Text]:
    """The first `head` and the last `tail` of its items, and how many are missing between them."""
    missing = max(len(text) - head - tail, 0)
    return text[:head], missing, text[head + missing :]


def marked(head: str, missing: int, tail: str, unit: str = "characters") -> str:
    """Joins the ends with a marker, for text that the host passes on unchanged. Elsewhere, send the count instead."""
    return f"{head}\n[... {missing} {unit} truncated ...]\n{tail}" if missing else head + tail
