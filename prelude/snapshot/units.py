"""Divides the variables into units: pickles that are loaded, and can fail, apart from each other.

Invariant: whatever two variables share, they share again after a load. A variable that holds another variable's object
refers to it by name, and *needs* that unit. Variables that share a mutable object with no name, or need each other in a
circle, become one unit. Sharing is read from the pickler's memo, which lists exactly the objects that it met.

What can still fail: memory that is shared below the level of objects, as by array views, comes back as copies.
"""

import pickle
import types
from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter
from sys import getrefcount
from typing import Any

from ..core.errors import summarize
from . import revive
from .pickler import ContainerAwarePickler, Pickler, is_importable, type_name
from .sharing import SAVED_AS_NAMES, Sharing

_OUT_OF_BAND_BYTES = 64 << 10
_SHARED_TEXT_CHARS = 256
_REASON_CHARS = 300
_SCALARS = frozenset(map(id, (type(None), bool, int, float, complex)))
_CONTAINERS = frozenset(map(id, (list, dict, set, bytearray, tuple, frozenset, str, bytes)))


class TooLarge(Exception):
    """A pickle has passed its limit."""


class _NamesLast(dict[str, object]):
    """Loads as a dict. Its names follow its values in the pickle, so that a new name moves none of their bytes."""

    def __reduce__(self) -> Any:
        return revive.named, (tuple(self.values()), tuple(self))


class Unit:
    """`members` are its objects, each by the first name that it has."""

    def __init__(self, members: dict[str, object], limit: int, on_progress: Callable[[], None]) -> None:
        self.members = members
        self.pieces: list[Any] = []
        self.buffers: list[memoryview] = []
        self.needs: set[str] = set()
        self.code: list[types.CodeType] = []
        """The code objects of the functions in its pickle. They tell which cells' sources must be saved with it."""
        self.size = 0
        self._limit, self._on_progress = limit, on_progress

    def write(self, piece: Any) -> None:
        """Makes a unit the pickler's output file. Pieces are kept by reference, and not copied."""
        view = piece.raw() if isinstance(piece, pickle.PickleBuffer) else memoryview(piece)
        self.pieces.append(view)
        self._grow(view.nbytes)

    def take_buffer(self, buffer: pickle.PickleBuffer) -> bool:
        """Large arrays stay where they are, and are stored apart, so that a change to one moves no other bytes."""
        view = buffer.raw()
        if view.nbytes < _OUT_OF_BAND_BYTES:
            return True
        self.buffers.append(view)
        self._grow(view.nbytes)
        return False

    def rank(self) -> int:
        """0 for imports, 1 for definitions, 2 for data, whose loading may run code that wants the others in place."""
        kinds = [type(member) for member in self.members.values()]
        if all(issubclass(kind, types.ModuleType) for kind in kinds):
            return 0
        return 1 if any(issubclass(kind, type | types.FunctionType) for kind in kinds) else 2

    def _grow(self, count: int) -> None:
        self.size += count
        if self.size > self._limit:
            raise TooLarge(f"it is larger than maxVariableBytes ({self._limit})")
        self._on_progress()


def _can_be_referred_to(value: Any) -> bool:
    kind = type(value)
    if id(kind) in _SCALARS or issubclass(kind, types.ModuleType):
        return False
    if kind is str or kind is bytes:
        return len(value) >= _SHARED_TEXT_CHARS
    if kind is tuple:
        return bool(value)
    if kind is types.FunctionType or issubclass(kind, type):
        try:
            return not is_importable(value)
        except Exception:
            return True  # Its pickler will fail too, and that costs only this variable and those that hold it.
    return not issubclass(kind, SAVED_AS_NAMES)


class Partition:
    """Divides `values` into units, and notes what could not be saved. It empties `values`, to count references."""

    def __init__(self, values: dict[str, object], limit: int) -> None:
        self._limit = limit
        self.names: dict[str, list[str]] = {}
        """All the names of each member."""
        self.failures: dict[str, str] = {}
        self.oversized: set[str] = set()
        self.units: list[Unit] = []
        self.members: dict[str, object] = {}
        first_names: dict[int, str] = {}
        for name in sorted(values):
            first = name if _is_trivial(values[name]) else first_names.setdefault(id(values[name]), name)
            self.names.setdefault(first, []).append(name)
            self.members[first] = values[name]
        values.clear()

        self._objects: dict[int, str] = {}
        self._containers: dict[int, str] = {}
        for name in self.members:
            if id(type(self.members[name])) not in _CONTAINERS:
                if _can_be_referred_to(self.members[name]):
                    self._objects[id(self.members[name])] = name
            # A container that no other object holds has one reference per name, plus `members` and this argument.
            elif getrefcount(self.members[name]) > len(self.names[name]) + 2 and _can_be_referred_to(
                self.members[name]
            ):
                self._containers[id(self.members[name])] = name

    def on_start(self, name: str) -> None:
        """Called before a member is pickled. What it raises is that member's failure."""

    def on_progress(self) -> None:
        """Called often while a member is pickled."""

    def dump(self, pickler: Pickler, members: dict[str, object]) -> None:
        """A hook for subclasses."""
        pickler.dump(members)

    def divide(self, total_limit: int) -> None:
        """Fills `units`, in an order in which they can be loaded."""
        units: dict[str, Unit] = {}
        sharing = Sharing()
        for name in self.members:
            if made := self._try_pickle([name]):
                units[name] = made[0]
                sharing.add(name, self.members[name], made[1], sum(piece.nbytes for piece in made[0].pieces))
        groups = _Groups(units)
        # A tie is a pair of names whose values hold the same mutable object.
        for tie in sharing.ties():
            groups.join(tie)
        self._drop_what_needs_a_failure(units)
        for names in groups.in_order({name: unit.needs for name, unit in units.items()}):
            merged = (units[names[0]],) if len(names) == 1 else self._try_pickle(names)
            if merged:
                self.units.append(merged[0])
        self._fit(total_limit)

    def _try_pickle(self, names: list[str]) -> tuple[Unit, Pickler] | None:
        unit = Unit({name: self.members[name] for name in names}, self._limit * len(names), self.on_progress)
        own = [
            (table, key, table.pop(key))
            for table in (self._objects, self._containers)
            for key in map(id, unit.members.values())
            if key in table
        ]
        try:
            # A plain pickler cannot notice that a list, a dict or the like is another variable's. The one that can is
            # twice as slow, so it is used only if such a variable may be held elsewhere.
            pickler = (ContainerAwarePickler if self._containers else Pickler)(unit, self._objects, unit.take_buffer)
            pickler.containers = self._containers
            self.on_start(names[0])
            self.dump(pickler, _NamesLast(unit.members))
        except Exception as error:
            self._fail(names, str(error) if isinstance(error, TooLarge | pickle.PicklingError) else summarize(error))
            self.oversized.update(names if isinstance(error, TooLarge) else ())
            return None
        finally:
            for table, key, name in own:
                table[key] = name
        unit.needs, unit.code = pickler.needs, pickler.code
        return unit, pickler

    def _fail(self, members: Iterable[str], cause: str) -> None:
        for name in members:
            self.failures[name] = f"{type_name(type(self.members[name]))}: {cause[:_REASON_CHARS]}"

    def _drop_what_needs_a_failure(self, units: dict[str, Unit]) -> None:
        holders: dict[str, list[str]] = {}
        for name, unit in units.items():
            for needed in unit.needs:
                holders.setdefault(needed, []).append(name)
        failed = list(self.failures)
        for needed in failed:
            for name in holders.get(needed, ()):
                if units.pop(name, None):
                    self._fail([name], f"it holds `{needed}`, which cannot be saved ({self.failures[needed]})")
                    failed.append(name)

    def _fit(self, total_limit: int) -> None:
        excess = sum(unit.size for unit in self.units) - total_limit
        for unit in sorted(self.units, key=lambda unit: -unit.size):
            if excess > 0:
                self._fail(unit.members, f"it does not fit within maxBytes ({total_limit})")
                excess -= unit.size
        for unit in self.units:
            for needed in unit.needs & self.failures.keys():
                self._fail(unit.members, f"it holds `{needed}`, which cannot be saved")
        self.units = [unit for unit in self.units if self.failures.keys().isdisjoint(unit.members)]


def _is_trivial(value: Any) -> bool:
    """Whether Python shares such objects by itself, so that two names for one are not aliases to preserve."""
    kind = type(value)
    return value is None or kind is bool or (kind is int and -5 <= value <= 256) or issubclass(kind, types.ModuleType)


class _Groups:
    """Sets of members that must be pickled together."""

    def __init__(self, names: Iterable[str]) -> None:
        self._of = {name: [name] for name in names}

    def join(self, names: Iterable[str]) -> None:
        largest, *others = sorted((self._of[name] for name in names), key=len, reverse=True)
        for group in others:
            if self._of[group[0]] is not largest:
                largest += group
                self._of.update(dict.fromkeys(group, largest))

    def in_order(self, needs: dict[str, set[str]]) -> list[list[str]]:
        """The groups of the members in `needs`, each after those that it needs."""
        while True:
            graph: dict[str, set[str]] = {}
            for name, needed in needs.items():
                leader = self._of[name][0]
                graph.setdefault(leader, set()).update({self._of[each][0] for each in needed} - {leader})
            try:
                return [sorted(needs.keys() & self._of[leader]) for leader in TopologicalSorter(graph).static_order()]
            except CycleError as cycle:
                self.join(cycle.args[1])
