"""The clock and the randomness that a script sees. Within a step they are the real ones."""

import datetime
import random
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..cpython.internals import set_in_builtin_class
from ..sys import clock

_CLOCKS = ("time", "monotonic", "perf_counter")
_CALENDARS = ("gmtime", "localtime", "ctime")


class VirtualWorld:
    """Patches `time`, `datetime`, `random` and `uuid`, so that every replay of a run sees the same values."""

    def __init__(self, at: int, seed: int, script_globals: dict[str, Any]) -> None:
        self.started = self.now = at
        """In milliseconds since 1970."""
        self.is_real = False
        self._script_globals = script_globals
        random.seed(seed)
        self._replace_time()
        self._replace_datetime()
        real_uuid4, ids = uuid.uuid4, random.Random(f"uuid {seed}")
        uuid.uuid4 = lambda: real_uuid4() if self.is_real else uuid.UUID(int=ids.getrandbits(128), version=4)

    @contextmanager
    def real(self) -> Iterator[None]:
        """Gives a block the real clock and fresh randomness. A replay skips it, so the random state is restored."""
        state = random.getstate()
        random.seed()
        self.is_real = True
        try:
            yield
        finally:
            self.is_real = False
            random.setstate(state)

    def _is_called_by_script(self) -> bool:
        """Checks who called the patched function. Libraries keep the real clock, or their timeouts would never pass."""
        return not self.is_real and sys._getframe(2).f_globals is self._script_globals

    def _replace(self, name: str, recorded: Callable[..., Any]) -> None:
        real = getattr(time, name)

        def either(*args: Any) -> Any:
            return recorded(real, *args) if self._is_called_by_script() else real(*args)

        # Like the original, it must not become a method when a class has it as an attribute.
        setattr(time, name, staticmethod(either))

    def _replace_time(self) -> None:
        def sleep(real: Any, seconds: float) -> None:
            real(seconds)
            self.now += round(seconds * 1000)

        def read(real: Any, which: int, in_unit: Callable[[int], float]) -> Any:
            origins = {clock.WALL_CLOCK: 0, clock.STEADY_CLOCK: self.started}
            return in_unit(self.now - origins[which]) if which in origins else real(which)

        self._replace("sleep", sleep)
        for name in _CLOCKS:
            origin = 0 if name == "time" else self.started
            self._replace(name, lambda real, origin=origin: (self.now - origin) / 1000)
            self._replace(f"{name}_ns", lambda real, origin=origin: (self.now - origin) * 1_000_000)
        for name in _CALENDARS:
            self._replace(name, lambda real, at=None: real(self.now / 1000 if at is None else at))
        if hasattr(time, "clock_gettime"):
            self._replace("clock_gettime", lambda real, which: read(real, which, lambda ms: ms / 1000))
            self._replace("clock_gettime_ns", lambda real, which: read(real, which, lambda ms: ms * 1_000_000))
        self._replace("asctime", lambda real, at=None: real(at or time.gmtime(self.now / 1000)))
        self._replace("strftime", lambda real, form, at=None: real(form, at or time.gmtime(self.now / 1000)))

    def _replace_datetime(self) -> None:
        """Patches the classes themselves. A subclass in their place would break `isinstance` and C extensions."""

        def now(cls: Any, tz: Any = None) -> Any:
            return cls.fromtimestamp(self.now / 1000 if self._is_called_by_script() else time.time(), tz)

        def today(cls: Any) -> Any:
            return cls.fromtimestamp(self.now / 1000 if self._is_called_by_script() else time.time())

        set_in_builtin_class(datetime.datetime, now=classmethod(now), utcnow=classmethod(today))
        set_in_builtin_class(datetime.date, today=classmethod(today))
