"""`read` and `write`."""

import re
from itertools import islice
from os import PathLike
from pathlib import Path

from ..display.publish import send_status
from ..wire import settings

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


def read(path: str | PathLike[str], offset: int = 1, limit: int | None = None) -> str:
    """Read a UTF-8 text file: `limit` lines from line number `offset`, or all of it."""
    if offset < 1 or (limit is not None and limit < 0):
        raise ValueError(f"read() takes an offset from 1 and a limit from 0, not offset={offset}, limit={limit}")
    file = _resolve(path)
    with file.open(encoding="utf-8-sig") as lines:
        text = "".join(islice(lines, offset - 1, None if limit is None else offset - 1 + limit))
    send_status("read", path=str(file), chars=len(text), preview=text[:_PREVIEW_CHARS])
    return text


def write(path: str | PathLike[str], content: str | bytes) -> Path:
    """Write text as UTF-8, or bytes as they are, making the folders on the way. Gives the file's path."""
    if not isinstance(content, str | bytes):
        raise TypeError(f"write() takes str or bytes, not {type(content).__name__}")
    # Encoded first, so that text which cannot be leaves the old file whole.
    data = content.encode() if isinstance(content, str) else content
    file = _resolve(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    send_status("write", path=str(file), chars=len(content))
    return file
