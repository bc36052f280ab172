"""Makes a cell behave as it would in a script."""

import os
import sys

from ..core import errors, namespace, sources
from ..imports import when_imported
from ..sys import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    """Sets up `sys` and the environment, and hooks the modules that need it without importing any."""
    namespace.repair()
    sys.argv[:] = [""]
    sys.path.insert(0, "")
    # The prelude has imported these. Unregister them, so that a user's `select.py` is found, as it is by a script.
    for name in ("mmap", "resource", "select"):
        sys.modules.pop(name, None)
    # The host sets this value for our own start, and child processes must not inherit it.
    if os.environ.get("PYTHONSAFEPATH") == "ipython-provisioner":
        del os.environ["PYTHONSAFEPATH"]
    path = os.environ.get("PATH", os.defpath).split(os.pathsep)
    own = system.program_folders()
    os.environ["PATH"] = os.pathsep.join(path if path[: len(own)] == own else [*own, *path])
    system.prepare_for_cells(when_imported)
    when_imported("linecache", sources.share)
    when_imported("threading", _show_source_in_threads)
    when_imported("inspect", _patch_inspect)
    when_imported("asyncio", _patch_asyncio)
    when_imported("numba.core.caching", _skip_numba_cache)


def _patch_inspect(inspect: Any) -> None:
    from . import class_source

    class_source.install(inspect)


def _patch_asyncio(asyncio: Any) -> None:
    from ..core import event_loop  # noqa: F401 (importing it installs it)


def _skip_numba_cache(caching: Any) -> None:
    """With `cache=True`, numba refuses a function that has no file. A cell's is compiled without the cache.

    A cache keyed by the cell's text would be wrong: numba compiles in the values of globals, which other cells set.
    """

    def create(cls: type, py_func: Any = None) -> object:
        is_from_cell = py_func is not None and py_func.__code__.co_filename in sources.by_filename
        return caching.NullCache() if is_from_cell else object.__new__(cls)

    caching.Cache.__new__ = staticmethod(create)


def _show_source_in_threads(threading: Any) -> None:
    """Before 3.13 the usual hook reads source from disk, where cells are not. It also shows our frames."""
    usual = threading.excepthook

    def excepthook(args: Any, /) -> None:
        stderr = getattr(sys, "stderr", None)
        if args.exc_type is SystemExit or args.exc_value is None or args.thread is None or stderr is None:
            usual(args)
        else:
            stderr.write(f"Exception in thread {args.thread.name}:\n{errors.describe(args.exc_value)}\n")
            stderr.flush()

    threading.excepthook = threading.__excepthook__ = excepthook


def _forget_warned_lines() -> None:
    """Python shows a warning once per line of a module, which would hide it on the same line of a later cell."""
    if registry := namespace.variables.get("__warningregistry__"):
        # The keys without a line are those of the `once` and `module` filters.
        for key in [key for key in registry if type(key) is tuple and len(key) == 3 and key[2]]:
            del registry[key]


def after_cell() -> None:
    """Hides the side effects of all cells sharing one module. Never raises."""
    try:
        _forget_warned_lines()
        sources.note_classes(namespace.variables)
    except BaseException:
        return  # A cell's odd object may raise. At worst a warning or a class's source is then missed.
