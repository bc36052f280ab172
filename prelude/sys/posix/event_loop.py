"""The event loop that is the default on this system."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import fstat

from ...cpython import loops


class Loop(loops.Inspectable, asyncio.SelectorEventLoop):
    def self_pipe(self) -> list[object] | None:
        """The inodes of the loop's wake-up sockets, or None if one is closed. Descriptor numbers would be reused."""
        try:
            return [fstat(end.fileno()).st_ino for end in self.wake_up_sockets()]
        except OSError:
            return None

    @contextmanager
    def watching(self, channel: int, on_readable: Callable[[], object]) -> Iterator[None]:
        self.add_reader(channel, on_readable)
        try:
            yield
        finally:
            self.remove_reader(channel)
