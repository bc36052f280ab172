"""Adds "Did you mean" to a `TracebackException`. Before 3.12 only the interpreter's own printer can work that out."""

import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OPENING = ". Did you mean"


class _Recorder:
    """Stands in for `sys.stderr`, and keeps what this thread writes."""

    def __init__(self, stderr: Any) -> None:
        self.stderr, self.thread, self.text = stderr, get_ident(), ""

    def write(self, text: str) -> int:
        if get_ident() != self.thread:
            return int(self.stderr.write(text))
        self.text += text
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stderr, name)


def _suggestion(error: Any) -> str:
    # A copy with no message and no chain, so that the last line has nothing of the user's.
    bare = type(error)()
    bare.name, entry = error.name, error.__traceback__
    if type(error) is AttributeError:
        bare.obj = error.obj
    while entry and entry.tb_next:
        entry = entry.tb_next
    recorder: Any = _Recorder(getattr(sys, "stderr", None))
    try:
        sys.stderr = recorder
        sys.__excepthook__(type(bare), bare.with_traceback(entry), entry)
    finally:
        sys.stderr = recorder.stderr
    _, opening, rest = recorder.text.rstrip().rpartition("\n")[2].partition(_OPENING)
    return str(opening + rest)


def add(report: Any, error: BaseException) -> None:
    """`report` was made from `error`. The exceptions that are linked to it get their suggestions too."""
    pairs: list[tuple[Any, Any]] = [(report, error)] if sys.version_info < (3, 12) else []
    for each, raised in pairs:
        if type(raised) in (NameError, AttributeError) and raised.name:
            each._str += _suggestion(raised)
        links = (each.__cause__, raised.__cause__), (each.__context__, raised.__context__)
        pairs += [pair for pair in links if pair[0] is not None]
        if getattr(each, "exceptions", None):
            pairs += zip(each.exceptions, raised.exceptions, strict=False)
