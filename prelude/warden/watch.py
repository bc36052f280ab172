"""The warden runs no user code, so it can always answer: it interrupts, reports the kernel's exit, and sweeps up.

Invariant: when the host's end of the lifeline closes, for whatever reason, every descendant dies. The warden is their
subreaper, so none can leave its tree. What can still fail: a process that runs as another user cannot be signalled, and
if host and warden are killed together, only the kernel itself is sure to follow.
"""

import os
from select import POLLIN, poll
from time import monotonic, sleep

from ..cpython import (
    SIG_IGN,
    SIG_SETMASK,
    SIGCHLD,
    SIGCONT,
    SIGHUP,
    SIGINT,
    SIGKILL,
    SIGTERM,
    SIGURG,
    SIGUSR1,
    SIGUSR2,
    pthread_sigmask,
    set_wakeup_fd,
    signal,
)
from ..sys.processes import born_after, descendants, is_running_child, kill_descendants, send_signal
from ..wire import frame, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ..sys.slate import Slate
    from ..wire import Channel, Header

_EXIT_GRACE_SECONDS = 0.25
_NUDGE_SECONDS, _NUDGES = 0.01, 100
_SIGNAL_FOR = {"save": SIGUSR1, "stop": SIGUSR2, "interrupt": SIGINT}


class Warden:
    def __init__(
        self, lifeline: Channel, snapshots: Channel, slate: Slate, kernel_pid: int, is_subreaper: bool
    ) -> None:
        self._is_subreaper = is_subreaper
        self._lifeline = lifeline
        self._snapshots = snapshots
        self._slate = slate
        self._kernel: int | None = kernel_pid
        self._nudges_left, self._nudge_due = 0, 0.0

    def watch(self) -> NoReturn:
        try:
            self._serve()
        except (EOFError, ConnectionError):
            self._outlive_host()
        finally:
            if self._sweep() and self._is_subreaper:
                self._report({"type": "swept"})
            os._exit(0)

    def _serve(self) -> None:
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal(SIGINT, SIG_IGN)
        for number in (SIGCHLD, SIGTERM, SIGHUP):
            signal(number, lambda number, frame: None)
        pthread_sigmask(SIG_SETMASK, ())
        poller = poll()
        poller.register(signals, POLLIN)
        poller.register(self._lifeline.fd, POLLIN)
        poller.register(self._snapshots.fd, POLLIN)
        self._reap()
        meter = None
        if "memoryBytes" in settings:
            from ..confinement.meter import Meter

            meter = Meter(settings["memoryBytes"], self._slate, self._report)
        while True:
            waits = self._nudge(), meter.check(self._kernel) if meter and self._kernel else None
            for fd, _ in poller.poll(min((wait for wait in waits if wait is not None), default=None)):
                if fd == signals:
                    if set(os.read(signals, 256)) - {SIGCHLD}:
                        return
                    self._reap()
                    continue
                if fd == self._snapshots.fd:
                    if not self._serve_saver():
                        poller.unregister(fd)
                    continue
                self._lifeline.fill()
                while taken := self._lifeline.take():
                    if taken[0]["type"] == "end":
                        return
                    if taken[0]["type"] == "interrupt":
                        self._interrupt(taken[0]["request"])
                    elif self._is_live_child(taken[0]["pid"]):
                        send_signal(taken[0]["pid"], SIGKILL)
                        send_signal(taken[0]["pid"], SIGKILL, to_group=True)

    def _serve_saver(self) -> bool:
        """Passes the host's orders on to copies, as signals. Says whether the channel is still open."""
        try:
            self._snapshots.fill()
        except EOFError:
            return False
        while taken := self._snapshots.take():
            action, pid = taken[0]["action"], taken[0]["pid"]
            if action == "save":
                self._slate.leave_order(taken[1])
            if self._is_live_child(pid):
                send_signal(pid, _SIGNAL_FOR[action])
            elif action == "save":
                self._snapshots.send(frame({"type": "gone"}))
        return True

    def _is_live_child(self, pid: int) -> bool:
        """A pid that the kernel named is signalled only if it is ours, and so cannot have been given to a stranger."""
        return pid == self._kernel or is_running_child(pid)

    def _interrupt(self, request: int) -> None:
        if kernel := self._kernel:
            self._slate.ask_to_stop(request)
            begun, moment, last_pid = self._slate.begun()
            # The fork server may be an earlier cell's, and its children this one's.
            through = (kernel, self._slate.forkserver())
            # Listed first, so that what the cell starts while it cleans up is spared.
            started = (
                descendants(os.getpid(), lambda pid: pid in through or born_after(pid, moment, last_pid))
                if begun == request
                else []
            )
            for pid in dict.fromkeys([kernel, *started]):
                if pid != through[1]:
                    send_signal(pid, SIGINT)
            send_signal(kernel, SIGCONT)
            self._nudges_left, self._nudge_due = _NUDGES, monotonic() + _NUDGE_SECONDS
        self._report({"type": "interrupted"})

    def _nudge(self) -> float | None:
        """See `kernel/interrupts.py`. Gives the milliseconds until it should be called again."""
        if not (self._nudges_left and self._kernel and self._slate.is_unheeded()):
            return None
        if (now := monotonic()) >= self._nudge_due:
            # Not SIGINT again, which many libraries take for an order to quit. Programs must bear a stray SIGURG.
            send_signal(self._kernel, SIGURG)
            self._nudges_left, self._nudge_due = self._nudges_left - 1, now + _NUDGE_SECONDS
        return (self._nudge_due - now) * 1000

    def _reap(self) -> bool:
        """Collects the dead, and says whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid == self._kernel:
                self._kernel = None
                exited = {"type": "exited", "status": os.waitstatus_to_exitcode(status)}
                self._report({**exited, "lastBegun": self._slate.begun()[0]}, self._slate.crash_report())

    def _report(self, header: Header, body: bytes = b"") -> None:
        try:
            self._lifeline.send(frame(header, body))
        except ConnectionError:
            return  # The next read finds the host gone.

    def _outlive_host(self) -> None:
        # An idle kernel has seen the same end of file, and is flushing the files that cells left open.
        deadline = monotonic() + _EXIT_GRACE_SECONDS
        while self._reap() and self._kernel and monotonic() < deadline:
            sleep(0.002)
        self._sweep()
        if os.path.isdir(scratch := settings["scratch"]):
            from shutil import rmtree

            rmtree(scratch, ignore_errors=True)
            # While any of the folder is left, its lock file lets the next host find it.
            if not os.path.exists(scratch) and os.path.exists(lock := f"{scratch}.lock"):
                os.unlink(lock)

    def _sweep(self) -> bool:
        if self._kernel:
            # One call takes the whole group, however fast it forks.
            send_signal(self._kernel, SIGKILL, to_group=True)
        return kill_descendants(self._reap)
