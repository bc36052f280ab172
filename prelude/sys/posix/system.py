"""What the kernel says about this platform, and its own version of `os.system`."""

import os
import sys
from os import fsencode, posix_spawn, waitpid

from .signals import IGNORED_BY_PYTHON

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from _typeshed import StrOrBytesPath

ESCAPE = "\\"
"""The character that escapes another in a magic's arguments."""
POLLING_MODULES = ("selectors",)
"""A frame of these waits on behalf of its caller."""


def describe_build() -> str:
    """All that decides which compiled packages this interpreter can load."""
    return f"{sys.version} {sys.abiflags} {sys.platform} {os.uname().machine}"


def program_folders() -> list[str]:
    """Those of the interpreter, and of its packages' commands."""
    return [os.path.dirname(sys.executable)]


def file_stamp(path: str) -> tuple[int, ...]:
    """Differs after any write. It begins with the time of the last change, which no program can set, in nanoseconds."""
    status = os.stat(path)
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def prepare_for_cells(when_imported: Callable[[str, Callable[[Any], None]], None]) -> None:
    os.system = system


def _environment() -> Mapping[bytes, bytes]:
    """The C library's `environ`, which unlike `os.environ` has what `os.putenv` and C libraries have set."""
    try:
        from ctypes import CDLL, POINTER, c_char_p

        entries = POINTER(c_char_p).in_dll(CDLL(None), "environ")
        pairs = [entry.partition(b"=") for entry in iter(iter(entries).__next__, None)]
    except (ImportError, OSError, ValueError):
        return os.environb  # Without `ctypes`, this is the closest.
    return {name: value for name, _, value in pairs if name}


def system(command: StrOrBytesPath) -> int:
    """Execute the command in a subshell."""
    # This replaces `os.system`. C's ignores SIGINT while it waits, so an abort would never stop a loop of calls.
    shell = posix_spawn("/bin/sh", [b"sh", b"-c", fsencode(command)], _environment(), setsigdef=IGNORED_BY_PYTHON)
    try:
        return waitpid(shell, 0)[1]
    except ChildProcessError:
        return -1  # As in C, when SIGCHLD is ignored.
