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

_CLOCKS = ("time", "monotonic", "perf_counter")
_CALENDARS = ("gmtime", "localtime", "ctime")


class World:
    """Follows from the run's start time and seed, so that every replay sees the same."""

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
        """A replay skips what runs in here, so it must leave no trace in the script's randomness."""
        state = random.getstate()
        random.seed()
        self.is_real = True
        try:
            yield
        finally:
            self.is_real = False
            random.setstate(state)

    def _is_script_asking(self) -> bool:
        """Of our caller's caller. Libraries keep the real clock: no timeout would pass on one that stands still."""
        return not self.is_real and sys._getframe(2).f_globals is self._script_globals

    def _replace(self, name: str, recorded: Callable[..., Any]) -> None:
        real = getattr(time, name)

        def either(*args: Any) -> Any:
            return recorded(real, *args) if self._is_script_asking() else real(*args)

        # Like the original, it must not become a method when a class has it as an attribute.
        setattr(time, name, staticmethod(either))

    def _replace_time(self) -> None:
        def sleep(real: Any, seconds: float) -> None:
            real(seconds)
            self.now += round(seconds * 1000)

        def read(real: Any, clock: int, in_unit: Callable[[int], float]) -> Any:
            origins = {time.CLOCK_REALTIME: 0, time.CLOCK_MONOTONIC: self.started}
            return in_unit(self.now - origins[clock]) if clock in origins else real(clock)

        self._replace("sleep", sleep)
        for name in _CLOCKS:
            origin = 0 if name == "time" else self.started
            self._replace(name, lambda real, origin=origin: (self.now - origin) / 1000)
            self._replace(f"{name}_ns", lambda real, origin=origin: (self.now - origin) * 1_000_000)
        for name in _CALENDARS:
            self._replace(name, lambda real, at=None: real(self.now / 1000 if at is None else at))
        self._replace("clock_gettime", lambda real, clock: read(real, clock, lambda ms: ms / 1000))
        self._replace("clock_gettime_ns", lambda real, clock: read(real, clock, lambda ms: ms * 1_000_000))
        self._replace("asctime", lambda real, at=None: real(at or time.gmtime(self.now / 1000)))
        self._replace("strftime", lambda real, form, at=None: real(form, at or time.gmtime(self.now / 1000)))

    def _replace_datetime(self) -> None:
        """In the classes themselves. A subclass in their place would break `isinstance` and C extensions."""

        def now(cls: Any, tz: Any = None) -> Any:
            return cls.fromtimestamp(self.now / 1000 if self._is_script_asking() else time.time(), tz)

        def today(cls: Any) -> Any:
            return cls.fromtimestamp(self.now / 1000 if self._is_script_asking() else time.time())

        set_in_builtin_class(datetime.datetime, now=classmethod(now), utcnow=classmethod(today))
        set_in_builtin_class(datetime.date, today=classmethod(today))
