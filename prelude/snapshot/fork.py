"""The host invokes this in a kernel made by `fork()`, once that has restored its parent's state."""

import os


def enter(cwd: str) -> None:
    """Changes to the fork's own working directory, since the restored state includes any `%cd` of the parent's."""
    os.chdir(cwd)
