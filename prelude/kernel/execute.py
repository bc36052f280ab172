"""Runs one cell, and sends the host its result or its error."""

from os import _exit, getpid
from sys import getrecursionlimit, setprofile, setrecursionlimit, settrace

from .. import imports
from ..core import cell, control, errors, last_error, last_result, ownership, sources, streams
from ..core.compiler import compile_cell
from ..core.interrupts import call_user, is_stopping
from ..core.namespace import context
from ..wire import frame, to_utf8

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..report.changes import ChangeTracker
    from ..wire import Header

_MIN_RECURSION_LIMIT = 150
_ONLY_TEXT = frozenset({bool, bytes, dict, float, int, list, set, str, tuple})

_kernel_pid: int
_reload: Any = None
_usual_recursion_limit = getrecursionlimit()


def install() -> None:
    global _kernel_pid
    _kernel_pid = getpid()


def watch_for_edits() -> None:
    global _reload
    from .. import reload

    _reload = reload


def execute(request: Header, source: str) -> tuple[Header, bytes]:
    """Returns what to add to the request's `done` frame, and its body."""
    context.run(ownership.owner.set, request["id"])
    sources.filename_of_request[request["id"]] = request["filename"]
    result: bytes = b""
    failure: BaseException | None = None
    compiled = None
    tracker = _track_changes() if "report_changes" in request else None
    try:
        try:
            if _reload:
                _reload.before_cell()
            compiled = call_user(compile_cell, source, request["filename"])
            if tracker:
                tracker.begin(compiled, source)
            if "has_inputs" in request:
                from ..values import bind_inputs

                cell.run_as_user(bind_inputs)
            value = cell.evaluate(compiled)
            if compiled.statements:
                last_result.note_assignment(compiled.statements)
            if value is not None and getpid() == _kernel_pid:
                last_result.bind(value)
                result = cell.run_as_user(_result_text, value)
        finally:
            # Not in a function: the cell's tracer or its recursion limit could make that call fail.
            settrace(None)
            setprofile(None)
            if getrecursionlimit() < _MIN_RECURSION_LIMIT:
                setrecursionlimit(_usual_recursion_limit)
    except BaseException as error:
        failure = error
    if getpid() != _kernel_pid:
        _end_forked_child(failure)

    if cell.after_abort and failure is not None and is_stopping():
        cell.after_abort()
    if cell.flush_figures:
        try:
            cell.run_as_user(cell.flush_figures)
        except BaseException as error:
            failure = failure or error
    done: Header = {}
    if _reload and (edits := _reload.after_cell(compiled, request["filename"], failure is not None)):
        done["edits"] = edits
    if failure is not None:
        imports.keep_finder()
        done["ename"] = errors.send_error(failure)
        if issubclass(type(failure), SystemExit):
            done["system_exit"] = errors.exit_of(failure)
        else:
            last_error.remember(failure)
        # Break the cycle between this frame and the traceback, which would keep the cell's locals alive.
        failure = None
    if tracker and (changes := tracker.changes()):
        done["changes"] = changes
    streams.flush()
    return done, result


def _track_changes() -> ChangeTracker:
    from ..report.changes import ChangeTracker

    return ChangeTracker()


def _result_text(value: object) -> bytes:
    """Sends the rich forms and a long text. Returns a short text, to go out with the end of the cell."""
    text = None
    is_plain = type(type(value)) is type and type(value) in _ONLY_TEXT
    if not is_plain and not (cell.show_figure and cell.show_figure(value, False)):
        from ..display.bundle import rich_forms

        bundle = rich_forms(value)
        text = bundle.pop("text/plain", None)
        if bundle:
            from ..display.publish import display_frame

            control.send(frame(*display_frame(bundle, is_result=True)))
    text = text or errors.safe_repr(value)
    if len(text) <= control.TEXT_PART_CHARS:
        return to_utf8(text)
    control.send_text("result", text)
    return b""


def _end_forked_child(failure: BaseException | None) -> None:
    """A forked child that reaches the end of its cell exits as it would at the end of a script."""
    status = 0
    try:
        if isinstance(failure, SystemExit) and isinstance(failure.code, int | None):
            status = failure.code or 0
        elif failure is not None:
            status = 1
            errors.print_error(failure)
        streams.flush()
    finally:
        _exit(status & 0xFF)
