"""One shell command in a process group of its own, and the thread that drains its output.

A job is *finished* when the shell exits. What the pipe holds at that moment is the rest of its foreground output, so
`server &` returns at once. The thread drains on until the pipe closes, so that such a server never blocks.
"""

import os
from _thread import allocate_lock
from codecs import getincrementaldecoder
from select import POLLIN, poll
from time import sleep

from ..cpython import SIGINT, SIGKILL, SIGPIPE, SIGTERM, SIGXFSZ, copy_context
from ..cpython.internals import raw_environment
from ..kernel.atomic import WAKE_SECONDS, atomic, start_thread
from ..sys.clock import monotonic
from ..sys.processes import bytes_waiting, exit_descriptor, send_signal
from ..wire import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_NO_COLOUR = {b"NO_COLOR": b"1", b"TERM": b"dumb", b"CLICOLOR": b"0"}
_FORCE_COLOUR = (b"FORCE_COLOR", b"CLICOLOR_FORCE", b"PYTHON_COLORS")
_MAX_ARGUMENT_BYTES = 100_000
_EXIT_POLL_MS = 10
_CANCEL_GRACE_SECONDS = 0.5

default_shell: str = settings.get("shellPath") or ("/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh")
_Decoder = getincrementaldecoder("utf-8")


def _spawn(shell: str, script: bytes, output: int) -> int:
    if len(script) > _MAX_ARGUMENT_BYTES:
        script = _by_way_of_file(script)
    environment = {**raw_environment(), **_NO_COLOUR}
    for name in _FORCE_COLOUR:
        environment.pop(name, None)
    actions = [
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, output, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    try:
        return os.posix_spawnp(
            shell,
            (shell, "-c", script),
            environment,
            file_actions=actions,
            setpgroup=0,
            setsigmask=(),
            setsigdef=(SIGINT, SIGPIPE, SIGXFSZ),
        )
    except (FileNotFoundError, PermissionError) as error:
        raise type(error)(f"cannot run the shell {shell!r}: {error.strerror}; check the `shellPath` option") from None


def _by_way_of_file(script: bytes) -> bytes:
    """The system limits the length of an argument. The file removes itself."""
    from shlex import quote
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile(delete=False) as file:
        path = os.fsencode(quote(file.name))
        file.write(b"rm -f %b; %b" % (path, script))
    return b". " + path


class Job:
    """`write` is given its output, and `finish` its exit code and duration, both on the draining thread."""

    def __init__(
        self,
        command: str,
        write: Callable[[str], object],
        finish: Callable[[int, float], object] = lambda exit_code, duration: None,
        shell: str = default_shell,
    ) -> None:
        """`write` gets the output, and `finish` the exit code and duration before any waiter wakes."""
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
        self._started = monotonic()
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
            # With no thread to be had, nobody would drain it or reap it, and the caller gets no handle to kill it by.
            self._has_group = False
            send_signal(self.pid, SIGKILL, to_group=True)
            os.close(self._pipe)
            os.waitpid(self.pid, 0)
            raise

    @atomic
    def when_finished(self, listener: Callable[[], object]) -> None:
        """Calls it when the shell has exited, or at once if it has already."""
        with self._lock:
            if self.exit_code is None:
                self._listeners.append(listener)
                return
        listener()

    def wait(self) -> None:
        """For the shell, and not for what it has left in the background."""
        finished = allocate_lock()
        finished.acquire()
        self.when_finished(finished.release)
        while not finished.acquire(timeout=WAKE_SECONDS):
            pass

    def is_running(self) -> bool:
        """Whether anything is left in its group. Once nothing is, the number may go to a stranger."""
        if self.exit_code is not None and self._has_group:
            self._has_group = send_signal(self.pid, 0, to_group=True)
        return self._has_group

    def kill(self, signal: int, grace: float) -> None:
        """Signals the group. SIGTERM and SIGINT are followed by SIGKILL after `grace` seconds."""
        if self.is_running():
            send_signal(self.pid, signal, to_group=True)
            if signal in (SIGTERM, SIGINT):
                start_thread(self._kill_after, monotonic() + grace)

    def cancel(self) -> None:
        """Ends a job that nobody waits for any more. A second SIGTERM could cut its clean-up short."""
        if not self._is_cancelled:
            self.kill(SIGTERM, _CANCEL_GRACE_SECONDS)
            self._is_cancelled = True

    def _kill_after(self, deadline: float) -> None:
        while self.is_running() and monotonic() < deadline:
            sleep(0.01)
        self.kill(SIGKILL, 0)

    def _drain(self) -> None:
        try:
            self._drain_foreground()
            while self._read(1 << 16):
                pass
        finally:
            os.close(self._pipe)

    def _drain_foreground(self) -> None:
        exited = exit_descriptor(self.pid)
        poller = poll()
        for fd in {self._pipe, exited or self._pipe}:
            poller.register(fd, POLLIN)
        while (exit_code := self._reap()) is None:
            for fd, _ in poller.poll(None if exited else _EXIT_POLL_MS):
                if fd == self._pipe and not self._read(1 << 16):
                    poller.unregister(fd)
        if exited:
            os.close(exited)
        if waiting := bytes_waiting(self._pipe):
            self._read(waiting)
        self._pass_on(b"")
        self._finish(exit_code, monotonic() - self._started)
        with self._lock:
            self.exit_code = exit_code
        self.is_running()
        while self._listeners:
            self._listeners.pop(0)()

    def _reap(self) -> int | None:
        try:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
        except ChildProcessError:
            return 0  # The cell reaped it, or ignores SIGCHLD. `subprocess` says 0 then, too.
        return os.waitstatus_to_exitcode(status) if pid else None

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
