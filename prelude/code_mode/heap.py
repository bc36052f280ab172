"""The limit on a script's heap.

The system refuses an allocation before it is made, but it also counts memory that is only reserved, and children may
inherit the limit. A library may reserve gigabytes as it loads, and each thread reserves its stack. So the limit is
lifted while a module loads or a thread or a program starts, and is raised by whatever that took.
"""

import functools
import os
import subprocess
import threading
from collections.abc import Callable
from typing import Any

from ..cpython import internals
from ..sys import lifetime, memory


class HeapLimit:
    """Has no effect until `apply` is called."""

    def __init__(self) -> None:
        self._set_limit = memory.heap_limiter()
        self._most: int | None = None
        self._lock = threading.RLock()
        self._lifts = self._before = 0
        for owner, name in [
            internals.importer(),
            (threading.Thread, "start"),
            internals.program_starter(subprocess),
            *((os, name) for name in ("system", "posix_spawn", "posix_spawnp") if hasattr(os, name)),
        ]:
            setattr(owner, name, self._uncounted(getattr(owner, name)))
        lifetime.in_forked_children(self.remove)
        # The host set this to keep Python's allocator from reserving memory ahead. Children must not inherit it.
        os.environ.pop("MIMALLOC_ARENA_RESERVE", None)

    def apply(self, more_bytes: int) -> None:
        """Allows this much on top of what is in use now, where the system has such a limit."""
        if memory.CAN_LIMIT_HEAP:
            self._most = memory.heap_bytes() + more_bytes
            self._update()

    def remove(self) -> None:
        """Goes back to the limit that the process began with."""
        self._most = None
        self._update()

    def _update(self) -> None:
        self._set_limit(None if self._lifts else self._most)

    def _lift(self, change: int) -> None:
        """Begins (1) or ends (-1) a period without the limit. Periods nest, and overlap between threads."""
        if self._most is None:
            return
        with self._lock:
            self._lifts += change
            if (self._lifts, change) == (1, 1):
                self._update()
                self._before = memory.heap_bytes()
            elif self._lifts == 0:
                self._most += max(0, memory.heap_bytes() - self._before)
                self._update()

    def _uncounted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def lifted(*args: Any, **kwargs: Any) -> Any:
            self._lift(1)
            try:
                return function(*args, **kwargs)
            finally:
                self._lift(-1)

        return lifted
