"""The C runtime's file descriptors, and where the prelude keeps its own."""

import os

_numbers = iter(range(1100, 1132))


def reserve_copy(fd: int) -> int:
    """Duplicates `fd` to a high number, so that a cell finds 3 and up free, as a script does. It is not inherited."""
    return os.dup2(fd, next(_numbers), inheritable=False)


def close_inherited(lowest: int) -> None:
    """There is nothing to close, since the host lists each handle that we inherit."""


def set_blocking(fd: int, is_blocking: bool) -> None:
    """Before Python 3.12, no cell can have changed that."""
    if set_mode := getattr(os, "set_blocking", None):
        try:
            set_mode(fd, is_blocking)
        except OSError:
            return  # Only a pipe has such a mode.


def files_being_written() -> list[int]:
    """None need be named, since Windows itself refuses to replace or remove a file that Python has open."""
    return []
