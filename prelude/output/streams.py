"""The standard streams: unbuffered, so that Python, C and child processes stay in order and a crash loses nothing."""

import sys
from _io import FileIO, TextIOWrapper
from os import dup2, set_blocking, write

from ..kernel import control
from ..kernel.interrupts import call_user
from ..sys.descriptors import tuck_away
from ..wire import frame
from . import ownership
from .ownership import owner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BACKGROUND_CHUNK_BYTES = 1 << 20
_write = FileIO.write
_sys = vars(sys)


class _Output(FileIO):
    def write(self, data: Any, /) -> int:
        cell = owner.get(0) or ownership.current()
        if cell != ownership.running and cell and not ownership.forked:
            return _write_background(memoryview(data).cast("B"))
        written = _write(self, data)
        if type(data) is bytes and written == len(data):
            return written
        # A signal cut the write short, or a child made the shared pipe non-blocking.
        view = memoryview(data).cast("B")
        set_blocking(self.fileno(), True)
        written = written or 0
        while written < len(view):
            written += write(self.fileno(), view[written:])
        return written

    def close(self) -> None:
        """Stays open: log handlers hold on to it, and a dropped `TextIOWrapper` around it would close it."""


def _write_background(data: memoryview) -> int:
    for start in range(0, len(data), _BACKGROUND_CHUNK_BYTES):
        control.send(frame({"type": "background"}, bytes(data[start : start + _BACKGROUND_CHUNK_BYTES])))
    return len(data)


class _Stream:
    def __init__(self, fd: int, name: str) -> None:
        self.fd, self.name, self.original_name = fd, name, f"__{name}__"
        self.spare = tuck_away(fd)
        self.text = self.open()
        self.may_stay: object = None

    def open(self) -> TextIOWrapper:
        if self.fd == 0:
            return open(0, encoding="utf-8", closefd=False)
        raw = _Output(self.fd, "w", closefd=False)
        raw.name = f"<{self.name}>"
        text = TextIOWrapper(raw, "utf-8", "backslashreplace", "\n", write_through=True)
        vars(text)["mode"] = "w"
        return text

    def is_intact(self) -> bool:
        text = self.text
        try:
            unchanged = text.write_through and text.encoding == "utf-8" and "write" not in vars(text)
            return not text.closed and (self.fd == 0 or unchanged)
        except ValueError:  # Detached.
            return False

    def flush(self) -> None:
        """Flushes whatever the cell made buffered, and notes whether its own stream may stay."""
        bound: Any = _sys.get(self.name)
        self.may_stay = None
        try:
            if bound is not self.text or (self.fd and not bound.write_through):
                call_user(bound.flush)
                self.may_stay = bound if bound is not self.text and call_user(bound.fileno) == self.fd else None
        except BaseException:
            return

    def repair(self) -> None:
        dup2(self.spare, self.fd)
        set_blocking(self.fd, True)
        if not self.is_intact():
            self.text = self.open()
        _sys[self.original_name] = self.text
        _sys[self.name] = self.text if self.may_stay is None else self.may_stay


_streams = [_Stream(fd, name) for fd, name in enumerate(("stdin", "stdout", "stderr"))]


def install() -> None:
    for stream in _streams:
        _sys[stream.name] = _sys[stream.original_name] = stream.text


def flush() -> None:
    for stream in _streams:
        stream.flush()


def repair() -> None:
    """Undoes whatever a cell did to the streams that would hide the next cell's output."""
    for stream in _streams:
        stream.repair()


def write_stderr(text: str) -> None:
    try:
        _streams[2].text.write(text)
    except (OSError, ValueError):
        return  # The cell has closed it.
