"""Evaluates a compiled cell, and holds the hooks by which features take part in running one."""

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
