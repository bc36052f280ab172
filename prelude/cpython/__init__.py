"""What the prelude uses of CPython that is private, and so what to read first when a new Python is released.

This file has the C modules behind public ones that are too slow to import before the handshake. A start takes about
25 ms, to which `json` would add 9, `socket` 6 to 9, `signal` 2 to 6, `ast` up to 7, `functools` 3, `ctypes` 2,
`threading` 2 to 4, and `weakref`, `operator`, `contextvars` and `io` nearly 2 together.

A few files use private names themselves. `boot.py`, the package's `__init__.py` and `imports.py` run before this one
can be imported. In `sys/`, `signals.py` and `spawn.py` use names that only one system has, `clone.py` edits a thread's
state through the C API, and the Windows half uses `_winapi`, as `subprocess` and `multiprocessing` do.
"""

import _signal
from _ast import Expr, Expression, PyCF_ALLOW_TOP_LEVEL_AWAIT, PyCF_ONLY_AST
from _contextvars import ContextVar, copy_context
from _frozen_importlib_external import PathFinder
from _functools import partial  # type: ignore[import-not-found]
from _imp import source_hash
from _io import BytesIO, FileIO, TextIOWrapper
from _json import encode_basestring, encode_basestring_ascii, make_encoder, make_scanner
from _operator import is_, length_hint, methodcaller
from _signal import SIG_DFL, SIG_IGN, SIGINT, SIGTERM, default_int_handler, getsignal, signal
from _thread import RLock
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

is_held: Callable[[RLock], bool] = vars(RLock)["_is_owned"]
"""Whether this thread holds the lock. There is no public way to ask."""


class _Dialect:
    strict = True
    parse_float = parse_constant = float
    parse_int = int

    def __getattr__(self, hook: str) -> None:
        """The scanner reads every hook that its version of `JSONDecoder` has, and we set at most one."""


def json_scanner(object_hook: Callable[[Any], object] | None = None) -> Callable[[str, int], tuple[Any, int]]:
    """A function that parses the JSON value at an index of a text, and returns it with the index of its end."""
    dialect: Any = _Dialect()
    dialect.object_hook = object_hook
    return make_scanner(dialect)


def json_encoder(
    default: Callable[[Any], object], *, is_ascii: bool, finds_cycles: bool
) -> Callable[[object, int], Iterable[str]]:
    """A function of a value and 0 that gives compact JSON in pieces. With `finds_cycles`, use it for one value only."""
    quote = encode_basestring_ascii if is_ascii else encode_basestring
    return make_encoder({} if finds_cycles else None, default, quote, None, ":", ",", False, False, False)


def replace_signal_functions(**functions: object) -> None:
    """Replaces what the `signal` module calls. The functions that this file exports remain the originals."""
    vars(_signal).update(functions)


def unix_socket() -> Any:
    import _socket

    return _socket.socket(vars(_socket)["AF_UNIX"])


def call_c_function(name: str, arguments: tuple[int | bytes, ...]) -> int:
    """Calls a C function that is already linked into the process. Raises `ImportError` in a Python without `ctypes`."""
    ffi: Any = __import__("_ctypes")
    return int(ffi.call_function(ffi.dlsym(ffi.dlopen(None), name), arguments))
