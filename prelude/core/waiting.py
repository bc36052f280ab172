"""Tells the host whether the running cell is waiting for host calls that its threads or tasks made, or is busy.

The host pauses the cell's timeout only in the first case. We cannot tell what a lock or a future stands for, so any
wait on one counts as waiting. A sleep, a command and a computation, here or in a pool of processes, do not.
"""

import sys
from gc import get_referents
from time import process_time

from .. import PACKAGE
from ..cpython import internals
from ..sys import clock, system
from ..wire import frame
from . import control, interrupts, ownership

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

PERIOD_MS = 20

_POLLING_MODULES = (*system.POLLING_MODULES, f"{PACKAGE}.wire")
_WAITING_MODULES = ("threading", "concurrent.futures.thread", f"{PACKAGE}.core.host_calls")
_AWAITING_OTHER_WORK = ("asyncio.streams", "asyncio.base_subprocess", f"{PACKAGE}.shell.handle")
_BUSY_SHARE_OF_A_CORE = 0.1

_reported_at = _cpu_seconds = 0.0


def report() -> None:
    """The thread that reads replies calls this at least every `PERIOD_MS`. It must not be the main thread."""
    global _reported_at, _cpu_seconds
    elapsed = (now := clock.monotonic()) - _reported_at
    if elapsed < PERIOD_MS / 2000 or not ownership.running:
        return
    cpu_seconds = process_time()
    is_computing = cpu_seconds - _cpu_seconds > _BUSY_SHARE_OF_A_CORE * elapsed
    _reported_at, _cpu_seconds = now, cpu_seconds
    stacks = sys._current_frames()
    is_waiting = (
        _is_blocked(stacks.get(interrupts.main_thread))
        and not _awaits_other_work()
        and not any(map(internals.waits_for_processes, _threads()))
        and not (is_computing and any(not _is_blocked(stacks.get(ident)) for ident in _threads_of_cell()))
    )
    control.send(frame({"type": "waiting", "isWaiting": is_waiting}))


def _module_of(stack: FrameType | None) -> object:
    return stack and stack.f_globals.get("__name__")


def _is_blocked(stack: FrameType | None) -> bool:
    """Whether a thread waits for a call, for another thread, or in an idle event loop."""
    if stack and _module_of(stack) in _POLLING_MODULES:
        stack = stack.f_back
        return _module_of(stack) == "asyncio.base_events" or _is_blocked(stack)
    return stack is None or _module_of(stack) in _WAITING_MODULES


def _awaits_other_work() -> bool:
    """Whether the cell awaits a sleep, a stream or a command. The loop is idle then too, but the timeout must run."""
    awaited: Any = getattr(sys.modules.get(f"{PACKAGE}.core.event_loop"), "cell_coroutine", None)
    while stack := getattr(awaited, "cr_frame", None) or getattr(awaited, "gi_frame", None):
        module = _module_of(stack)
        if module in _AWAITING_OTHER_WORK or (module, stack.f_code.co_name) == ("asyncio.tasks", "sleep"):
            return True
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "gi_yieldfrom", None)
        # What `coroutine.__await__()` gives has no attribute for its coroutine.
        if type(awaited).__name__ == "coroutine_wrapper":
            (awaited,) = get_referents(awaited)
    return False


def _threads() -> list[Any]:
    return sys.modules["threading"].enumerate() if "threading" in sys.modules else []


def _threads_of_cell() -> list[int]:
    return [thread.ident for thread in _threads() if ownership.starter_of(thread) == ownership.running]
