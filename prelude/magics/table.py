"""Which magics there are, and what each is given."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from ..imports import load  # noqa: TID251 (only for modules of this folder)

_LINE_MAGICS = {
    "!": "commands.run",
    "!=": "commands.capture",  # What `x = !cmd` is rewritten to.
    "!!": "commands.capture_quietly",
    "?": "variables.describe",
    "??": "variables.describe_with_source",
    "aimport": "boilerplate.aimport",
    "autoreload": "boilerplate.ignore",
    "cd": "files.cd",
    "config": "boilerplate.ignore",
    "env": "files.env",
    "load_ext": "boilerplate.load_ext",
    "ls": "commands.ls",
    "matplotlib": "boilerplate.ignore",
    "pip": "pip.pip",
    "pwd": "files.pwd",
    "reload_ext": "boilerplate.load_ext",
    "reset": "variables.reset",
    "run": "files.run",
    "time": "timing.time_line",
    "timeit": "timing.timeit_line",
    "who": "variables.who",
    "whos": "variables.whos",
    "xmode": "boilerplate.ignore",
}
_CELL_MAGICS = {
    "bash": "commands.bash",
    "capture": "capture.capture",
    "sh": "commands.sh",
    "time": "timing.time_cell",
    "timeit": "timing.timeit_cell",
    "writefile": "files.writefile",
}


class UsageError(Exception):
    """A magic that does not exist, or was given what it cannot use."""

    __module__ = "builtins"


class Scope(NamedTuple):
    """The variables and the position of the code that contains a line magic."""

    globals: dict[str, Any]
    locals: Any
    filename: str
    line: int


class Body(NamedTuple):
    """What follows the first line of a cell magic."""

    text: str
    filename: str
    line: int

    def in_place(self) -> str:
        """The text, with each line at its number in the cell."""
        return "\n" * (self.line - 1) + self.text


def _find(table: dict[str, str], mark: str, name: str) -> Any:
    if name not in table:
        known = [f"%{each}" for each in _LINE_MAGICS if each.isidentifier()] + [f"%%{each}" for each in _CELL_MAGICS]
        raise UsageError(f"unknown magic {mark}{name}. The known ones are {', '.join(known)}")
    module, function = table[name].split(".")
    return getattr(load(f"magics.{module}"), function)


def line_magic(name: str) -> Callable[[str, Scope], object]:
    """Loads a line magic by its name, without the `%`."""
    return _find(_LINE_MAGICS, "%", name)  # type: ignore[no-any-return]


def cell_magic(name: str) -> Callable[[str, Body], object]:
    """Loads a cell magic by its name, without the `%%`."""
    return _find(_CELL_MAGICS, "%%", name)  # type: ignore[no-any-return]


def run(name: str, arguments: str) -> object:
    """Runs a line magic with its caller's variables. Rewritten cells, stored ones too, call this by name."""
    return run_in(sys._getframe(1), name, arguments)


def run_in(caller: FrameType, name: str, arguments: str) -> Any:
    """Runs a line magic with the variables of that frame."""
    return line_magic(name)(
        arguments, Scope(caller.f_globals, caller.f_locals, caller.f_code.co_filename, caller.f_lineno)
    )
