"""The magics with which notebooks set IPython up. They are accepted so that the rest of their cell runs."""

from ..core.streams import write_stderr
from .table import Scope


def ignore(arguments: str, scope: Scope) -> None:
    """`%matplotlib`, `%autoreload`, `%config` and `%xmode`: what they would set is fixed here."""


def load_ext(arguments: str, scope: Scope) -> None:
    """`%load_ext NAME`, which says so if the cell will lack something."""
    name = arguments.partition("#")[0].strip()
    if name.removeprefix("IPython.extensions.") != "autoreload":
        write_stderr(f"[The extension {name} was not loaded: this kernel has no IPython extensions.]\n")


def aimport(arguments: str, scope: Scope) -> None:
    """`%aimport NAME, -NAME` imports each module that has no `-`."""
    for name in arguments.partition("#")[0].replace(",", " ").split():
        if not name.startswith("-"):
            scope.globals[name.partition(".")[0]] = __import__(name)
