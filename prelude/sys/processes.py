"""Reads the tree of processes, and signals them."""

import os
import sys
from _signal import SIGKILL
from time import clock_gettime_ns, monotonic, sleep

from .slate import BIRTH_CLOCK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SWEEP_SECONDS = 2.0
FROZEN_NAME = b"python-snapshot"
"""What a frozen copy and its workers are called."""


def send_signal(pid: int, signal: int, *, to_group: bool = False) -> bool:
    """Says whether there was anything to send it to."""
    # 0 and -1 would address whole groups of processes, and 1 is init.
    if pid <= 1:
        return False
    try:
        os.kill(-pid if to_group else pid, signal)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def is_running_child(pid: int) -> bool:
    """Always false off Linux, where there are no frozen copies to ask about."""
    try:
        return (
            sys.platform == "linux" and pid > 1 and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        )
    except ChildProcessError:
        return False


def exit_descriptor(pid: int) -> int | None:
    """A descriptor that becomes readable when the process exits, where the system has such a thing."""
    try:
        return int(vars(os)["pidfd_open"](pid))
    except (KeyError, OSError):
        return None


def bytes_waiting(pipe: int) -> int:
    from fcntl import ioctl
    from termios import FIONREAD

    return int.from_bytes(ioctl(pipe, FIONREAD, bytes(4)), sys.byteorder)


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb", 0) as file:
            return file.read()
    except OSError:
        return b""


if sys.platform == "linux":
    _TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")

    def _stat(pid: int) -> tuple[int, int]:
        """Its parent and its birth in ticks, or zeros if it is gone."""
        fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        return (int(fields[1]), int(fields[19])) if fields else (0, 0)

    def _listed_children(pid: int) -> list[int]:
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            return []
        return [int(child) for thread in threads for child in read_file(f"/proc/{pid}/task/{thread}/children").split()]

    def _child_finder() -> Callable[[int], list[int]]:
        if os.path.exists("/proc/thread-self/children"):
            return _listed_children
        return _index({int(name): _stat(int(name))[0] for name in os.listdir("/proc") if name.isdigit()})

    def is_computing(pid: int) -> bool:
        return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:1] == [b"R"]

    def born_after(pid: int, moment_ns: int, last_pid: int) -> bool:
        return (_stat(pid)[1], pid) > (moment_ns // _TICK_NS, last_pid)

else:

    def _ps(*arguments: str) -> list[str]:
        from subprocess import run

        return run(["/bin/ps", *arguments], capture_output=True, text=True, check=False).stdout.split()

    def is_computing(pid: int) -> bool:
        return "".join(_ps("-p", str(pid), "-o", "state=")).startswith("R")

    def _child_finder() -> Callable[[int], list[int]]:
        numbers = [int(field) for field in _ps("-A", "-o", "pid=", "-o", "ppid=")]
        return _index(dict(zip(numbers[::2], numbers[1::2], strict=True)))

    def born_after(pid: int, moment_ns: int, last_pid: int) -> bool:
        elapsed = "".join(_ps("-p", str(pid), "-o", "etime=")).replace("-", ":").split(":")
        age = sum(int(part or 0) * unit for part, unit in zip(reversed(elapsed), (1, 60, 3600, 86400), strict=False))
        return clock_gettime_ns(BIRTH_CLOCK) - age * 10**9 > moment_ns


def _index(parents: dict[int, int]) -> Callable[[int], list[int]]:
    children: dict[int, list[int]] = {}
    for pid, parent in parents.items():
        children.setdefault(parent, []).append(pid)
    return lambda pid: children.get(pid, [])


def descendants(root: int, include: Callable[[int], bool] = lambda pid: True) -> list[int]:
    """Every process below `root`, less each subtree whose top is not included."""
    children = _child_finder()
    found = [root]
    for pid in found:
        found += filter(include, children(pid))
    return found[1:]


def kill_descendants(reap: Callable[[], bool]) -> bool:
    """Says whether all are gone in time. `reap` collects the dead, and says whether any child is left."""
    deadline = monotonic() + _SWEEP_SECONDS
    while reap() and monotonic() < deadline:
        for pid in descendants(os.getpid()):
            send_signal(pid, SIGKILL)
        sleep(0.0005)
    return not reap()
