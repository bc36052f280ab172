"""How much memory a tree of processes uses. Linux only."""

import os

from .processes import FROZEN_NAME, descendants, read_file

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


def _resident(pid: int) -> int:
    return int(b"".join(read_file(f"/proc/{pid}/statm").split()[1:2]) or 0) * _PAGE_BYTES


def _share_and_own(pid: int) -> tuple[int, int]:
    """Its PSS, and its anonymous memory in full. A process that hides these counts with all that is resident."""
    lines = read_file(f"/proc/{pid}/smaps_rollup").splitlines()[1:]
    sizes = {fields[0]: int(fields[1]) << 10 for fields in map(bytes.split, lines)}
    return (sizes[b"Pss:"], sizes[b"Anonymous:"]) if sizes else (_resident(pid), 0)


def measure(root: int, limit: int) -> tuple[int, int]:
    """The bytes that the descendants of `root` use, frozen copies aside, and the pid that uses most.

    Under `limit` it may be too high, since PSS is slow to read and only read when it matters.
    """
    pids = descendants(root, lambda pid: read_file(f"/proc/{pid}/comm").rstrip() != FROZEN_NAME)
    shares = {pid: _resident(pid) for pid in pids}
    least = 0
    if sum(shares.values()) > limit:
        for pid in pids:
            shares[pid], own = _share_and_own(pid)
            # A frozen copy takes half of the kernel's PSS, though the kernel would need those pages without it.
            least = max(least, own)
    return max(sum(shares.values()), least), max(shares, key=shares.__getitem__, default=0)
