"""How much memory a tree of processes uses. Linux only."""

import os

from .lifetime import is_frozen, may_be_fork, name_as_frozen, name_as_kernel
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


def _sizes(pid: int) -> dict[bytes, int]:
    """Empty if the process hides them, or is gone."""
    lines = read_file(f"/proc/{pid}/smaps_rollup").splitlines()[1:]
    return {fields[0]: int(fields[1]) << 10 for fields in map(bytes.split, lines)}


def _share_and_own(pid: int) -> tuple[int, int]:
    """Its PSS and its anonymous memory. For a process that hides these, its resident size and 0."""
    sizes = _sizes(pid)
    return (sizes[b"Pss:"], sizes[b"Anonymous:"]) if sizes else (_resident(pid), 0)


def measure(root: int, limit: int) -> tuple[int, int]:
    """The bytes that the descendants of `root` use, frozen copies and forks aside, and the pid that uses most.

    A figure under `limit` may count shared pages twice. PSS does not, but is slow, so it is read only past the limit.
    """
    pids = descendants(root, lambda pid: not is_frozen(pid) and not may_be_fork(pid))
    shares = {pid: _resident(pid) for pid in pids}
    least = 0
    if sum(shares.values()) > limit:
        sizes = {pid: _share_and_own(pid) for pid in pids if not _borrows_memory(pid)}
        # If a process exits while we read, its shared pages count again in the PSS of those read later. Drop it.
        shares = {pid: min(share, _resident(pid)) for pid, (share, _) in sizes.items()}
        # A frozen copy takes half of the kernel's PSS, though the kernel would need those pages without it.
        least = max((own for _, own in sizes.values()), default=0)
    return max(sum(shares.values()), least), max(shares, key=shares.__getitem__, default=0)


def of_kernel(limit: int) -> tuple[int, bool]:
    """The bytes that count against `limit`, and whether the kernel itself uses most. Only the kernel may ask."""
    used, largest = measure(os.getppid(), limit)
    return used, largest == os.getpid()


def exempt_kernel(is_exempt: bool) -> None:
    """Whether to leave the kernel out of the count, as a frozen copy is."""
    (name_as_frozen if is_exempt else name_as_kernel)()


def of_frozen_copies(supervisor: int, kernel: int) -> int:
    """The bytes that ending the supervisor's frozen copies would free."""
    # The kernel has their name too, while it saves or takes a copy.
    copies = [_sizes(pid) for pid in descendants(supervisor, lambda pid: pid != kernel and is_frozen(pid))]
    own = _sizes(kernel)
    # Part of their shares is in pages that the kernel has too. Pages that only copies share are private to none.
    shares = sum(copy.get(b"Pss:", 0) for copy in copies) - (own.get(b"Rss:", 0) - own.get(b"Pss:", 0))
    return max(shares, sum(copy.get(b"Private_Dirty:", 0) for copy in copies))
