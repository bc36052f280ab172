"""`parallel` and `pipeline`."""

from collections import deque
from functools import partial
from threading import Thread, current_thread

from ..core.atomic import WAKE_SECONDS, atomic
from ..core.retries import note_stopped, stop_thread
from ..cpython import copy_context
from ..cpython.threads import interrupt_thread
from ..wire import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any


def _finish(value: Any) -> Any:
    """Waits for the value if it is awaitable, such as a coroutine or a `bash()` handle."""
    if not hasattr(type(value), "__await__"):
        return value
    if hasattr(type(value), "wait_blocking"):
        return value.wait_blocking()
    from asyncio import ensure_future, run, wait

    async def wait_for_value() -> Any:
        task = ensure_future(value)
        while not task.done():
            await wait([task], timeout=WAKE_SECONDS)
        return task.result()

    return run(wait_for_value())


def parallel(callables: Iterable[Callable[[], Any]]) -> list[Any]:
    """Call each in a pool of threads, and give the results in order. The earliest failure is raised after all end."""
    waiting = deque(enumerate(callables))
    for _, work in waiting:
        if not callable(work):
            raise TypeError(f"parallel() takes functions of no arguments, such as `lambda: f(x)`, not {work!r:.80}")
    results: list[Any] = [None] * len(waiting)
    failures: dict[int, BaseException] = {}
    context = copy_context()
    # Only these may be interrupted. A thread that is starting or ending is in `threading`'s own bookkeeping.
    working: set[Thread] = set()

    @atomic
    def take_next() -> tuple[int, Callable[[], Any]] | None:
        if not waiting:
            working.discard(current_thread())
            note_stopped()
            return None
        working.add(current_thread())
        return waiting.popleft()

    @atomic
    def stop() -> None:
        waiting.clear()
        while working:
            worker = working.pop()
            stop_thread(worker.ident or 0, partial(interrupt_thread, worker))

    def work_through() -> None:
        try:
            while taken := take_next():
                index, work = taken
                try:
                    results[index] = context.copy().run(lambda: _finish(work()))  # noqa: B023
                except BaseException as error:
                    failures[index] = error
                    # Start no more work: an aborted host call can raise here before the main thread is signalled.
                    if not isinstance(error, Exception | SystemExit):
                        atomic(waiting.clear)()
        except KeyboardInterrupt:
            atomic(note_stopped)()

    width = min(settings.get("parallelPoolWidth") or 4, len(waiting))
    workers = [Thread(target=work_through, daemon=True) for _ in range(width)]
    try:
        for worker in workers:
            atomic(worker.start)()
        for worker in workers:
            while worker.is_alive():
                worker.join(WAKE_SECONDS)
    except BaseException:
        stop()
        raise
    if failures:
        raise failures[min(failures)]
    return results


def pipeline(items: Iterable[Any], *stages: Callable[[Any], Any]) -> list[Any]:
    """Pass every item through each stage in parallel. A stage ends for all items before the next begins."""
    values = list(items)
    for stage in stages:
        values = parallel([partial(stage, value) for value in values])
    return values
