"""A value's content as a list of tokens, within a given effort.

A print keeps no reference to the user's objects, which would delay their finalizers, and runs none of the user's code.
What does not fit the effort is sampled. Equal values give equal samples, so tokens that differ prove a change, while
equal tokens prove nothing unless the print is whole.
"""

from _heapq import heappop, heappush
from itertools import islice
from marshal import dumps
from sys import getrefcount

from . import arrays, kinds
from .kinds import SCALARS, FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# What things cost, in about microseconds.
_OBJECT = 5.0
_ITEM = 0.15
_BYTE = 0.0008

_RUN = 64
"""How many neighbouring items make one sample."""
_SHORT = 1024

arrays.install()


class Print:
    def __init__(self, allowed: float) -> None:
        self.allowed = allowed
        self.spent = 0.0
        self.tokens: list[object] = []
        self.ids: set[int] = set()
        """Of the mutable objects that were seen."""
        self.globals: set[str] = set()
        """The names that its functions mention."""
        self.is_whole = True
        self.is_explored = True
        """All of its objects were seen, if not all of their bytes."""
        self.is_shared = False
        """Something else refers to one of those."""
        self.has_failed = False


def surface_of(value: object) -> object:
    """The identity, as an `int`, of a value that may have changed within. For any other, what tells it apart."""
    kind = type(value)
    if type(kind) is type and kind in SCALARS and value.__sizeof__() <= _SHORT:
        return dumps(value, 2)  # type: ignore[arg-type]
    return (id(value),) if kinds.is_library_code(value) else id(value)


def weight_of(value: object) -> int:
    """A guess at the effort, to order by."""
    kind = type(value)
    if type(kind) is type and kind in kinds.SIZED:
        return len(value)  # type: ignore[arg-type]
    return 0 if kind is FunctionType else kinds.items_in_array(value)


def take_print(variables: dict[str, Any], name: str, allowed: float) -> Print:
    walk = _Walk(Print(allowed))
    try:
        walk.add(variables[name])
        walk.run()
        walk.find_sharing()
    except Exception:
        # A thread changed it meanwhile, or a library is not built as we know it.
        walk.print.has_failed = True
        walk.print.is_whole = walk.print.is_explored = False
    return walk.print


class _Walk:
    def __init__(self, print_: Print) -> None:
        self.print = print_
        self._waiting: list[tuple[int, int, Any]] = []
        self._objects: dict[int, Any] = {}
        self._places: dict[int, int] = {}
        self._mentions: dict[int, int] = {}

    def add(self, value: Any) -> None:
        """Notes a reference to `value`, which is looked into later, the lightest first."""
        key = id(value)
        self.print.spent += _ITEM * 8
        if key not in self._places:
            surface = surface_of(value)
            if type(surface) is not int:
                self.print.tokens.append(surface)
                return
            self._objects[key] = value
            self._places[key] = len(self._places)
            heappush(self._waiting, (weight_of(value), self._places[key], value))
        self._mentions[key] = self._mentions.get(key, 0) + 1
        self.print.tokens.append(self._places[key])

    def run(self) -> None:
        print_ = self.print
        while self._waiting and print_.spent < print_.allowed:
            value = heappop(self._waiting)[2]
            print_.spent += _OBJECT
            self._look_into(value)
        if self._waiting:
            print_.is_whole = print_.is_explored = False
            print_.ids.update(id(value) for _, _, value in self._waiting)
            self._waiting.clear()

    def _share(self) -> float:
        return (self.print.allowed - self.print.spent) / (len(self._waiting) + 1)

    def _look_into(self, value: Any) -> None:
        inside = kinds.look_into(value)
        print_ = self.print
        print_.tokens.append((id(type(value)), inside.token))
        print_.spent += inside.cost
        print_.globals |= inside.globals
        print_.ids.update(inside.owners)
        if inside.is_mutable:
            print_.ids.add(id(value))
        if inside.is_opaque:
            print_.is_whole = False
        for items in inside.items:
            self._sample_items(items, self._share() / len(inside.items))
        if inside.data is not None:
            self._sample_data(inside.data)
        for part in inside.parts:
            self.add(part)

    def _sample_items(self, items: kinds.Items, effort: float) -> None:
        """Takes runs from all over, in an order that is good wherever it stops."""
        self.print.tokens.append(items.length)
        for start in _spread(items.length, _RUN) if items.slice else range(0, items.length, _RUN):
            if effort <= 0:
                self.print.is_whole = self.print.is_explored = False
                return
            effort -= self._take_run(items.slice(start, start + _RUN) if items.slice else [*islice(items.rest, _RUN)])

    def _take_run(self, run: Sequence[Any]) -> float:
        """Gives what the run cost, and what its objects are likely to."""
        before = self.print.spent, len(self._waiting)
        self.print.spent += _OBJECT + _ITEM * len(run)
        if {*map(id, map(type, run))} <= kinds.SCALAR_IDS and (size := kinds.size_of_scalars(run)) < _SHORT * _RUN:
            self.print.tokens.append(dumps(run, 2))
            self.print.spent += size * _BYTE
        else:
            for item in run:
                self.add(item)
        return self.print.spent - before[0] + (len(self._waiting) - before[1]) * _OBJECT * 4

    def _sample_data(self, data: kinds.Data) -> None:
        step = max(1, (16 << 10) // data.item_bytes)
        effort = self._share()
        if data.length * data.item_bytes * _BYTE * data.slowness <= effort:
            step = max(1, data.length)
        self.print.tokens.append(data.length)
        for start in _spread(data.length, step):
            if effort <= 0 and start:
                self.print.is_whole = False
                return
            count = min(step, data.length - start)
            self.print.tokens.append(data.digest(start, start + count))
            cost = _OBJECT + count * data.item_bytes * _BYTE * data.slowness
            self.print.spent += cost
            effort -= cost

    def find_sharing(self) -> None:
        """An object with more references than we met on the way is held by something else too."""
        objects, print_ = self._objects, self.print
        objects[0] = []
        counts = dict(zip(objects, map(getrefcount, objects.values()), strict=True))
        root = next(iter(objects))
        # The namespace holds the root, and so does the caller's copy of it.
        self._mentions[root] += 1
        # What was made only for us to look at is about to be freed, and its id given to something else.
        print_.ids -= {key for key, count in counts.items() if count == counts[0]}
        known = (key for key in print_.ids if key in objects)
        print_.is_shared = any(counts[key] - counts[0] > self._mentions[key] for key in known)


def _spread(length: int, step: int) -> Any:
    """The start of each step: the first, the last, and then those that halve the widest gaps."""
    count = -(-length // step)
    if count > 0:
        yield 0
    if count > 1:
        yield (count - 1) * step
    stride = 1 << count.bit_length()
    while stride > 1:
        yield from range(stride // 2 * step, (count - 1) * step, stride * step)
        stride //= 2
