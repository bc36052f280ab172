"""A shell command in a process group of its own, with stdout and stderr on one pipe and no stdin."""

import os

from . import descriptors, processes, signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

_MAX_ARGUMENT_BYTES = 100_000
_READ_BYTES = 1 << 16
_EXIT_POLL_MS = 10

PLAIN_SHELL = "/bin/sh"
"""The shell for `%%sh`."""
DEFAULT_SHELL = "/bin/bash" if os.path.exists("/bin/bash") else PLAIN_SHELL


def dialect_of(shell: str) -> str:
    return "sh"


def _environment(changes: Mapping[str, str | None]) -> dict[bytes, bytes]:
    # The private dictionary behind `os.environb` is far quicker to copy.
    variables = {**getattr(os.environb, "_data", os.environb)}
    for name, value in changes.items():
        if value is None:
            variables.pop(name.encode(), None)
        else:
            variables[name.encode()] = value.encode()
    return variables


def _source_from_file(script: bytes) -> bytes:
    """A short script that runs a long one, since the system limits an argument's length. The file removes itself."""
    from shlex import quote
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile(delete=False) as file:
        path = os.fsencode(quote(file.name))
        file.write(b"rm -f %b; %b" % (path, script))
    return b". " + path


def _spawn(shell: str, script: bytes, variables: dict[bytes, bytes], output: int) -> int:
    if len(script) > _MAX_ARGUMENT_BYTES:
        script = _source_from_file(script)
    actions = [
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, output, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    return os.posix_spawnp(
        shell,
        (shell, "-c", script),
        variables,
        file_actions=actions,
        setpgroup=0,
        setsigmask=(),
        setsigdef=(signals.INTERRUPT, *signals.IGNORED_BY_PYTHON),
    )


class Command:
    """A variable whose change is None is left out. If this raises, nothing is left running."""

    def __init__(self, shell: str, script: str, changes: Mapping[str, str | None]) -> None:
        self._pipe, their_end = os.pipe()
        try:
            self.pid = _spawn(shell, os.fsencode(script), _environment(changes), their_end)
        except BaseException:
            os.close(self._pipe)
            raise
        finally:
            os.close(their_end)

    def has_processes(self) -> bool:
        """Once this is false, use neither it nor `signal` again: the group's id may be reused."""
        return processes.send_signal(self.pid, 0, to_group=True)

    def signal(self, number: int) -> None:
        processes.send_signal(self.pid, number, to_group=True)

    def read_until_exit(self, write: Callable[[bytes], object]) -> int:
        """Passes on the output up to the shell's exit, and returns its exit code, or a signal negated."""
        exited = processes.exit_descriptor(self.pid)
        poller = descriptors.Poller(self._pipe, exited or self._pipe)
        while (exit_code := self._reap()) is None:
            for fd, _ in poller.wait(None if exited else _EXIT_POLL_MS):
                if fd == self._pipe:
                    write(data := self.read())
                    if not data:
                        poller.unwatch(fd)
        if exited:
            os.close(exited)
        if waiting := descriptors.bytes_waiting(self._pipe):
            write(os.read(self._pipe, waiting))
        return exit_code

    def _reap(self) -> int | None:
        try:
            return processes.reap(self.pid)
        except ChildProcessError:
            return 0  # The cell reaped it, or ignores SIGCHLD. `subprocess` says 0 then, too.

    def read(self) -> bytes:
        """Blocks, and gives no bytes once every process has closed the pipe."""
        return os.read(self._pipe, _READ_BYTES)

    def close(self) -> None:
        os.close(self._pipe)

    def discard(self) -> None:
        """For a command whose output nothing will read."""
        self.signal(signals.KILL)
        self.close()
        processes.reap(self.pid, wait=True)
