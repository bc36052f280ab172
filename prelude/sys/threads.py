"""Reaches into other threads."""

import threading


def interrupt_thread(thread: threading.Thread) -> None:
    """Raises KeyboardInterrupt in it at its next bytecode. A blocking C call runs to its end first."""
    try:
        from ctypes import c_ulong, py_object, pythonapi
    except ImportError:
        return
    # Not `is_alive()`, which before 3.13 is wrong after an interrupted `join`.
    if thread.ident and thread in threading.enumerate():
        pythonapi.PyThreadState_SetAsyncExc(c_ulong(thread.ident), py_object(KeyboardInterrupt))
