"""Learns what modules change as they are imported, by comparing before and after.

An undo leaves modules imported, and importing one again does nothing. So what an import has set must outlast the undo.
Only the main thread's imports are watched, so an undo does take back the changes of another thread's.
"""

import os
import sys
from _thread import get_ident

from ... import PACKAGE
from ...core import interrupts, ownership
from ...cpython import copy_context, import_events, internals
from .table import LIBRARIES, is_same

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

    Setting = tuple[str, str]
    """A library's label, and a key."""

settings: dict[Setting, object] = {}
warning_filters: list[Any] = []
variables: dict[str, str] = {}
path: list[str] = []


def changed(label: str) -> dict[Setting, object]:
    """One library's settings, less those that nothing has changed."""
    module = LIBRARIES[label].loaded()
    # A log handler that has been removed has no row.
    return {setting: None for setting in settings if setting[0] == label} | {
        (label, key): value
        for key, value, default in (LIBRARIES[label].read(module) if module else ())
        if not is_same(value, default) or (label, key) in settings
    }


def _all_changed() -> dict[Setting, object]:
    found: dict[Setting, object] = {}
    for label in LIBRARIES:
        try:
            # In a copy, since reading decimal's context makes one.
            found |= copy_context().run(changed, label)
        except Exception:
            continue  # The next save names the library.
    return found


class _Import:
    def __init__(self, spec: ModuleSpec) -> None:
        self.spec, self.settings = spec, _all_changed()
        self._filters = list(internals.warning_filters())
        self._variables, self._path = dict(os.environ.items()), list(sys.path)

    def end(self) -> None:
        for setting, value in _all_changed().items():
            if setting not in self.settings or not is_same(value, self.settings[setting]):
                settings[setting] = value.copy() if type(value) is list else value
        known = self._filters + warning_filters
        warning_filters.extend(entry for entry in internals.warning_filters() if entry not in known)
        variables.update(os.environ.items() - self._variables.items())
        path.extend(entry for entry in sys.path if entry not in self._path)


_outermost: _Import | None = None


def leave_out(restored: set[Setting]) -> None:
    """For settings that we have just changed ourselves, in the middle of an import."""
    if _outermost and restored:
        _outermost.settings |= {setting: value for setting, value in _all_changed().items() if setting in restored}


def _note(spec: ModuleSpec, is_running: bool) -> None:
    global _outermost
    try:
        if _outermost and _outermost.spec is spec:
            ended, _outermost = _outermost, None
            ended.end()
        elif is_running and not _outermost and not ownership.forked and get_ident() == interrupts.main_thread:
            package = spec.name.partition(".")[0]
            if package != PACKAGE and package not in sys.stdlib_module_names:
                _outermost = _Import(spec)
    except Exception:
        return  # A cell has replaced `os.environ`, say. That must not fail an import.


import_events.watch(_note)
