"""Jobs within the kernel's own, which stand in for process groups and for a limit on the heap."""

from ctypes import c_uint32, c_uint64, sizeof

from . import win32

_BASIC_ACCOUNTING, _EXTENDED_LIMITS = 1, 9
_ACTIVE_PROCESSES, _ACCOUNTING_WORDS = 10, 12
"""32-bit words of `JOBOBJECT_BASIC_ACCOUNTING_INFORMATION`."""
_FLAGS, _PROCESS_MEMORY, _LIMITS_WORDS = 2, 14, 18
"""64-bit words of `JOBOBJECT_EXTENDED_LIMIT_INFORMATION`."""
_LIMIT_PROCESS_MEMORY, _LEAVE_OUT_CHILDREN = 0x100, 0x1000


def create() -> int:
    return win32.call("CreateJobObjectW", None, None)


def add(job: int, process: int) -> None:
    win32.call("AssignProcessToJobObject", job, process)


def has_processes(job: int) -> bool:
    counts = (c_uint32 * _ACCOUNTING_WORDS)()
    win32.call("QueryInformationJobObject", job, _BASIC_ACCOUNTING, counts, sizeof(counts), None)
    return bool(counts[_ACTIVE_PROCESSES])


def kill(job: int, exit_code: int) -> None:
    win32.call("TerminateJobObject", job, exit_code)


def limit_memory(job: int, most: int | None) -> None:
    """Children stay out of such a job, though not out of the kernel's."""
    limits = (c_uint64 * _LIMITS_WORDS)()
    limits[_FLAGS], limits[_PROCESS_MEMORY] = _LEAVE_OUT_CHILDREN | (_LIMIT_PROCESS_MEMORY if most else 0), most or 0
    win32.call("SetInformationJobObject", job, _EXTENDED_LIMITS, limits, sizeof(limits))
