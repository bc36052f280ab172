"""Unix sockets: keeping a sandbox from those of outside processes, and the one by which a fork reaches its host."""

import os
import sys

from ...cpython import unix_socket
from .lifetime import call_libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
_MSG_CMSG_CLOEXEC = 0x4000_0000
_MOVE_BETWEEN_FOLDERS, _CONNECT_TO_OUTSIDE_SOCKET = 1 << 13, 1 << 16


def forbid_outside_sockets() -> None:
    """Does nothing before version 9 of Landlock. There, only the host's mounts over existing sockets protect."""
    handled = (_MOVE_BETWEEN_FOLDERS | _CONNECT_TO_OUTSIDE_SOCKET).to_bytes(8, sys.byteorder)
    if (ruleset := call_libc("syscall", _CREATE_RULESET, handled, len(handled), 0)) < 0:
        return
    # Every Landlock ruleset forbids moving files between folders, unless a rule allows it.
    root = os.open("/", os.O_RDONLY)
    rule = _MOVE_BETWEEN_FOLDERS.to_bytes(8, sys.byteorder) + root.to_bytes(4, sys.byteorder)
    if call_libc("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0) == 0:
        call_libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(root)
    os.close(ruleset)


def connect_to_host(name: bytes) -> Any:
    """Connects to the abstract socket on which the host hands a fork its channels."""
    connection = unix_socket()
    # A cell may have set a default timeout.
    connection.settimeout(None)
    connection.connect(b"\0" + name)
    return connection


def receive_handles(connection: Any) -> list[int]:
    """The descriptors of the host's one message, which are not inherited. It closes the connection."""
    _, ((_, _, numbers),), _, _ = connection.recvmsg(1, 256, _MSG_CMSG_CLOEXEC)
    connection.close()
    return list(memoryview(numbers).cast("i"))
