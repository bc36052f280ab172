"""Loads the prelude's modules, shields their imports from the user's files, and patches libraries as they load."""

import builtins
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder
from _thread import _local

from . import PACKAGE, code_of, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType
    from typing import Any

    Patch = Callable[[Any], None]

_import = builtins.__import__
_modules = sys.modules
_standard_names = sys.stdlib_module_names
_standard_path = [folder for folder in sys.path if folder]
_ALIASES = {"rlm": "host.rlm", "rlm.mcp": "host.mcp"}
"""The modules that skills import by these names."""
_this_thread = _local()
_patches: dict[str, list[Patch]] = {}


def _shielded_import(*args: Any, **kwargs: Any) -> ModuleType:
    """While this runs, a `token.py` in the working directory does not shadow the standard library's."""
    outer = getattr(_this_thread, "shielded", False)
    _this_thread.shielded = True
    try:
        return _import(*args, **kwargs)
    finally:
        _this_thread.shielded = outer


# A copy, so that a cell which patches `builtins` changes nothing for us.
_builtins = {**vars(builtins), "__import__": _shielded_import}


def when_imported(name: str, patch: Patch) -> None:
    """Calls `patch` with the module now if it is loaded, and whenever it is loaded from here on."""
    _patches.setdefault(name, []).append(patch)
    if name in _modules:
        patch(_modules[name])


def load(module: str) -> Any:
    """Imports a module of the prelude by its name within the package."""
    return _shielded_import(f"{PACKAGE}.{module}", fromlist=["__name__"])


class _BundleLoader:
    def __init__(self, path: str) -> None:
        self.path = path

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # cloudpickle hands its own builtins to the functions that it restores.
        if not self.path.startswith("vendor/"):
            vars(module)["__builtins__"] = _builtins
        if self.path.encode() in sources:
            exec(code_of(self.path), vars(module))


class _AliasLoader(_BundleLoader):
    def exec_module(self, module: ModuleType) -> None:
        real = _modules[module.__name__] = load(self.path)
        vars(real).setdefault("__path__", [])


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        for patch in _patches[name]:
            patch(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name.startswith(f"{PACKAGE}."):
            stem = name[len(PACKAGE) + 1 :].replace(".", "/")
            is_folder = f"{stem}.py".encode() not in sources
            if is_folder and not any(file.startswith(f"{stem}/".encode()) for file in sources):
                return None
            loader: Any = _BundleLoader(f"{stem}/__init__.py" if is_folder else f"{stem}.py")
            return ModuleSpec(name, loader, is_package=is_folder)
        if name in _ALIASES:
            loader = _AliasLoader(_ALIASES[name])
            return ModuleSpec(name, loader)
        spec = None
        if name in _standard_names and getattr(_this_thread, "shielded", False):
            if name in sys.builtin_module_names:
                return None
            spec = PathFinder.find_spec(name, _standard_path)
        if name in _patches:
            others = (other.find_spec(name, path, target) for other in sys.meta_path if other is not self)
            spec = spec or next(filter(None, others), None)
            if spec and spec.loader and not _is_namesake(spec):
                loader = _PatchingLoader(spec.loader)
                spec.loader = loader
        return spec


def _is_namesake(spec: ModuleSpec) -> bool:
    """Whether this is the user's own `inspect.py`, say, which must be left as it is."""
    return spec.name in _standard_names and not (spec.origin or "").startswith(tuple(_standard_path))


_finder = _Finder()


def keep_finder() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def install() -> Any:
    """Makes the prelude importable, and returns its entry module."""
    keep_finder()
    return load("start")
