"""Saves each pandas object with data of its own.

pandas lets objects share memory until one is written to. It counts who shares, and does not pickle that count, so
objects that shared memory after a load would see each other's writes.
"""

import sys
from typing import Any

from .calls import Reduced

_SMALL_INDEX = 1000


def reduce_frame(pickler: object, frame: Any) -> Any:
    """For a frame or a series. pandas would leave out the attributes that a cell has set."""
    reduced = frame.__reduce_ex__(5)
    if len(reduced) < 3 or type(reduced[2]) is not dict or "_metadata" not in reduced[2]:
        return reduced
    added = {name: value for name, value in vars(frame).items() if name[0] != "_" and not hasattr(type(frame), name)}
    # This list is the class's. Shared, it would have all frames pickled as one.
    return *reduced[:2], {**reduced[2], **added, "_metadata": list(reduced[2]["_metadata"])}


def reduce_index(pickler: Any, index: Any) -> Any:
    """Its labels never change, so indexes may share an array, though not as a view of a column."""
    kinds = sys.modules["numpy"].ndarray, sys.modules["pandas"].api.extensions.ExtensionArray
    reduced = index.__reduce_ex__(5)
    fields = (each for argument in reduced[1] if type(argument) is dict for each in argument.values())
    for each in (each for field in fields for each in (field if type(field) is list else [field])):
        if isinstance(each, kinds):
            pickler.unshared_arrays[id(each)] = each
            # A frame and those made from it have the same column labels, which is no reason to pickle them as one.
            pickler.by_name.update([id(each)] if len(each) <= _SMALL_INDEX else ())
    return reduced


def reduce_columns(pickler: Any, columns: Any) -> Any:
    """For what holds the data of a pandas object. It gets its own copy of each array that is not a variable."""
    ndarray, extension = sys.modules["numpy"].ndarray, sys.modules["pandas"].api.extensions.ExtensionArray
    copies: dict[int, object] = {}
    seen = []  # Keeps the ids in `copies` from being used again.

    def apart(part: Any) -> Any:
        kind = type(part)
        seen.append(part)
        if id(part) in pickler.others or id(part) in pickler.members:
            return part
        if kind is tuple or kind is list:
            return kind(map(apart, part))
        if kind is dict:
            return {key: apart(value) for key, value in part.items()}
        if id(part) not in copies and issubclass(kind, ndarray):
            view = copies[id(part)] = part.view()
            pickler.unshared_arrays[id(view)] = view
        elif id(part) not in copies and issubclass(kind, extension):
            copies[id(part)] = Reduced(*apart(part.__reduce_ex__(5)))
        return copies.get(id(part), part)

    return apart(columns.__reduce_ex__(5))
