"""Our ends of the channels to the host, which are sockets."""

from os import close, read, readv, write

from .descriptors import SpinningPoller as Waiter
from .descriptors import reserve_copy

__all__ = ["Waiter", "close", "inherit", "read", "read_into", "write"]


def inherit(descriptor: int) -> int:
    """Moves it to a number that cells do not close, and programs do not inherit."""
    moved = reserve_copy(descriptor)
    close(descriptor)
    return moved


def read_into(channel: int, target: memoryview) -> int:
    """Returns the number of bytes read, which is 0 at the end of the stream."""
    return readv(channel, [target])
