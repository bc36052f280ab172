"""The event loop that is the default on this system."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...cpython import loops
from .channels import Readiness


class Loop(loops.Inspectable, asyncio.ProactorEventLoop):
    def self_pipe(self) -> list[object] | None:
        """The addresses of the loop's wake-up sockets, or None if one is closed."""
        try:
            return [end.getsockname() for end in self.wake_up_sockets()]
        except OSError:
            return None

    @contextmanager
    def watching(self, channel: int, on_readable: Callable[[], object]) -> Iterator[None]:
        with Readiness(channel) as event:
            waiting = self.call_soon(on_readable) if event is None else loops.wait_for_handle(self, event, on_readable)
            try:
                yield
            finally:
                waiting.cancel()
