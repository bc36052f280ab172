"""Starts other programs: a shell for a cell, and an interpreter for a relay."""

import os
import sys

from ...cpython import SIG_DFL, signal
from . import signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_MAX_ARGUMENT_BYTES = 100_000

PLAIN_SHELL = "/bin/sh"
DEFAULT_SHELL = "/bin/bash" if os.path.exists("/bin/bash") else PLAIN_SHELL


def environment() -> Mapping[bytes, bytes]:
    """`os.environb`, or the private dictionary behind it, which is far quicker to copy."""
    return getattr(os.environb, "_data", os.environb)


def shell(program: str, script: bytes, variables: Mapping[bytes, bytes], output: int) -> int:
    """Runs `script` in a new process group, with no stdin, and stdout and stderr on `output`. Returns the pid."""
    if len(script) > _MAX_ARGUMENT_BYTES:
        script = _source_from_file(script)
    actions = [
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, output, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    return os.posix_spawnp(
        program,
        (program, "-c", script),
        variables,
        file_actions=actions,
        setpgroup=0,
        setsigmask=(),
        setsigdef=(signals.INTERRUPT, *signals.IGNORED_BY_PYTHON),
    )


def _source_from_file(script: bytes) -> bytes:
    """A short script that runs a long one, since the system limits an argument's length. The file removes itself."""
    from shlex import quote
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile(delete=False) as file:
        path = os.fsencode(quote(file.name))
        file.write(b"rm -f %b; %b" % (path, script))
    return b". " + path


def connected_sockets() -> tuple[int, int]:
    from _socket import socketpair  # noqa: TID251

    ours, theirs = socketpair()
    return ours.detach(), theirs.detach()


def interpreter(program: str, cwd: bytes, variables: Mapping[bytes, bytes], descriptors: dict[int, int]) -> int:
    """Runs `python -c program` in a new session, and returns the pid.

    `descriptors` maps each number in the child to one of ours. A `cwd` that does not exist is ignored. Any other
    failure is written to the child's stderr, and its exit code is 1.
    """
    from fcntl import F_DUPFD_CLOEXEC, fcntl

    if pid := os.fork():
        return pid
    try:
        os.setsid()
        descriptors[0] = os.open(os.devnull, os.O_RDONLY)
        # Moved above the numbers that they will take, so that none is overwritten before its turn.
        for number, fd in [(number, fcntl(fd, F_DUPFD_CLOEXEC, 16)) for number, fd in descriptors.items()]:
            os.dup2(fd, number)
        if os.path.isdir(cwd):
            os.chdir(cwd)
        for number in (signals.INTERRUPT, *signals.IGNORED_BY_PYTHON):
            signal(number, SIG_DFL)
        os.execve(sys.executable, [sys.executable, "-u", "-c", program], variables)
    except (OSError, ValueError) as error:
        os.write(2, f"{error}\n".encode())
    finally:
        os._exit(1)
