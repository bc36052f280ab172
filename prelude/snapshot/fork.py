"""What a fork does once it has its parent's state."""

import os


def enter(cwd: str) -> None:
    """Goes to the fork's own working directory, since that state includes any `%cd` of the parent's."""
    os.chdir(cwd)
