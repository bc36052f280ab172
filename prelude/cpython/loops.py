"""Private parts of `asyncio`, which has no public way to nest a loop, to abandon one or to replace its selector."""

import asyncio
from collections.abc import Callable
from typing import Any, NoReturn

_events: Any = asyncio.events
_tasks: Any = asyncio.tasks

running_loop = asyncio._get_running_loop
set_running_loop = asyncio._set_running_loop
enter_task, leave_task = _tasks._enter_task, _tasks._leave_task
CALLBACK_CODE = asyncio.Handle._run.__code__
"""The code of the frame that runs each callback of a loop."""


def current_loop() -> Any:
    """Unlike `get_event_loop()`, this neither makes a loop nor warns."""
    return getattr(getattr(_events._event_loop_policy, "_local", None), "_loop", None)


def forget_current_loop() -> None:
    """As if no loop had ever been set. After `set_event_loop(None)`, `get_event_loop()` would refuse to make one."""
    policy = _events._event_loop_policy
    policy._local = type(policy._local)()


def mix_into_gather(mixin: type) -> None:
    """Makes `mixin` a base of the futures that `gather` returns, which no loop's factory makes."""
    _tasks._GatheringFuture = type("_GatheringFuture", (mixin, _tasks._GatheringFuture), {})


def wait_for_handle(proactor_loop: Any, handle: int, callback: Callable[[], object]) -> Any:
    """Returns the future of the wait, to cancel it by."""
    waiting = proactor_loop._proactor.wait_for_handle(handle)
    waiting.add_done_callback(lambda waiting: waiting.cancelled() or callback())
    return waiting


class Inspectable:
    """Gives either of the standard loops access to some of its private state."""

    _ssock: Any
    _csock: Any
    _thread_id: int | None

    def wake_up_sockets(self) -> tuple[Any, Any]:
        return self._ssock, self._csock

    def running_thread(self) -> int | None:
        """The id of the thread that is running it."""
        return self._thread_id

    def has_callbacks(self) -> bool:
        """Whether anything is scheduled to run, now or later."""
        loop: Any = self
        return any(not handle.cancelled() for handle in (*loop._ready, *loop._scheduled))

    def mark_closed(self) -> None:
        """Makes `is_closed()` true without closing any descriptor."""
        self._closed = True


class LoopWithoutIO(asyncio.BaseEventLoop):
    """Waits by calling its own `select(timeout)`. Whatever needs a socket or a subprocess calls `refuse`."""

    _scheduled: list[asyncio.TimerHandle]

    def __init__(self, clock_resolution: float, refuse: Callable[[], NoReturn]) -> None:
        super().__init__()
        self._selector, self._clock_resolution, self._on_io = self, clock_resolution, refuse

    def next_timer(self) -> float | None:
        """When it is due, by the loop's clock."""
        return self._scheduled[0].when() if self._scheduled else None

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._on_io()

    sock_connect = _make_socket_transport = _make_subprocess_transport = _start_serving = _refuse

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass
