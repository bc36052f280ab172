"""The process as it was before any cell ran, and what has been installed since. A snapshot stores only differences."""

import builtins
import os
import sys

from ..cpython import internals
from ..imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

cwd = ""
path: list[str] = []
library_folders: set[str] = set()
"""Each folder that `path` has ever had. An install replaces one, and the modules from it stay loaded."""
variables: dict[str, str] = {}
builtin_names: set[str] = set()
recursion_limit = 0
warning_filters: list[Any] = []
rc_params: dict[str, object] = {}
"""matplotlib's, as its import left them."""
packages: dict[str, list[str]] | None = None
"""The host's record of what has been installed. The kernel only stores it and hands it back."""


def record() -> None:
    """Call it once, before the first cell."""
    global cwd, path, variables, recursion_limit
    cwd, path, variables = os.getcwd(), list(sys.path), dict(os.environ.items())
    library_folders.update(path)
    builtin_names.update(vars(builtins))
    recursion_limit = sys.getrecursionlimit()
    warning_filters.extend(internals.warning_filters())
    when_imported("matplotlib", _record_rc_params)


def _record_rc_params(matplotlib: Any) -> None:
    """Its own `rcParamsOrig` shares its lists with `rcParams`, so it would hide a font that a cell inserts in one."""
    for key, value in dict.items(getattr(matplotlib, "rcParams", {})):
        rc_params[key] = value.copy() if type(value) is list else value


class Updating:
    """Changes to `sys.path` and `os.environ` in this block join the baseline, since a resume repeats an install."""

    def __enter__(self) -> None:
        self._path, self._variables = list(sys.path), dict(os.environ.items())

    def __exit__(self, *failure: object) -> None:
        path[:] = [entry for entry in path if entry in sys.path or entry not in self._path]
        path.extend(entry for entry in sys.path if entry not in self._path)
        library_folders.update(path)
        for name, value in os.environ.items():
            if value != self._variables.get(name) == variables.get(name):
                variables[name] = value
