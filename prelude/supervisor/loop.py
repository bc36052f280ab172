"""The supervisor interrupts the kernel, reports its exit, and kills what it leaves behind.

It runs no user code, so it can always answer the host.

Invariant: when the host closes the supervisor's channel, for whatever reason, every descendant dies. The supervisor is
their subreaper, so none can leave its tree. What can still fail: a process that runs as another user cannot be
signalled, and if host and supervisor are killed together, only the kernel itself is sure to follow.
"""

import os
from time import monotonic, sleep

from ..sys import descriptors, processes, signals
from ..wire import frame, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ..sys import shared_status
    from ..wire import Channel, Header

_EXIT_GRACE_SECONDS = 0.25
_WAKE_UP_SECONDS, _MAX_WAKE_UPS = 0.01, 100
_SIGNAL_FOR = {
    "save": signals.SAVE,
    "stop": signals.STOP_SAVING,
    "interrupt": signals.INTERRUPT,
    "discard": signals.KILL,
}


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
        monitor = None
        if "memoryBytes" in settings:
            from .memory import MemoryMonitor

            monitor = MemoryMonitor(settings["memoryBytes"], self._status, self._report)
        while True:
            waits = self._wake_kernel(), monitor.check(self._kernel) if monitor and self._kernel else None
            for fd, _ in poller.wait(min((wait for wait in waits if wait is not None), default=None)):
                if fd == received_signals:
                    if set(os.read(fd, 256)) - {signals.CHILD_ENDED}:
                        return
                    self._reap()
                elif fd == self._snapshots.fd:
                    if not self._forward_snapshot_orders():
                        poller.unwatch(fd)
                elif not self._obey_host():
                    return

    def _obey_host(self) -> bool:
        """Returns False if the host says to end."""
        self._host.fill()
        while taken := self._host.take():
            order = taken[0]
            if order["type"] == "end":
                return False
            self._interrupt(order["request"])
        return True

    def _forward_snapshot_orders(self) -> bool:
        """Passes the host's orders on to frozen copies, as signals. Returns whether the channel is still open."""
        try:
            self._snapshots.fill()
        except EOFError:
            return False
        while taken := self._snapshots.take():
            action, pid = taken[0]["action"], taken[0]["pid"]
            if action == "save":
                self._status.write_save_order(taken[1])
            if self._is_live_child(pid):
                processes.send_signal(pid, _SIGNAL_FOR[action])
                if action == "discard":
                    processes.send_signal(pid, signals.KILL, to_group=True)
            elif action == "save":
                self._snapshots.send(frame({"type": "gone"}))
        return True

    def _is_live_child(self, pid: int) -> bool:
        """Only our own unreaped child is safe to signal: any other pid may have been reused, or made up by a cell."""
        return pid == self._kernel or processes.is_running_child(pid)

    def _interrupt(self, request: int) -> None:
        """Interrupts the kernel, and the processes that `request` started."""
        if kernel := self._kernel:
            self._status.ask_to_stop(request)
            begun, moment, last_pid = self._status.begun()
            # An earlier cell may have started `multiprocessing`'s fork server, whose children can be this cell's.
            forkserver = self._status.forkserver()

            def is_of_request(pid: int) -> bool:
                return pid in (kernel, forkserver) or processes.born_after(pid, moment, last_pid)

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
        return processes.kill_descendants(self._reap)
