"""An event loop whose only events are the engine's results, so that tasks run in the same order in every replay."""

import asyncio
import contextlib
import inspect
import io
import itertools
import json
import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from ..cpython import loops
from . import raised
from .engine import Engine
from .world import VirtualWorld

_numbers = itertools.count()
_UNDEFINED = object()


class ToolError(Exception):
    """A tool or a global failed."""

    structured_output: Any = None


class _Numbered:
    """Hashes by creation, so that a set of these has the same order in every process."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._number = next(_numbers)
        super().__init__(*args, **kwargs)

    def __hash__(self) -> int:
        return self._number


class _Future(_Numbered, asyncio.Future[Any]):
    pass


class _Task(_Numbered, asyncio.Task[Any]):
    pass


def to_json(value: object) -> str:
    """Compact and strict: NaN is an error."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _refuse_io() -> NoReturn:
    raise RuntimeError("A script's event loop has no sockets or subprocesses: do this inside `await step(fn)`")


class ScriptLoop(loops.LoopWithoutIO):
    """Its clock is the script's, and its waits are calls that the engine records."""

    def __init__(self, engine: Engine, world: VirtualWorld) -> None:
        super().__init__(clock_resolution=1e-4, refuse=_refuse_io)
        self._engine, self._world = engine, world
        self._issued = 0
        self._open: dict[int, asyncio.Future[Any]] = {}
        self._steps: dict[int, Callable[[], Any]] = {}
        self._timers: dict[int, int] = {}
        """When each open timer expires, by its id."""
        self.set_task_factory(lambda loop, coroutine, **options: _Task(coroutine, loop=loop, **options))

    def time(self) -> float:
        return (self._world.now - self._world.started) / 1000

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(loop=self)

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:  # type: ignore[override]
        """Runs `func` at once on this thread, since a pool's threads would finish in no fixed order."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def refuse_in_step(self, what: str) -> None:
        """Raises within a step. `what` completes "A step cannot"."""
        if self._world.is_real:
            raise RuntimeError(f"A step cannot {what}: a replay would skip that")

    def _issue(self, kind: str, name: str, args: object = _UNDEFINED) -> int:
        self.refuse_in_step("call tools, globals or other steps")
        self._engine.send({"type": "call", "kind": kind, "name": name}, "" if args is _UNDEFINED else to_json(args))
        self._issued += 1
        return self._issued

    async def call(self, kind: str, name: str, *args: object) -> Any:
        """Has the engine make a call, and returns its result."""
        return await self._result_of(self._issue(kind, name, *args))

    def _result_of(self, call: int) -> asyncio.Future[Any]:
        return self._open.setdefault(call, self.create_future())

    async def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs a local effect once. A replay gets what it returned or raised, which must fit JSON."""
        if not callable(function):
            raise TypeError(f"step() takes a function, not {type(function).__name__}: write step(lambda: ...)")
        call = self._issue("step", ascii(getattr(function, "__name__", type(function).__name__))[1:-1])
        self._steps[call] = lambda: function(*args, **kwargs)
        outcome = await self._result_of(call)
        print(outcome["printed"], end="")
        if "raised" in outcome:
            with self._in_step():
                error = raised.revive(*outcome["raised"])
            raise error
        return outcome["value"]

    @contextlib.contextmanager
    def _in_step(self) -> Iterator[io.StringIO]:
        """Captures a block's output and isolates its randomness, so that a replay which skips it sees no difference."""
        printed = io.StringIO()
        with self._world.real(), contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            yield printed

    def _perform(self, call: int) -> None:
        loops.set_running_loop(None)
        with self._in_step() as printed:
            try:
                value = self._steps[call]()
                if inspect.iscoroutine(value):
                    value = asyncio.run(value)
                outcome = to_json({"value": value, "printed": printed.getvalue()})
            except Exception as error:
                outcome = to_json({"raised": raised.record(error), "printed": printed.getvalue()})
            finally:
                asyncio.set_event_loop(self)
                loops.set_running_loop(self)
        self._engine.send({"type": "performed", "id": call}, outcome)

    def select(self, timeout: float | None) -> None:
        """The base class calls this to wait. A timeout of 0 means that tasks are ready, so no result is taken yet."""
        if timeout == 0:
            return
        if (due := self.next_timer()) is not None:
            at = self._world.started + math.ceil(min(due, 1e11) * 1000 - 0.01)
            if at <= self._world.now:
                return
            if not any(other <= at for other in self._timers.values()):
                self._timers[self._issue("timer", "sleep", at)] = at
        self._engine.send({"type": "idle", "isStuck": due is None and not self._open})
        while (message := self._engine.receive())[0]["type"] == "perform":
            self._perform(message[0]["id"])
        self._deliver(*message)

    def _deliver(self, header: dict[str, Any], body: bytes) -> None:
        self._world.now = max(self._world.now, header["at"])
        self._timers.pop(header["id"], None)
        self._steps.pop(header["id"], None)
        future = self._open.pop(header["id"], None)
        if future is None or future.cancelled():
            return
        value = json.loads(body) if body else None
        if "error" in header:
            error = ToolError(header["error"])
            error.structured_output = value
            future.set_exception(error)
        else:
            future.set_result(value)


def install(loop: ScriptLoop, world: VirtualWorld) -> None:
    """Makes the rest of `asyncio` use this loop, and a fixed order."""
    run, as_completed = asyncio.run, asyncio.as_completed

    def run_here(main: Any, **options: Any) -> Any:
        return run(main, **options) if world.is_real or loop.is_running() else loop.run_until_complete(main)

    def in_order(awaitables: Any, **options: Any) -> Any:
        return as_completed([asyncio.ensure_future(each) for each in dict.fromkeys(awaitables)], **options)

    loops.mix_into_gather(_Numbered)
    vars(asyncio).update(run=run_here, as_completed=in_order)
    asyncio.set_event_loop(loop)
