"""Carries out the host's orders for frozen copies, and watches the processes that those clone.

An order becomes a signal to the copy, with its details in the shared status. The copy clones a process, which is our
child, and leaves its pid in the shared status. While we wait for either of them, we poll that.
"""

import os
from _thread import start_new_thread
from time import monotonic, sleep

from ..sys import processes, signals
from ..wire import frame, from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..sys import shared_status
    from ..wire import Channel, Header

_POLL_MS = 1.0
_WORKER_POLL_MS = 10.0
_REVIVAL_SECONDS = 20.0
_CANNOT_CLONE = "the system is out of processes, memory or file space"


class Copies:
    """`channel` is the one for snapshots. `report` sends the host a frame on the supervisor's own."""

    def __init__(self, channel: Channel, status: shared_status.SharedStatus, report: Callable[[Header], None]) -> None:
        self._channel, self._status, self._report = channel, status, report
        self._saving: int | None = None
        """The copy that has been told to start a worker, until it has."""
        self._worker: int | None = None
        self._lacks_threads = False
        """Whether the worker may wait for a thread that its copy does not have."""
        self._switches: list[bytes] | None = None
        self._is_deadlocked = False
        self._stop_marker: bytes | None = None
        """What to send once the worker is gone, so that the host knows where its pickles end."""
        self._was_waiting: bool | None = None
        """Whether the worker that is being stopped was blocked, rather than computing."""
        self._reviving: tuple[int, int, float] | None = None
        """The copy, the signal that it was sent, and the deadline."""
        self._is_measuring = False
        self.replacement: int | None = None
        """A revived kernel that waits to take the present one's place."""
        self.forks: set[int] = set()
        """The supervisors of forks. They are our children only by birth, and must outlive us."""

    def obey(self, action: str, pid: int, body: bytes) -> None:
        if action == "save":
            self._saving, self._lacks_threads = pid, from_json(body)["isTied"]
            self._switches, self._is_deadlocked = None, False
            self._order(pid, signals.SAVE, self._status.SAVE_ORDER, body)
        elif action == "stop":
            self._stop_marker, self._was_waiting = body, None
        elif action in ("replace", "fork"):
            self.cancel_revival()
            signal = signals.FORK if action == "fork" else signals.REPLACE
            self._reviving = pid, signal, monotonic() + _REVIVAL_SECONDS
            self._status.report_revival(is_ready=None)
            self._order(pid, signal, self._status.REVIVAL, body)
        elif action == "discard":
            _signal_child(pid, signals.KILL)

    def _order(self, copy: int, signal: int, place: int, details: bytes) -> None:
        self._status.set_cloned(signal, 0)
        try:
            self._status.write_text(place, details)
        except OSError:
            return self._status.set_cloned(signal, -1)
        _signal_child(copy, signal)
        # A cell may have stopped it.
        _signal_child(copy, signals.RESUME)

    def check(self) -> float | None:
        """Returns the milliseconds until it should be called again, or None if it need not be."""
        self._check_save()
        if self._reviving:
            self._check_revival(*self._reviving)
        if self._saving or self._reviving or self._stop_marker:
            return _POLL_MS
        if self._worker and self._lacks_threads:
            self._check_for_deadlock(self._worker)
            return _WORKER_POLL_MS
        return None

    def _check_for_deadlock(self, worker: int) -> None:
        before, self._switches = self._switches, processes.switches_if_all_wait(worker)
        if before and before == self._switches:
            self._is_deadlocked = True
            _signal_child(worker, signals.KILL)

    def _check_save(self) -> None:
        if self._saving:
            is_alive = processes.is_running_child(self._saving)
            worker = self._status.cloned(signals.SAVE)
            if not worker and is_alive:
                return
            self._saving, self._worker = None, worker if worker > 0 else None
            if worker <= 0:
                self._channel.send(frame({"type": "notCloned" if worker else "gone"}))
        if self._stop_marker is None:
            return
        # One of idle priority may take long to give its memory back.
        if self._worker and not processes.is_exiting(self._worker):
            if self._was_waiting is None:
                self._was_waiting = not processes.is_computing(self._worker)
            _signal_child(self._worker, signals.KILL)
        else:
            marker, self._stop_marker, self._worker = self._stop_marker, None, None
            self._channel.send(marker + bytes((bool(self._was_waiting),)))

    def _check_revival(self, copy: int, signal: int, deadline: float) -> None:
        clone = self._status.cloned(signal)
        is_alive = processes.is_running_child(clone or copy)
        is_ready = self._status.revival()
        if is_ready:
            # Again, since all of its start may have fallen between those reads.
            clone = self._status.cloned(signal)
            if signal == signals.FORK:
                self.forks.add(clone)
            else:
                self.replacement = clone
            self._report({"type": "revived", "pid": clone})
        elif is_ready is False:
            self._report({"type": "notRevived", "tie": from_json(self._status.read_text(self._status.REVIVAL))})
        elif not is_alive or monotonic() > deadline:
            # A copy that is merely slow must not start a kernel later.
            _signal_child(clone or copy, signals.KILL)
            cause = _CANNOT_CLONE if clone < 0 else "it did not start" if clone or is_alive else "it had been killed"
            self._report({"type": "notRevived", "tie": {"kind": "failure", "name": cause}})
        else:
            return
        self._reviving = None

    def on_child_exit(self, pid: int, exit_code: int) -> None:
        self.forks.discard(pid)
        if pid == (self._status.cloned(signals.SAVE) if self._saving else self._worker):
            self._saving = self._worker = None
            if exit_code and self._stop_marker is None:
                ended = {"type": "deadlocked" if self._is_deadlocked else "workerEnded", "status": exit_code}
                self._channel.send(frame(ended))

    def cancel_revival(self) -> None:
        """Kills a replacement that the host no longer wants, once it has started."""
        while self._reviving:
            sleep(_POLL_MS / 1000)
            self._check_revival(*self._reviving)
        if self.replacement:
            _signal_child(self.replacement, signals.KILL)
            self.replacement = None

    def measure(self, kernel: int) -> None:
        """Reports the copies' memory. That takes about as long as a fork for each, so it runs on a thread."""
        if not self._is_measuring:
            self._is_measuring = True
            start_new_thread(self._measure, (kernel,))

    def _measure(self, kernel: int) -> None:
        from ..sys import usage

        try:
            used = usage.of_frozen_copies(os.getpid(), kernel)
        finally:
            self._is_measuring = False
        self._report({"type": "measured", "bytes": used})


def _signal_child(pid: int, signal: int) -> None:
    """Only our own unreaped child is safe to signal: any other pid may have been reused, or made up by a cell."""
    if processes.is_running_child(pid):
        processes.send_signal(pid, signal)
