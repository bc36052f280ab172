"""`bash()`: a command that starts at once, to be awaited or left running."""

import sys
from _thread import allocate_lock
from contextlib import suppress
from dataclasses import dataclass

from ..core import cell, cut, namespace, ownership
from ..core.atomic import atomic
from ..core.interrupts import was_own_cell_stopped
from ..cpython import SIGTERM
from .job import Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine, Generator
    from typing import Any

_HEAD_BYTES = 512 << 10
_TAIL_BYTES = 1536 << 10
_MAX_LIVE = 32
_LINES_IN_REPR, _CHARS_IN_REPR = 10, 2000

_live: set["BashHandle"] = set()
_unfinished: set["BashHandle"] = set()
"""Like `_live`, plus those whose shell an abort ended. What a shell starts with `&` ignores SIGINT, and lives on."""


@dataclass(frozen=True)
class BashResult:
    """How a command ended. A negative `exit_code` is a signal; `output` has stderr merged; `duration` is in seconds."""

    exit_code: int
    output: str
    duration: float


class _ShownResult(BashResult):
    """A result that is a cell's value. Its output reads as it would in a terminal, and not as an escaped string."""

    def __repr__(self) -> str:
        lines = [self.output.rstrip("\n")] if self.output.strip() else []
        return "\n".join(lines if lines and not self.exit_code else [*lines, f"[exit code {self.exit_code}]"])


def _shown(result: BashResult) -> _ShownResult:
    return _ShownResult(result.exit_code, result.output, result.duration)


class _Output:
    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._kept = bytearray()
        self._dropped = 0

    def write(self, text: str) -> None:
        with self._lock:
            self._kept += text.encode()
            if len(self._kept) > _HEAD_BYTES + 2 * _TAIL_BYTES:
                head, missing, tail = cut.ends(self._kept, _HEAD_BYTES, _TAIL_BYTES)
                self._kept, self._dropped = head + tail, self._dropped + missing

    def text(self) -> str:
        with self._lock:
            head, missing, tail = cut.ends(self._kept, _HEAD_BYTES, _TAIL_BYTES)
            missing += self._dropped
        if not missing:
            return (head + tail).decode()
        # The cuts may have split a character.
        return cut.marked(head.decode("utf-8", "ignore"), missing, tail.decode("utf-8", "ignore"), "bytes")


class BashHandle:
    """A started command. Await it for its `BashResult`. Using any other member makes it a background job."""

    def __init__(self, command: str) -> None:
        self.command = command
        self._output = _Output()
        self._result: BashResult | None = None
        self._cell = ownership.working_for()
        self._in_background = False
        self._was_reported = False
        self._waits: dict[object, Coroutine[Any, None, BashResult]] = {}
        self._job = Job(command, self._output.write, self._finish)
        self._start()

    @atomic
    def _start(self) -> None:
        if len(_live) >= _MAX_LIVE:
            raise RuntimeError(f"{_MAX_LIVE} commands are running, which is the limit; await or kill() one first")
        _live.add(self)
        _unfinished.add(self)
        try:
            self._job.start()
        except BaseException:
            _live.discard(self)
            _unfinished.discard(self)
            raise

    def _finish(self, exit_code: int, duration: float) -> None:
        self._result = BashResult(exit_code, self._output.text(), duration)
        _live.discard(self)
        if not was_own_cell_stopped():
            _unfinished.discard(self)

    def _use(self) -> Job:
        self._in_background = True
        return self._job

    @property
    def pid(self) -> int:
        """The shell's pid, which is also its process group's."""
        return self._use().pid

    @property
    def running(self) -> bool:
        """Whether any process of its group is left."""
        return self._use().is_running()

    def output(self) -> str:
        """The output so far: the first 512 KiB and the last 1.5 MiB."""
        self._use()
        return self._output.text()

    def tail(self, n: int = 50) -> str:
        """The last `n` lines so far."""
        lines = self.output().removesuffix("\n").split("\n")
        return "\n".join(lines[-n:]) if n > 0 else ""

    def poll(self) -> BashResult | None:
        """The result, or None while the shell runs."""
        self._use()
        return self._result

    def kill(self, sig: int = SIGTERM, grace: float = 5.0) -> None:
        """Signal its group. SIGTERM and SIGINT are followed by SIGKILL after `grace` seconds. Does not wait."""
        self._use().kill(sig, grace)

    def _is_in_foreground(self) -> bool:
        return not self._in_background and self._cell == ownership.working_for()

    def _cancel_if_foreground(self) -> None:
        if self._is_in_foreground():
            self._job.cancel()
            # Nothing else would show how far it had got.
            if was_own_cell_stopped() and not self._was_reported and (output := self._output.text()):
                self._was_reported = True
                print(output.removesuffix("\n"))

    async def _wait(self) -> BashResult:
        from ..core.event_loop import Wakeup

        finished = Wakeup()
        try:
            self._job.when_finished(finished.set)
            await finished.future
        except BaseException:
            self._cancel_if_foreground()
            raise
        assert self._result
        self._was_reported = True
        return self._result

    def __await__(self) -> Generator[Any, None, BashResult]:
        return self._wait().__await__()

    # These three make it a coroutine, which `asyncio.run` and `create_task` insist on. Each task has its own `_wait`.

    def send(self, value: None) -> Any:
        """For asyncio, which steps it as a coroutine."""
        from asyncio import current_task

        wait = self._waits.pop(current_task(), None) or self._wait()
        future = wait.send(value)
        self._waits[current_task()] = wait
        return future

    def throw(self, error: BaseException, *details: object) -> Any:
        """For asyncio, which calls this to cancel it."""
        from asyncio import current_task

        if wait := self._waits.pop(current_task(), None):
            return wait.throw(error)
        self._cancel_if_foreground()
        raise error

    def close(self) -> None:
        """Does nothing. To end the command, use `kill()`."""

    def _wait_at_end_of_cell(self) -> object:
        if not self._result and not self._is_in_foreground():
            return self
        # Background tasks must keep running meanwhile, since the command may be talking to one.
        if "asyncio" in sys.modules:
            from ..core.event_loop import run_awaitable

            run_awaitable(self)
        return _shown(cell.run_as_user(self.wait_blocking))

    def wait_blocking(self) -> BashResult:
        """Like `await`, for code that cannot."""
        try:
            self._job.wait()
        except BaseException:
            self._cancel_if_foreground()
            raise
        assert self._result
        self._was_reported = True
        return self._result

    def __repr__(self) -> str:
        state = f"exit_code={self._result.exit_code}" if self._result else "running"
        last_lines = self._output.text()[-_CHARS_IN_REPR:].splitlines()[-_LINES_IN_REPR:]
        return "\n".join([f"<BashHandle pid={self._job.pid} {state} command={self.command!r}>", *last_lines])


def bash(command: str) -> BashHandle:
    """Start a shell command. `await bash(...)` gives `BashResult(exit_code, output, duration)`, and never raises."""
    return BashHandle(command)


def running_commands() -> dict[int, str]:
    """By the shell's pid. A command runs until its result is ready, which is a moment after that shell has exited."""
    return {getattr(handle._job, "pid", 0): " ".join(handle.command.split()) for handle in _live.copy()}


def report_jobs() -> list[str]:
    """The state and the last lines of each job that a variable holds, unless its end has been told already."""
    reports = []
    for name, handle in namespace.user_variables().items():
        if type(handle) is BashHandle and not handle._was_reported:
            handle._was_reported = handle._result is not None
            reports.append(f"{name}: {handle!r}")
    return reports


def _end_unreachable() -> None:
    """Ends commands that no variable holds. An abort between `bash()` and its `await` leaves such a command."""
    named = set(map(id, list(namespace.variables.values())))
    while _unfinished:
        with suppress(KeyError, RuntimeError):  # It has just finished, or there is no thread for the SIGKILL.
            if id(handle := _unfinished.pop()) not in named:
                handle._cancel_if_foreground()


cell.final_awaiters[BashHandle] = BashHandle._wait_at_end_of_cell
cell.final_awaiters[BashResult] = _shown
cell.after_abort = _end_unreachable
