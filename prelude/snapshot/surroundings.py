"""What cells change besides their variables. Only changes are kept, so the host's environment is never stored."""

import os
import sys

from ..core import ownership
from ..core.namespace import is_lazy_import
from ..core.sources import by_filename, remember
from ..cpython import internals
from ..environment import baseline
from ..reload import cell_imports
from . import module_files, settings
from .settings import by_imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from .settings import Attempt


def random_state() -> object:
    """Call it before forking a frozen copy, since `random` reseeds itself in a child."""
    getstate = getattr(sys.modules.get("random"), "getstate", None)
    return getstate and getstate()


def _numpy_random_state() -> bytes:
    from pickle import dumps

    numpy_random = sys.modules["numpy.random"]
    if ownership.forked and hasattr(numpy_random, "get_bit_generator"):
        # A thread that was drawing numbers is not in this copy, and would hold the lock for ever.
        internals.release_abandoned(numpy_random.get_bit_generator().lock)
    return dumps(numpy_random.get_state(legacy=False))


def _cwd() -> str | None:
    try:
        return None if os.getcwd() == baseline.cwd else os.getcwd()
    except OSError:
        return None  # The folder has been deleted, so there is nothing to return to.


def _lazy_modules() -> list[str]:
    """The modules that a `lazy import` has deferred, each after its parents."""
    names = getattr(sys, "lazy_modules", ())
    return sorted({name.rsplit(".", depth)[0] for name in names for depth in range(name.count("."))})


def describe(members: Iterable[Any], filenames: set[str], random: object, attempt: Attempt) -> dict[str, Any]:
    """The surroundings as plain data, which any version of Python can load."""
    from . import added_builtins

    members = [member.resolve() if is_lazy_import(member) else member for member in members]
    prefixes = tuple(f"{member.__name__}." for member in members if issubclass(type(member), type(sys)))
    loaded = [name for name in [*sys.modules, *_lazy_modules()] if type(name) is str]
    environment = dict(os.environ.items())
    numpy_random = getattr(sys.modules.get("numpy.random"), "get_state", None)
    return {
        "cwd": (cwd := _cwd()),
        "subfolder": cwd and cwd.removeprefix(baseline.cwd + os.sep),
        "path": [
            (index, entry) for index, entry in enumerate(sys.path) if type(entry) is str and entry not in baseline.path
        ],
        "removed_path": [entry for entry in baseline.path if entry not in sys.path],
        "environment": {
            name: environment.get(name)
            for name in sorted(environment.keys() | baseline.variables.keys() | by_imports.variables.keys())
            if environment.get(name) != baseline.variables.get(name)
            or (name in by_imports.variables and name not in environment)
        },
        "sources": {filename: by_filename[filename] for filename in sorted(filenames & by_filename.keys())},
        "submodules": [name for name in loaded if name.startswith(prefixes) and "__main__" not in name],
        "packages": baseline.packages,
        "builtins": added_builtins.describe(),
        "random": random,
        "numpy_random": numpy_random and attempt("<numpy.random>", _numpy_random_state),
        "module_files": attempt("<module files>", module_files.describe),
        "cell_imports": attempt("<imported names>", cell_imports.describe),
        "settings": settings.describe(attempt),
    }


def enter(saved: dict[str, Any]) -> list[tuple[str, str]]:
    """Restores what loading the variables may depend on. Returns what could not be restored, and why."""
    from . import added_builtins

    added_builtins.restore(saved.get("builtins", {}))
    failed = _install(saved.get("packages"))
    for filename, source in saved["sources"].items():
        remember(filename, source)
    return [*failed, *_revert_process(saved)]


def revert(saved: dict[str, Any]) -> list[tuple[str, str]]:
    """For an undo, which leaves what imports have set. Returns what could not be put back, and why."""
    return [*_revert_process(saved), *settings.restore(saved.get("settings"), resets_others=True)]


def _revert_process(saved: dict[str, Any]) -> list[tuple[str, str]]:
    module_files.restore(saved.get("module_files") or {})
    cell_imports.restore(saved.get("cell_imports"))
    usual = baseline.variables | by_imports.variables
    for name in os.environ.keys() | baseline.variables.keys() | saved["environment"].keys():
        value = saved["environment"].get(name, usual.get(name))
        if value is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value
    wanted = [entry for entry in baseline.path if entry not in saved["removed_path"]]
    sys.path[:] = [entry for entry in sys.path if entry in wanted or entry in by_imports.path]
    sys.path += [entry for entry in wanted if entry not in sys.path]
    for index, entry in saved["path"]:
        if entry not in sys.path:
            sys.path.insert(index, entry)
    try:
        # In a copy of the first working directory, its own subfolder stands for the original's.
        own = saved.get("subfolder") and os.path.join(baseline.cwd, saved["subfolder"])
        if (wanted_cwd := own if own and os.path.isdir(own) else saved["cwd"]) != _cwd():
            os.chdir(wanted_cwd or baseline.cwd)
    except OSError as error:
        return [("<working directory>", f"cannot enter {error.filename}: {error.strerror}")]
    return []


def _install(held: dict[str, list[str]] | None) -> list[tuple[str, str]]:
    try:
        if held and held["requirements"] and held != baseline.packages:
            from ..environment.packages import install

            install({"resume": held})
    except RuntimeError as error:
        # Keep them in the next snapshot, so that a later start can try the install again.
        baseline.packages = held
        return [("<packages>", str(error))]
    return []


def missing_imports(saved: dict[str, Any]) -> list[str]:
    """The modules to import once the variables are loaded, each after its parent."""
    submodules = [name for name in saved["submodules"] if name.partition(".")[0] in sys.modules]
    return [name for name in (*submodules, *settings.modules_needed(saved.get("settings"))) if name not in sys.modules]


def finish(saved: dict[str, Any]) -> list[tuple[str, str]]:
    """Restores the settings and random states. Returns those that are missing, and the additions to `builtins`."""
    from pickle import loads

    from . import added_builtins

    failed = [
        *_restore_random("random", saved["random"], lambda module, state: module.setstate(state)),
        *_restore_random("numpy.random", saved["numpy_random"], lambda module, state: module.set_state(loads(state))),
    ]
    # Last, so that no import overrides a setting, and no filter turns a warning of the restore's into an error.
    failed += settings.restore(saved.get("settings"), resets_others=False)
    return [*failed, *added_builtins.lost(saved.get("builtins", {}))]


def _restore_random(name: str, state: Any, put: Callable[[Any, Any], object]) -> list[tuple[str, str]]:
    from importlib import import_module

    try:
        if state:
            put(import_module(name), state)
    except ImportError:
        pass  # The state is of no use without its library.
    except Exception as error:
        return [(f"<{name}>", f"its state could not be set: {error}")]
    return []
