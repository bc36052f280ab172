"""Remembers the source of the user's own modules as it was when they were imported, since files get edited."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_BYTES = 1 << 20
_sources: dict[str, tuple[object, bytes | None]] = {}
"""By the name of a module: its spec, which a reload replaces, and its source."""
_libraries: set[object] = set()
_module_count = 0


def note() -> None:
    """Call it after each cell. It reads a file only if that has just been imported."""
    global _module_count
    modules = sys.modules
    has_changed, _module_count = len(modules) != _module_count, len(modules)
    for name in modules.keys() - _libraries if has_changed else _sources:
        module = modules.get(name)
        spec: Any = vars(module).get("__spec__") if type(module) is type(sys) else None
        if name in _sources:
            if spec is not None and spec is not _sources[name][0]:
                _sources[name] = spec, _read(getattr(spec, "origin", ""))
        elif _is_own(name, getattr(spec, "origin", None)):
            _sources[name] = spec, _read(spec.origin)
        else:
            _libraries.add(name)


def _is_own(name: object, path: object) -> bool:
    is_source = type(name) is str and type(path) is str and path.endswith(".py") and "-packages" not in path
    return is_source and str(name).partition(".")[0] not in sys.stdlib_module_names


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            source = file.read(_MOST_BYTES)
    except (OSError, TypeError):
        return None
    return source if len(source) < _MOST_BYTES else None


def as_imported(name: str) -> bytes | None:
    """None for a library."""
    return _sources[name][1] if name in _sources else None
