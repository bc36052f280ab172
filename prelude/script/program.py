"""For the command `run`: what the interpreter gives a program when it starts, and does for it when it ends."""

import os
import sys
from binascii import a2b_base64
from io import BufferedReader, RawIOBase, TextIOWrapper

from ..core import host_calls, namespace
from ..cpython import internals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _HostInput(RawIOBase):
    """The command's stdin. It is read only on demand, so a program that wants none leaves it to others."""

    name = "<stdin>"
    _unread = b""

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        data = self._unread or a2b_base64(host_calls.request("run.stdin")["data"])
        count = min(len(buffer), len(data))
        buffer[:count], self._unread = data[:count], data[count:]
        return count


def start(argv: list[str], file: str, is_script: bool, has_magics: bool) -> None:
    """Sets the arguments, the path of imports, `__file__` and stdin."""
    sys.argv = argv
    sys.path.insert(0, os.path.dirname(os.path.realpath(file)))
    # Python itself translates the line ends of stdin only where the system's differ.
    newline = "\n" if os.linesep == "\n" else None
    sys.stdin = TextIOWrapper(BufferedReader(_HostInput()), "utf-8", "surrogateescape", newline)
    if is_script:
        namespace.variables["__file__"] = file
    # A script may look for this name to learn whether it is in a notebook.
    if not has_magics and namespace.variables.get("get_ipython") is namespace.helpers["get_ipython"]:
        del namespace.variables["get_ipython"]


def print_source(encoded: str) -> None:
    """Prints, as JSON, the text of a script that declares its encoding. Its bytes are given as base64."""
    from importlib.util import decode_source
    from json import dumps

    print(dumps(decode_source(a2b_base64(encoded))))


def join_threads() -> None:
    """The first step of exiting. Like the second, it does nothing more when it is called again."""
    if threading := sys.modules.get("threading"):
        internals.join_as_at_exit(threading)


def run_exit_handlers() -> None:
    """The second step of exiting."""
    internals.run_exit_handlers()
