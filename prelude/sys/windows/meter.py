"""Measures the kernel's CPU time in a cell, and its peak memory so far, which Windows cannot reset."""

from time import process_time

from . import counters


def start() -> float:
    """Returns what `stop` takes."""
    return process_time()


def stop(started: float) -> tuple[float, int]:
    """The seconds and the bytes."""
    return process_time() - started, counters.read(counters.PEAK_WORKING_SET)
