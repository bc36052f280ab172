"""Private parts of standard modules, for which nothing public will do. Most take a module that a cell has imported."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

POOL_SUBMITTERS = ("apply_async", "_map_async", "imap", "imap_unordered")
"""All work that is handed to a `multiprocessing` pool goes through one of these methods."""
IDLE_FUNCTIONS = {
    ("threading", "wait"),
    ("selectors", "select"),
    ("concurrent.futures.thread", "_worker"),
    ("multiprocessing.pool", "worker"),
    ("multiprocessing.pool", "_handle_tasks"),
    ("multiprocessing.pool", "_handle_results"),
}
"""By module and name, the functions that are innermost on the stack of a thread that waits for work."""


def thread_finder(threading: Any) -> Callable[[], object]:
    """Like `current_thread`, but for a thread started outside `threading` it gives None and registers nothing."""
    active, get_ident = threading._active, threading.get_ident
    return lambda: active.get(get_ident())


def skip_joining_at_exit(threading: Any) -> None:
    """Has the interpreter exit as if every thread were a daemon."""
    threading._shutdown = lambda: None


def join_as_at_exit(threading: Any) -> None:
    """Ends the pools' workers, and waits for the threads that are not daemons."""
    threading._shutdown()
    skip_joining_at_exit(threading)


def run_exit_handlers() -> None:
    """Calls what `atexit` holds, and forgets it."""
    import atexit

    atexit._run_exitfuncs()


def update_native_ids(threading: Any, native_id: Callable[[int], int]) -> None:
    """For when the threads have been started anew. A foreign thread's record may have outlived it, and is left."""
    for thread in threading.enumerate():
        if thread.ident and not isinstance(thread, threading._DummyThread):
            thread._native_id = native_id(thread.ident)


def forget_clean_up() -> None:
    """Drops the exit handlers and finalizers so far. In a fork, they would delete the parent's temporary files."""
    import atexit

    atexit._clear()
    if finalize := getattr(sys.modules.get("weakref"), "finalize", None):
        finalize._registry.clear()
        finalize._registered_with_atexit = False


def log_handlers(logging: Any) -> list[Any]:
    """Every handler that exists, and None for some that did."""
    return [reference() for reference in logging._handlerList]


def captures_warnings(logging: Any) -> bool:
    return logging._warnings_showwarning is not None


def level_names(logging: Any) -> dict[int, str]:
    return dict(logging._levelToName)


def format_of(formatter: Any) -> tuple[str, str, object]:
    """A log formatter's format, the name of its style's class, and its default fields."""
    style = formatter._style
    return style._fmt, type(style).__name__, style._defaults


def replace_waiter_factory(threading: Any, factory: Callable[[], object]) -> None:
    """Changes what makes the lock on which `Condition.wait` blocks."""
    threading._allocate_lock = factory


def release_abandoned(lock: Any) -> None:
    """Only for a copy of the process that lacks the thread which may hold `lock`."""
    lock._at_fork_reinit()


def warning_filters() -> list[Any]:
    """The live list, whether or not `warnings` has been imported."""
    filters: list[Any] = getattr(sys.modules.get("warnings"), "filters", sys.modules["_warnings"].filters)
    return filters


def has_unfinished_jobs(pool: Any) -> bool:
    """Of a `multiprocessing` pool."""
    return bool(pool._cache)


def waits_for_processes(thread: Any) -> bool:
    """Whether it manages a pool of processes, of `concurrent.futures` or `multiprocessing`, that has work."""
    if getattr(getattr(thread, "_target", None), "__qualname__", None) == "Pool._handle_workers":
        unfinished, _, _, _, _, workers, *_ = getattr(thread, "_args", [()] * 6)
        return bool(unfinished) and any(hasattr(worker, "pid") for worker in workers)
    return bool(getattr(thread, "pending_work_items", None))


def work_item_class(thread_pools: Any) -> Any:
    """What `concurrent.futures.thread` makes of each submitted call. A worker calls its `run`."""
    return thread_pools._WorkItem


def forkserver_pid(server: Any) -> int:
    """The server must be running."""
    return int(server._forkserver_pid)


def importer() -> tuple[object, str]:
    """The function that every import of a new module goes through, as its owner and its name."""
    return sys.modules["_frozen_importlib"], "_find_and_load"


def program_starter(subprocess: Any) -> tuple[object, str]:
    """The method that starts the child of a `Popen`, as its owner and its name."""
    return subprocess.Popen, "_execute_child"


def set_in_builtin_class(cls: type, **members: object) -> None:
    """Sets attributes of a class that is written in C, where `setattr` is refused."""
    from gc import get_referents

    get_referents(vars(cls))[0].update(members)
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
