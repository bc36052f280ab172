"""Opens what lies under a folder, without following a link."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from stat import S_ISREG
from typing import IO


@contextmanager
def folder(top: str, path: str, *, creates: bool = False) -> Iterator[int]:
    """A descriptor of the folder at `path` under `top`."""
    fd = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in filter(None, path.split("/")):
            if creates:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=fd)
            fd, above = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd), fd
            os.close(above)
        yield fd
    finally:
        os.close(fd)


def open_regular(folder: int, name: str, mode: str = "rb") -> IO[bytes]:
    """It does not wait, as it would for the writer of a pipe."""

    def opener(name: str, flags: int) -> int:
        fd = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
        if not S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise OSError("it is not a regular file")
        return fd

    return open(name, mode, opener=opener)
