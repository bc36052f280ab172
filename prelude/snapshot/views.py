"""Keeps memory shared between numpy arrays, `memoryview`s and the buffers that they look into.

Invariant: what is written through one saved array shows in every other that it showed in before.

Each is first pickled as a copy, and noted. Those that overlap then get an *anchor*, and their variables are pickled
again, as places in it. The anchor is one of them that covers the rest, or else just the stretch of memory that they
span. So a base that no saved variable holds is never saved for the sake of a view, and costs it nothing if it fails.

What can still fail: an array inside a pandas object is always a copy, for the reason in `frames.py`. So is an array
whose class pickles in a way of its own.
"""

import array
import pickle
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

from . import instances, revive, revive_libraries
from .calls import Call

_BUFFERS = (bytearray, array.array)
_MOST_TO_COMPARE = 32
_OVERLAP_WORK = 10_000


class _Extent(NamedTuple):
    start: int
    end: int
    value: Any
    holder: str


class _Stretch(NamedTuple):
    start: int
    end: int
    anchor: Any
    is_blank: bool
    """The anchor is saved empty, and each view brings its own elements, since most of the stretch is gaps."""


class Anchored(NamedTuple):
    """An anchor, the variables that hold it, and those that hold a view of it."""

    anchor: object
    owners: set[str]
    viewers: set[str]


class Views:
    """The arrays and memoryviews of one save."""

    def __init__(self) -> None:
        self._met: dict[int, list[tuple[Any, str]]] = {}
        """Each with the variable that holds it, by the id of the object that owns its memory."""
        self._buffers: list[Any] = []
        self._stretches: dict[int, list[_Stretch]] | None = None

    def note(self, name: str, values: list[Any]) -> None:
        """Call it for each variable that can be saved, with what its pickler met."""
        for value in values:
            owner = value if getattr(value, "base", value) is None else _owner(value)
            if id(owner) not in self._met and isinstance(owner, _BUFFERS):
                self._buffers.append(owner)
            self._met.setdefault(id(owner), []).append((value, name))

    def buffers(self) -> list[Any]:
        """The bytearrays and the like that a variable may hold directly, which no reducer would have heard of."""
        # A restored array is the only holder of a bytearray, and there may be very many.
        only_viewed = memoryview(bytearray())
        candidates = [only_viewed.obj, *self._buffers]
        self._buffers = []
        least, *counts = map(sys.getrefcount, candidates)
        return [each for each, count in zip(candidates[1:], counts, strict=True) if count > least]

    def plan(self, held: list[tuple[Any, str]], name_of: Callable[[object], str | None]) -> list[Anchored]:
        """Chooses the anchors. `held` are those of `buffers` that a variable holds, each with that variable."""
        self._stretches = {}
        for buffer, name in held:
            self._met[id(buffer)].insert(0, (buffer, name))
        shared = []
        for owner, met in self._met.items():
            for extents in _overlapping(met) if len(met) > 1 else ():
                if stretch := _stretch(extents, name_of):
                    self._stretches.setdefault(owner, []).append(stretch)
                    owners = {each.holder for each in extents if each.value is stretch.anchor}
                    viewers = {each.holder for each in extents if each.value is not stretch.anchor}
                    shared.append(Anchored(stretch.anchor, owners, viewers))
        return shared

    def find(self, value: Any, met: list[Any]) -> tuple[_Stretch, int] | None:
        """The stretch that it lies in, and its offset there. Before the plan is made, this only adds it to `met`."""
        if self._stretches is None:
            met.append(value)
        elif value.nbytes and (stretches := self._stretches.get(id(_owner(value)))):
            start, end, first = _bounds(value)
            stretch = stretches[bisect_right(stretches, start, key=lambda each: each.start) - 1]
            if stretch.start <= start and end <= stretch.end:
                return stretch, first - stretch.start
        return None


def _is_array(value: object) -> bool:
    return not isinstance(value, (memoryview, *_BUFFERS))


def _owner(value: Any) -> Any:
    ndarray: Any = getattr(sys.modules.get("numpy"), "ndarray", ())
    while True:
        base: Any = None
        # `as_strided` puts a `DummyArray` between a view and its base.
        if isinstance(value, ndarray) or type(value).__name__ == "DummyArray":
            base = value.base
        elif type(value) is memoryview:
            base = value.obj
        if base is None:
            return value
        value = base


def _bounds(value: Any) -> tuple[int, int, int]:
    """Where its memory starts and ends, and where its first element is."""
    if _is_array(value):
        first = value.__array_interface__["data"][0]
    else:
        from ..cpython.buffers import address_of

        value = memoryview(value)
        first = address_of(value)
    if _is_array(value) and value.flags.forc:
        return first, first + value.nbytes, first
    reaches = [(length - 1) * stride for length, stride in zip(value.shape, value.strides, strict=True)]
    below, above = sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0)
    return first + below, first + above + value.itemsize, first


def _size(value: Any) -> int:
    return int((value if _is_array(value) else memoryview(value)).nbytes)


def _overlapping(met: list[tuple[Any, str]]) -> Iterator[list[_Extent]]:
    """Runs of several objects whose extents overlap, from the lowest address up."""
    if all(value is met[0][0] for value, _ in met):
        return
    extents = [_Extent(*_bounds(value)[:2], value, holder) for value, holder in met if _size(value)]
    runs: list[list[_Extent]] = []
    end = 0
    for extent in sorted(extents, key=lambda each: each.start):
        if extent.start >= end:
            runs.append([])
        runs[-1].append(extent)
        end = max(end, extent.end)
    yield from (run for run in runs if any(each.value is not run[0].value for each in run))


def _is_writable(value: Any) -> bool:
    return bool(value.flags.writeable if _is_array(value) else not memoryview(value).readonly)


def _can_anchor(value: Any) -> bool:
    """Whether it is sure to come back with the same bytes in the same places."""
    return bool(value.flags.forc and value.dtype.isnative) if _is_array(value) else type(value) is not memoryview


def _stretch(extents: list[_Extent], name_of: Callable[[object], str | None]) -> _Stretch | None:
    start, end = extents[0].start, max(each.end for each in extents)
    values = list({id(each.value): each.value for each in extents}.values())
    if not any(map(_is_writable, values)):
        return None  # Nothing could tell copies from views.
    whole = [each.value for each in extents if (each.start, each.end) == (start, end)]
    if anchors := [each for each in whole if _can_anchor(each) and _is_writable(each)]:
        # A bytearray cannot be made to look into anything else.
        return _Stretch(start, end, min(anchors, key=lambda each: (_is_array(each), not name_of(each))), False)
    if all(map(_is_array, values)) and len(values) <= _MOST_TO_COMPARE and not _share_elements(values):
        return None
    if _is_array(values[0]) and values[0].dtype.hasobject:
        return _Stretch(start, end, Call(revive_libraries.object_array, (end - start) // values[0].itemsize), True)
    if sum(map(_size, values)) < end - start and all(map(_is_array, values)):
        return _Stretch(start, end, Call(revive_libraries.zeroed_memory, end - start), True)
    from ..cpython.buffers import memory_at

    return _Stretch(start, end, Call(revive.resolved, pickle.PickleBuffer(memory_at(start, end - start))), False)


def _share_elements(arrays: list[Any]) -> bool:
    """The columns of one table, for instance, do not."""
    numpy = sys.modules["numpy"]
    return any(numpy.may_share_memory(one, other, _OVERLAP_WORK) for one, other in combinations(arrays, 2))


def reduce_array(pickler: Any, value: Any) -> Any:
    """For `numpy.ndarray` and its subclasses."""
    ndarray = sys.modules["numpy"].ndarray
    is_plain = type(value) is ndarray
    # Its hooks only add the mask, which is an attribute too, and may itself be a view.
    is_masked = type(value) is getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
    if (not (is_plain or is_masked) and instances.has_hooks(type(value))) or id(value) in pickler.unshared_arrays:
        return NotImplemented
    # Of the types that hold pointers, only plain objects can be given a place in another array.
    found = None if value.dtype.hasobject and value.dtype != object else pickler.views.find(value, pickler.arrays)
    if found and found[0].anchor is not value:
        stretch, offset = found
        elements = value.view(ndarray).copy() if stretch.is_blank else None
        layout = offset, value.shape, value.strides, value.dtype, value.flags.writeable
        arguments = stretch.anchor, type(value), *layout, elements
        if is_plain:
            return revive_libraries.array_view, arguments
        return instances.with_attributes(revive_libraries.array_view, arguments, value)
    is_read_only = not value.flags.writeable
    if value.dtype.kind == "O" and (found or (is_plain and is_read_only)):
        # numpy would move the array's memory once its elements are loaded, and one of those may be a view of it.
        order = "F" if value.flags.fnc else "C"
        empty = value.shape, order, type(value)
        state = value.view(ndarray).ravel(order).tolist(), instances.dictionary_of(value), not is_read_only
        return revive_libraries.object_array, empty, state, None, None, revive_libraries.fill_object_array
    if not is_plain:
        return instances.keeping_attributes(pickler, value)
    # numpy keeps the byte order and the flag only of an array that it can pass as one buffer.
    if (is_read_only or not value.dtype.isnative) and (value.dtype.kind in "mM" or not value.flags.forc):
        layout = 0, value.shape, None, value.dtype, not is_read_only
        if not value.dtype.hasobject:
            return revive_libraries.array_view, (bytearray(value.tobytes()), ndarray, *layout, None)
    return NotImplemented


def reduce_memoryview(pickler: Any, view: memoryview) -> Any:
    """Its `obj` comes back too, unless the view shows only a part of it and no variable holds it."""
    owner: Any = view.obj
    if not isinstance(owner, (bytes, *_BUFFERS, getattr(sys.modules.get("numpy"), "ndarray", bytes))):
        raise pickle.PicklingError(f"it is a view of a {type(owner).__name__}")
    whole = memoryview(owner)
    layout = view.format, view.shape, view.strides
    if layout == (whole.format, whole.shape, whole.strides):
        return (memoryview.toreadonly, (Call(memoryview, owner),)) if view.readonly else (memoryview, (owner,))
    if view.ndim != 1 and not view.c_contiguous:
        raise pickle.PicklingError("it has gaps, and several dimensions")
    if found := pickler.views.find(view, pickler.arrays):
        return revive.memory_view, (found[0].anchor, found[1], *layout, view.readonly)
    copy = (bytes if view.readonly else bytearray)(view)
    return revive.memory_view, (copy, 0, view.format, view.shape, None, view.readonly)
