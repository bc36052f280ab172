"""Remembers the source of the user's own modules as it was when they were imported, since files get edited."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_BYTES = 1 << 20
_sources: dict[str, tuple[object, bytes | None]] = {}
"""By the name of a module: its spec, which a reload replaces, and its source."""
_libraries: set[object] = set()
_has_distributions: dict[str, bool] = {}
"""For each folder that modules were imported from."""
_modules = sys.modules
_module_count = 0


def note() -> None:
    """Call it after each cell. It reads a file only if that has just been imported."""
    global _module_count
    has_changed, _module_count = len(_modules) != _module_count, len(_modules)
    for name in _modules.keys() - _libraries if has_changed else _sources:
        module = _modules.get(name)
        spec: Any = vars(module).get("__spec__") if type(module) is type(sys) else None
        if name in _sources:
            if spec is not None and spec is not _sources[name][0]:
                _sources[name] = spec, _read(getattr(spec, "origin", ""))
        elif _is_own(name, getattr(spec, "origin", None)):
            _sources[name] = spec, _read(spec.origin)
        else:
            _libraries.add(name)


def _is_own(name: object, path: object) -> bool:
    """Whether it is source that is neither the standard library's nor installed."""
    if type(name) is not str or type(path) is not str or not path.endswith(".py") or "-packages" in path:
        return False
    if name.partition(".")[0] in sys.stdlib_module_names:
        return False
    folder = path.rsplit("/", name.count(".") + 1 + path.endswith("/__init__.py"))[0]
    if folder not in _has_distributions:
        try:
            _has_distributions[folder] = any(entry.endswith(".dist-info") for entry in os.listdir(folder))
        except (OSError, ValueError):
            return False
    return not _has_distributions[folder]


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            source = file.read(_MOST_BYTES)
    except (OSError, TypeError, ValueError):
        return None
    return source if len(source) < _MOST_BYTES else None


def as_imported(name: str) -> bytes | None:
    """None for a library."""
    return _sources[name][1] if name in _sources else None
