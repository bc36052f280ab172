"""Knows which cell a thread or task works for, so that an earlier cell's printing is not taken for this one's.

Tasks inherit a context variable. Threads are tagged when they start, and a pool's work when it is submitted.
"""

from ..cpython import ContextVar, internals, ref
from ..imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

running = 0
"""The request that is running, or 0."""
forked = False
"""Whether this process is a cell's child rather than the kernel."""
owner: ContextVar[int] = ContextVar("cell")

_TAG = "_ipython_provisioner_cell"
_current_thread: Callable[[], object] = object
_pooled: dict[int, tuple[ref[Any], Callable[[Any], bool]]] = {}
"""By id, executors' work items and pools that have been given work, each with a test for whether that is unfinished."""


def current() -> int:
    """The request that this code works for, or 0 if that is unknown."""
    return owner.get(0) or getattr(_current_thread(), _TAG, 0)


def working_for() -> int:
    """Like `current`, but code of unknown origin counts as the running cell's."""
    return current() or running


def starter_of(thread: object) -> int:
    """The request that started a `threading.Thread`, or 0."""
    return getattr(thread, _TAG, 0)


def has_pooled_work() -> bool:
    """Whether a thread pool has work, even if its thread has not woken up for it yet."""
    return any(
        (holder := reference()) is not None and is_busy(holder) for reference, is_busy in _pooled.copy().values()
    )


def _note_pooled(holder: object, is_busy: Callable[[Any], bool]) -> None:
    key = id(holder)
    _pooled[key] = ref(holder, lambda _: _pooled.pop(key, None)), is_busy


def _tag_threads(threading: Any) -> None:
    global _current_thread
    start, _current_thread = threading.Thread.start, internals.thread_finder(threading)

    def tagging_start(self: Any) -> None:
        vars(self)[_TAG] = current()
        start(self)

    tagging_start.__doc__ = start.__doc__
    threading.Thread.start = tagging_start


def _tagging(submit: Callable[..., Any]) -> Callable[..., Any]:
    def tagging_submit(pool: object, /, *args: Any, **kwargs: Any) -> Any:
        _note_pooled(pool, internals.has_unfinished_jobs)
        if not args:
            return submit(pool, **kwargs)
        cell, work = current(), args[0]

        def tagged(*args: Any, **kwargs: Any) -> Any:
            owner.set(cell)
            return work(*args, **kwargs)

        return submit(pool, tagged, *args[1:], **kwargs)

    tagging_submit.__doc__ = submit.__doc__
    return tagging_submit


def _tag_work(pool: type, *methods: str) -> None:
    for method in methods:
        setattr(pool, method, _tagging(getattr(pool, method)))


def _tag_work_items(module: Any) -> None:
    """Tags the item and not its function, which an `InterpreterPoolExecutor` has to pickle."""
    work_item = internals.work_item_class(module)
    create, run = work_item.__init__, work_item.run

    def tagging_create(item: object, /, *args: Any, **kwargs: Any) -> None:
        create(item, *args, **kwargs)
        setattr(item, _TAG, current())
        _note_pooled(item, lambda item: not item.future.done())

    def tagged_run(item: object, /, *args: Any) -> Any:
        owner.set(getattr(item, _TAG, 0))
        return run(item, *args)

    work_item.__init__, work_item.run = tagging_create, tagged_run


def install() -> None:
    when_imported("threading", _tag_threads)
    when_imported("concurrent.futures.thread", _tag_work_items)
    when_imported("multiprocessing.pool", lambda module: _tag_work(module.ThreadPool, *internals.POOL_SUBMITTERS))
