"""Our ends of the channels to the host, which are overlapped pipes. One thread can write while another reads."""

from _winapi import (
    ERROR_IO_PENDING,
    INFINITE,
    WAIT_TIMEOUT,
    CloseHandle,
    ReadFile,
    WaitForMultipleObjects,
    WriteFile,
)

from . import inherited

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _winapi import Overlapped

_BY_DESCRIPTOR = {3: inherited.CONTROL, 5: inherited.REPLIES, 6: inherited.SNAPSHOTS}
_MAX_READ_BYTES = 1 << 20


def inherit(descriptor: int) -> int:
    """The channel that has this number on other systems. It is 0 for the supervisor's, which we are not given."""
    return _BY_DESCRIPTOR.get(descriptor, 0)


def close(channel: int) -> None:
    if channel:
        CloseHandle(channel)


def write(channel: int, data: bytes | memoryview) -> int:
    return WriteFile(channel, data, overlapped=True)[0].GetOverlappedResult(True)[0]


def read(channel: int, most: int) -> bytes:
    """Blocks, and gives no bytes at the end of the stream."""
    try:
        reading, _ = ReadFile(channel, most, overlapped=True)
        reading.GetOverlappedResult(True)
    except BrokenPipeError:
        return b""
    return reading.getbuffer() or b""


def read_into(channel: int, target: memoryview) -> int:
    """Returns the number of bytes read, which is 0 at the end of the stream."""
    data = read(channel, min(len(target), _MAX_READ_BYTES))
    target[: len(data)] = data
    return len(data)


class Readiness:
    """A read of no bytes, which ends when the pipe has some or is closed. It can be given up without losing any."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe

    def __enter__(self) -> int | None:
        """The event that is then set, or None if there is no need to wait."""
        self._reading: Overlapped | None = None
        try:
            reading, state = ReadFile(self._pipe, 0, overlapped=True)
        except BrokenPipeError:
            return None
        self._reading = reading
        return reading.event if state == ERROR_IO_PENDING else None

    def __exit__(self, *failure: object) -> None:
        if self._reading:
            self._reading.cancel()
            try:
                self._reading.GetOverlappedResult(True)
            except BrokenPipeError:
                return  # The next read finds that too.


def wait_for_any(handles: list[int], timeout_ms: float | None = None) -> int | None:
    """The first that is signalled, or None after a timeout. On the main thread, signal handlers run meanwhile."""
    while True:
        try:
            index = WaitForMultipleObjects(handles, False, INFINITE if timeout_ms is None else int(timeout_ms))
        except InterruptedError:
            continue  # A handler has run, and has not raised.
        return None if index == WAIT_TIMEOUT else handles[index]


class Waiter:
    """Waits until a channel can be read."""

    def __init__(self, channel: int) -> None:
        self._channel = channel

    def wait(self, timeout_ms: float | None = None) -> bool:
        with Readiness(self._channel) as event:
            return event is None or wait_for_any([event], timeout_ms) is not None
