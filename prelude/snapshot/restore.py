"""Loads units that the host sends, one request each, so that the host knows which one hung or crashed."""

import pickle
from typing import TYPE_CHECKING, Any

from ..core import namespace
from ..core.interrupts import call_user
from ..cpython.collector import NoCollection
from ..wire import settings
from . import (
    pickler,  # noqa: F401 (importing it teaches cloudpickle our class tokens)
    revive,
    surroundings,
)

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
    return {"failed": [{"name": name, "reason": reason} for name, reason in surroundings.enter(saved)]}


def load(request: Header, blobs: list[bytearray]) -> None:
    """Loads one unit, and binds its variables."""
    unit = request["unit"]
    with NoCollection():
        members = call_user(revive.load, blobs, lambda name: _loaded[unit["needs"][name], name])
    _loaded.update({(unit["id"], name): member for name, member in members.items()})
    _bind(unit)
    if "memoryBytes" in settings:
        del members
        blobs.clear()
        _keep_to_limit(unit)


def _keep_to_limit(unit: Header) -> None:
    """Drops a unit that takes a new kernel past its memory limit. Otherwise each restart would be killed in turn."""
    from ..core import memory_limit

    if memory_limit.has_run_cells or memory_limit.fits():
        return
    for member, names in unit["members"].items():
        del _loaded[unit["id"], member]
        forget({"names": names}, [])
    memory_limit.fits()
    raise MemoryError("it does not fit within the memory limit")


def finish(request: Header, blobs: list[bytearray]) -> Header:
    """Ends a restore with what had to wait for the variables: submodules and random states."""
    global _surroundings
    saved, _surroundings = _surroundings, None
    _loaded.clear()
    lost = call_user(surroundings.finish, saved) if saved else []
    return {"failed": [{"name": name, "reason": reason} for name, reason in lost]}
