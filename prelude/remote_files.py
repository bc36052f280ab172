"""The working directory of a kernel on another machine, for a host that cannot reach it. See `src/files/`.

A path is first resolved to one that has no link in it, and is then opened name by name, following none.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from itertools import islice
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG
from typing import Any

from .environment import baseline
from .sys import beneath
from .values.transfer import receive, send
from .wire import clean

_MAX_GITIGNORE_BYTES = 64 << 10
_DRAFT_PREFIX = ".ipython-provisioner-draft-"

Order = dict[str, Any]


class _OutsideError(OSError):
    pass


def _answering(function: Callable[[Order, str], object]) -> Callable[[Order], Order]:
    """Gives `function` the order's path without its links, and the host a failure as data."""

    @wraps(function)
    def answer(order: Order) -> Order:
        try:
            path = os.path.relpath(os.path.realpath(os.path.join(baseline.cwd, order["path"])), baseline.cwd)
            if path.split("/")[0] == "..":
                raise _OutsideError
            return {"value": function(order, "" if path == "." else path)}
        except _OutsideError:
            return {"code": "FILE_REFUSED", "cause": "it leads out of the kernel's folder"}
        except (FileNotFoundError, NotADirectoryError):
            return {"code": "FILE_NOT_FOUND", "cause": "it does not exist"}
        except OSError as error:
            return {"code": "FILE_FAILED", "cause": clean(error.strerror or str(error))}

    return answer


@_answering
def resolve_folder(_: Order, path: str) -> str:
    with beneath.folder(baseline.cwd, path):
        return path


@_answering
def read(order: Order, path: str) -> Order:
    """Sends a part of a file. Returns its size, and a mark that stays the same until another file takes its place."""
    above, name = os.path.split(path)
    with beneath.folder(baseline.cwd, above) as folder, beneath.open_regular(folder, name or ".") as file:
        file.seek(order["offset"])
        send(file.read(order["bytes"]))
        status = os.fstat(file.fileno())
    return {"size": status.st_size, "identity": str(status.st_ino)}


@_answering
def write(order: Order, path: str) -> None:
    """Adds to a draft of the file, makes that the file, or removes it."""
    (above, name), draft = os.path.split(path), _DRAFT_PREFIX + order["label"]
    if os.path.isdir(os.path.join(baseline.cwd, path)):
        raise OSError("it is a folder")
    with beneath.folder(baseline.cwd, above, creates=order["step"] == "create") as folder:
        if order["step"] == "discard":
            os.unlink(draft, dir_fd=folder)
        elif order["step"] == "publish":
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        elif order["step"] == "append":
            with beneath.open_regular(folder, draft, "r+b") as file:
                file.seek(0, os.SEEK_END)
                file.write(receive())
        else:
            with beneath.open_regular(folder, draft, "xb") as file, suppress(FileNotFoundError):
                os.chmod(file.fileno(), S_IMODE(os.lstat(name, dir_fd=folder).st_mode) & 0o777)


def list_level(order: Order) -> Order:
    """Lists these folders, and stops once it has `most` entries."""
    listings: list[Order | None] = []
    room = order["most"]
    for path in order["folders"]:
        try:
            listings.append(listing := _listing(path, room))
            room -= len(listing["entries"])
        except OSError:
            listings.append(None)
    return {"listings": listings, "now": time.time_ns()}


def _listing(path: str, most: int) -> Order:
    entries, gitignore = [], None
    with beneath.folder(baseline.cwd, path) as folder, os.scandir(folder) as found:
        for entry in islice(found, most):
            # It has gone since it was listed, or its name is not Unicode.
            with suppress(OSError, UnicodeError):
                entries.append((entry.name.encode().decode(), _describe(entry.stat(follow_symlinks=False))))
        with suppress(OSError), beneath.open_regular(folder, ".gitignore") as file:
            gitignore = file.read(_MAX_GITIGNORE_BYTES).decode(errors="replace")
    return {"entries": entries, "gitignore": gitignore}


def _describe(status: os.stat_result) -> tuple[object, ...]:
    """The fields of `Stat` in `src/files/tree.rs`."""
    mode = status.st_mode
    if S_ISDIR(mode):
        return "folder", 0, 0, 0, 0, 0
    kind = "file" if S_ISREG(mode) else "link" if S_ISLNK(mode) else "other"
    return kind, status.st_size, min(max(status.st_mtime_ns, 0), 2**63 - 1), status.st_ctime_ns, status.st_ino, 0
