"""Cancels the read or write in which the main thread is blocked, so that it can raise an interrupt.

A pipe's is found by its thread. A socket's has to be named by the socket, so the calls that can block note theirs.
"""

from _thread import get_ident, get_native_id

from ...cpython.ffi import Library, Word
from . import win32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_THREAD_TERMINATE = 1
"""The right that `CancelSynchronousIo` asks for."""
_SOCKET_CALLS = ("accept", "connect", "recv", "recv_into", "recvfrom", "recvfrom_into", "send", "sendall")
_TLS_CALLS = ("do_handshake", "read", "write")

_main_thread = get_ident()
_main_handle = Word(win32.call("OpenThread", _THREAD_TERMINATE, 0, get_native_id()))
_holding_gil = Library("kernel32", holds_gil=True)
"""With the GIL held, the main thread cannot get on to a later call, which would be cancelled in its place."""
_sockets: list[Any] = []
"""Those in whose calls the main thread is."""


def _noting_socket(call: Callable[..., object]) -> Callable[..., object]:
    from functools import wraps

    @wraps(call)
    def noting(socket: Any, /, *arguments: object, **options: object) -> object:
        # One that does not block may belong to an event loop, whose pending operations have to stay.
        if get_ident() != _main_thread or socket.gettimeout() == 0:
            return call(socket, *arguments, **options)
        depth = len(_sockets)
        try:
            _sockets.append(socket)
            return call(socket, *arguments, **options)
        finally:
            del _sockets[depth:]

    return noting


def _patch(kind: type, names: tuple[str, ...]) -> None:
    for name in names:
        setattr(kind, name, _noting_socket(getattr(kind, name)))


def patch_socket(module: Any) -> None:
    _patch(module.socket, _SOCKET_CALLS)


def patch_ssl(module: Any) -> None:
    _patch(module.SSLSocket, _TLS_CALLS)


def is_in_socket_call() -> bool:
    return bool(_sockets)


def cancel() -> None:
    """For another thread to call. Without such a read or write, it does nothing."""
    if _sockets:
        _holding_gil.function("CancelIoEx")(Word(_sockets[-1].fileno()), None)
    else:
        _holding_gil.function("CancelSynchronousIo")(_main_handle)
