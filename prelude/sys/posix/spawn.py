"""Starts the interpreter behind a relay."""

import os
import sys

from ...cpython import SIG_DFL, signal
from . import signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def environment() -> Mapping[bytes, bytes]:
    return os.environb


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
