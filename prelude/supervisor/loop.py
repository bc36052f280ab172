"""The supervisor interrupts the kernel, reports its exit, and kills what it leaves behind.

It runs no user code, so it can always answer the host.

Invariant: when the host closes the supervisor's channel, for whatever reason, every descendant but a fork dies. The
supervisor is their subreaper, so none can leave its tree. What can still fail: a process that runs as another user
cannot be signalled, and if host and supervisor are killed together, only the kernel itself is sure to follow.
"""

import os
from time import monotonic, sleep

from ..sys import descriptors, lifetime, processes, signals
from ..wire import frame, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from ..sys import shared_status
    from ..wire import Channel, Header
    from .copies import Copies

_EXIT_GRACE_SECONDS = 0.25
_WAKE_UP_SECONDS, _MAX_WAKE_UPS = 0.01, 100


class Supervisor:
    """`host` carries the host's orders and our reports. `snapshots` carries its orders for frozen copies."""

    def __init__(
        self, host: Channel, snapshots: Channel, status: shared_status.SharedStatus, kernel_pid: int, is_subreaper: bool
    ) -> None:
        self._is_subreaper = is_subreaper
        self._host = host
        self._snapshots = snapshots
        self._status = status
        self._kernel: int | None = kernel_pid
        """None once it has exited."""
        self._wake_ups_left, self._wake_up_due = 0, 0.0
        self._copies: Copies | None = None
        """Loaded with the first order about one."""

    def run(self) -> NoReturn:
        try:
            self._serve()
        except (EOFError, ConnectionError):
            self._clean_up_after_host()
        finally:
            # Only a subreaper can be sure that nothing is left. Without this report, the host looks for orphans.
            if self._kill_all() and self._is_subreaper:
                self._report({"type": "swept"})
            os._exit(0)

    def _serve(self) -> None:
        """Returns when the host, or a signal, says to end."""
        received_signals = signals.open_pipe()
        poller = descriptors.Poller(received_signals, self._host.fd, self._snapshots.fd)
        self._reap()
        monitors = self._monitors()
        while True:
            waits = (
                self._wake_kernel(),
                *(check(self._kernel) for check in monitors if self._kernel),
                self._copies.check() if self._copies else None,
            )
            for fd, _ in poller.wait(min((wait for wait in waits if wait is not None), default=None)):
                if fd == received_signals:
                    if set(os.read(fd, 256)) - {signals.CHILD_ENDED}:
                        return
                    self._reap()
                elif fd == self._snapshots.fd:
                    if not self._obey_snapshot_orders():
                        poller.unwatch(fd)
                elif not self._obey_host():
                    return

    def _monitors(self) -> list[Callable[[int], float]]:
        """One for each limit. It takes the kernel's pid, and returns the milliseconds until its next turn."""
        monitors: list[Callable[[int], float]] = []
        if "memoryBytes" in settings:
            from .memory import MemoryMonitor

            monitors.append(MemoryMonitor(settings["memoryBytes"], self._status, self._report).check)
        if "processes" in settings:
            from .process_count import ProcessMonitor

            monitors.append(ProcessMonitor(settings["processes"], self._status, self._report).check)
        return monitors

    def _obey_host(self) -> bool:
        """Returns False if the host says to end."""
        self._host.fill()
        while taken := self._host.take():
            order = taken[0]
            if order["type"] == "end":
                return False
            if order["type"] == "interrupt":
                self._interrupt(order["request"])
            else:
                self._retire_kernel(order["since"], order["replace"], order["mayBeTied"])
        return True

    def _obey_snapshot_orders(self) -> bool:
        """Returns whether the channel is still open."""
        try:
            self._snapshots.fill()
        except EOFError:
            return False
        while taken := self._snapshots.take():
            order, body = taken
            if order["action"] == "interrupt" and self._kernel:
                processes.send_signal(self._kernel, signals.INTERRUPT)
            elif order["action"] == "measure":
                self._open_copies().measure(self._kernel or 0)
            else:
                self._open_copies().obey(order["action"], order["pid"], body)
        return True

    def _open_copies(self) -> Copies:
        if not self._copies:
            from .copies import Copies

            self._copies = Copies(self._snapshots, self._status, self._report)
        return self._copies

    def _retire_kernel(self, since: int | None, replace: bool, may_be_tied: bool) -> None:
        """Kills the kernel and what it has started, but not its frozen copies. A revived kernel may then `replace` it.

        Orphans that are older than the copy `since` are spared: the cells that started them have not been undone.
        """
        copies = self._open_copies()
        if not replace:
            copies.cancel_revival()
        is_recent = processes.born_after_process(since) if since else lambda pid: True

        def should_end(pid: int) -> bool:
            if pid == self._kernel:
                # Only a tied kernel can hold a port or a lock that the next one would find taken.
                return may_be_tied or not processes.is_exiting(pid)
            return not self._is_fork(pid) and not lifetime.is_frozen(pid) and is_recent(pid)

        is_done = processes.kill_descendants(self._reap, should_end)
        self._status.reset()
        self._kernel, copies.replacement = copies.replacement, None
        self._report({"type": "retired", "isDone": is_done})

    def _interrupt(self, request: int) -> None:
        """Interrupts the kernel, and the processes that `request` started."""
        if kernel := self._kernel:
            self._status.ask_to_stop(request)
            begun, moment, last_pid = self._status.begun()
            # An earlier cell may have started `multiprocessing`'s fork server, whose children can be this cell's.
            forkserver = self._status.forkserver()

            def is_of_request(pid: int) -> bool:
                is_new = processes.born_after(pid, moment, last_pid) and not lifetime.is_frozen(pid)
                return pid in (kernel, forkserver) or (is_new and not self._is_fork(pid))

            # Listed before any signal is sent, so that what the cell starts while it cleans up is spared.
            started = processes.descendants(os.getpid(), is_of_request) if begun == request else []
            for pid in dict.fromkeys([kernel, *started]):
                if pid != forkserver:
                    processes.send_signal(pid, signals.INTERRUPT)
            processes.send_signal(kernel, signals.RESUME)
            self._wake_ups_left, self._wake_up_due = _MAX_WAKE_UPS, monotonic() + _WAKE_UP_SECONDS
        self._report({"type": "interrupted"})

    def _wake_kernel(self) -> float | None:
        """Signals the kernel until it has raised the latest interrupt, as `core/interrupts.py` explains.

        Returns the milliseconds until this should be called again, or None if it need not be.
        """
        if not (self._wake_ups_left and self._kernel and self._status.has_undelivered_interrupt()):
            return None
        if (now := monotonic()) >= self._wake_up_due:
            processes.send_signal(self._kernel, signals.WAKE_UP)
            self._wake_ups_left, self._wake_up_due = self._wake_ups_left - 1, now + _WAKE_UP_SECONDS
        return (self._wake_up_due - now) * 1000

    def _reap(self) -> bool:
        """Returns whether any child is left."""
        return processes.reap_children(self._on_child_exit)

    def _on_child_exit(self, pid: int, exit_code: int) -> None:
        if pid == self._kernel:
            self._kernel = None
            exited = {"type": "exited", "status": exit_code, "lastBegun": self._status.begun()[0]}
            self._report(exited, self._status.crash_report())
        elif self._copies:
            self._copies.on_child_exit(pid, exit_code)

    def _is_fork(self, pid: int) -> bool:
        """A fork of a fork becomes our child when the one in between ends."""
        return self._copies is not None and (pid in self._copies.forks or lifetime.is_fork(pid))

    def _report(self, header: Header, body: bytes = b"") -> None:
        try:
            self._host.send(frame(header, body))
        except ConnectionError:
            return  # The next read finds the host gone.

    def _clean_up_after_host(self) -> None:
        """The host has died, so nobody else will remove the kernel's scratch folder."""
        # An idle kernel has seen the same end of file, and needs a moment to flush the files that cells left open.
        deadline = monotonic() + _EXIT_GRACE_SECONDS
        while self._reap() and self._kernel and monotonic() < deadline:
            sleep(0.002)
        self._kill_all()
        if os.path.isdir(scratch := settings["scratch"]):
            from shutil import rmtree

            rmtree(scratch, ignore_errors=True)
            # If part of the folder could not be removed, its lock file stays, and the next host tries again.
            if not os.path.exists(scratch) and os.path.exists(lock := f"{scratch}.lock"):
                os.unlink(lock)

    def _kill_all(self) -> bool:
        """Returns whether every descendant is gone."""
        if self._kernel:
            # One call takes the whole group, however fast it forks.
            processes.send_signal(self._kernel, signals.KILL, to_group=True)
        return processes.kill_descendants(self._reap, lambda pid: not self._is_fork(pid))
