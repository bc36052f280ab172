"""Keeps a progress bar or a thread pool from tying the kernel for good.

From Python 3.14 a `multiprocessing` lock has a name, and a child process that is to remove that name. tqdm and
`ThreadPool` make such locks although no other process needs them, so they get the kind that has no name.
"""

import multiprocessing
from contextlib import suppress
from typing import Any


class _LockNamedOnDemand:
    """tqdm's lock needs a name after all if it is passed to workers."""

    def __init__(self) -> None:
        self._locks: list[Any] = [multiprocessing.get_context("fork").RLock()]

    def acquire(self, *args: Any, **kwargs: Any) -> bool:
        return all(lock.acquire(*args, **kwargs) for lock in self._locks)

    def release(self) -> None:
        for lock in reversed(self._locks):
            lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *failure: object) -> None:
        self.release()

    def __reduce__(self) -> Any:
        """A worker gets the named lock, which from now on is taken here as well."""
        multiprocessing.context.assert_spawning(self)
        with self._locks[0]:
            if len(self._locks) == 1:
                self._locks.append(multiprocessing.RLock())
        return next, (iter(self._locks[1:]),)


def patch_tqdm(module: Any) -> None:
    """Where there are no such locks, tqdm finds that out by itself."""
    with suppress(AttributeError, ImportError, OSError, ValueError):
        module.TqdmDefaultWriteLock.mp_lock = _LockNamedOnDemand()


def patch_thread_pool(module: Any) -> None:
    """Its context only makes its locks: it starts no process."""

    def initialize(self: Any, processes: int | None = None, initializer: Any = None, initargs: Any = ()) -> None:
        module.Pool.__init__(self, processes, initializer, initargs, context=multiprocessing.get_context("fork"))

    module.ThreadPool.__init__ = initialize
