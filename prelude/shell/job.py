"""One shell command, and the thread that drains its output.

A job is *finished* when the shell exits. What the pipe holds at that moment is the rest of its foreground output, so
`server &` returns at once. The thread drains on until the pipe closes, so that such a server never blocks.
"""

from _thread import allocate_lock
from codecs import getincrementaldecoder
from time import sleep

from ..core.atomic import WAKE_SECONDS, atomic, start_thread
from ..cpython import copy_context
from ..sys import clock, commands, signals
from ..wire import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_NO_COLOUR = {"NO_COLOR": "1", "TERM": "dumb", "CLICOLOR": "0"} | dict.fromkeys(
    ("FORCE_COLOR", "CLICOLOR_FORCE", "PYTHON_COLORS")
)
_CANCEL_GRACE_SECONDS = 0.5

default_shell: str = settings.get("shellPath") or commands.DEFAULT_SHELL
_Decoder = getincrementaldecoder("utf-8")


def _spawn(shell: str, script: str) -> commands.Command:
    try:
        return commands.Command(shell, script, _NO_COLOUR)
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
        self._script = f"{prefix}\n{command}" if prefix else command
        self.exit_code: int | None = None
        self._write, self._finish, self._decoder = write, finish, _Decoder("replace")
        self._lock = allocate_lock()
        self._listeners: list[Callable[[], object]] = []
        self._has_group = self._is_cancelled = False

    @atomic
    def start(self) -> None:
        """If this raises, nothing is left running."""
        self._started = clock.monotonic()
        self._command = _spawn(self._shell, self._script)
        self.pid = self._command.pid
        self._has_group = True
        try:
            # In this cell's context, so that what it prints after the cell is background output.
            start_thread(copy_context().run, self._drain)
        except RuntimeError:
            # No thread could start, so nothing would drain or reap the shell, and the caller gets no handle to it.
            self._has_group = False
            self._command.discard()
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
            self._has_group = self._command.has_processes()
        return self._has_group

    def kill(self, signal: int, grace: float) -> None:
        """Signals the group. SIGTERM and SIGINT are followed by SIGKILL after `grace` seconds."""
        if self.is_running():
            self._command.signal(signal)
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
            while data := self._command.read():
                self._pass_on(data)
            self._pass_on(b"")
        finally:
            self._command.close()

    def _drain_foreground(self) -> None:
        exit_code = self._command.read_until_exit(self._pass_on)
        self._pass_on(b"")
        self._finish(exit_code, clock.monotonic() - self._started)
        with self._lock:
            self.exit_code = exit_code
        self.is_running()
        while self._listeners:
            self._listeners.pop(0)()

    def _pass_on(self, data: bytes) -> None:
        if text := self._decoder.decode(data, not data):
            try:
                self._write(text)
            except BaseException:
                return  # The cell closed or replaced the stream. The job must still be drained and reaped.
