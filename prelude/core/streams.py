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
_DISCARDED = -1
"""A cell number for writes that are to be thrown away."""
_LATE_WRITE_POLLS = 200
_write = FileIO.write
_writers: set[int] = set()
_sys = vars(sys)


class _Output(FileIO):
    """Writes the running cell's output to the pipe, and sends an earlier cell's as background frames."""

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
            return len(view) if cell == _DISCARDED else _write_background(view)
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
        """Does nothing. Log handlers keep using this file, and a cell's discarded `TextIOWrapper` would close it."""


def _write_background(data: memoryview) -> int:
    for start in range(0, len(data), _BACKGROUND_CHUNK_BYTES):
        control.send(frame({"type": "background"}, bytes(data[start : start + _BACKGROUND_CHUNK_BYTES])))
    return len(data)


def _write_nothing(stream: Any) -> None:
    # Discard the output, since a cell's wrapper may add text of its own to each write, such as the time.
    owner.set(_DISCARDED)
    stream.write("")


def _reset(text: TextIOWrapper) -> None:
    """Restores a stream's settings in place, since log handlers keep using it. Raises if it is closed or detached."""
    for layer in (text, text.buffer):
        for method in ("write", "flush"):
            vars(layer).pop(method, None)
    if not (text.write_through and text.encoding == "utf-8" and text.errors == "backslashreplace"):
        # `write_through` does not flush a buffer that a cell put underneath, but line buffering does.
        by_line = not isinstance(text.buffer, FileIO)
        text.reconfigure(
            encoding="utf-8", errors="backslashreplace", newline="\n", line_buffering=by_line, write_through=True
        )


class _Stream:
    """One of the three. `text` is our wrapper, and `spare` a copy of the descriptor in case a cell closes it."""

    def __init__(self, fd: int, name: str) -> None:
        self.fd, self.name, self.original_name = fd, name, f"__{name}__"
        self.spare = descriptors.reserve_copy(fd)
        self.text = self.open()
        self.users_stream: object = None
        """A replacement that a cell bound, and that stays because it still reaches the same descriptor."""

    def open(self) -> TextIOWrapper:
        if self.fd == 0:
            return open(0, encoding="utf-8", closefd=False)
        raw = _Output(self.fd, "w", closefd=False)
        raw.name = f"<{self.name}>"
        text = TextIOWrapper(raw, "utf-8", "backslashreplace", "\n", write_through=True)
        vars(text)["mode"] = "w"
        return text

    def try_reset(self, text: TextIOWrapper) -> bool:
        """Returns whether `text` can still be used."""
        try:
            if self.fd:
                _reset(text)
            return not text.closed
        except BaseException:
            return False

    def flush(self) -> None:
        """Flushes whatever the cell made buffered, and decides whether a replacement stream may stay."""
        bound: Any = _sys.get(self.name)
        known, self.users_stream = self.users_stream, None
        try:
            if bound is not self.text or (self.fd and not bound.write_through):
                call_user(bound.flush)
                if bound is not self.text and call_user(bound.fileno) == self.fd:
                    self.users_stream = bound if bound is known or call_user(self.is_for_text, bound) else None
        except BaseException:
            return  # The replacement is broken, so `rebind` drops it.

    def is_for_text(self, stream: Any) -> bool:
        """A stream of bytes makes this return False, or raise."""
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
        """Binds a working stream in `sys`. Returns whether that replaced an object that a cell had bound there."""
        if not self.try_reset(self.text):
            try:
                self.text = self.open()
            except BaseException:
                return False  # The next repair tries again.
        if type(self.users_stream) is TextIOWrapper and not self.try_reset(self.users_stream):
            self.users_stream = None
        wanted = self.text if self.users_stream is None else self.users_stream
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
    replaced = False
    for stream in _streams:
        stream.restore_descriptor()
        replaced |= stream.rebind()
    if replaced:
        # Unbinding frees the cell's file, and one such as `open(1, "wb")` then closes the standard descriptor.
        for stream in _streams:
            stream.restore_descriptor()


def wait_for_writes() -> None:
    """Waits briefly for threads that are in the middle of a write, or their text would count as the next cell's."""
    for _ in range(_LATE_WRITE_POLLS):
        if not _writers or _writers == {get_ident()}:
            break
        sleep(0.0001)
    # An interrupt can keep a writer from removing itself.
    _writers.clear()


def write_stderr(text: str) -> None:
    try:
        _streams[2].text.write(text)
    except Exception:
        return  # The cell has closed or patched stderr, and there is nowhere else to write.
