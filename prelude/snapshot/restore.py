"""Loads units that the host sends, one request each, so that the host knows which one hung or crashed."""

import pickle
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..core import namespace
from ..core.interrupts import call_user
from ..cpython.collector import NoCollection
from ..wire import clean
from . import incoming, revive, revive_libraries, surroundings

if TYPE_CHECKING:
    from ..wire import Header

_loaded: dict[tuple[str, str], object] = {}
"""Each member by its unit's id and its name, until the restore is finished."""
_surroundings: dict[str, Any] | None = None


def _bind(unit: Header) -> None:
    for member, names in unit["members"].items():
        namespace.bind(names, _loaded[unit["id"], member])


def keep(request: Header, blobs: list[bytearray]) -> None:
    """Begins an undo: takes the unchanged units from the live variables, and removes those that were not there."""
    for unit in request["units"]:
        _loaded.update({(unit["id"], member): namespace.variables[member] for member in unit["members"]})
    for unit in request["units"]:
        _bind(unit)
    forget(request, blobs)


def forget(request: Header, blobs: list[bytearray]) -> None:
    """Unbinds these names. A helper that one of them hid comes back."""
    for name in request["names"]:
        namespace.variables.pop(name, None)
        if name in namespace.helpers:
            namespace.variables[name] = namespace.helpers[name]


def enter(request: Header, blobs: list[bytearray]) -> Header:
    """Begins a restore with the saved working directory, paths and packages, and says which of them failed."""
    global _surroundings
    saved = _surroundings = pickle.loads(blobs[0])
    return _failed(surroundings.enter(saved))


def revert(request: Header, blobs: list[bytearray]) -> Header:
    """For an undo: puts the saved settings back, and says which of them failed."""
    return _failed(call_user(surroundings.revert, pickle.loads(blobs[0])))


def _failed(losses: list[tuple[str, str]]) -> Header:
    return {"failed": [{"name": clean(name), "reason": clean(reason)} for name, reason in losses]}


def load(request: Header, blobs: list[bytearray]) -> None:
    """Loads one unit, and binds its variables."""
    unit = request["unit"]
    if not unit["is_pack"]:
        from . import pickler  # noqa: F401 (importing it teaches cloudpickle our class tokens)
    with NoCollection():
        file = incoming.open_pickle(blobs.pop(0))
        members = call_user(revive.load, file, blobs, lambda name: _loaded[unit["needs"][name], name])
    del file
    # Before it is bound. Otherwise each new kernel would load it, and be killed in turn.
    incoming.check_memory()
    _loaded.update({(unit["id"], name): members[name] for name in unit["members"]})
    _bind(unit)


def list_imports(request: Header, blobs: list[bytearray]) -> Header:
    """The modules that were loaded, and that loading the variables has not brought back."""
    return {"modules": surroundings.missing_imports(_surroundings) if _surroundings else []}


def import_again(request: Header, blobs: list[bytearray]) -> None:
    """A failure is no loss: libraries register names in `sys.modules` that cannot be imported."""
    parent = request["module"].rpartition(".")[0]
    if not parent or parent in sys.modules:
        with suppress(Exception, SystemExit):
            call_user(import_module, request["module"])


def finish(request: Header, blobs: list[bytearray]) -> Header:
    """Ends a restore with what had to wait for the variables and the imports."""
    global _surroundings
    saved, _surroundings = _surroundings, None
    _loaded.clear()
    losses = [*revive_libraries.losses.items()]
    revive_libraries.losses.clear()
    return _failed(losses + (call_user(surroundings.finish, saved) if saved else []))
