"""Python's own traceback, without our frames and without the middle of a very deep stack."""

from traceback import StackSummary, TracebackException

from .. import FILE_PREFIX
from ..cpython import suggestions
from . import sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FRAMES_AT_EACH_END = 25


class _FoldedStack(StackSummary):
    def format(self, **options: Any) -> list[str]:
        # Python folds a function that calls itself, but not two that call each other.
        frames = super().format(**options)
        hidden = len(frames) - 2 * _FRAMES_AT_EACH_END
        if hidden > _FRAMES_AT_EACH_END:
            frames[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END] = [f"  [{hidden} more frames]\n"]
        return frames


def _add_source_line(report: Any) -> None:
    """For a syntax error that is found after parsing, such as a stray `return`, Python looks for the line on disk."""
    if getattr(report, "text", "") is None and str(report.lineno).isdecimal() and type(report.filename) is str:
        report.text = sources.line(report.filename, int(report.lineno)) or None


def format_traceback(error: BaseException) -> str:
    report = TracebackException(type(error), error, error.__traceback__, limit=1 << 30, lookup_lines=False)
    suggestions.add(report, error)
    linked = [report]
    for each in linked:
        each.stack = _FoldedStack(frame for frame in each.stack if not frame.filename.startswith(FILE_PREFIX))
        _add_source_line(each)
        linked += filter(None, (each.__cause__, each.__context__, *(getattr(each, "exceptions", None) or ())))
    return "".join(report.format()).removesuffix("\n")
