"""Reads the tree of processes, and signals them."""

import os
import sys
from time import monotonic, sleep

from . import signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_KILL_TIMEOUT_SECONDS = 2.0
_PF_EXITING = 4
_FUTEX = {"x86_64": b"202", "aarch64": b"98"}.get(os.uname().machine)

fork: Callable[[], int] | None = os.fork


def send_signal(pid: int, signal: int, *, to_group: bool = False) -> bool:
    """Returns whether the process or group existed and could be signalled."""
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


def has_children() -> bool:
    """Even one that has ended, and whose exit code nobody has read. Linux only."""
    try:
        vars(os)["waitid"](os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def exit_descriptor(pid: int) -> int | None:
    """A descriptor that becomes readable when the process exits, where the system has such a thing."""
    try:
        return int(vars(os)["pidfd_open"](pid))
    except (KeyError, OSError):
        return None  # The caller polls instead.


def _of_each_thread(pid: int, name: str) -> list[bytes]:
    """That file of `/proc`. The list is empty off Linux, or if the process is gone."""
    try:
        return [read_file(f"/proc/{pid}/task/{thread}/{name}") for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def is_exiting(pid: int) -> bool:
    """Whether none of its threads will run again. Giving back a large memory takes a while longer."""
    flags = [int(stat.rpartition(b")")[2].split()[6]) for stat in _of_each_thread(pid, "stat") if stat]
    return bool(flags) and all(each & _PF_EXITING for each in flags)


def is_computing(pid: int) -> bool:
    return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:1] == [b"R"]


def switches_if_all_wait(pid: int) -> list[bytes] | None:
    """Each thread's count of context switches, if all wait on a futex. If those counts then stay, it is deadlocked."""
    calls = _of_each_thread(pid, "syscall")
    if not calls or any(call.partition(b" ")[0] != _FUTEX for call in calls):
        return None
    return [status.partition(b"\nvoluntary_ctxt_switches")[2] for status in _of_each_thread(pid, "status")]


def reap(pid: int, *, wait: bool = False) -> int | None:
    """A child's exit code, negative for a signal, or None while it runs. May raise `ChildProcessError`."""
    ended, status = os.waitpid(pid, 0 if wait else os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def reap_children(on_exit: Callable[[int, int], object]) -> bool:
    """Calls `on_exit` with the pid and exit code of each child that has ended. Returns whether any child is left."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if not pid:
            return True
        on_exit(pid, os.waitstatus_to_exitcode(status))


def read_file(path: str) -> bytes:
    """For files in `/proc`, which vanish with their process. A missing one reads as empty."""
    try:
        with open(path, "rb", 0) as file:
            return file.read()
    except OSError:
        return b""


if sys.platform == "linux":
    _TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")

    def _stat(pid: int) -> tuple[int, int]:
        """The parent's pid and the start time in ticks, or zeros if it is gone."""
        fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        return (int(fields[1]), int(fields[19])) if fields else (0, 0)

    def _listed_children(pid: int) -> list[int]:
        return [int(child) for children in _of_each_thread(pid, "children") for child in children.split()]

    def _child_finder() -> Callable[[int], list[int]]:
        if os.path.exists("/proc/thread-self/children"):
            return _listed_children
        return _index({int(name): _stat(int(name))[0] for name in os.listdir("/proc") if name.isdigit()})

    def command_of(pid: int) -> str:
        """Empty if it has ended."""
        return " ".join(os.fsdecode(read_file(f"/proc/{pid}/cmdline")).replace("\0", " ").split())

    def born_after(pid: int, moment_ns: int, last_pid: int) -> bool:
        """Start times are coarse, so within one tick a pid above `last_pid` counts as later."""
        return (_stat(pid)[1], pid) > (moment_ns // _TICK_NS, last_pid)

    def _birth_ns(pid: int) -> int:
        return _stat(pid)[1] * _TICK_NS

else:

    def command_of(pid: int) -> str:
        from .libproc import arguments

        return " ".join(os.fsdecode(b" ".join(arguments(pid))).split())

    def _session(pid: int) -> int | None:
        try:
            return os.getsid(pid)
        except OSError:
            return None

    def _child_finder() -> Callable[[int], list[int]]:
        """There is no subreaper, so an orphan counts as the child of its session's leader."""
        from .libproc import all_pids, parent_and_birth

        parents = {pid: parent for pid in all_pids() if (parent := parent_and_birth(pid)[0])}
        sessions = {pid: session for pid in parents if (session := _session(pid))}
        for pid, session in sessions.items():
            if pid != session and sessions.get(parents[pid]) != session:
                parents[pid] = session
        return _index(parents)

    def _birth_ns(pid: int) -> int:
        from .libproc import parent_and_birth

        return parent_and_birth(pid)[1]

    def born_after(pid: int, moment_ns: int, last_pid: int) -> bool:
        return _birth_ns(pid) > moment_ns


def born_after_process(other: int) -> Callable[[int], bool]:
    """A test for the processes that are younger than `other`. All are, if that is gone."""
    moment_ns = _birth_ns(other)
    return lambda pid: born_after(pid, moment_ns, other)


def _index(parents: dict[int, int]) -> Callable[[int], list[int]]:
    children: dict[int, list[int]] = {}
    for pid, parent in parents.items():
        children.setdefault(parent, []).append(pid)
    return lambda pid: children.get(pid, [])


def children(pid: int) -> list[int]:
    return _child_finder()(pid)


def descendants(root: int, include: Callable[[int], bool] = lambda pid: True) -> list[int]:
    """Every process below `root`. One that `include` rejects is left out along with its own descendants."""
    children_of = _child_finder()
    found = [root]
    for pid in found:
        found += filter(include, children_of(pid))
    return found[1:]


def kill_descendants(reap: Callable[[], bool], include: Callable[[int], bool] = lambda pid: True) -> bool:
    """Returns whether all that `include` accepts were gone in time.

    `reap` must reap our children, and return whether any is left.
    """
    deadline = monotonic() + _KILL_TIMEOUT_SECONDS
    # A listing can miss a process that is just being handed to us, so only the second empty one in a row counts.
    empty_listings = 0
    # On Linux we adopt orphans, so having no child means having no descendant. Elsewhere it does not.
    while empty_listings < 2 and (reap() or sys.platform != "linux"):
        found = descendants(os.getpid(), include)
        empty_listings = 0 if found else empty_listings + 1
        if found and monotonic() > deadline:
            return False
        for pid in found:
            send_signal(pid, signals.KILL)
        sleep(0.0005 if found else 0)
    return True
