"""`read` and `write`."""

import re
from binascii import a2b_base64
from io import BufferedReader, RawIOBase, TextIOWrapper
from itertools import islice
from os import PathLike
from pathlib import Path

from ..core.host_calls import request
from ..display.publish import send_status
from ..wire import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TextIO

_PREVIEW_CHARS = 500


def _resolve(path: str | PathLike[str]) -> Path:
    url = re.fullmatch(r"([A-Za-z][\w+.-]*)://(.*)", path, re.DOTALL) if isinstance(path, str) else None
    if not url:
        return Path(path).expanduser().absolute()
    roots = settings.get("localRoots") or {}
    scheme, rest = url[1], Path(url[2])
    if scheme not in roots:
        known = ", ".join(f"{name}://" for name in roots) or "none"
        raise ValueError(f"cannot use {path!r}: unknown scheme {scheme!r} (known: {known})")
    if rest.is_absolute() or ".." in rest.parts:
        raise ValueError(f"cannot use {path!r}: what follows {scheme}:// must be relative, without '..'")
    root = Path(roots[scheme])
    if not (root / rest).resolve().is_relative_to(root.resolve()):
        raise ValueError(f"cannot use {path!r}: a link leads outside of {scheme}://")
    return root / rest


class _HostOutput(RawIOBase):
    """Reads the file with a cell's untruncated output through host calls, for a kernel on another machine."""

    def __init__(self, name: str) -> None:
        self._name, self._offset, self._fetched = name, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        if not self._fetched:
            part = request("kernel.read_output", {"name": self._name, "offset": self._offset})
            self._fetched = memoryview(a2b_base64(part))
            self._offset += len(self._fetched)
        count = min(len(buffer), len(self._fetched))
        buffer[:count], self._fetched = self._fetched[:count], self._fetched[count:]
        return count


def _open(file: Path) -> TextIO:
    if str(file.parent) == settings.get("hostOutputFolder"):
        return TextIOWrapper(BufferedReader(_HostOutput(file.name)), encoding="utf-8-sig")
    return file.open(encoding="utf-8-sig")


def read(path: str | PathLike[str], offset: int = 1, limit: int | None = None) -> str:
    """Read a UTF-8 text file: `limit` lines from line number `offset`, or all of it."""
    if offset < 1 or (limit is not None and limit < 0):
        raise ValueError(f"read() takes an offset from 1 and a limit from 0, not offset={offset}, limit={limit}")
    file = _resolve(path)
    with _open(file) as lines:
        text = "".join(islice(lines, offset - 1, None if limit is None else offset - 1 + limit))
    send_status("read", path=str(file), chars=len(text), preview=text[:_PREVIEW_CHARS])
    return text


def write(path: str | PathLike[str], content: str | bytes) -> Path:
    """Write text as UTF-8, or bytes as they are, making the folders on the way. Returns the file's path."""
    if not isinstance(content, str | bytes):
        raise TypeError(f"write() takes str or bytes, not {type(content).__name__}")
    # Encode before opening, so that an encoding error leaves the old file intact.
    data = content.encode() if isinstance(content, str) else content
    file = _resolve(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    send_status("write", path=str(file), chars=len(content))
    return file
