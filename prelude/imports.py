"""Loads the prelude's modules, shields their imports from the user's files, and patches libraries as they load."""

import builtins
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder
from _thread import _local

from . import PACKAGE, bundled, code_of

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
aliases: dict[str, str] = {}
"""Modules of the prelude by the public names that import them, unless the user has a module of that name."""
former_names: dict[str, str] = {}
"""Modules of the prelude by the names that they had in earlier releases, which stored pickles still use."""
before_first_import: list[Callable[[], None]] = []
"""Each is called once, before the first import that the user's code makes."""
_this_thread = _local()
_patches: dict[str, list[Patch]] = {}
_usual_finders = list(sys.meta_path)
_imported_by_cells: set[str] = set()
"""Names of standard modules that cells imported, and so may have got a file of the user's instead."""
_seen: dict[str, ModuleType] = {}
"""A copy of `sys.modules`, from which `_restore_modules` recovers after a cell has cleared that."""


def shielded(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function` so that its imports get the standard library's `token`, say, and not a user's `token.py`."""
    if getattr(_this_thread, "shadowed", None) is not None:
        return function(*args, **kwargs)
    if PACKAGE not in _modules:
        _restore_modules()
    shadowed: list[str] = []
    hidden = _hide_shadowing_modules() if _imported_by_cells else {}
    count = len(_modules)
    try:
        _this_thread.shadowed = shadowed
        return function(*args, **kwargs)
    finally:
        _this_thread.shadowed = None
        if shadowed:
            # Unregister them, so that a cell's `import token` finds the user's file. Importers keep their references.
            for name in [name for name in _modules.copy() if name.partition(".")[0] in shadowed]:
                _modules.pop(name, None)
        if len(_modules) != count:
            _seen.update(_modules)
        _modules.update(hidden)


def _hide_shadowing_modules() -> dict[str, ModuleType]:
    """Takes the user's own `token` and the like out of `sys.modules`, and returns them."""
    for name in _imported_by_cells.copy():
        spec = getattr(_modules.get(name), "__spec__", None)
        if not (spec and spec.has_location and _shadows_stdlib(spec)):
            _imported_by_cells.discard(name)
    loaded = _modules.copy() if _imported_by_cells else {}
    names = [name for name in loaded if str(name).partition(".")[0] in _imported_by_cells]
    return {name: _modules.pop(name, loaded[name]) for name in names}


def with_our_aliases(import_module: Callable[[str], ModuleType], name: str) -> ModuleType:
    """Imports `name` with `aliases` taking priority over the user's modules, for this one import."""
    if name.partition(".")[0] in aliases:
        return import_module(name)
    outer = {alias: _modules.pop(alias) for alias in aliases if alias in _modules}
    try:
        _this_thread.wants_aliases = True
        return import_module(name)
    finally:
        _this_thread.wants_aliases = False
        for alias in aliases:
            _modules.pop(alias, None)
        _modules.update(outer)


def _shielded_import(*args: Any, **kwargs: Any) -> Any:
    return shielded(_import, *args, **kwargs)


def _restore_modules() -> None:
    """Undoes `sys.modules.clear()` for the prelude and the standard library, which break if loaded a second time."""
    for name, module in _seen.copy().items():
        top = str(name).partition(".")[0]
        if top == PACKAGE or top in _standard_names:
            _modules.setdefault(name, module)


# The prelude's modules get this copy, so their imports are shielded and a cell's patches to `builtins` miss them.
_builtins = {**vars(builtins), "__import__": _shielded_import}


def when_imported(name: str, patch: Patch) -> None:
    """Calls `patch` with the module now if it is loaded, and whenever it is loaded from here on."""
    _patches.setdefault(name, []).append(patch)
    if name in _modules:
        patch(_modules[name])


def note_first_import() -> None:
    while before_first_import:
        before_first_import.pop()()


def load(module: str) -> Any:
    """Imports a module of the prelude by its name within the package.

    The check of layers cannot see these imports, so the name must come from `kernel/` or be in the caller's own folder.
    """
    return _shielded_import(f"{PACKAGE}.{module}", fromlist=["__name__"])


class _BundleLoader:
    def __init__(self, path: str) -> None:
        self.path = path

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Not for cloudpickle, which would pass our builtins on to the user's functions that it restores.
        if not self.path.startswith("vendor/"):
            vars(module)["__builtins__"] = _builtins
        if self.path in bundled:
            exec(code_of(self.path), vars(module))


class _AliasLoader(_BundleLoader):
    """Registers an existing module of the prelude under a second name."""

    def exec_module(self, module: ModuleType) -> None:
        real = _modules[module.__name__] = load(self.path)
        vars(real).setdefault("__path__", [])  # So that an alias can have submodules.


class _PatchingLoader:
    """Wraps a library's real loader, to apply the patches of `when_imported` once the module has run."""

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
            inner = name[len(PACKAGE) + 1 :]
            if inner in former_names:
                moved: Any = _AliasLoader(former_names[inner])
                return ModuleSpec(name, moved)
            stem = inner.replace(".", "/")
            is_folder = f"{stem}.py" not in bundled
            if is_folder and f"{stem}/__init__.py" not in bundled and stem != "vendor":
                return None
            loader: Any = _BundleLoader(f"{stem}/__init__.py" if is_folder else f"{stem}.py")
            return ModuleSpec(name, loader, is_package=is_folder)
        if name in aliases and self._is_alias_free(name, path):
            loader = _AliasLoader(aliases[name])
            return ModuleSpec(name, loader)
        if before_first_import and getattr(_this_thread, "shadowed", None) is None:
            note_first_import()
        spec = None
        if name in _standard_names and (shadowed := getattr(_this_thread, "shadowed", None)) is not None:
            if name in sys.builtin_module_names:
                return None
            spec = PathFinder.find_spec(name, _standard_path)
            if spec and _is_shadowed(name):
                shadowed.append(name)
        elif name in _standard_names:
            _imported_by_cells.add(name)
        if name in _patches:
            spec = spec or self._ask_others(name, path, target)
            if spec and spec.loader and not _shadows_stdlib(spec):
                loader = _PatchingLoader(spec.loader)
                spec.loader = loader
        return spec

    def _ask_others(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        finders = (other for other in sys.meta_path if other is not self and hasattr(other, "find_spec"))
        return next(filter(None, (other.find_spec(name, path, target) for other in finders)), None)

    def _is_alias_free(self, name: str, path: Sequence[str] | None) -> bool:
        if parent := name.rpartition(".")[0]:
            return _modules.get(parent) is _modules.get(f"{PACKAGE}.{aliases[parent]}")
        spec = None if getattr(_this_thread, "wants_aliases", False) else self._ask_others(name, path)
        return spec is None or _is_folder_of_data(spec)


def _is_folder_of_data(spec: ModuleSpec) -> bool:
    """Whether this is a namespace package with no Python in it. Such a folder must not hide an alias."""
    folders = spec.submodule_search_locations or ()
    files = (file for folder in folders for _, _, files in os.walk(folder) for file in files)
    return spec.loader is None and not any(file.endswith(".py") for file in files)


def _shadows_stdlib(spec: ModuleSpec) -> bool:
    """Whether this is a user's file with a standard module's name, such as `inspect.py`. We must not patch those."""
    return spec.name in _standard_names and not (spec.origin or "").startswith(tuple(_standard_path))


def _is_shadowed(name: str) -> bool:
    spec = PathFinder.find_spec(name, [folder for folder in getattr(sys, "path", ()) if folder not in _standard_path])
    return bool(spec and spec.origin)


_finder = _Finder()


def keep_finder() -> None:
    """Undoes whatever a cell did to the import system that would hide the prelude."""
    finders: Any = getattr(sys, "meta_path", None)
    if type(finders) is not list or not finders:
        kept = list(finders) if isinstance(finders, list | tuple) else []
        finders = sys.meta_path = kept or _usual_finders.copy()
    if id(_finder) not in map(id, finders):
        finders.insert(0, _finder)
    if PACKAGE not in _modules:
        _restore_modules()


def install() -> Any:
    """Makes the prelude importable, and returns its entry module."""
    # `__init__.py` created these two modules without a loader, and from 3.15
    # `linecache` warns of a frame whose module has no spec.
    for name, path in ((PACKAGE, "__init__.py"), (__name__, "imports.py")):
        loader: Any = _BundleLoader(path)
        _modules[name].__spec__ = ModuleSpec(name, loader, is_package=name == PACKAGE)
    keep_finder()
    return load("start")
