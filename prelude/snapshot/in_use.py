"""Finds the variables that threads and tasks are working on, which an undo must leave to them.

Loading such a variable again would bind its name to a copy, while the thread went on filling the original.
"""

import dis
import sys
from collections.abc import Iterator
from gc import get_referents
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from .. import PACKAGE
from ..core import namespace
from ..cpython.collector import other_stacks

_DEPTH = 5
"""Enough to get from a pool's worker to the arguments of the calls in its queue."""
_MAX_OBJECTS = 20_000
_UNCHANGING = (type, ModuleType, FunctionType, CodeType, FrameType, int, float, complex, str, bytes, type(None))


def names(_: None) -> list[str]:
    """The host invokes this."""
    frames = [*_of_threads(), *_of_tasks()]
    variables = namespace.user_variables()
    read, bound = _globals_of([each.f_code for each in frames if each.f_globals is namespace.variables])
    roots = [variables.get(name) for name in read]
    roots += [value for each in frames if each.f_locals is not each.f_globals for value in each.f_locals.values()]
    reached = _reached_from(roots)
    return [name for name, value in variables.items() if name in bound or id(value) in reached]


def _of_threads() -> Iterator[FrameType]:
    frame: FrameType | None
    for frame in other_stacks().values():
        while frame:
            yield frame
            frame = frame.f_back


def _of_tasks() -> Iterator[FrameType]:
    if event_loop := sys.modules.get(f"{PACKAGE}.core.event_loop"):
        for task in sys.modules["asyncio"].all_tasks(event_loop.kernel_loop()):
            coroutine = task.get_coro()
            while frame := getattr(coroutine, "cr_frame", None):
                yield frame
                coroutine = coroutine.cr_await


def _globals_of(codes: list[CodeType]) -> tuple[set[str], set[str]]:
    """The names that this code reads, and those that it binds, also through the cells' functions that it names."""
    read: set[str] = set()
    bound: set[str] = set()
    for code in codes:
        codes += (each for each in code.co_consts if type(each) is CodeType)
        for instruction in dis.get_instructions(code):
            if instruction.opname == "STORE_GLOBAL":
                bound.add(instruction.argval)
            elif instruction.opname == "LOAD_GLOBAL" and instruction.argval not in read:
                read.add(instruction.argval)
                value = namespace.variables.get(instruction.argval)
                if type(value) is FunctionType and value.__globals__ is namespace.variables:
                    codes.append(value.__code__)
    return read, bound


def _reached_from(level: list[Any]) -> dict[int, object]:
    """The objects that can change, by id."""
    reached: dict[int, object] = {}
    for _ in range(_DEPTH + 1):
        found = {
            id(each): each
            for each in level[:_MAX_OBJECTS]
            if id(each) not in reached and each is not namespace.variables and not issubclass(type(each), _UNCHANGING)
        }
        reached |= found
        level = get_referents(*found.values())
    return reached
