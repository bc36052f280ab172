"""The warden runs no user code, so it can always answer: it interrupts, reports the kernel's exit, and sweeps up.

Invariant: when the host's end of the lifeline closes, for whatever reason, every descendant dies. The warden is their
subreaper, so none can leave its tree. What can still fail: a process that runs as another user cannot be signalled, and
if host and warden are killed together, only the kernel itself is sure to follow.
"""

import os
from _signal import SIG_IGN, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGTERM, pthread_sigmask, set_wakeup_fd, signal
from _signal import SIG_SETMASK as SET_MASK
from select import POLLIN, poll
from time import monotonic, sleep

from ..sys.processes import born_after, descendants, send_signal
from ..wire import frame, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ..sys.slate import Slate
    from ..wire import Channel, Header

_EXIT_GRACE_SECONDS = 0.25
_SWEEP_SECONDS = 2.0


class Warden:
    def __init__(self, lifeline: Channel, slate: Slate, kernel_pid: int, is_subreaper: bool) -> None:
        self._is_subreaper = is_subreaper
        self._lifeline = lifeline
        self._slate = slate
        self._kernel: int | None = kernel_pid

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
        pthread_sigmask(SET_MASK, ())
        sources = poll()
        sources.register(signals, POLLIN)
        sources.register(self._lifeline.fd, POLLIN)
        self._reap()
        while True:
            for fd, _ in sources.poll():
                if fd == signals:
                    if set(os.read(signals, 256)) - {SIGCHLD}:
                        return
                    self._reap()
                    continue
                self._lifeline.fill()
                while taken := self._lifeline.take():
                    if taken[0]["type"] == "end":
                        return
                    self._interrupt(taken[0]["request"])

    def _interrupt(self, request: int) -> None:
        if kernel := self._kernel:
            self._slate.ask_to_stop(request)
            begun, moment, last_pid = self._slate.begun()
            # Listed first, so that what the cell starts while it cleans up is spared.
            started = (
                descendants(os.getpid(), lambda pid: pid == kernel or born_after(pid, moment, last_pid))
                if begun == request
                else []
            )
            for pid in dict.fromkeys([kernel, *started]):
                send_signal(pid, SIGINT)
            send_signal(kernel, SIGCONT)
        self._report({"type": "interrupted"})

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

    def _sweep(self) -> bool:
        """Kills every descendant, and says whether all are gone."""
        deadline = monotonic() + _SWEEP_SECONDS
        if self._kernel:
            # One call takes the whole group, however fast it forks.
            send_signal(self._kernel, SIGKILL, to_group=True)
        while self._reap() and monotonic() < deadline:
            for pid in descendants(os.getpid()):
                send_signal(pid, SIGKILL)
            sleep(0.0005)
        return not self._reap()
