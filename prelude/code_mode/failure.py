"""Describes an exception that ends a script."""

import linecache
import sys
import traceback

from .. import FILE_PREFIX

_NOT_THE_SCRIPTS = (FILE_PREFIX, "<frozen importlib", sys.modules["asyncio"].__path__[0])
_FRAMES_AT_EACH_END = 1000


def stack_of(error: BaseException) -> str:
    """The script's own frames, from both ends of the traceback."""
    # A script that raises the recursion limit can have a million frames, and reading them all takes seconds.
    depth = sum(1 for _ in traceback.walk_tb(error.__traceback__))
    frames = traceback.extract_tb(error.__traceback__, _FRAMES_AT_EACH_END)
    if depth > _FRAMES_AT_EACH_END:
        frames += traceback.extract_tb(error.__traceback__, -min(_FRAMES_AT_EACH_END, depth - _FRAMES_AT_EACH_END))
    own = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_SCRIPTS)]
    lines = traceback.StackSummary.from_list(own).format()
    if isinstance(error, SyntaxError):
        # For an error that is found after parsing, such as a stray `return`, Python looks for the line on disk.
        error.text = error.text or linecache.getline(str(error.filename), error.lineno or 0) or None
        lines += traceback.format_exception_only(error)[:-1]
    return "".join(lines)


def message_of(error: BaseException) -> str:
    """Never raises. A group's message lists its members."""
    try:
        # A group's own message only counts its members.
        members = getattr(error, "exceptions", ()) if type(error).__name__.endswith("ExceptionGroup") else ()
        causes = [f"{type(each).__name__}: {message_of(each)}" for each in members]
        return "\n".join([str(error), *causes])
    except Exception:
        return "<exception str() failed>"
