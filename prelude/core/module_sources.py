"""Remembers the source of the user's own modules as it was when they were imported, since files get edited."""

import os
import sys
from time import time_ns

from ..cpython import import_events
from ..sys import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep
_Module = type(sys)
_SECOND = 10**9
_CLOCK_TICK = _SECOND // 50


class OwnModule:
    """A module whose source is neither the standard library's nor installed."""

    def __init__(self, spec: Any) -> None:
        self.spec = spec
        self.path: str = spec.origin
        self._stamp: object = None
        self._on_disk = b""
        self.source = self.read()
        """What its code was made from."""

    def read(self) -> bytes:
        """The file as it is now, or as it last was if it is gone. This costs one `stat` while it is untouched."""
        try:
            stamp = system.file_stamp(self.path)
            if stamp != self._stamp:
                # Another write within one step of the file system's clock could leave the stamp as it is.
                step = _CLOCK_TICK if stamp[0] % _SECOND else 2 * _SECOND
                is_settled = abs(time_ns() - stamp[0]) > step
                with open(self.path, "rb") as file:
                    self._on_disk = file.read()
                self._stamp = stamp if is_settled else None
        except (OSError, ValueError):
            pass
        return self._on_disk

    def drop_stale_bytecode(self) -> None:
        """Python would trust it after an edit that kept the file's size, within the same second."""
        try:
            if os.stat(self.spec.cached).st_mtime_ns <= system.file_stamp(self.path)[0]:
                os.unlink(self.spec.cached)
        except (OSError, TypeError, ValueError):
            return  # There is none.


own: dict[str, OwnModule] = {}
_libraries: set[object] = set()
_has_distributions: dict[str, bool] = {}
"""For each folder that modules were imported from."""
_modules = sys.modules
_module_count = 0


def namespace_of(name: str) -> dict[str, Any]:
    """Empty if that module is not loaded. It runs none of the module's code, which would load a lazy one."""
    module = _modules.get(name)
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}


def _note_import(spec: Any, is_running: bool) -> None:
    """Reads the file at once, since the same cell may go on to edit it."""
    if is_running and _is_own(spec.name, spec.origin):
        own[spec.name] = OwnModule(spec)
        own[spec.name].drop_stale_bytecode()


def note() -> None:
    """Call it after each cell, for the modules that were unloaded, or were run by other means than an import."""
    global _module_count
    has_changed, _module_count = len(_modules) != _module_count, len(_modules)
    # Without a call for each module, since this is part of every cell's time.
    doubtful = {
        name
        for name, record in own.copy().items()
        if type(module := _modules.get(name)) is not _Module or module.__dict__.get("__spec__") is not record.spec
    }
    for name in (_modules.keys() - _libraries - own.keys()) | doubtful if has_changed else doubtful:
        spec: Any = namespace_of(name).get("__spec__")
        if name in own and spec is own[name].spec:
            continue
        if name != "__main__" and _is_own(name, getattr(spec, "origin", None)) and spec.name == name:
            own[name] = OwnModule(spec)
        elif not own.pop(name, None):
            _libraries.add(name)


def is_in_site_packages(path: str) -> bool:
    return any(f"{os.sep}{name}{os.sep}" in path for name in ("site-packages", "dist-packages"))


def _is_own(name: object, path: object) -> bool:
    if type(name) is not str or type(path) is not str or not path.endswith(".py"):
        return False
    if is_in_site_packages(path) or path.startswith(_STANDARD_FOLDER):
        return False
    folder = os.path.normpath(path).rsplit(os.sep, name.count(".") + 1 + (os.path.basename(path) == "__init__.py"))[0]
    if folder not in _has_distributions:
        try:
            _has_distributions[folder] = any(entry.endswith(".dist-info") for entry in os.listdir(folder))
        except (OSError, ValueError):
            return False
    return not _has_distributions[folder]


def as_imported(name: str) -> bytes | None:
    """None for a library."""
    return own[name].source if name in own else None


import_events.watch(_note_import)
