"""What is said of an exception that ends a script."""

import sys
import traceback

from .. import FILE_PREFIX

_NOT_THE_SCRIPTS = (FILE_PREFIX, "<frozen importlib", sys.modules["asyncio"].__path__[0])


def stack_of(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_SCRIPTS)]
    lines = traceback.StackSummary.from_list(own).format()
    if isinstance(error, SyntaxError):
        lines += traceback.format_exception_only(error)[:-1]
    return "".join(lines)


def message_of(error: BaseException) -> str:
    try:
        # A group's own message only counts its members.
        members = getattr(error, "exceptions", ()) if type(error).__name__.endswith("ExceptionGroup") else ()
        causes = [f"{type(each).__name__}: {message_of(each)}" for each in members]
        return "\n".join([str(error), *causes])
    except Exception:
        return "<exception str() failed>"
