"""Which Python this is, for a tool's first reply."""

import os
import sys


def describe(_: object) -> dict[str, str]:
    """Asked of the kernel, since behind a launcher or a shim only it knows."""
    return {"version": sys.version.split()[0], "path": sys.executable, "folder": os.getcwd()}
