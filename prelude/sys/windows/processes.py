"""Reads the list of processes."""

import os
from _winapi import CloseHandle
from collections.abc import Callable
from ctypes import Structure, byref, c_size_t, c_uint32, c_wchar, sizeof

from . import win32

_ALL_PROCESSES = 2

fork: Callable[[], int] | None = None


class _Entry(Structure):
    """`PROCESSENTRY32W`."""

    _fields_ = (
        *((name, c_uint32) for name in ("size", "usage", "pid")),
        ("heap", c_size_t),
        *((name, c_uint32) for name in ("module", "threads", "parent", "priority", "flags")),
        ("program", c_wchar * 260),
    )


def children() -> dict[int, str]:
    """This process's, except its console, each with the name of its program."""
    snapshot, entry = win32.call("CreateToolhelp32Snapshot", _ALL_PROCESSES, 0), _Entry(sizeof(_Entry))
    found, step = {}, "Process32FirstW"
    while win32.attempt(step, snapshot, byref(entry)):
        if entry.parent == os.getpid() and entry.program.lower() != "conhost.exe":
            found[entry.pid] = entry.program
        step = "Process32NextW"
    CloseHandle(snapshot)
    return found
