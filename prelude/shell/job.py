"""One shell command in a process group of its own, and the thread that drains its output.

A job is *finished* when the shell exits. What the pipe holds at that moment is the rest of its foreground output, so
`server &` returns at once. The thread drains on until the pipe closes, so that such a server never blocks.
"""

import os
from _thread import allocate_lock
from codecs import getincrementaldecoder
from time import sleep

from ..core.atomic import WAKE_SECONDS, atomic, start_thread
from ..cpython import copy_context
from ..sys import clock, descriptors, processes, signals, spawn
from ..wire import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_NO_COLOUR = {b"NO_COLOR": b"1", b"TERM": b"dumb", b"CLICOLOR": b"0"}
_FORCE_COLOUR = (b"FORCE_COLOR", b"CLICOLOR_FORCE", b"PYTHON_COLORS")
_EXIT_POLL_MS = 10
_CANCEL_GRACE_SECONDS = 0.5

default_shell: str = settings.get("shellPath") or spawn.DEFAULT_SHELL
_Decoder = getincrementaldecoder("utf-8")


def _spawn(shell: str, script: bytes, output: int) -> int:
    environment = {**spawn.environment(), **_NO_COLOUR}
    for name in _FORCE_COLOUR:
        environment.pop(name, None)
    try:
        return spawn.shell(shell, script, environment, output)
    except (FileNotFoundError, PermissionError) as error:
        raise type(error)(f"cannot run the shell {shell!r}: {error.strerror}; check the `shellPath` option") from None


class Job:
    """The draining thread calls `write` with output, and `finish` with exit code and duration before waking waiters."""

    def __init__(
        self,
        command: str,
        write: Callable[[str], object],
        finish: Callable[[int, float], object] = lambda exit_code, duration: None,
        shell: str = default_shell,
    ) -> None:
        if not isinstance(command, str):
            raise TypeError(f"a shell command is a str, not {type(command).__name__}")
        prefix = settings.get("commandPrefix")
        self._shell = shell
        self._script = os.fsencode(f"{prefix}\n{command}" if prefix else command)
        self.exit_code: int | None = None
        self._write, self._finish, self._decoder = write, finish, _Decoder("replace")
        self._lock = allocate_lock()
        self._listeners: list[Callable[[], object]] = []
        self._has_group = self._is_cancelled = False

    @atomic
    def start(self) -> None:
        """If this raises, nothing is left running."""
        self._started = clock.monotonic()
        self._pipe, their_end = os.pipe()
        try:
            self.pid = _spawn(self._shell, self._script, their_end)
        except BaseException:
            os.close(self._pipe)
            raise
        finally:
            os.close(their_end)
        self._has_group = True
        try:
            # In this cell's context, so that what it prints after the cell is background output.
            start_thread(copy_context().run, self._drain)
        except RuntimeError:
            # No thread could start, so nothing would drain or reap the shell, and the caller gets no handle to it.
            self._has_group = False
            processes.send_signal(self.pid, signals.KILL, to_group=True)
            os.close(self._pipe)
            processes.reap(self.pid, wait=True)
            raise

    @atomic
    def when_finished(self, listener: Callable[[], object]) -> None:
        """Calls `listener` when the shell has exited, or at once if it has already."""
        with self._lock:
            if self.exit_code is None:
                self._listeners.append(listener)
                return
        listener()

    def wait(self) -> None:
        """Waits for the shell, and not for what it has left in the background."""
        finished = allocate_lock()
        finished.acquire()
        self.when_finished(finished.release)
        while not finished.acquire(timeout=WAKE_SECONDS):
            pass

    def is_running(self) -> bool:
        """Whether its group has a process left. An empty group is never signalled again: its id may be reused."""
        if self.exit_code is not None and self._has_group:
            self._has_group = processes.send_signal(self.pid, 0, to_group=True)
        return self._has_group

    def kill(self, signal: int, grace: float) -> None:
        """Signals the group. SIGTERM and SIGINT are followed by SIGKILL after `grace` seconds."""
        if self.is_running():
            processes.send_signal(self.pid, signal, to_group=True)
            if signal in (signals.TERMINATE, signals.INTERRUPT):
                start_thread(self._kill_after, clock.monotonic() + grace)

    def cancel(self) -> None:
        """Ends a job that nobody waits for. Only once, since a second SIGTERM could cut its clean-up short."""
        if not self._is_cancelled:
            self.kill(signals.TERMINATE, _CANCEL_GRACE_SECONDS)
            self._is_cancelled = True

    def _kill_after(self, deadline: float) -> None:
        while self.is_running() and clock.monotonic() < deadline:
            sleep(0.01)
        self.kill(signals.KILL, 0)

    def _drain(self) -> None:
        try:
            self._drain_foreground()
            while self._read(1 << 16):
                pass
        finally:
            os.close(self._pipe)

    def _drain_foreground(self) -> None:
        exited = processes.exit_descriptor(self.pid)
        poller = descriptors.Poller(self._pipe, exited or self._pipe)
        while (exit_code := self._reap()) is None:
            for fd, _ in poller.wait(None if exited else _EXIT_POLL_MS):
                if fd == self._pipe and not self._read(1 << 16):
                    poller.unwatch(fd)
        if exited:
            os.close(exited)
        if waiting := descriptors.bytes_waiting(self._pipe):
            self._read(waiting)
        self._pass_on(b"")
        self._finish(exit_code, clock.monotonic() - self._started)
        with self._lock:
            self.exit_code = exit_code
        self.is_running()
        while self._listeners:
            self._listeners.pop(0)()

    def _reap(self) -> int | None:
        try:
            return processes.reap(self.pid)
        except ChildProcessError:
            return 0  # The cell reaped it, or ignores SIGCHLD. `subprocess` says 0 then, too.

    def _read(self, count: int) -> bool:
        data = os.read(self._pipe, count)
        self._pass_on(data)
        return bool(data)

    def _pass_on(self, data: bytes) -> None:
        if text := self._decoder.decode(data, not data):
            try:
                self._write(text)
            except BaseException:
                return  # The cell closed or replaced the stream. The job must still be drained and reaped.
