"""Finds what keeps the kernel from being copied exactly, as far as only Python can see it.

Work that is in flight must go on, and must not happen twice, so it is a tie. A thread that waits for work in a
library's code is none. When in doubt, it is a tie. The native library looks at descriptors and shared memory.
"""

import sys
from time import sleep

from .. import PACKAGE
from ..core import ownership
from ..core.module_sources import is_in_site_packages
from ..cpython import internals
from ..cpython.collector import other_stacks
from ..sys import clock, processes, signals
from ..wire import clean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    Tie = dict[str, str]

_SETTLING_MODULES = ("concurrent.futures.thread", "multiprocessing.pool", f"{PACKAGE}.core.atomic")
_SETTLING_SECONDS = 0.25

_lasting: set[int] = set()
"""The threads that were at work last time."""


def find() -> Tie | None:
    if getattr(sys.modules.get(f"{PACKAGE}.core.host_calls"), "has_open_calls", bool)():
        return {"kind": "hostCall"}
    if processes.has_children():
        return {"kind": "child"}
    if signals.has_timer():
        return {"kind": "timer"}
    if getattr(sys.modules.get(f"{PACKAGE}.core.event_loop"), "has_work", bool)():
        return {"kind": "task"}
    if ownership.has_pooled_work():
        return {"kind": "thread", "name": "a thread pool"}
    return _lasting_thread()


def _lasting_thread() -> Tie | None:
    """The thread of a pool or of a command gives its result a moment before it is done. It is granted that, once."""
    global _lasting
    deadline = clock.monotonic() + _SETTLING_SECONDS
    while (busy := dict(busy_threads())) and _lasting.isdisjoint(busy) and clock.monotonic() < deadline:
        if not all(_may_settle(stack) for ident, stack in other_stacks().items() if ident in busy):
            break
        sleep(0.0002)
    _lasting = set(busy)
    for ident, thread in busy.items():
        return {"kind": "thread", "name": clean(thread.name if thread else str(ident))}
    return None


def _may_settle(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__") not in _SETTLING_MODULES:
        frame = frame.f_back
    return frame is not None


def busy_threads() -> Iterator[tuple[int, Any]]:
    """The identifier of each, and its `Thread` if it has one."""
    threading = sys.modules.get("threading")
    for ident, stack in other_stacks().items():
        thread = next((each for each in threading.enumerate() if each.ident == ident), None) if threading else None
        if not thread or isinstance(thread, vars(threading)["Timer"]) or not _waits_in_library(stack):
            yield ident, thread


def _waits_in_library(innermost: FrameType) -> bool:
    if (innermost.f_globals.get("__name__"), innermost.f_code.co_name) not in internals.IDLE_FUNCTIONS:
        return False
    frame: FrameType | None = innermost
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        is_installed = is_in_site_packages(frame.f_code.co_filename)
        if package == "asyncio" or not (is_installed or package in sys.stdlib_module_names):
            return False
        frame = frame.f_back
    return True


def flushed_logs() -> list[int]:
    """The descriptors of `logging`'s plain file handlers that append. They are no tie: nothing goes back in them."""
    logging: Any = sys.modules.get("logging")
    logs = []
    for handler in internals.log_handlers(logging) if hasattr(logging, "FileHandler") else ():
        stream = getattr(handler, "stream", None)
        if type(handler) is logging.FileHandler and handler.mode == "a" and stream and not stream.closed:
            stream.flush()
            logs.append(stream.fileno())
    return logs
