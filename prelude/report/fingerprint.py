"""A value's content as a list of tokens, within a given effort.

A fingerprint keeps no reference to the user's objects, which would delay their finalizers, and runs none of the user's
code. What does not fit the effort is sampled. Equal values give equal samples, so tokens that differ prove a change,
while equal tokens prove nothing unless the fingerprint is whole.
"""

from heapq import heappop, heappush
from itertools import islice
from marshal import dumps
from sys import getrefcount

from ..cpython import length_hint
from . import arrays
from .classes import is_trusted, module_of
from .kinds import SCALARS, SHORT, TEXTS, contents_of, shallow_key, weight_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from .kinds import Contents, Data, Items
    from .reach import Reach

# What things cost, in about microseconds.
_OBJECT = 5.0
_MIN_PER_OBJECT = 25.0
_REFERENCE = 1.5
_ITEM = 0.15
_BYTE = 0.0008

_RUN = 64
"""How many neighbouring items make one sample, which is called a run."""
_MIN_SAMPLE_BYTES, _MAX_SAMPLE_BYTES = 512, 16 << 10

arrays.install()


class Fingerprint:
    """`allowed` and `spent` are amounts of effort."""

    def __init__(self, allowed: float) -> None:
        self.allowed = allowed
        self.spent = 0.0
        self.tokens: list[object] = []
        self.slowness: dict[int, float] = {}
        """The cost factor of each object's bytes. It is reused, or a new layout in pandas would move the samples."""
        self.ids: set[int] = set()
        """The ids of the mutable objects that were seen."""
        self.is_whole = True
        """Nothing was left out by sampling."""
        self.is_explored = True
        """All of its objects were seen, if not all of their bytes."""
        self.is_shared = False
        """Something other than a variable refers to one of its mutable objects."""
        self.has_failed = False

    def differs_from(self, other: "Fingerprint") -> bool | None:
        """None if the samples are equal, but do not cover the whole value."""
        if not (self.has_failed or other.has_failed) and self.tokens != other.tokens:
            return True
        return False if self.is_whole and other.is_whole else None


def take_fingerprint(
    variables: dict[str, Any], name: str, allowed: float, holders: dict[object, int], reach: Reach | None
) -> Fingerprint:
    """Also adds to `reach` what the value exposes. It takes a name, since an argument would add to reference counts."""
    walk = _Walk(Fingerprint(allowed))
    walk.run(variables[name])
    walk.find_sharing(holders)
    if reach:
        reach.follow(walk.exposes)
    return walk.fingerprint


def retake_fingerprint(value: Any, earlier: Fingerprint) -> Fingerprint:
    """Uses the effort that `earlier` had, so that both sample the same places."""
    walk = _Walk(Fingerprint(earlier.allowed))
    walk.fingerprint.slowness = earlier.slowness
    walk.run(value)
    return walk.fingerprint


class _Walk:
    def __init__(self, fingerprint: Fingerprint) -> None:
        self.fingerprint = fingerprint
        self.exposes: list[Any] = []
        self._waiting: list[tuple[int, int, Any]] = []
        self._objects: dict[int, Any] = {}
        self._places: dict[int, int] = {}
        self._mentions: dict[int, int] = {}
        self._opaque: set[int] = set()

    def run(self, root: Any) -> None:
        fingerprint = self.fingerprint
        try:
            self._add(root)
            self._mentions[id(root)] = 0
            while self._waiting and fingerprint.spent < fingerprint.allowed:
                fingerprint.spent += _OBJECT
                self._visit(heappop(self._waiting)[2])
        except BaseException:
            # A thread changed it meanwhile, or a library is not built as we expect. The name counts as unknown.
            fingerprint.has_failed = True
        if self._waiting or fingerprint.has_failed:
            fingerprint.is_whole = fingerprint.is_explored = False
            fingerprint.ids.update(id(value) for _, _, value in self._waiting)
            self._waiting.clear()

    def _add(self, value: Any) -> None:
        """Notes a reference to `value`, and queues it to be visited, the smallest first."""
        key = id(value)
        self.fingerprint.spent += _REFERENCE
        if key not in self._places:
            token = shallow_key(value)
            if type(token) is not int:
                self.fingerprint.tokens.append(token)
                return
            self._objects[key] = value
            self._places[key] = len(self._places)
            heappush(self._waiting, (weight_of(value), self._places[key], value))
        self._mentions[key] = self._mentions.get(key, 0) + 1
        self.fingerprint.tokens.append(self._places[key])

    def _share(self) -> float:
        """The effort for the present object: an equal share of what is left after a minimum for each queued one."""
        waiting = len(self._waiting)
        return (self.fingerprint.allowed - self.fingerprint.spent - waiting * _MIN_PER_OBJECT) / (waiting + 1)

    def _visit(self, value: Any) -> None:
        contents, fingerprint = contents_of(value), self.fingerprint
        fingerprint.tokens.append((self._places[id(value)], id(type(value)), contents.token))
        fingerprint.spent += contents.cost
        fingerprint.ids.update(contents.owners)
        self.exposes += contents.exposes
        if contents.is_mutable:
            fingerprint.ids.add(id(value))
        if contents.is_opaque:
            fingerprint.is_whole = False
            self._opaque.add(id(value))
        if contents.items:
            effort = self._share() / len(contents.items)
            for items in contents.items:
                self._sample_items(contents, items, effort)
        if contents.data is not None:
            self._sample_data(
                contents.data, fingerprint.slowness.setdefault(self._places[id(value)], contents.data.slowness)
            )
        for part in contents.parts:
            self._add(part)

    def _sample_items(self, contents: Contents, items: Items, effort: float) -> None:
        """Takes runs in an order that keeps them evenly spread, however early the effort runs out."""
        self.fingerprint.tokens.append(items.length)
        for start in _spread(items.length, _RUN) if items.slice else range(0, items.length, _RUN):
            if effort <= 0 and start:
                self.fingerprint.is_whole = False
                self.fingerprint.is_explored &= contents.is_flat
                return
            run = items.slice(start, start + _RUN) if items.slice else [*islice(items.rest, _RUN)]
            effort -= self._take_run(run, contents.cost_of_slice)

    def _take_run(self, run: Sequence[Any], cost: float) -> float:
        """Returns what the run cost, and what its objects are likely to."""
        spent, waiting = self.fingerprint.spent, len(self._waiting)
        self.fingerprint.spent += cost + _OBJECT + _ITEM * len(run)
        kinds = {*map(id, map(type, run))}
        if kinds <= SCALARS and (kinds.isdisjoint(TEXTS) or sum(map(length_hint, run)) < SHORT * _RUN):
            token = dumps(run, 2)  # type: ignore[arg-type]
            self.fingerprint.tokens.append(token)
            self.fingerprint.spent += len(token) * _BYTE
        else:
            for item in run:
                self._add(item)
        return self.fingerprint.spent - spent + (len(self._waiting) - waiting) * _MIN_PER_OBJECT

    def _sample_data(self, data: Data, slowness: float) -> None:
        effort, byte_cost = self._share(), _BYTE * slowness
        step = data.length
        if data.length * data.item_bytes * byte_cost > effort:
            step = int(min(max(effort / byte_cost / 8, _MIN_SAMPLE_BYTES), _MAX_SAMPLE_BYTES)) // data.item_bytes
        step = max(step, 1)
        self.fingerprint.tokens.append(data.length)
        for start in _spread(data.length, step):
            if effort <= 0 and start:
                self.fingerprint.is_whole = False
                return
            count = min(step, data.length - start)
            self.fingerprint.tokens.append(data.digest(start, start + count))
            cost = _OBJECT + count * data.item_bytes * byte_cost
            self.fingerprint.spent += cost
            effort -= cost

    def find_sharing(self, holders: dict[object, int]) -> None:
        """An object with more references than we met on the way is held by something else too."""
        objects, fingerprint = self._objects, self.fingerprint
        objects[0] = []  # Nothing else holds this list, so its count is the baseline.
        counts = dict(zip(objects, map(getrefcount, objects.values()), strict=True))
        # Forget temporary objects that the walk created. They are about to be freed, and their ids reused.
        fingerprint.ids -= {key for key, count in counts.items() if count == counts[0]}
        judged = (fingerprint.ids & objects.keys()) - self._opaque
        if not fingerprint.is_explored:
            # Extra references may come from the unvisited part of the value itself, as they do in a figure.
            root = next(iter(objects))
            kind = type(objects[root])
            judged &= {root} if is_trusted(kind) or module_of(kind) == "__main__" else set()
        fingerprint.is_shared = any(
            counts[key] - counts[0] > self._mentions[key] + holders.get(key, 0) for key in judged
        )


def _spread(length: int, step: int) -> Iterator[int]:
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
