"""Puts one object in the place of another, wherever Python code could have done so."""

import gc
from contextlib import suppress
from functools import cached_property
from types import CellType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

Pairs = list[tuple[Any, Any]]

_ROUNDS = 3
"""A tuple or a bound method is made anew, and takes another round to replace. Each round searches the whole heap."""
_set_class = vars(object)["__class__"].__set__


def attributes_of(value: object) -> dict[str, Any]:
    """An instance's own dictionary, or an empty one."""
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except Exception:
        return {}
    return attributes if type(attributes) is dict else {}


def redirect(pairs: Pairs) -> None:
    """The second of each pair replaces the first. For a class, that includes its instances' and subclasses' links."""
    ours = {id(pair) for pair in pairs}
    for _ in range(_ROUNDS):
        if not pairs:
            return
        pairs = _Round(pairs, ours).run()
        ours.update(map(id, pairs))


class _Round:
    def __init__(self, pairs: Pairs, ours: set[int]) -> None:
        self._pairs, self._ours = pairs, ours
        self._targets = {id(pair[0]): pair for pair in pairs}
        self._remade: Pairs = []

    def run(self) -> Pairs:
        """Returns the immutable holders, each with the copy that should replace it."""
        olds = tuple(old for old, _ in self._pairs)
        self._ours.add(id(olds))
        for old in filter(lambda old: issubclass(type(old), type), olds):
            self._ours.add(id(old.__mro__))
            for subclass in type.__subclasses__(old):
                with suppress(TypeError):
                    if id(subclass) not in self._targets:
                        type.__setattr__(subclass, "__bases__", tuple(map(self._new, subclass.__bases__)))
        for holder in gc.get_referrers(*olds):
            if id(holder) not in self._ours:
                with suppress(Exception):  # It is read-only, or has another layout.
                    self._update(holder)
        return self._remade

    def _new(self, value: object) -> Any:
        return self._targets[id(value)][1] if id(value) in self._targets else value

    @cached_property
    def _classes(self) -> dict[int, type]:
        """Every class, by the id of its dictionary."""
        found: dict[int, type] = {}
        waiting: list[type] = [object]
        while waiting:
            cls = waiting.pop()
            key = id(gc.get_referents(vars(type)["__dict__"].__get__(cls))[0])
            if key not in found:
                found[key] = cls
                waiting += type.__subclasses__(cls)
        return found

    def _update(self, holder: Any) -> None:
        kind = type(holder)
        if id(kind) in self._targets:
            _set_class(holder, self._new(kind))
        if issubclass(kind, dict):
            self._update_dict(holder)
        elif issubclass(kind, list):
            for index, value in enumerate(list.copy(holder)):
                if id(value) in self._targets:
                    list.__setitem__(holder, index, self._new(value))
        elif kind is set:
            olds = [value for value in holder.copy() if id(value) in self._targets]
            holder.difference_update(olds)
            holder.update(map(self._new, olds))
        elif kind is CellType:
            holder.cell_contents = self._new(holder.cell_contents)
        elif kind is tuple:
            self._remade.append((holder, tuple(map(self._new, holder))))
        elif kind is MethodType:
            self._remade.append((holder, MethodType(self._new(holder.__func__), self._new(holder.__self__))))
        elif kind is FunctionType:
            holder.__defaults__ = self._new(holder.__defaults__)
        elif not issubclass(kind, type):
            self._update_attributes(holder)

    def _update_dict(self, holder: dict[Any, Any]) -> None:
        items = list(dict.items(holder))
        for key, value in items:
            if id(value) not in self._targets:
                continue
            # The interpreter caches what a class's dictionary holds, so a write must go through the class.
            if dict.__contains__(holder, "__doc__") and (cls := self._classes.get(id(holder))) is not None:
                type.__setattr__(cls, key, self._new(value))
            else:
                dict.__setitem__(holder, key, self._new(value))
        # A key that is a tuple is most likely a cache's, whose value came from the old code.
        if type(holder) is dict and any(id(key) in self._targets and type(key) is not tuple for key, _ in items):
            contents = {self._new(key): self._new(value) for key, value in items}
            holder.clear()
            holder.update(contents)

    def _update_attributes(self, holder: object) -> None:
        self._update_dict(attributes_of(holder))
        for slot in [each for base in type(holder).__mro__ for each in vars(base).values()]:
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError, TypeError):
                    if id(value := slot.__get__(holder)) in self._targets:
                        slot.__set__(holder, self._new(value))
