"""Keeps our descriptors at high numbers, so that a cell sees 3 and up free, as a script does."""

import os

_RESERVED = 32
_limit = os.sysconf("SC_OPEN_MAX")
# Past 1024 where the limit allows, since that is where careless `closerange` calls stop.
_first = min(_limit - _RESERVED, 1100) if _limit > 0 else 1100
_numbers = iter(range(_first, _first + _RESERVED))


def tuck_away(fd: int) -> int:
    """A copy of `fd` that child programs do not inherit."""
    return os.dup2(fd, next(_numbers), inheritable=False)


def close_inherited(lowest: int) -> None:
    """Closes what the host left inheritable by mistake, which we would otherwise keep open for it."""
    for fd in map(int, os.listdir("/dev/fd")):
        if fd >= lowest:
            os.closerange(fd, fd + 1)


def any_of_users() -> bool:
    """Whether anything is open besides the standard streams and our own."""
    # The listing has a descriptor of its own.
    return sum(fd > 2 and not _first <= fd < _first + _RESERVED for fd in map(int, os.listdir("/dev/fd"))) > 1


def release_all_but(*kept: int) -> None:
    """Points descriptors at the null device. Closing them would let a stale file object write to a new file."""
    null = os.open(os.devnull, os.O_RDWR)
    for fd in set(map(int, os.listdir("/dev/fd"))) - {null, *kept}:
        os.dup2(null, fd)
