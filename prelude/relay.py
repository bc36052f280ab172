"""The process that a launcher starts. It starts the supervisor, and multiplexes its descriptors over stdin and stdout.

`src/launcher/relay.rs` is the other end, and explains how order is kept. When the connection ends, the relay kills
all its descendants. Silence does not count as an end, since the host may only be paused. The relay sends a heartbeat
instead, so that a launcher whose connection is dead finds that out, and closes our stdin.
"""

import os
from time import monotonic, sleep

from . import bundled, given
from .sys import descriptors, lifetime, processes, signals, spawn
from .wire import from_json, raw_frame, split_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_OUTPUTS, _SOCKETS = (1, 2), (3, 4, 5, 6)
_CONTROL, _SUPERVISOR = 3, 4
_RECEIPT = 0x80
"""In a frame's one-byte header, beside a descriptor's number: the body is a count of bytes consumed."""
_HEARTBEAT = raw_frame(b"\0", b"")
_WINDOW_BYTES = 1 << 20
_READ_BYTES = 64 << 10
_PROBE_AFTER_MS = 60_000
_SILENCE_SECONDS = 24 * 3600
"""How long the host may be silent, in case a launcher never notices that its connection is dead."""
_EXIT_GRACE_SECONDS = 0.5
_FORCE_COLOUR = (b"FORCE_COLOR", b"CLICOLOR_FORCE", b"PYTHON_COLORS")


class _End:
    """Our end of one of the supervisor's descriptors.

    `lane` is the flow-control window that it uses: stdout and stderr share the control channel's. `passed_on` counts
    the host's bytes that have been written to it since the last receipt.
    """

    def __init__(self, number: int, fd: int) -> None:
        descriptors.set_blocking(fd, False)
        self.number, self.fd = number, fd
        self.lane = max(number, _CONTROL)
        self.unwritten = bytearray()
        self.passed_on = 0


def _start_supervisor() -> tuple[int, dict[int, _End]]:
    order = from_json(given.pop(b"relay"))
    head = b"\0".join(part for entry in given.items() for part in entry)
    bundle = head + b"".join(b"%b\0%b\0" % (path.encode(), bytes(source)) for path, source in bundled.items())
    pairs = {number: os.pipe() for number in _OUTPUTS}
    pairs |= {number: spawn.connected_sockets() for number in _SOCKETS}
    # As bytes, since this machine's locale may not be UTF-8.
    inherited = spawn.environment() if order["keepsVariables"] else {}
    variables = {name: value for name, value in inherited.items() if name not in _FORCE_COLOUR}
    variables |= {name.encode(): value.encode() for name, value in order["variables"].items()}
    theirs = {number: pair[1] for number, pair in pairs.items()}
    loader = order["loader"].replace("BYTES", str(len(head)))
    pid = spawn.interpreter(loader, order["cwd"].encode(), variables, theirs)
    for fd in theirs.values():
        os.close(fd)
    ends = {number: _End(number, pair[0]) for number, pair in pairs.items()}
    ends[_CONTROL].unwritten += bundle
    # We supply the bundle ourselves, so it must not count toward a receipt to the host.
    ends[_CONTROL].passed_on = -len(bundle)
    return pid, ends


class _Relay:
    def __init__(self, supervisor_pid: int, ends: dict[int, _End]) -> None:
        self._supervisor_pid = supervisor_pid
        self._ends = ends
        self._by_fd = {end.fd: end for end in ends.values()}
        self._credit = dict.fromkeys(_SOCKETS, _WINDOW_BYTES)
        self._received = bytearray()
        self._unsent = [_HEARTBEAT]
        self._poller = descriptors.SpinningPoller(0)
        self._watched: dict[int, int] = {}

    def run(self) -> None:
        """Returns when the supervisor is gone, and raises `EOFError` when the host is."""
        self._watch_all()
        while _SUPERVISOR in self._ends:
            self._flush()
            if not (ready := self._poller.wait(_PROBE_AFTER_MS)):
                self._unsent.append(_HEARTBEAT)
            for fd, events in ready:
                if fd == 0:
                    self._read_from_host()
                elif end := self._by_fd.get(fd):
                    if end.unwritten:
                        self._write(end)
                    if events != descriptors.WRITABLE:
                        self._forward(end)
        for number in _SOCKETS:
            while number in self._ends and self._forward(self._ends[number]):
                pass
        self._flush()

    def _flush(self) -> None:
        unsent = memoryview(b"".join(self._unsent))
        self._unsent.clear()
        while unsent:
            unsent = unsent[os.write(1, unsent) :]

    def _watch_all(self) -> None:
        for end in self._ends.values():
            self._watch(end)

    def _watch(self, end: _End) -> None:
        events = (descriptors.READABLE if self._credit[end.lane] > 0 else 0) | (
            descriptors.WRITABLE if end.unwritten else 0
        )
        if events != self._watched.get(end.fd, 0):
            self._watched[end.fd] = events
            if events:
                self._poller.watch(end.fd, events)
            else:
                self._poller.unwatch(end.fd)

    def _close(self, end: _End) -> None:
        if self._watched.pop(end.fd, 0):
            self._poller.unwatch(end.fd)
        del self._ends[end.number], self._by_fd[end.fd]
        os.close(end.fd)

    def _send(self, end: _End, data: bytes) -> None:
        self._unsent.append(raw_frame(bytes((end.number,)), data))
        self._credit[end.lane] -= len(data)
        if not data:
            self._close(end)
        elif self._credit[end.lane] <= 0:
            self._watch_all()

    def _forward(self, end: _End) -> bool:
        """Returns whether there was anything to read."""
        try:
            data = os.read(end.fd, _READ_BYTES)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        # Output that was written before this frame, or before the exit, must reach the host first.
        if end.number == _CONTROL or (end.number == _SUPERVISOR and not data):
            for output in filter(None, map(self._ends.get, _OUTPUTS)):
                if waiting := descriptors.bytes_waiting(output.fd):
                    self._send(output, os.read(output.fd, waiting))
        self._send(end, data)
        return True

    def _write(self, end: _End) -> None:
        try:
            count = os.write(end.fd, end.unwritten)
        except BlockingIOError:
            count = 0
        except ConnectionError:
            count = len(end.unwritten)  # The reader is gone. The next read tells the host.
        del end.unwritten[:count]
        end.passed_on += count
        if end.passed_on > _WINDOW_BYTES // 4:
            self._unsent.append(raw_frame(bytes((end.number | _RECEIPT,)), end.passed_on.to_bytes(4, "little")))
            end.passed_on = 0
        self._watch(end)

    def _read_from_host(self) -> None:
        if not (data := os.read(0, 4 * _READ_BYTES)):
            raise EOFError
        signals.terminate_after(_SILENCE_SECONDS)
        self._received += data
        while taken := split_frame(self._received):
            (mark,), body = taken
            if not mark:
                self._unsent.append(_HEARTBEAT)
            elif mark & _RECEIPT:
                lane = mark ^ _RECEIPT
                self._credit[lane] = min(self._credit[lane] + int.from_bytes(body, "little"), _WINDOW_BYTES)
                self._watch_all()
            elif not (end := self._ends.get(mark)):
                continue
            elif body:
                if mark == _SUPERVISOR:
                    # The supervisor may have been stopped. We have not reaped it, so its pid cannot have been reused.
                    processes.send_signal(self._supervisor_pid, signals.RESUME)
                end.unwritten += body
                self._write(end)
            else:
                self._close(end)


_exit_codes: dict[int, int] = {}


def _has_children() -> bool:
    return processes.reap_children(_exit_codes.__setitem__)


def _give_up(number: int, frame: object) -> None:
    signals.on_termination(signals.do_nothing)
    raise EOFError


def relay() -> NoReturn:
    """Relays until either side is gone, kills whatever is left, and exits."""
    lifetime.adopt_orphans()
    signals.block_only(())
    supervisor_pid, ends = _start_supervisor()
    try:
        signals.on_termination(_give_up)
        signals.terminate_after(_SILENCE_SECONDS)
        descriptors.set_blocking(1, True)
        _Relay(supervisor_pid, ends).run()
        signals.on_termination(signals.do_nothing)
    except (EOFError, OSError):
        signals.on_termination(signals.do_nothing)
        for end in ends.values():
            os.close(end.fd)
        # The supervisor sees the same end as if its host had died, and lets an idle kernel flush its files.
        deadline = monotonic() + _EXIT_GRACE_SECONDS
        while _has_children() and monotonic() < deadline:
            sleep(0.001)
    finally:
        processes.kill_descendants(_has_children)
        # Pass on the supervisor's exit code, which tells the host why an interpreter failed to start.
        os._exit(max(_exit_codes.get(supervisor_pid, 0), 0))
