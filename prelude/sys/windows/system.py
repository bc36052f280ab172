"""What the kernel says about this platform, and what it changes so that cells behave as they do elsewhere."""

import os
import sys
from _thread import get_ident
from _winapi import OPEN_EXISTING, CloseHandle

from ...cpython.ffi import Word
from . import blocking_io, win32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_UTF_8 = 65001
_READ_ATTRIBUTES, _SHARE_ALL = 0x80, 7
_BASIC_INFO, _BASIC_INFO_WORDS = 0, 5
_FILETIME_OF_1970 = 116_444_736 * 10**9

ESCAPE = ""
"""The character that escapes another in a magic's arguments. A backslash is part of a path here."""
POLLING_MODULES = ("selectors", "asyncio.windows_events", f"{__package__}.channels", f"{__package__}.waits")
"""A frame of these waits on behalf of its caller."""


def describe_build() -> str:
    """All that decides which compiled packages this interpreter can load."""
    return f"{sys.version} {sys.winver} {sys.platform}"


def program_folders() -> list[str]:
    """Those of the interpreter, and of its packages' commands."""
    own = os.path.dirname(sys.executable)
    return [own, *filter(os.path.isdir, [os.path.join(own, "Scripts")])]


def file_stamp(path: str) -> tuple[int, ...]:
    """Differs after any write. It begins with the time of the last change, which `os.stat` lacks, in nanoseconds."""
    file = win32.call("CreateFileW", path, _READ_ATTRIBUTES, _SHARE_ALL, None, OPEN_EXISTING, 0, None)
    about = (Word * _BASIC_INFO_WORDS)()
    try:
        win32.call("GetFileInformationByHandleEx", file, _BASIC_INFO, about, _BASIC_INFO_WORDS * 8)
    finally:
        CloseHandle(file)
    created, _, written, changed, _ = about
    # FAT keeps no time of change.
    return ((changed or written) - _FILETIME_OF_1970) * 100, written, created


def prepare_for_cells(when_imported: Callable[[str, Callable[[Any], None]], None]) -> None:
    # The console is this kernel's own. `cmd` and its like write in its code page, even to a pipe.
    for setter in ("SetConsoleCP", "SetConsoleOutputCP"):
        win32.attempt(setter, _UTF_8)
    main_thread = get_ident()

    def patch_waits(threading: Any) -> None:
        from . import waits

        waits.install(threading, main_thread)

    when_imported("threading", patch_waits)
    when_imported("socket", blocking_io.patch_socket)
    when_imported("ssl", blocking_io.patch_ssl)
    # It would wait for a key on that console, which nobody can see.
    when_imported("getpass", lambda getpass: setattr(getpass, "getpass", getpass.fallback_getpass))
