"""The process as it was before any cell ran, and what has been installed since. A snapshot stores only differences."""

import builtins
import os
import sys

cwd = ""
path: list[str] = []
variables: dict[str, str] = {}
builtin_names: set[str] = set()
packages: dict[str, list[str]] | None = None
"""The host's record of what has been installed. The kernel only stores it and hands it back."""


def record() -> None:
    """Call it once, before the first cell."""
    global cwd, path, variables
    cwd, path, variables = os.getcwd(), list(sys.path), dict(os.environ.items())
    builtin_names.update(vars(builtins))


class Updating:
    """Changes to `sys.path` and `os.environ` in this block join the baseline, since a resume repeats an install."""

    def __enter__(self) -> None:
        self._path, self._variables = list(sys.path), dict(os.environ.items())

    def __exit__(self, *failure: object) -> None:
        path[:] = [entry for entry in path if entry in sys.path or entry not in self._path]
        path.extend(entry for entry in sys.path if entry not in self._path)
        for name, value in os.environ.items():
            if value != self._variables.get(name) == variables.get(name):
                variables[name] = value
