"""Runs one cell."""

from os import _exit, getpid
from sys import getrecursionlimit, setprofile, setrecursionlimit, settrace

from .. import imports
from ..output import errors, ownership, streams, values
from ..script import sources
from . import last_result
from .compiler import compile_cell
from .interrupts import call_user, is_stopping
from .namespace import context, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..wire import Header
    from .compiler import Compiled

_kernel_pid: int
_MIN_RECURSION_LIMIT = 150
_usual_recursion_limit = getrecursionlimit()

final_awaiters: dict[type, Callable[[Any], object]] = {}
"""The types that are waited for when they are a cell's final expression."""
flush_figures: Callable[[], None] | None = None
after_abort: Callable[[], None] | None = None


def install() -> None:
    global _kernel_pid
    _kernel_pid = getpid()
    last_result.install()


def execute(request: Header, source: str) -> tuple[Header, bytes]:
    """Gives what to add to the request's `done` frame, and its body."""
    context.run(ownership.owner.set, request["id"])
    sources.filename_of_request[request["id"]] = request["filename"]
    result: bytes = b""
    failure: BaseException | None = None
    watch = imports.load("report.changes").Watch() if "report_changes" in request else None
    try:
        try:
            compiled = call_user(compile_cell, source, request["filename"])
            if watch:
                watch.begin(compiled, source)
            value = evaluate(compiled)
            if compiled.statements:
                last_result.note_assignment(compiled.statements)
            if value is not None and getpid() == _kernel_pid:
                last_result.bind(value)
                result = run_as_user(values.result_text, value)
        finally:
            # Inline, since a tracer or a low limit may not let us make one more call.
            settrace(None)
            setprofile(None)
            if getrecursionlimit() < _MIN_RECURSION_LIMIT:
                setrecursionlimit(_usual_recursion_limit)
    except BaseException as error:
        failure = error
    if getpid() != _kernel_pid:
        _end_forked_child(failure)

    if after_abort and failure is not None and is_stopping():
        after_abort()
    if flush_figures:
        try:
            run_as_user(flush_figures)
        except BaseException as error:
            failure = failure or error
    done: Header = {}
    if failure is not None:
        imports.keep_finder()
        done["ename"] = errors.send_error(failure)
        if issubclass(type(failure), SystemExit):
            done["system_exit"] = errors.exit_of(failure)
        # The traceback holds this frame, and through it everything that the cell's frames held.
        failure = None
    if watch and (changes := watch.changes()):
        done["changes"] = changes
    streams.flush()
    return done, result


def run_as_user(function: Callable[..., Any], *args: object) -> Any:
    return context.run(call_user, function, *args)


def evaluate(cell: Compiled) -> object:
    if cell.magic:
        return call_user(cell.magic)
    if cell.awaits:
        from .event_loop import run_awaiting_cell

        value = run_awaiting_cell(cell)
    else:
        # Outside the event loop, so that `asyncio.run()` works.
        if cell.statements:
            context.run(call_user, exec, cell.statements, variables)
        value = cell.expression and context.run(call_user, eval, cell.expression, variables)
    awaiter = final_awaiters.get(type(value)) if final_awaiters and type(type(value)) is type else None
    return awaiter(value) if awaiter else value


def _end_forked_child(failure: BaseException | None) -> None:
    """A child that runs off the end of its cell exits as it would at the end of a script."""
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
