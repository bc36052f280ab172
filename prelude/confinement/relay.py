"""What a launcher starts: it starts the warden as a host would, and carries its descriptors over stdin and stdout.

`src/launcher/relay.rs` is the other end, and has the note on order. When the connection ends, so does every process
here. Silence does not end it, since the host may only be paused. We write instead, so that a launcher whose connection
is dead finds that out, and closes our stdin.
"""

import os
import sys
from fcntl import F_DUPFD_CLOEXEC, fcntl
from select import POLLIN, POLLOUT
from time import monotonic, sleep

from .. import bundled, given
from ..cpython import (
    SIG_DFL,
    SIG_SETMASK,
    SIGALRM,
    SIGCONT,
    SIGHUP,
    SIGINT,
    SIGPIPE,
    SIGTERM,
    alarm,
    pthread_sigmask,
    signal,
    socketpair,
)
from ..sys import lifetime
from ..sys.processes import bytes_waiting, kill_descendants, send_signal
from ..wire import Waiter, from_json, raw_frame, split_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ..wire import Header

_OUTPUTS, _SOCKETS = (1, 2), (3, 4, 5, 6)
_CONTROL, _WARDEN = 3, 4
_RECEIPT = 0x80
_SIGN_OF_LIFE = raw_frame(b"\0", b"")
_WINDOW_BYTES = 1 << 20
_READ_BYTES = 64 << 10
_PROBE_AFTER_MS = 60_000
_SILENCE_SECONDS = 24 * 3600
"""For a launcher that never notices."""
_EXIT_GRACE_SECONDS = 0.5
_ENDINGS = (SIGALRM, SIGHUP, SIGINT, SIGTERM)
_FORCE_COLOUR = (b"FORCE_COLOR", b"CLICOLOR_FORCE", b"PYTHON_COLORS")


class _End:
    """Our end of one of the warden's descriptors."""

    def __init__(self, number: int, fd: int) -> None:
        os.set_blocking(fd, False)
        self.number, self.fd = number, fd
        self.lane = max(number, _CONTROL)
        self.unwritten = bytearray()
        self.passed_on = 0


def _become_warden(order: Header, head_bytes: int, descriptors: dict[int, int]) -> NoReturn:
    try:
        os.setsid()
        descriptors[0] = os.open(os.devnull, os.O_RDONLY)
        # Moved above the numbers that they will take, so that none is overwritten before its turn.
        for number, fd in [(number, fcntl(fd, F_DUPFD_CLOEXEC, 16)) for number, fd in descriptors.items()]:
            os.dup2(fd, number)
        # As bytes, since this side's locale may not be UTF-8.
        if os.path.isdir(cwd := order["cwd"].encode()):
            os.chdir(cwd)
        kept = os.environb if order["keepsVariables"] else {}
        variables = {name: value for name, value in kept.items() if name not in _FORCE_COLOUR}
        variables |= {name.encode(): value.encode() for name, value in order["variables"].items()}
        for number in (SIGINT, SIGPIPE):
            signal(number, SIG_DFL)
        loader = order["loader"].replace("BYTES", str(head_bytes))
        os.execve(sys.executable, [sys.executable, "-u", "-c", loader], variables)
    except (OSError, ValueError) as error:
        os.write(2, f"{error}\n".encode())
    finally:
        os._exit(1)


def _start_warden() -> tuple[int, dict[int, _End]]:
    order = from_json(given.pop(b"relay"))
    head = b"\0".join(part for entry in given.items() for part in entry)
    bundle = head + b"".join(b"%b\0%b\0" % (path.encode(), bytes(source)) for path, source in bundled.items())
    pairs = {number: os.pipe() for number in _OUTPUTS}
    for number in _SOCKETS:
        ours, theirs = socketpair()
        pairs[number] = ours.detach(), theirs.detach()
    if not (pid := os.fork()):
        _become_warden(order, len(head), {number: pair[1] for number, pair in pairs.items()})
    for _, fd in pairs.values():
        os.close(fd)
    ends = {number: _End(number, pair[0]) for number, pair in pairs.items()}
    ends[_CONTROL].unwritten += bundle
    # The host has spent no credit on these.
    ends[_CONTROL].passed_on = -len(bundle)
    return pid, ends


class _Relay:
    def __init__(self, warden_pid: int, ends: dict[int, _End]) -> None:
        self._warden_pid = warden_pid
        self._ends = ends
        self._by_fd = {end.fd: end for end in ends.values()}
        self._credit = dict.fromkeys(_SOCKETS, _WINDOW_BYTES)
        self._received = bytearray()
        self._unsent = [_SIGN_OF_LIFE]
        self._waiter = Waiter(0)
        self._watched: dict[int, int] = {}

    def run(self) -> None:
        """Until the warden or the host is gone."""
        self._watch_all()
        while _WARDEN in self._ends:
            self._flush()
            if not (ready := self._waiter.wait(_PROBE_AFTER_MS)):
                self._unsent.append(_SIGN_OF_LIFE)
            for fd, events in ready:
                if fd == 0:
                    self._hear_host()
                elif end := self._by_fd.get(fd):
                    if end.unwritten:
                        self._write(end)
                    if events != POLLOUT:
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
        events = (POLLIN if self._credit[end.lane] > 0 else 0) | (POLLOUT if end.unwritten else 0)
        if events != self._watched.get(end.fd, 0):
            self._watched[end.fd] = events
            if events:
                self._waiter.watched.register(end.fd, events)
            else:
                self._waiter.watched.unregister(end.fd)

    def _close(self, end: _End) -> None:
        if self._watched.pop(end.fd, 0):
            self._waiter.watched.unregister(end.fd)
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
        """Says whether there was anything to read."""
        try:
            data = os.read(end.fd, _READ_BYTES)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        if end.number == _CONTROL or (end.number == _WARDEN and not data):
            for output in filter(None, map(self._ends.get, _OUTPUTS)):
                if waiting := bytes_waiting(output.fd):
                    self._send(output, os.read(output.fd, waiting))
        self._send(end, data)
        return True

    def _write(self, end: _End) -> None:
        try:
            count = os.write(end.fd, end.unwritten)
        except BlockingIOError:
            count = 0
        except ConnectionError:
            count = len(end.unwritten)
        del end.unwritten[:count]
        end.passed_on += count
        if end.passed_on > _WINDOW_BYTES // 4:
            self._unsent.append(raw_frame(bytes((end.number | _RECEIPT,)), end.passed_on.to_bytes(4, "little")))
            end.passed_on = 0
        self._watch(end)

    def _hear_host(self) -> None:
        if not (data := os.read(0, 4 * _READ_BYTES)):
            raise EOFError
        alarm(_SILENCE_SECONDS)
        self._received += data
        while taken := split_frame(self._received):
            (mark,), body = taken
            if not mark:
                self._unsent.append(_SIGN_OF_LIFE)
            elif mark & _RECEIPT:
                lane = mark ^ _RECEIPT
                self._credit[lane] = min(self._credit[lane] + int.from_bytes(body, "little"), _WINDOW_BYTES)
                self._watch_all()
            elif not (end := self._ends.get(mark)):
                continue
            elif body:
                if mark == _WARDEN:
                    # Something may have stopped it. It is unreaped, so the pid is still its own.
                    send_signal(self._warden_pid, SIGCONT)
                end.unwritten += body
                self._write(end)
            else:
                self._close(end)


_statuses: dict[int, int] = {}


def _has_children() -> bool:
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            _statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _ignore_endings() -> None:
    for number in _ENDINGS:
        signal(number, lambda number, frame: None)


def _give_up(number: int, frame: object) -> None:
    _ignore_endings()
    raise EOFError


def relay() -> NoReturn:
    """The whole life of the process that a launcher started."""
    lifetime.adopt_orphans()
    pthread_sigmask(SIG_SETMASK, ())
    warden_pid, ends = _start_warden()
    try:
        for number in _ENDINGS:
            signal(number, _give_up)
        alarm(_SILENCE_SECONDS)
        os.set_blocking(1, True)
        _Relay(warden_pid, ends).run()
        _ignore_endings()
    except (EOFError, OSError):
        _ignore_endings()
        for end in ends.values():
            os.close(end.fd)
        # The warden sees the same end as if its host had died, and lets an idle kernel flush its files.
        deadline = monotonic() + _EXIT_GRACE_SECONDS
        while _has_children() and monotonic() < deadline:
            sleep(0.001)
    finally:
        kill_descendants(_has_children)
        # It says why an interpreter ended before it was ready.
        os._exit(max(_statuses.get(warden_pid, 0), 0))
