"""Keeps a sandbox from the Unix sockets of outside processes. No namespace does that for one in a shared folder."""

import os
import sys

from .lifetime import call_libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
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
