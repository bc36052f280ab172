"""The host has put this process into a job, which ends every descendant with it. So there is nothing to tie here."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

CAN_BE_COPIED = False
NEEDS_EXEC_AFTER_FORK = False


def adopt_orphans() -> bool:
    return False


def fork_kernel() -> int:
    """Returns 0, since this process is the kernel already."""
    return 0


def in_forked_children(function: Callable[[], object]) -> None:
    """There are none."""


def started_by_cells() -> dict[int, str]:
    """The kernel's children, each with the name of its program. Its arguments cannot be read from outside."""
    from .processes import children

    return children()
