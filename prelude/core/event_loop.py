"""The kernel's event loop. It runs awaiting cells, and the tasks that they leave behind while no cell runs.

Importing this module installs it. That happens along with `asyncio`, whichever of the two is asked for first.
"""

import asyncio
import sys
import threading
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from ..cpython import loops
from ..sys import event_loop, lifetime
from . import control, interrupts, ownership
from .compiler import Compiled, awaits
from .interrupts import call_user
from .namespace import context, variables

_create_task = asyncio.create_task
_create_loop_task = asyncio.BaseEventLoop.create_task
_run = asyncio.run
_set_event_loop = asyncio.set_event_loop

_abandoned: list[asyncio.AbstractEventLoop] = []
"""Kept alive, since collecting a loop would close descriptors whose numbers may have been reused."""


class _KernelLoop(event_loop.Loop):
    """Detects what a cell may have done to it: closed its descriptors, run it on a thread, or forked with it."""

    def __init__(self) -> None:
        super().__init__()
        self.note_pipe()
        self.set_exception_handler(_report)

    def note_pipe(self) -> None:
        self._original_pipe = self.self_pipe()

    def is_broken(self) -> bool:
        return not self.is_closed() and self.self_pipe() != self._original_pipe

    def runs_on_other_thread(self) -> bool:
        return self.running_thread() not in (None, threading.get_ident())

    def abandon(self) -> None:
        """Counts as closed from here on, but leaves its descriptors alone."""
        self.mark_closed()
        _abandoned.append(self)

    def close(self) -> None:
        # A forked child shares the selector, so closing there would unregister the kernel's wake-up socket too.
        if ownership.forked or self.is_broken():
            self.abandon()
        else:
            super().close()

    def __del__(self) -> None:
        """The default would warn in a later cell, about a loop that failed to start or was never closed."""


def _report(loop: asyncio.AbstractEventLoop, details: dict[str, Any]) -> None:
    error = details.get("exception")
    if not isinstance(error, KeyboardInterrupt):
        loop.default_exception_handler(details)


_loop = _KernelLoop()
_cell_task: asyncio.Task[None] | None = None
cell_coroutine: object = None
"""The running cell's coroutine, if the cell awaits."""
_new_tasks: WeakKeyDictionary[asyncio.Task[Any], int] = WeakKeyDictionary()
"""The tasks that the latest cell started, each with its request."""


def has_work() -> bool:
    """Whether anything is left to run between cells."""
    if _loop.is_broken():
        _loop.abandon()
    return not _loop.is_closed() and (_loop.has_callbacks() or bool(asyncio.all_tasks(_loop)))


def after_revival() -> None:
    """The clone of a frozen copy has new sockets in place of the loop's, which must not look like a cell's doing."""
    _loop.note_pipe()


def kernel_loop() -> _KernelLoop:
    """Replaces the loop first if a cell has made it unusable."""
    global _loop
    if _loop.is_broken():
        _loop.abandon()
    if _loop.is_closed() or _loop.runs_on_other_thread():
        _loop = _KernelLoop()
    return _loop


def _set_as_current(loop: asyncio.AbstractEventLoop) -> None:
    """Makes `loop` the current one if there is none, as after `asyncio.run()`. A cell's own choice stands."""
    with suppress(BaseException):  # A cell may have installed a policy that refuses.
        current = loops.current_loop()
        if current is None or current.is_closed():
            _set_event_loop(loop)


def _reset_in_child() -> None:
    """Makes a forked child create a loop of its own, as Python does by itself from 3.12."""
    if isinstance(loops.current_loop(), _KernelLoop):
        loops.forget_current_loop()


def _on_kernel_thread() -> bool:
    return threading.get_ident() == interrupts.main_thread and not ownership.forked


@wraps(_create_loop_task)
def _create_noted_task(loop: asyncio.BaseEventLoop, /, *args: Any, **options: Any) -> asyncio.Task[Any]:
    task: asyncio.Task[Any] = _create_loop_task(loop, *args, **options)
    if ownership.current() == ownership.running != 0 and _on_kernel_thread():
        _new_tasks[task] = ownership.running
    return task


def _cancel_aborted_tasks() -> None:
    """Cancels the tasks that the latest cell started, if it was aborted."""
    while _new_tasks:
        task, request = _new_tasks.popitem()
        if request == interrupts.last_stopped():
            with suppress(Exception):  # Its loop is closed.
                if task.get_loop().is_running():
                    task.get_loop().call_soon_threadsafe(task.cancel)
                else:
                    task.cancel()


def _create_task_anywhere(coro: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
    """`asyncio.create_task`, which outside a loop uses the kernel's."""
    if loops.running_loop() is None and _on_kernel_thread():
        return kernel_loop().create_task(coro, **options)
    return _create_task(coro, **options)


def _run_anywhere(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
    """`asyncio.run`, which also works at the top level of a cell that awaits."""
    task = _cell_task
    if task is None or loops.running_loop() is not _loop or asyncio.current_task() is not task:
        return _run(main, **options)
    with _outside(task, None):
        return _run(main, **options)


@contextmanager
def _outside(task: asyncio.Task[Any] | None, running: asyncio.AbstractEventLoop | None) -> Iterator[None]:
    """Lets a task of the kernel's loop block while another loop runs."""
    loops.leave_task(_loop, task)
    loops.set_running_loop(running)
    try:
        yield
    finally:
        loops.set_running_loop(_loop)
        loops.enter_task(_loop, task)


def _nest_playwright(call: Callable[..., Any]) -> Callable[..., Any]:
    def nested(wrapper: object, *args: Any) -> Any:
        task = asyncio.current_task() if loops.running_loop() is _loop else None
        if task is None:
            return call(wrapper, *args)
        with _outside(task, vars(wrapper)["_loop"]):
            return call(wrapper, *args)

    return nested


def _beside_suspended_loop(run: Callable[..., Any], *args: object) -> Any:
    """Calls `run`, which runs the kernel's loop, even if another is marked as running on this thread.

    Playwright's sync API leaves its loop so, suspended in a greenlet, and needs the mark at its next call.
    """
    suspended = loops.running_loop()
    if suspended is None or isinstance(suspended, _KernelLoop):
        return run(*args)
    # Patched only meanwhile, since Playwright names a call in its errors by the frame that it comes from.
    base: Any = getattr(sys.modules.get("playwright._impl._sync_base"), "SyncBase", None)
    if usual := getattr(base, "_sync", None):
        base._sync = _nest_playwright(usual)  # noqa: SLF001
    loops.set_running_loop(None)
    try:
        return run(*args)
    finally:
        if usual:
            base._sync = usual  # noqa: SLF001
        if suspended.is_running():
            loops.set_running_loop(suspended)


def _run_until_stopped(loop: _KernelLoop) -> None:
    """Runs until something stops the loop. A task that exits or is interrupted ends only itself."""
    try:
        loop.run_forever()
    except (KeyboardInterrupt, SystemExit):
        return


def _discard(loop: _KernelLoop) -> None:
    """Marks a loop that has failed as closed, so that `kernel_loop` makes another."""
    loops.set_running_loop(None)
    if not loop.is_closed() and not loop.runs_on_other_thread():
        loop.abandon()


def _run_tasks_until_readable(fd: int) -> None:
    """Runs background tasks between cells. It never raises, since that would end the kernel.

    A loop that fails is replaced once. If the new one fails too, the kernel waits for its next request without one.
    """
    with suppress(BaseException):
        _cancel_aborted_tasks()
    for _ in range(2):
        try:
            _beside_suspended_loop(_run_loop_until_readable, kernel_loop(), fd)
            return
        except BaseException:
            with suppress(BaseException):
                _discard(_loop)


def _run_loop_until_readable(loop: _KernelLoop, fd: int) -> None:
    _set_as_current(loop)
    readable = False

    def wake() -> None:
        nonlocal readable
        readable = True
        loop.stop()

    with loop.watching(fd, wake):
        while not readable:
            _run_until_stopped(loop)


@types.coroutine
def _as_cell(coroutine: Coroutine[Any, Any, Any] | Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Awaits `coroutine`, taking each step in the cells' own context rather than in the task's copy of it."""
    global cell_coroutine
    step: Any = coroutine.send
    sent = None
    try:
        cell_coroutine = coroutine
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
        cell_coroutine = None
        coroutine.close()


class _AwaitingCell:
    """The outcome of a cell that runs as a task. An interrupt cancels the task, and becomes its failure."""

    value: object = None
    failure: BaseException | None = None
    cancelled_by: BaseException | None = None

    async def run(self, work: Callable[[], Awaitable[object]]) -> None:
        interrupts.cancel_awaiting_cell = lambda: _loop.call_soon_threadsafe(self._cancel, _cell_task)
        try:
            interrupts.raise_pending()
            self.value = await work()
        except asyncio.CancelledError as error:
            self.failure = self.cancelled_by.with_traceback(error.__traceback__) if self.cancelled_by else error
        except BaseException as error:
            self.failure = error
        finally:
            interrupts.cancel_awaiting_cell = None
        if ownership.forked:
            _loop.stop()

    def _cancel(self, task: asyncio.Task[None] | None) -> None:
        if task and not task.done() and (cause := interrupts.take_pending()):
            self.cancelled_by = cause
            task.cancel()


def run_awaiting_cell(cell: Compiled) -> object:
    async def evaluate() -> object:
        value = None
        for code in filter(None, (cell.statements, cell.expression)):
            if awaits(code):
                value = await _as_cell(eval(code, variables))
            else:
                value = context.run(call_user, eval, code, variables)
        return value

    return _beside_suspended_loop(_run_as_cell, evaluate)


def run_awaitable(awaitable: Awaitable[object]) -> object:
    return _beside_suspended_loop(_run_as_cell, lambda: _as_cell(awaitable.__await__()))


def _run_as_cell(work: Callable[[], Awaitable[object]]) -> object:
    global _cell_task
    loop, run = kernel_loop(), _AwaitingCell()
    task = _cell_task = loop.create_task(run.run(work))
    task.add_done_callback(lambda task: loop.stop())
    try:
        while not task.done():
            _run_until_stopped(loop)
    except BaseException:
        _discard(loop)
        raise
    finally:
        _cell_task = interrupts.cancel_awaiting_cell = None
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


vars(asyncio).update(create_task=_create_task_anywhere, run=_run_anywhere)
asyncio.BaseEventLoop.create_task = _create_noted_task  # type: ignore[method-assign, assignment]
interrupts.loop_callback_code = loops.CALLBACK_CODE
control.while_idle = _run_tasks_until_readable
lifetime.in_forked_children(_reset_in_child)
if _on_kernel_thread():
    _set_as_current(_loop)
