"""Evaluates a compiled cell, and holds the hooks by which features take part in running one."""

from _thread import get_ident

from .compiler import awaits
from .interrupts import call_user
from .namespace import context, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .compiler import Compiled

final_awaiters: dict[type, Callable[[Any], object]] = {}
"""By type, how to wait for a value that is a cell's final expression."""
show_figure: Callable[[object, bool], bool] | None = None
"""Once Matplotlib is loaded: shows a value if it is a figure, and returns whether it is. The flag allows a repeat."""
flush_figures: Callable[[], None] | None = None
"""Once Matplotlib is loaded: shows the figures that are still open when a cell ends."""
after_abort: Callable[[], None] | None = None
"""Once `bash()` is loaded: ends the commands that an aborted cell left behind."""
_nested: list[int] = []
"""The thread of each call of `run_nested` that is under way."""


def run_as_user(function: Callable[..., Any], *args: object) -> Any:
    if _nested and get_ident() in _nested:
        return call_user(function, *args)
    return context.run(call_user, function, *args)


def run_nested(function: Callable[..., Any], *args: object) -> Any:
    """Calls, from a cell's own code, what evaluates other cells. The context cannot be entered a second time."""
    _nested.append(get_ident())
    try:
        return function(*args)
    finally:
        _nested.remove(get_ident())


def _evaluate_nested(cell: Compiled) -> object:
    value = None
    for code in filter(None, (cell.statements, cell.expression)):
        value = eval(code, variables)
        if awaits(code):
            from asyncio import run

            value = run(value)
    return value


def evaluate(cell: Compiled) -> object:
    if cell.magic:
        return call_user(cell.magic)
    if _nested and get_ident() in _nested:
        return _evaluate_nested(cell)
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
