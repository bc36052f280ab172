"""An `os.system` that can be interrupted. C's ignores SIGINT while it waits, so a loop of calls would never stop."""

import os
from _signal import SIGPIPE, SIGXFSZ
from os import fsencode, posix_spawn, waitpid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath


def system(command: StrOrBytesPath) -> int:
    """Execute the command in a subshell."""
    shell = posix_spawn("/bin/sh", [b"sh", b"-c", fsencode(command)], os.environ, setsigdef=(SIGPIPE, SIGXFSZ))
    try:
        return waitpid(shell, 0)[1]
    except ChildProcessError:
        return -1  # As in C, when SIGCHLD is ignored.
