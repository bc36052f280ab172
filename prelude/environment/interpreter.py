"""Which Python this is, for a tool's first reply."""

import os
import sys

from ..sys import commands
from ..wire import settings


def describe(_: object) -> dict[str, str]:
    """Asked of the kernel, since behind a launcher or a shim only it knows."""
    shell = commands.dialect_of(settings.get("shellPath") or commands.DEFAULT_SHELL)
    return {"version": sys.version.split()[0], "path": sys.executable, "folder": os.getcwd(), "shell": shell}
