"""Saves the settings that differ from their libraries' defaults, and puts them back.

A setting whose library is not loaded waits for its import, and stays in later snapshots meanwhile.
"""

import marshal
import sys

from ...core import namespace, streams
from ...core.errors import summarize
from ...imports import when_imported
from . import by_imports, loggers, table, warning_filters
from .table import LIBRARIES, is_same

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .by_imports import Setting

    Attempt = Callable[[str, Callable[[], Any]], Any]
    """Calls a library's code under a name. If that raises or hangs, it gives None, and the name is reported as lost."""
    Entry = tuple[str | None, object]
    """A module that must be imported first, if any, and the value: plain data as it is, all else as a pickle."""

_FILTERS = "warning filters"
_PORTABLE_FORMAT = 2
"""Any Python reads it, and its bytes do not depend on which equal values are one object."""
_MAX_PICKLE_BYTES = 1 << 20

_waiting: dict[Setting, Entry] = {}


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if type(value) is dict else value))
    return value is None or type(value) in (bool, int, float, str)


def _pickle(value: object) -> bytes:
    from io import BytesIO

    from ..pickler import Findings, Pickler

    Pickler(file := BytesIO(), {}, lambda buffer: True, Findings()).dump(value)
    if file.tell() > _MAX_PICKLE_BYTES:
        raise ValueError(f"it takes more than {_MAX_PICKLE_BYTES >> 20} MiB")
    return file.getvalue()


def describe(attempt: Attempt) -> bytes:
    """A dict of each label's entries by key. None stands for a library or an entry that could not be read."""
    # The caller is outside the context that cells run in, where numpy and decimal keep their settings.
    run = namespace.context.copy().run
    saved = {label: run(_describe_library, label, attempt) for label in LIBRARIES}
    filters = attempt(f"<{_FILTERS}>", lambda: marshal.loads(marshal.dumps(warning_filters.describe())))
    return marshal.dumps({**saved, _FILTERS: filters}, _PORTABLE_FORMAT)


def _read(label: str) -> list[tuple[str, object, bool]]:
    return [(key, value, _is_plain(value)) for (_, key), value in by_imports.changed(label).items()]


def _describe_library(label: str, attempt: Attempt) -> dict[str, Entry | None] | None:
    entries: dict[str, Entry | None] = {key: entry for (each, key), entry in _waiting.items() if each == label}
    if LIBRARIES[label].loaded():
        if (found := attempt(f"<{label}>", lambda: _read(label))) is None:
            return None
        for key, value, is_plain in found:
            stored = value if is_plain else attempt(f"<{label} {key}>", lambda: _pickle(value))  # noqa: B023
            needed = loggers.owner(key) if label == "logging" else None
            entries[key] = (needed, stored) if is_plain or stored else None
    return dict(sorted(entries.items()))


def modules_needed(described: bytes | None) -> list[str]:
    """The libraries that have settings which cannot wait for a cell to import them."""
    saved = marshal.loads(described) if described else {}
    return sorted({it.name for label, it in LIBRARIES.items() if saved.get(label) and not it.can_wait})


def restore(described: bytes | None, *, resets_others: bool) -> list[tuple[str, str]]:
    """Call it in the cells' context. Returns what could not be restored, and why."""
    saved = marshal.loads(described) if described else {}
    failed = []
    _waiting.clear()
    for label, library in LIBRARIES.items():
        if (entries := saved.get(label)) is not None:
            _waiting.update({(label, key): entry for key, entry in entries.items() if entry})
            if resets_others and library.loaded():
                failed += _quietly(f"<{label}>", _reset, label, entries)
    failed += _apply_waiting()
    for name in {name for (label, _), entry in _waiting.items() for name in (LIBRARIES[label].name, entry[0])}:
        if name and name not in sys.modules:
            when_imported(name, _apply_after_import)
    failed += _quietly("<polars option>", table.note_new_environment)
    return failed + (warning_filters.restore(saved[_FILTERS]) if saved.get(_FILTERS) else [])


def _quietly(name: str, change: Callable[..., object], *arguments: object) -> list[tuple[str, str]]:
    """Returns the loss if `change` raises. A deprecated setting has warned the cell that made it already."""
    import warnings

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            change(*arguments)
    except Exception as error:
        return [(name, summarize(error))]
    return []


def _reset(label: str, kept: dict[str, object]) -> None:
    library = LIBRARIES[label]
    # Last first, since removing a log handler renames the later ones.
    for key, value, default in reversed(list(library.read(library.loaded()))):
        wanted = by_imports.settings.get((label, key), default)
        if key not in kept and not is_same(value, wanted):
            library.write(library.loaded(), key, wanted)


def _apply_waiting() -> list[tuple[str, str]]:
    failed = []
    live: dict[str, dict[str, object]] = {}

    def apply(label: str, key: str, stored: object) -> None:
        from pickle import loads

        library = LIBRARIES[label]
        if label not in live:
            live[label] = {key: value for key, value, _ in library.read(library.loaded())}
        if key not in live[label] or not _is_stored_as(live[label][key], stored):
            library.write(library.loaded(), key, loads(stored) if type(stored) is bytes else stored)

    for (label, key), (needed, stored) in _waiting.copy().items():
        if LIBRARIES[label].loaded() and (not needed or needed in sys.modules) and _waiting.pop((label, key), None):
            failed += _quietly(f"<{label} {key}>", apply, label, key, stored)
    return failed


def _is_stored_as(value: object, stored: object) -> bool:
    try:
        return is_same(_pickle(value) if type(stored) is bytes else value, stored)
    except Exception:
        return False


def _apply_after_import(module: object) -> None:
    due = set(_waiting)
    for name, reason in _apply_waiting():
        streams.write_stderr(f"[{name} was not restored: {reason}]\n")
    by_imports.leave_out(due - _waiting.keys())
