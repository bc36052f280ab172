"""The kernel's event loop. It runs awaiting cells, and the tasks that they leave behind while no cell runs.

Importing this module installs it. That happens along with `asyncio`, whichever of the two is asked for first.
"""

import asyncio
import threading
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any

from ..output import ownership
from . import interrupts, serve
from .compiler import Compiled, awaits
from .interrupts import call_user
from .namespace import context, variables

_create_task = asyncio.create_task
_run = asyncio.run
_new_event_loop = asyncio.SelectorEventLoop
_set_event_loop = asyncio.set_event_loop
_tasks: Any = asyncio.tasks

_loop = _new_event_loop()
_cell_task: asyncio.Task[None] | None = None


def kernel_loop() -> asyncio.AbstractEventLoop:
    global _loop
    if _loop.is_closed():
        _loop = _new_event_loop()
    return _loop


def _on_kernel_thread() -> bool:
    return threading.current_thread() is threading.main_thread() and not ownership.forked


def _create_task_anywhere(coro: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
    """`asyncio.create_task`, which outside a loop uses the kernel's."""
    if asyncio._get_running_loop() is None and _on_kernel_thread():
        return kernel_loop().create_task(coro, **options)
    return _create_task(coro, **options)


def _run_anywhere(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
    """`asyncio.run`, which also works at the top level of a cell that awaits."""
    task = _cell_task
    if task is None or asyncio._get_running_loop() is not _loop or asyncio.current_task() is not task:
        return _run(main, **options)
    _tasks._leave_task(_loop, task)
    asyncio._set_running_loop(None)
    try:
        return _run(main, **options)
    finally:
        asyncio._set_running_loop(_loop)
        _tasks._enter_task(_loop, task)


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    """Runs until something stops the loop. A task that exits or is interrupted ends only itself."""
    try:
        loop.run_forever()
    except (KeyboardInterrupt, SystemExit):
        return


def _run_tasks_until_readable(fd: int) -> None:
    loop = kernel_loop()
    # `asyncio.run()` unsets the current loop when it ends.
    _set_event_loop(loop)
    readable = False

    def wake() -> None:
        nonlocal readable
        readable = True
        loop.stop()

    loop.add_reader(fd, wake)
    while not readable:
        _spin(loop)
    loop.remove_reader(fd)


@types.coroutine
def _as_cell(coroutine: Coroutine[Any, Any, Any] | Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Awaits `coroutine`, taking each step in the cells' own context rather than in the task's copy of it."""
    step: Any = coroutine.send
    sent = None
    try:
        while True:
            try:
                waiting_for = context.run(call_user, step, sent)
            except StopIteration as end:
                return end.value
            try:
                step, sent = coroutine.send, (yield waiting_for)
            except BaseException as error:
                step, sent = coroutine.throw, error
    finally:
        coroutine.close()


class _AwaitingCell:
    value: object = None
    failure: BaseException | None = None
    cancelled_by: BaseException | None = None

    async def run(self, work: Callable[[], Awaitable[object]]) -> None:
        interrupts.cancel_awaiting_cell = self.cancel
        try:
            self.value = await work()
        except asyncio.CancelledError as error:
            self.failure = self.cancelled_by.with_traceback(error.__traceback__) if self.cancelled_by else error
        except BaseException as error:
            self.failure = error
        finally:
            interrupts.cancel_awaiting_cell = None
        if ownership.forked:
            _loop.stop()

    def cancel(self, cause: BaseException) -> None:
        self.cancelled_by = cause
        if _cell_task:
            _loop.call_soon_threadsafe(_cell_task.cancel)


def run_awaiting_cell(cell: Compiled) -> object:
    async def evaluate() -> object:
        value = None
        for code in filter(None, (cell.statements, cell.expression)):
            if awaits(code):
                value = await _as_cell(eval(code, variables))
            else:
                value = context.run(call_user, eval, code, variables)
        return value

    return _run_as_cell(evaluate)


def run_awaitable(awaitable: Awaitable[object]) -> object:
    return _run_as_cell(lambda: _as_cell(awaitable.__await__()))


def _run_as_cell(work: Callable[[], Awaitable[object]]) -> object:
    global _cell_task
    loop, run = kernel_loop(), _AwaitingCell()
    task = _cell_task = loop.create_task(run.run(work))
    task.add_done_callback(lambda task: loop.stop())
    while not task.done():
        _spin(loop)
    _cell_task = None
    try:
        if run.failure is not None:
            raise run.failure
        task.result()
        return run.value
    finally:
        run.failure = run.cancelled_by = None


class Wakeup:
    """A future of the running loop that any thread can complete."""

    def __init__(self) -> None:
        self.future: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def set(self) -> None:
        try:
            self.future.get_loop().call_soon_threadsafe(self._complete)
        except RuntimeError:
            return  # The loop is closed, so nobody waits.

    def _complete(self) -> None:
        if not self.future.done():
            self.future.set_result(None)


def _report(loop: asyncio.AbstractEventLoop, details: dict[str, Any]) -> None:
    error = details.get("exception")
    if not isinstance(error, KeyboardInterrupt):
        loop.default_exception_handler(details)


vars(asyncio).update(create_task=_create_task_anywhere, run=_run_anywhere)
interrupts.loop_callback_code = asyncio.Handle._run.__code__
serve.while_idle = _run_tasks_until_readable
_loop.set_exception_handler(_report)
if _on_kernel_thread():
    _set_event_loop(_loop)
