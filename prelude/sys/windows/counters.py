"""This process's `PROCESS_MEMORY_COUNTERS`."""

from ...cpython import ffi
from . import win32

PEAK_WORKING_SET, WORKING_SET, COMMITTED = 1, 2, 7
_WORDS = 9
_Counters = ffi.Word * _WORDS


def read(word: int) -> int:
    counters = _Counters()
    win32.call("K32GetProcessMemoryInfo", win32.THIS_PROCESS, counters, _WORDS * 8)
    return int(counters[word])
