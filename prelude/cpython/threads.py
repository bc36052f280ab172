"""Interrupts another thread, through the C API."""

import threading

from .collector import other_stacks

# Not at the abort: beside threads that compute, an import has to win the GIL back after each file that it reads.
try:
    from ctypes import c_ulong, py_object, pythonapi

    _HAS_CTYPES = True
except ImportError:
    _HAS_CTYPES = False


def interrupt_thread(thread: threading.Thread) -> bool:
    """Raises KeyboardInterrupt in it at its next bytecode. A blocking C call runs to its end first.

    Returns False, meaning try again, while the thread is importing: it could be stopped holding a module's lock, and
    other threads would wait for that for ever.
    """
    if not _HAS_CTYPES:
        return True  # There is no other way, and trying again would not help.
    # Not `is_alive()`, which before 3.13 is wrong after an interrupted `join`.
    if not thread.ident or thread not in threading.enumerate():
        return True
    if _is_importing(thread.ident):
        return False
    pythonapi.PyThreadState_SetAsyncExc(c_ulong(thread.ident), py_object(KeyboardInterrupt))
    # The thread may have begun an import since the first check. If so, take the exception back.
    if _is_importing(thread.ident):
        pythonapi.PyThreadState_SetAsyncExc(c_ulong(thread.ident), None)
        return False
    return True


def _is_importing(thread: int) -> bool:
    frame = other_stacks().get(thread)
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
