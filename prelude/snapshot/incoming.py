"""Receives the blobs of a unit, and holds no more of them than it must while they are loaded."""

import io
from typing import TYPE_CHECKING, Any

from ..sys import memory
from ..wire import settings

if TYPE_CHECKING:
    from ..wire import Channel

_STEP_BYTES = 4 << 20


def check_memory() -> None:
    """Raises before the supervisor would kill the kernel for passing its limit."""
    if "memoryBytes" in settings:
        from ..core import memory_limit

        if not memory_limit.fits():
            raise MemoryError("it does not fit within the memory limit")


def receive(control: Channel, sizes: list[int]) -> list[Any] | None:
    """Reads the blobs that follow a request. None if the host stopped sending because the store is damaged."""
    blobs, left, checked = [], sum(sizes), sum(sizes)
    try:
        for size in sizes:
            blobs.append(memory.allocate(size))
            view = memoryview(blobs[-1])
            while view.nbytes:
                if not (count := control.receive_into(view)):
                    return None
                view, left = view[count:], left - count
                if checked - left >= _STEP_BYTES:
                    checked = left
                    check_memory()
    except MemoryError:
        blobs, view = [], memoryview(b"")
        while left and (count := control.skip_frame()):
            left -= count
        raise
    return blobs


class Consumed(io.RawIOBase):
    """Reads a large pickle once, and gives back the memory of each part that has been read."""

    def __init__(self, blob: Any) -> None:
        self._blob, self._view, self._position, self._released = blob, memoryview(blob), 0, 0

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        part = self._view[self._position : self._position + min(len(target), _STEP_BYTES)]
        target[: len(part)] = part
        self._position += len(part)
        if self._position - self._released >= _STEP_BYTES:
            memory.discard(self._blob, self._released, _STEP_BYTES)
            self._released += _STEP_BYTES
            check_memory()
        return len(part)


def open_pickle(blob: Any) -> io.BufferedIOBase:
    return io.BytesIO(blob) if len(blob) < _STEP_BYTES else io.BufferedReader(Consumed(blob))
