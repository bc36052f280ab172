"""A socket in a folder that a sandbox can see is a way out of it, which no namespace closes. Landlock does."""

import os
import sys

from .lifetime import call_libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
_MOVE_BETWEEN_FOLDERS, _CONNECT_TO_OUTSIDE_SOCKET = 1 << 13, 1 << 16


def forbid_outside_sockets() -> None:
    """Does nothing before version 9 of Landlock. The host has then covered the sockets that exist already."""
    handled = (_MOVE_BETWEEN_FOLDERS | _CONNECT_TO_OUTSIDE_SOCKET).to_bytes(8, sys.byteorder)
    if (ruleset := call_libc("syscall", _CREATE_RULESET, handled, len(handled), 0)) < 0:
        return
    # Any ruleset forbids such moves, unless it allows them by name.
    root = os.open("/", os.O_RDONLY)
    rule = _MOVE_BETWEEN_FOLDERS.to_bytes(8, sys.byteorder) + root.to_bytes(4, sys.byteorder)
    if call_libc("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0) == 0:
        call_libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(root)
    os.close(ruleset)
