"""The standard streams: unbuffered, so that Python, C and child processes stay in order and a crash loses nothing."""

import sys
from _thread import get_ident
from os import dup2, write
from time import sleep

from ..cpython import FileIO, TextIOWrapper, copy_context
from ..sys import descriptors
from ..wire import frame
from . import control, ownership
from .interrupts import call_user
from .ownership import owner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BACKGROUND_CHUNK_BYTES = 1 << 20
_NOBODY = -1
"""The owner of writes that are thrown away."""
_LATE_WRITE_POLLS = 200
_write = FileIO.write
_writers: set[int] = set()
_sys = vars(sys)


class _Output(FileIO):
    def write(self, data: Any, /) -> int:
        thread = get_ident()
        _writers.add(thread)
        try:
            cell = owner.get(0) or ownership.current()
            is_background = cell != ownership.running and cell and not ownership.forked
            written = None if is_background else _write(self, data)
        finally:
            _writers.discard(thread)
        if is_background:
            view = memoryview(data).cast("B")
            return len(view) if cell == _NOBODY else _write_background(view)
        if type(data) is bytes and written == len(data):
            return written
        # A signal cut the write short, or a child made the shared pipe non-blocking.
        view = memoryview(data).cast("B")
        descriptors.set_blocking(self.fileno(), True)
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


def _write_nothing(stream: Any) -> None:
    # A wrapper may add text of its own to each write, such as the time.
    owner.set(_NOBODY)
    stream.write("")


def _reset(text: TextIOWrapper) -> None:
    """In place, since log handlers hold on to the stream. Raises if it is closed or detached."""
    for layer in (text, text.buffer):
        for method in ("write", "flush"):
            vars(layer).pop(method, None)
    if not (text.write_through and text.encoding == "utf-8" and text.errors == "backslashreplace"):
        # A buffer of the cell's own is beyond `write_through`, but is flushed at the end of a line.
        by_line = not isinstance(text.buffer, FileIO)
        text.reconfigure(
            encoding="utf-8", errors="backslashreplace", newline="\n", line_buffering=by_line, write_through=True
        )


class _Stream:
    def __init__(self, fd: int, name: str) -> None:
        self.fd, self.name, self.original_name = fd, name, f"__{name}__"
        self.spare = descriptors.reserve_copy(fd)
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

    def mend(self, text: TextIOWrapper) -> bool:
        """Returns whether it can still be used."""
        try:
            if self.fd:
                _reset(text)
            return not text.closed
        except BaseException:
            return False

    def flush(self) -> None:
        """Flushes whatever the cell made buffered, and notes whether its own stream may stay."""
        bound: Any = _sys.get(self.name)
        known, self.may_stay = self.may_stay, None
        try:
            if bound is not self.text or (self.fd and not bound.write_through):
                call_user(bound.flush)
                if bound is not self.text and call_user(bound.fileno) == self.fd:
                    self.may_stay = bound if bound is known or call_user(self.is_for_text, bound) else None
        except BaseException:
            return

    def is_for_text(self, stream: Any) -> bool:
        """May also raise, as a stream of bytes does."""
        if self.fd == 0:
            return isinstance(stream.read(0), str)
        copy_context().run(_write_nothing, stream)
        return True

    def restore_descriptor(self) -> None:
        try:
            dup2(self.spare, self.fd)
            descriptors.set_blocking(self.fd, True)
        except OSError:
            return  # The cell has closed the spare as well.

    def rebind(self) -> bool:
        """Returns whether a stream of the cell's may have been dropped."""
        if not self.mend(self.text):
            try:
                self.text = self.open()
            except BaseException:
                return False  # The next repair tries again.
        if type(self.may_stay) is TextIOWrapper and not self.mend(self.may_stay):
            self.may_stay = None
        wanted = self.text if self.may_stay is None else self.may_stay
        changed = _sys.get(self.name) is not wanted or _sys.get(self.original_name) is not self.text
        _sys[self.original_name], _sys[self.name] = self.text, wanted
        return changed


_streams = [_Stream(fd, name) for fd, name in enumerate(("stdin", "stdout", "stderr"))]


def install() -> None:
    for stream in _streams:
        _sys[stream.name] = _sys[stream.original_name] = stream.text


def flush() -> None:
    for stream in _streams:
        stream.flush()


def repair() -> None:
    """Undoes whatever a cell did to the streams that would hide the next cell's output. Never raises."""
    dropped = False
    for stream in _streams:
        stream.restore_descriptor()
        dropped |= stream.rebind()
    if dropped:
        # A file such as `open(1, "wb")` closes its descriptor as it goes.
        for stream in _streams:
            stream.restore_descriptor()


def wait_for_writes() -> None:
    """A thread that was taken for the cell's a moment before the cell ended must get its text into the pipe first."""
    for _ in range(_LATE_WRITE_POLLS):
        if not _writers or _writers == {get_ident()}:
            break
        sleep(0.0001)
    # An interrupt can keep a writer from taking itself off the list.
    _writers.clear()


def write_stderr(text: str) -> None:
    try:
        _streams[2].text.write(text)
    except Exception:
        return  # The cell has closed or patched it.
