"""What the host asks of a kernel that has got its state from elsewhere, or is about to be replaced."""

import gc
import io
import os
import sys

from ..environment import baseline
from ..sys import descriptors


def enter(cwd: str) -> None:
    """Goes to a fork's own working directory, since its state includes any `%cd` of the parent's."""
    os.chdir(cwd)


def reseed(fork_number: int) -> None:
    """Gives a fork random streams of its own. They follow from the parent's, so a seeded run repeats."""
    if hasattr(random := sys.modules.get("random"), "getrandbits"):
        vars(random)["seed"](f"{vars(random)['getrandbits'](128)} {fork_number}")
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed([*numpy_random.bytes(16), fork_number])


def catch_up_with_installs(host_has_some: bool) -> None:
    """Makes the kernel and the host each have what the other has installed."""
    if host_has_some or baseline.packages:
        from ..environment.packages import install

        install({"resume": baseline.packages or {"requirements": [], "pins": []}})


def files_being_written(_: None) -> list[int]:
    return descriptors.files_being_written()


def flush_files(_: None) -> None:
    """Writes what cells have left in the buffers of their files, which a kill would lose."""
    for found in gc.get_objects() if descriptors.files_being_written() else ():
        if type(found) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            try:
                found.flush()
            except (OSError, ValueError, RuntimeError):
                continue  # It is closed, or another thread is writing to it.
