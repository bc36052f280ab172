"""Describes an exception to the host, whatever state the cell has left the interpreter in."""

from .. import FILE_PREFIX
from ..imports import shielded
from ..wire import clean
from . import control, interrupts, sources, streams

_MAX_NAME_CHARS = 200
_MAX_PLAIN_FRAMES = 50


def _name(error: BaseException) -> str:
    return str(type.__getattribute__(type(error), "__name__"))


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"


def summarize(error: BaseException) -> str:
    message = _message(error)
    return f"{_name(error)}: {message}" if message else _name(error)


def safe_repr(value: object) -> str:
    """Describes a `__repr__` that raises, so that showing a value cannot fail the cell that computed it."""
    try:
        return repr(value)
    except Exception as error:
        return f"<{type(value).__name__} object, whose repr() raised {summarize(error)}>"


def _full_traceback(error: BaseException) -> str:
    from .tracebacks import format_traceback

    # `traceback` imports modules while it formats, and must not get a user's file of the same name.
    return str(shielded(format_traceback, error))


def _plain_traceback(error: BaseException, message: str) -> str:
    """Needs no import and runs none of the user's code, so it is quick and cannot fail."""
    frames = []
    entry = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while entry:
        code, number = entry.tb_frame.f_code, entry.tb_lineno or 0
        if not code.co_filename.startswith(FILE_PREFIX):
            line = sources.line(code.co_filename, number).strip()
            place = f'  File "{code.co_filename}", line {number}, in {code.co_name}\n'
            frames.append(f"{place}    {line}\n" if line else place)
        entry = entry.tb_next
    heading = "Traceback (most recent call last):\n" if frames else ""
    return "".join((heading, *frames[-_MAX_PLAIN_FRAMES:], _name(error), message and f": {message}"))


def send_error(error: BaseException) -> str:
    """Sends the exception's message and traceback, and returns its name."""
    message = traceback = ""
    try:
        message = interrupts.call_user(_message, error)
        # Importing `traceback` would take several times as long as the rest of an abort.
        if not (type(error) is KeyboardInterrupt and interrupts.is_stopping()):
            traceback = interrupts.call_user(_full_traceback, error)
    except BaseException:
        traceback = ""  # The user's code failed or was interrupted. The plain traceback runs none.
    traceback = traceback or _plain_traceback(error, message)
    control.send_text("evalue", message)
    control.send_text("traceback", traceback)
    return clean(_name(error))[:_MAX_NAME_CHARS]


def exit_of(error: BaseException) -> dict[str, int]:
    """The exit code that a script would have after this `SystemExit`, and whether Python would print its argument."""
    code = vars(SystemExit)["code"].__get__(error)
    if code is not None and not issubclass(type(code), int):
        return {"code": 1, "prints": True}
    number = 0 if code is None else int.__int__(code)
    return {"code": (number + 2**31) % 2**32 - 2**31 if -(2**63) <= number < 2**63 else -1, "prints": False}


def describe(error: BaseException) -> str:
    """The full traceback, or a plain one if formatting that fails."""
    try:
        return _full_traceback(error)
    except Exception:
        return _plain_traceback(error, _message(error))


def print_error(error: BaseException) -> None:
    """Reports an exception that belongs to no cell."""
    streams.write_stderr(f"{_plain_traceback(error, _message(error))}\n")
