"""All that depends on the operating system. `from ..sys import clock` gives this platform's `clock` module.

Another platform is a folder beside `posix/` with modules of the same names. Each is loaded on first use, so a platform
without a supervisor, frozen copies or a relay can leave out what only those call.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .posix import (
        clock,
        clone,
        descriptors,
        exact_copy,
        lifetime,
        memory,
        processes,
        shared_status,
        signals,
        sockets,
        spawn,
        system,
        usage,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        module = globals()[name] = __import__(f"{__name__}.posix.{name}", fromlist=["__name__"])
        return module


__all__ = [
    "clock",
    "clone",
    "descriptors",
    "exact_copy",
    "lifetime",
    "memory",
    "processes",
    "shared_status",
    "signals",
    "sockets",
    "spawn",
    "system",
    "usage",
]
