"""How much memory a tree of processes uses. Linux only."""

import os

from .lifetime import FROZEN_NAME
from .processes import descendants, read_file

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


def _parent_and_sizes(pid: int) -> tuple[int, tuple[int, int]]:
    """The sizes are the bytes that it has mapped, and those that are resident. All is zero once it is gone."""
    fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return (int(fields[1]), (int(fields[20]), int(fields[21]) * _PAGE_BYTES)) if fields else (0, (0, 0))


def _resident(pid: int) -> int:
    return _parent_and_sizes(pid)[1][1]


def _borrows_memory(pid: int) -> bool:
    """Between `vfork` and `exec`, a child reports all of its parent's memory as its own."""
    parent, sizes = _parent_and_sizes(pid)
    return sizes == _parent_and_sizes(parent)[1]


def _share_and_own(pid: int) -> tuple[int, int]:
    """Its PSS and its anonymous memory. For a process that hides these, its resident size and 0."""
    lines = read_file(f"/proc/{pid}/smaps_rollup").splitlines()[1:]
    sizes = {fields[0]: int(fields[1]) << 10 for fields in map(bytes.split, lines)}
    return (sizes[b"Pss:"], sizes[b"Anonymous:"]) if sizes else (_resident(pid), 0)


def measure(root: int, limit: int) -> tuple[int, int]:
    """The bytes that the descendants of `root` use, frozen copies aside, and the pid that uses most.

    A figure under `limit` may count shared pages twice. PSS does not, but is slow, so it is read only past the limit.
    """
    pids = descendants(root, lambda pid: read_file(f"/proc/{pid}/comm").rstrip() != FROZEN_NAME)
    shares = {pid: _resident(pid) for pid in pids}
    least = 0
    if sum(shares.values()) > limit:
        sizes = {pid: _share_and_own(pid) for pid in pids if not _borrows_memory(pid)}
        # If a process exits while we read, its shared pages count again in the PSS of those read later. Drop it.
        shares = {pid: min(share, _resident(pid)) for pid, (share, _) in sizes.items()}
        # A frozen copy takes half of the kernel's PSS, though the kernel would need those pages without it.
        least = max((own for _, own in sizes.values()), default=0)
    return max(sum(shares.values()), least), max(shares, key=shares.__getitem__, default=0)
