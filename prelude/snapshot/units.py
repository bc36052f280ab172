"""Divides the variables into units: pickles that are loaded, and can fail, apart from each other.

Invariant: whatever two variables share, they share again after a load. A variable that holds another variable's object
refers to it by name, and *needs* that unit. Variables that share a mutable object with no name, or need each other in a
circle, become one unit. Sharing is read from the pickler's memo, which lists exactly the objects that it met.

Memory that is shared below the level of objects, as by array views, is found by `views.py`. What can still fail: an
object whose own way of pickling saves copies of its parts no longer shares those parts.
"""

import pickle
import types
from collections.abc import Callable, Iterable
from sys import getrefcount
from typing import Any

from ..core.errors import summarize
from . import groups, module_data, revive
from .pickler import ContainerAwarePickler, Findings, Pickler, is_importable, type_name
from .sharing import SAVED_AS_NAMES, Sharing, is_mutable

_OUT_OF_BAND_BYTES = 64 << 10
_SHARED_TEXT_CHARS = 256
_REASON_CHARS = 300
_FLAT_PARTS = 64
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

    @classmethod
    def of_plain_data(cls, members: dict[str, object], pickled: bytes) -> "Unit":
        """`pickled` is what plain pickle has made of `members`."""
        unit = cls(members, len(pickled), lambda: None)
        unit.write(pickled)
        return unit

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

    def seal(self) -> None:
        """Lets go of the partition. In a cycle with it, the pieces would keep a bytearray from being resized."""
        del self._on_progress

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

    def __init__(self, values: dict[str, object], limit: int, on_class: Callable[[type], None] | None = None) -> None:
        self._limit = limit
        self.names: dict[str, list[str]] = {}
        """All the names of each member."""
        self.failures: dict[str, str] = {}
        self.oversized: dict[str, str] = {}
        """The failures that are for size, each with the option that sets the limit."""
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
        self._held: list[str] = []
        """The members that some other object holds too."""
        for name in self.members:
            # What no other object holds has one reference per name, plus `members` and this argument.
            is_held = getrefcount(self.members[name]) > len(self.names[name]) + 2
            is_container = id(type(self.members[name])) in _CONTAINERS
            if (is_held or not is_container) and _can_be_referred_to(self.members[name]):
                (self._containers if is_container else self._objects)[id(self.members[name])] = name
                self._held += [name] if is_held else ()
        self._findings = Findings(on_class)
        self.links: dict[str, tuple[module_data.Home, bool, bool]] = {}
        """The members that are a module's own data, with the arguments of `module_data.linked`."""

    def on_start(self, name: str) -> None:
        """Called before a member is pickled. What it raises is that member's failure."""

    def on_progress(self) -> None:
        """Called often while a member is pickled."""

    def on_step(self) -> None:
        """Called often between members."""

    def dump(self, pickler: Pickler, members: dict[str, object]) -> None:
        """A hook for subclasses."""
        pickler.dump(members)

    def divide(self, total_limit: int) -> None:
        """Fills `units`, in an order in which they can be loaded."""
        units: dict[str, Unit] = {}
        arrays: dict[str, list[object]] = {}
        by_name: set[str] = set()
        sharing = Sharing(self.on_step)
        for name, member in self.members.items():
            self.on_step()
            if _is_flat(member) and len(pickled := pickle.dumps({name: member}, 5)) <= self._limit:
                units[name] = Unit.of_plain_data({name: member}, pickled)
            elif made := self._try_pickle([name]):
                units[name], pickler = made
                sharing.add(name, member, pickler, sum(piece.nbytes for piece in units[name].pieces))
                arrays[name] = pickler.arrays
                by_name.update([name] if id(member) in pickler.by_name else ())
        self._drop_what_needs_a_failure(units)
        needs = {name: unit.needs for name, unit in units.items()}
        for name in filter(units.__contains__, arrays):
            self._findings.views.note(name, arrays[name])
        buffers = self._findings.views.buffers()
        # A tie is a pair of names whose values hold the same mutable object.
        ties = sharing.ties(buffers)
        viewers = self._share_memory(
            [(each, self._name_of(each) or sharing.holder(each)) for each in buffers], needs, ties
        )
        ordered = groups.in_order(needs, ties)
        self._link_to_modules(ordered, needs, viewers, by_name)
        for names in ordered:
            is_final = len(names) == 1 and names[0] not in viewers and names[0] not in self.links
            if made_again := (units[names[0]],) if is_final else self._try_pickle(names):
                self.units.append(made_again[0])
        self._fit(total_limit)

    def _name_of(self, value: object) -> str | None:
        return self._objects.get(id(value)) or self._containers.get(id(value))

    def _share_memory(
        self, buffers: list[tuple[object, str | None]], needs: dict[str, set[str]], ties: list[tuple[str, str]]
    ) -> set[str]:
        """Adds the needs and the ties that come of views. Returns the members whose pickles have copies instead."""
        viewers: set[str] = set()
        held = [(buffer, name) for buffer, name in buffers if name in needs]
        for anchor, owners, holders in self._findings.views.plan(held, self._name_of):
            if name := self._name_of(anchor):
                for holder in holders - {name}:
                    needs[holder].add(name)
            else:
                first = min(holders)
                ties += ((first, holder) for holder in holders | owners)
            viewers |= holders
        return viewers

    def _link_to_modules(
        self, ordered: list[list[str]], needs: dict[str, set[str]], viewers: set[str], by_name: set[str]
    ) -> None:
        data = {
            id(member): name
            for name in self._held
            if name in needs and name not in by_name and _is_data(member := self.members[name])
        }
        homes = module_data.find(data)
        group_of = {name: names for names in ordered for name in names} if homes else {}
        for key, home in homes.items():
            name = data[key]
            is_held = any(name in needs[other] for other in group_of[name])
            self.links[name] = home, is_held, len(group_of[name]) > 1 or bool(needs[name]) or name in viewers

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
            kind = ContainerAwarePickler if self._containers else Pickler
            pickler = kind(unit, self._objects, unit.take_buffer, self._findings)
            pickler.containers, pickler.members = self._containers, set(map(id, unit.members.values()))
            self.on_start(names[0])
            saved = _NamesLast(unit.members)
            for name in filter(self.links.__contains__, names):
                saved[name] = module_data.linked(saved[name], *self.links[name])
            self.dump(pickler, saved)
        except Exception as error:
            self._fail(names, str(error) if isinstance(error, TooLarge | pickle.PicklingError) else summarize(error))
            self.oversized |= dict.fromkeys(names if isinstance(error, TooLarge) else (), "maxVariableBytes")
            return None
        finally:
            unit.seal()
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
                self.oversized |= dict.fromkeys(unit.members, "maxBytes")
                excess -= unit.size
        for unit in self.units:
            for needed in unit.needs & self.failures.keys():
                self._fail(unit.members, f"it holds `{needed}`, which cannot be saved")
        self.units = [unit for unit in self.units if self.failures.keys().isdisjoint(unit.members)]


def _is_flat(value: Any) -> bool:
    """Whether it is small and holds nothing that can be shared, so that plain pickle, which is quicker, will do."""
    kind = type(value)
    parts = (value,)
    if kind is list or kind is tuple or kind is set or kind is dict:
        if len(value) > _FLAT_PARTS:
            return False
        parts = (*value, *value.values()) if kind is dict else value
    for part in parts:
        if id(type(part)) not in _SCALARS and (type(part) is not str or len(part) >= _SHARED_TEXT_CHARS):
            return False
    return True


def _is_trivial(value: Any) -> bool:
    """Whether Python shares such objects by itself, so that two names for one are not aliases to preserve."""
    kind = type(value)
    return value is None or kind is bool or (kind is int and -5 <= value <= 256) or issubclass(kind, types.ModuleType)


def _is_data(value: object) -> bool:
    kind = type(value)
    return kind is not object and not issubclass(kind, type | types.FunctionType) and is_mutable(kind)
