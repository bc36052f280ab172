"""Gets the kernel back under its memory limit after a cell, at the least cost to the variables.

Invariant: a cell is not answered while the limit is passed, so a state that is too large is never the one to resume.
"""

import gc
import os
from time import sleep

from ..sys import memory, usage
from ..wire import clean, settings
from . import last_error, last_result, namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..sys import shared_status
    from ..wire import Header

_LIMIT: int = settings["memoryBytes"]
_SMALL_KINDS = (type(os), type, type(lambda: None), bool, int, float)
_PAUSE_SECONDS = 0.02


def _is_over() -> bool:
    return usage.of_kernel(_LIMIT)[0] > _LIMIT


def fits() -> bool:
    """Whether memory use is within the limit, after freeing garbage if need be."""
    if not _is_over():
        return True
    last_error.forget()
    gc.collect()
    memory.release_unused()
    return not _is_over()


class Exemption:
    """Lifts the limit for a block, as for a frozen copy: a kernel that saves has to hold its pickles."""

    def __enter__(self) -> None:
        usage.exempt_kernel(True)

    def __exit__(self, *failure: object) -> None:
        memory.release_unused()
        usage.exempt_kernel(False)


class MemoryGuard:
    """Create it before a cell, and call `enforce` after it."""

    def __init__(self, request: Header, status: shared_status.SharedStatus) -> None:
        self._request, self._status = request, status
        self._ids = {name: id(value) for name, value in namespace.variables.copy().items()}

    def enforce(self) -> list[str] | None:
        """Waits until memory use is within the limit. Returns the variables deleted, or None if it never was over."""
        if self._status.over_limit() != self._request["id"] and not _is_over():
            return None
        freed = [] if fits() or self._fits_once_children_end() else self._delete_new_values()
        # If that was not enough, the supervisor kills the largest process while we wait. Pause first, since a child
        # that was interrupted in the middle of an allocation may be about to pass the limit again.
        sleep(_PAUSE_SECONDS)
        while _is_over():
            sleep(_PAUSE_SECONDS)
        return freed

    def _fits_once_children_end(self) -> bool:
        """Waits while a child is the largest process, since the interrupt or the supervisor is about to end it."""
        while (measured := usage.of_kernel(_LIMIT))[0] > _LIMIT and not measured[1]:
            sleep(_PAUSE_SECONDS)
        return not _is_over()

    def _delete_new_values(self) -> list[str]:
        # If state is saved, keep names that were bound again: a kill and a restore bring back their earlier values.
        rebound = not self._request.get("freeze")
        names = [
            name
            for name, value in namespace.user_variables().items()
            if (name not in self._ids or (rebound and self._ids[name] != id(value)))
            and not issubclass(type(value), _SMALL_KINDS)
        ]
        for name in names:
            namespace.variables.pop(name, None)
        last_result.unbind()
        fits()
        return sorted(map(clean, names))
