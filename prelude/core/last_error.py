"""Sets `sys.last_value` and its kin, as the interactive interpreter does, for `traceback.print_last` and `pdb.pm`."""

import sys

from .. import FILE_PREFIX
from ..wire import settings

_NAMES = ("last_type", "last_value", "last_traceback", "last_exc")
_CAN_BE_SUSPENDED = 0x2A0
"""The flags of the code of generators and coroutines, which clearing a frame would close."""


def remember(error: BaseException) -> None:
    """Under a memory limit the frames lose their locals, which would count against the cells that follow."""
    traceback = vars(BaseException)["__traceback__"]
    entry = traceback.__get__(error)
    while entry and entry.tb_frame.f_code.co_filename.startswith(FILE_PREFIX):
        entry = entry.tb_next
    traceback.__set__(error, entry)
    names = _NAMES if sys.version_info >= (3, 12) else _NAMES[:-1]
    vars(sys).update(zip(names, (type(error), error, entry, error), strict=False))
    if "memoryBytes" in settings:
        _clear_frames(error)


def _clear_frames(error: BaseException) -> None:
    waiting, seen = [error], set()
    while waiting:
        if (each := waiting.pop()) is None or id(each) in seen:
            continue
        seen.add(id(each))
        entry, *linked = (
            vars(BaseException)[name].__get__(each) for name in ("__traceback__", "__cause__", "__context__")
        )
        waiting += linked
        while entry:
            frame, entry = entry.tb_frame, entry.tb_next
            try:
                if not frame.f_code.co_flags & _CAN_BE_SUSPENDED:
                    frame.clear()
            except RuntimeError:
                continue  # It is still running.


def forget() -> None:
    for name in _NAMES:
        vars(sys).pop(name, None)
