"""Pauses Python's cycle collector."""

import gc
import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType


class NoCollection:
    """Disables it for a block. A collection would run the cells' finalizers, and can take longer than the block."""

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *failure: object) -> None:
        if self._was_enabled:
            gc.enable()


def other_stacks() -> dict[int, FrameType]:
    """The innermost frame of every other thread that runs Python, by its identifier."""
    # Python before 3.12 may collect in this call, while it holds a lock that starting and ending threads need.
    with NoCollection():
        stacks = sys._current_frames()
    del stacks[get_ident()]
    return stacks
