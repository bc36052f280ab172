"""All that depends on the operating system. `from ..sys import clock` gives this platform's `clock` module.

`posix/` and `windows/` have modules of the same names. Each is loaded on first use, so Windows leaves out what only a
supervisor, a frozen copy or the far side of a launcher calls.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .posix import beneath, clone, exact_copy, reexec, sockets, spawn

    if sys.platform == "win32":
        from .windows import (
            channels,
            clock,
            commands,
            descriptors,
            event_loop,
            lifetime,
            memory,
            meter,
            processes,
            shared_status,
            signals,
            system,
            usage,
        )
    else:
        from .posix import (
            channels,
            clock,
            commands,
            descriptors,
            event_loop,
            lifetime,
            memory,
            meter,
            processes,
            shared_status,
            signals,
            system,
            usage,
        )
else:
    _FOLDER = f"{__name__}.{'windows' if sys.platform == 'win32' else 'posix'}"

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        module = globals()[name] = __import__(f"{_FOLDER}.{name}", fromlist=["__name__"])
        return module


__all__ = [
    "beneath",
    "channels",
    "clock",
    "clone",
    "commands",
    "descriptors",
    "event_loop",
    "exact_copy",
    "lifetime",
    "memory",
    "meter",
    "processes",
    "reexec",
    "shared_status",
    "signals",
    "sockets",
    "spawn",
    "system",
    "usage",
]
