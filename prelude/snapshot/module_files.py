"""Where the user's own modules were loaded from, so that a new process imports the same files.

`sys.path` may not lead to them any more: a cell may have left their folder with `%cd`, or taken it off the path.
"""

import os
import sys

from ..core.module_sources import is_in_site_packages, namespace_of
from ..cpython import PathFinder
from ..environment import baseline
from ..imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

    Place = list[str]
    """A module's file, or "" for a namespace package, and then the folders that hold its submodules."""

_FILE_LOADERS = ("SourceFileLoader", "SourcelessFileLoader", "ExtensionFileLoader")
_not_imported: dict[str, Place] = {}


def _is_installed(path: str) -> bool:
    """Whether this top-level file or package belongs to a library, which a new process may rightly find elsewhere."""
    return is_in_site_packages(path) or os.path.dirname(path) in baseline.library_folders


def is_library(name: str) -> bool:
    """Whether this top-level module is loaded, and neither the user's own nor a standard one."""
    return "__file__" in namespace_of(name) and name not in sys.stdlib_module_names and not _place_of(name)


def _place_of(name: str) -> Place | None:
    spec = namespace_of(name).get("__spec__")
    if spec is None or getattr(spec, "name", None) != name:
        return None
    is_namespace = spec.origin is None and spec.submodule_search_locations
    if not is_namespace and type(spec.loader).__name__ not in _FILE_LOADERS:
        return None
    paths = [str(path) for path in (spec.origin or "", *(spec.submodule_search_locations or ()))]
    if _is_installed(paths[-1]):
        return None
    # Relative where possible, so that a project which has been moved or copied uses its own files.
    return [path.removeprefix(baseline.cwd + os.sep) for path in paths]


def describe() -> dict[str, Place]:
    loaded = {name: _place_of(name) for name in sys.modules.copy() if type(name) is str and "." not in name}
    return {name: place for name, place in sorted((_not_imported | loaded).items()) if place}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """A module whose file has gone is left to the usual search."""
        if name not in _not_imported:
            return None
        from importlib.machinery import ModuleSpec
        from importlib.util import spec_from_file_location

        file, *folders = [each and os.path.join(baseline.cwd, each) for each in _not_imported[name]]
        if not any(map(os.path.exists, [file] if file else folders)):
            return None
        spec = spec_from_file_location(name, file) if file else ModuleSpec(name, None)
        if spec and folders:
            spec.submodule_search_locations = folders
        return spec


def _forget(module: Any) -> None:
    _not_imported.pop(module.__name__, None)


def restore(saved: dict[str, Place]) -> None:
    """Imports nothing. Each place holds for the module's first import."""
    _not_imported.clear()
    for name in saved.keys() - sys.modules.keys():
        _not_imported[name] = saved[name]
        when_imported(name, _forget)
    finders: list[Any] = sys.meta_path
    if _not_imported and _Finder not in finders:
        finders.insert(finders.index(PathFinder) if PathFinder in finders else len(finders), _Finder)
