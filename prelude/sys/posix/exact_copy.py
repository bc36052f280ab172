"""Calls the native library in `src/checkpoint/`, which copies this process with all its threads.

The library is built only for Linux on x86-64 with glibc. Elsewhere, or if it cannot be loaded, `is_available` is false.
"""

import os
import sys
import time

from ... import bundled
from . import descriptors, signals
from .lifetime import FROZEN_NAME, fork_supervisor_command
from .processes import read_file
from .shared_status import MARKS_OFFSET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

    from .shared_status import SharedStatus

_DESCRIPTOR, _MAPPING, _THREAD, _ERROR, _CHANGED_FILE = range(1, 6)
"""`Tie` in `src/checkpoint/lib.rs`."""
_LIST_LENGTH = 16
_READ_WRITE, _SHARED_FIXED = 3, 0x11

try:
    import ctypes

    class _Request(ctypes.Structure):
        _fields_ = (
            ("rseq_offset", ctypes.c_ssize_t),
            ("own_mapping", ctypes.c_size_t),
            ("pid_slots", ctypes.c_size_t * 3),
            ("kept", ctypes.c_int * _LIST_LENGTH),
            ("logs", ctypes.c_int * _LIST_LENGTH),
            ("name", ctypes.c_char * 16),
        )

    class _Program(ctypes.Structure):
        _fields_ = (
            ("path", ctypes.c_char_p),
            ("arguments", ctypes.POINTER(ctypes.c_char_p)),
            ("environment", ctypes.POINTER(ctypes.c_char_p)),
            ("descriptors", ctypes.c_int * 8),
            ("pid_slot", ctypes.c_size_t),
        )

    def _load() -> Any:
        code = bytes.fromhex(bytes(bundled["checkpoint.hex"]).decode())
        # Raises on musl, and where the interpreter is emulated or built for another processor.
        os.confstr("CS_GNU_LIBC_VERSION")
        with open(_libc.memfd_create(b"ipython-provisioner-checkpoint", 0), "wb") as file:
            file.write(code)
            # It stays open, because the loader would take any later library at that path for this one.
            fd = descriptors.reserve_copy(file.fileno())
        # `PyDLL` keeps the GIL, so no other thread is in the middle of Python when the copy is taken.
        return ctypes.PyDLL(f"/proc/self/fd/{fd}")

    def _rseq_offset() -> int:
        """glibc registers each thread for restartable sequences from version 2.35 on."""
        is_registered = hasattr(_libc, "__rseq_size") and ctypes.c_uint.in_dll(_libc, "__rseq_size").value
        return ctypes.c_ssize_t.in_dll(_libc, "__rseq_offset").value if is_registered else 0

    _libc = ctypes.CDLL(None)
    _library = _load()
    _request = _Request(rseq_offset=_rseq_offset(), name=FROZEN_NAME)
    _outcome = (ctypes.c_uint64 * 4)()
    _library.continue_as_child_of.restype = ctypes.c_bool
    is_available = sys.platform == "linux"
except (ImportError, AttributeError, KeyError, OSError, ValueError):
    is_available = False

_addresses_in_environment: dict[str, int] = {}


def take(status: SharedStatus, logs: list[int]) -> tuple[int, int, dict[str, str] | None]:
    """Returns here with the copy's pid or with a tie, and again in each process that the copy starts, with its signal.

    `logs` are descriptors that append to a file, and for which nothing is buffered.
    """
    _request.own_mapping = address = _address_of(status)
    _request.pid_slots[:] = [address + status.offset_of_pid(signal) for signal in signals.COPY_ORDERS]
    _request.kept[:] = descriptors.RESERVED[:_LIST_LENGTH]
    _request.logs[:] = [*logs, *[-1] * _LIST_LENGTH][:_LIST_LENGTH]
    _outcome[:] = [0] * 4
    _library.take_checkpoint(ctypes.byref(_request), _outcome)
    pid, signal, kind, detail = _outcome
    return pid, signal, _describe(kind, detail) if kind else None


def _address_of(status: SharedStatus) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(status.marks))


def map_from_file(status: SharedStatus) -> None:
    """Maps the marks of the status's file over the present ones. Python's `mmap` would keep a descriptor open."""
    address, offset = ctypes.c_void_p(_address_of(status)), ctypes.c_long(MARKS_OFFSET)
    if _libc.mmap(address, ctypes.c_size_t(status.marks.nbytes), _READ_WRITE, _SHARED_FIXED, status.fd, offset) == -1:
        raise OSError("cannot map the status of a fork")


def _describe(kind: int, detail: int) -> dict[str, str]:
    if kind == _THREAD:
        return {"kind": "thread", "name": read_file(f"/proc/self/task/{detail}/comm").decode(errors="replace").strip()}
    if kind == _ERROR:
        return {"kind": "failure", "name": os.strerror(detail)}
    if kind == _MAPPING:
        line = (b"\n" + read_file("/proc/self/maps")).partition(b"\n%08x-" % detail)[2].partition(b"\n")[0]
        return {"kind": "sharedMemory", "name": b"".join(line.split(None, 5)[5:]).decode(errors="replace")}
    try:
        target = os.fsencode(os.readlink(f"/proc/self/fd/{detail}")).decode(errors="replace")
    except OSError:
        target = f"descriptor {detail}"  # Another thread has closed it since.
    if kind == _CHANGED_FILE:
        return {"kind": "changedFile", "name": target.removesuffix(" (deleted)")}
    prefix = target.partition(":")[0]
    return {"kind": prefix} if prefix in ("socket", "pipe") else {"kind": "file", "name": target}


def continue_under_supervisor(
    arguments: list[str], environment: dict[str, str], inherited: dict[int, int], status: SharedStatus
) -> None:
    """Returns in a child that has all the threads and the memory, while this process becomes a new interpreter.

    `inherited` maps each of that interpreter's four descriptors to one of ours.
    """
    from fcntl import F_DUPFD_CLOEXEC, fcntl

    def c_strings(texts: list[str]) -> Any:
        return (ctypes.c_char_p * (len(texts) + 1))(*map(os.fsencode, texts))

    # Copied first to numbers that none of them will take.
    copies = {fcntl(fd, F_DUPFD_CLOEXEC, 16): number for number, fd in inherited.items()}
    program = _Program(
        b"/proc/self/exe",
        c_strings(fork_supervisor_command(arguments)),
        c_strings([f"{name}={value}" for name, value in environment.items()]),
        tuple(number for pair in copies.items() for number in pair),
        _address_of(status) + status.OFFSET_OF_FORKED_KERNEL,
    )
    if not _library.continue_as_child_of(ctypes.byref(_request), ctypes.byref(program)):
        raise OSError("cannot start a supervisor")
    for fd in copies:
        os.close(fd)


def thread_keeping_clone() -> Callable[[], int] | None:
    """A system call to clone with, after which `revive_idle_threads` works. A device's driver may not bear it."""
    return _library.clone_with_parked_threads if is_available and not descriptors.has_devices() else None


def revive_idle_threads(excluded: Collection[int]) -> None:
    """Starts the threads that were waiting for work, as polars' do, except for those with these identifiers."""
    if is_available:
        identifiers = (ctypes.c_size_t * len(excluded))(*excluded)
        _library.revive_idle_threads(ctypes.byref(_request), identifiers, ctypes.c_size_t(len(excluded)))


def native_id(thread: int) -> int:
    """The system's present id of a running thread, which Linux encodes in the id of that thread's clock."""
    return ~(int(vars(time)["pthread_getcpuclockid"](thread)) >> 3)


def replace_variable(name: str, value: str) -> None:
    """Also in `/proc/self/environ`, by which the host finds orphans. The new value must be as long as the old."""
    _libc.getenv.restype = ctypes.c_void_p
    address = _addresses_in_environment.setdefault(name, _libc.getenv(name.encode()))
    if address and len(ctypes.string_at(address)) == len(value):
        ctypes.memmove(address, value.encode(), len(value))
    os.environ[name] = value
