"""Finds the variables that hold one and the same mutable object, from what their picklers met."""

import logging
import pickletools
import types
from collections.abc import Callable
from enum import Enum
from itertools import compress
from operator import itemgetter

from . import libraries
from .calls import Reduced
from .pickler import Pickler

SAVED_AS_NAMES = (types.ModuleType, types.BuiltinFunctionType, types.MappingProxyType, logging.Logger, Enum)
_CONSTANT = (Reduced, slice, types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType)
_COMPILED_FUNCTIONS = ("ufunc", "_ArrayFunctionDispatcher", "cython_function_or_method", "fused_cython_function")
# Asking a pickler about an object costs about as much as listing the objects of this many bytes of its pickle.
_BYTES_PER_QUESTION = 200


class Sharing:
    """Compares the picklers' memos, which list every object that each has met.

    Copying a memo takes several times as long as the pickling did. So the largest is not copied, but probed for the
    objects of the others.
    """

    def __init__(self, on_step: Callable[[], None]) -> None:
        self._on_step = on_step
        """Called between the passes over a memo."""
        self._ties: list[tuple[str, str]] = []
        self._holders: dict[int, str] = {}
        # Keeps the objects alive, or the ids of temporary ones would be reused and look like sharing.
        self._met: list[object] = []
        self._largest: tuple[int, str, object, Pickler] | None = None
        self._kinds: dict[int, type] = {}
        self._tying: set[int] = set()

    def add(self, name: str, root: object, pickler: Pickler, pickle_bytes: int) -> None:
        """Notes what the pickler of one variable has met."""
        smaller: tuple[int, str, object, Pickler] | None = (pickle_bytes, name, root, pickler)
        if not self._largest or self._largest[0] < pickle_bytes:
            smaller, self._largest = self._largest, smaller
        if smaller:
            self._list(*smaller[1:])

    def ties(self, sought: list[object]) -> list[tuple[str, str]]:
        """Pairs of names that share something. Call it once, after the last `add`, with what `holder` will be asked."""
        if self._largest:
            pickle_bytes, name, root, pickler = self._largest
            asked = [*self._met, *sought]
            has_met = _ask(pickler, asked) if len(asked) * _BYTES_PER_QUESTION < pickle_bytes else None
            if has_met is None:
                self._list(name, root, pickler)
            else:
                met = (each for each in compress(asked, has_met) if each is not root)
                self._ties += ((name, other) for other in {self._holders.setdefault(id(each), name) for each in met})
        return self._ties

    def holder(self, value: object) -> str | None:
        """A variable that has this object inside it."""
        return self._holders.get(id(value))

    def _list(self, name: str, root: object, pickler: Pickler) -> None:
        objects = list(map(itemgetter(1), pickler.memo.copy().values()))
        self._on_step()
        kinds = list(map(type, objects))
        if not all(map(self._kinds.__contains__, map(id, kinds))):
            new = dict(zip(map(id, kinds), kinds, strict=True))
            self._tying.update(key for key, kind in new.items() if key not in self._kinds and is_mutable(kind))
            self._kinds.update(new)
        self._on_step()
        objects = list(compress(objects, map(self._tying.__contains__, map(id, kinds))))
        found = dict(zip(map(id, objects), objects, strict=True))
        for key in (id(root), *pickler.by_name):
            found.pop(key, None)
        self._on_step()
        others = set(map(self._holders.__getitem__, found.keys() & self._holders.keys()))
        self._ties += ((name, other) for other in others)
        self._holders.update(dict.fromkeys(found, name))
        self._met += found.values()


def is_mutable(kind: type) -> bool:
    """Whether it matters that an object of this type is shared."""
    module = getattr(kind, "__module__", None)
    if issubclass(kind, (*SAVED_AS_NAMES, *_CONSTANT)) or module == "typing" or kind.__name__ in _COMPILED_FUNCTIONS:
        return False
    hasher: object = kind.__hash__
    if hasher is None or hasher is object.__hash__ or module == "__main__":
        return True
    # A type in C that hashes by value does not change. In Python, a class often hashes by one field of many.
    is_frozen = getattr(vars(kind).get("__dataclass_params__"), "frozen", False)
    is_known = is_frozen or not libraries.IMMUTABLE.isdisjoint(libraries.names_of(kind))
    return isinstance(hasher, types.FunctionType) and not is_known


def _ask(pickler: Pickler, objects: list[object]) -> list[bool] | None:
    """Whether the pickler had met each object, or None if probing fails.

    The first dump adds the unknown objects to the memo, after `first_new`. The second writes each object's index in the
    memo, so an index below that of `first_new` belongs to an object that was there already.
    """
    first_new: list[object] = []
    try:
        pickler.dump_outline([first_new, *objects])
        known = pickler.dump_outline([first_new, *objects])
    except RecursionError:
        return None
    threshold, *places = (place for code, place, _ in pickletools.genops(known) if code.name.endswith("BINGET"))
    return [place < threshold for place in places]  # type: ignore[operator]
