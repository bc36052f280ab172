"""Runs a module's new source in its old namespace, so that all that refers to the module gets the new code.

Invariant: either all of the new source has run, or the namespace and the classes are as they were.

A class keeps its identity: as the new source binds it, the old class takes the new one's members and is bound instead.
So instances, subclasses and enum members stay valid, and the rest of the module sees only that class. Where that cannot
be done, and for functions, the new object takes the old one's place wherever that is held.

What can still fail: what the source did outside its module before it raised is not taken back, and values that were
computed from the old code stay as they are.
"""

import gc
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from typing import Any

from ..core.cell import run_as_user
from ..core.module_sources import namespace_of, own
from . import classes, functions, syntax
from .references import Pairs, redirect


class _TopLevel(MutableMapping[str, Any]):
    """The locals of the module's code. They are its globals, but each assignment goes through `Reload.choose`."""

    def __init__(self, reload: "Reload") -> None:
        self._reload, self._members = reload, reload.members

    def __setitem__(self, name: str, value: object) -> None:
        self._members[name] = self._reload.choose(name, value)

    def __getitem__(self, name: str) -> object:
        return self._members[name]

    def __delitem__(self, name: str) -> None:
        del self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def copy(self) -> dict[str, Any]:
        return self._members.copy()


class Reload:
    """Call `run`, and if that succeeds `retire_old_code`."""

    def __init__(self, name: str, source: bytes) -> None:
        self._name, self._source, self._record = name, source, own[name]
        self.members = namespace_of(name)
        self.before = self.members.copy()
        self.reshaped: list[type] = []
        """The classes that are new objects, or have other fields."""
        self._old_code = functions.compile_quietly(self._record.source, self._record.path)
        self._updates = classes.Updates(name, functions.names_stored_by(self._old_code))

    def has_duplicates(self) -> bool:
        return bool(self._updates.duplicates)

    def choose(self, name: str, value: object) -> object:
        """What to bind when the new source assigns `value`."""
        old = self.before.get(name)
        if type(old) is type(value) is object and self.members.get(name) is old:
            # A sentinel, which old values may hold.
            return value if any(value is each for each in self.before.values()) else old
        return old if self._updates.adopt(old, value, name) else value

    def run(self) -> None:
        self._code = compile(self._source, self._record.path, "exec", dont_inherit=True)
        old, new = (syntax.bindings_of(self._name, source) for source in (None, self._source))
        try:
            for name in {each.alias for each in old} - {each.alias for each in new} | {"__annotations__"}:
                self.members.pop(name, None)
            self.members["__doc__"] = None
            # Hides all that exists from the searches for references to each new class, which keeps them quick.
            gc.freeze()
            try:
                run_as_user(exec, self._code, self.members, _TopLevel(self))
            finally:
                gc.unfreeze()
        except BaseException:
            self._roll_back()
            raise
        self._record.source = self._record.spec.reloaded_source = self._source

    def _roll_back(self) -> None:
        partial = self.members.copy()
        self.members.update(self.before)
        for name in partial.keys() - self.before.keys():
            # A submodule that it imported stays loaded, and no later import would bind it again.
            if not namespace_of(f"{self._name}.{name}"):
                del self.members[name]
        self._updates.undo()
        # A decorator may have registered a new function elsewhere already.
        replaced = classes.replaced_in(self._name, "", self.before, partial) + self._updates.replaced
        redirect(self._updates.duplicates + [(new, old) for old, new in replaced])

    def retire_old_code(self) -> list[str]:
        """Returns the names of the classes whose instances have to keep the old class."""
        replaced: Pairs = classes.replaced_in(self._name, "", self.before, self.members) + self._updates.replaced
        remade = [pair for pair in replaced if classes.is_class(pair[0])]
        stuck = [old for old, new in remade if not classes.has_same_layout(old, new)]
        for old, new in remade:
            if classes.has_same_layout(old, new):
                replaced += classes.replaced_in(self._name, f"{old.__qualname__}.", vars(old), vars(new))
        self.reshaped = [new for _, new in remade] + self._updates.with_other_fields
        with suppress(Exception):
            functions.update(self.members, self._old_code, self._code, {cls.__qualname__ for cls in stuck})
        redirect(self._updates.duplicates + [pair for pair in replaced if id(pair[0]) not in map(id, stuck)])
        holders = gc.get_referrers(*(old for old, _ in remade)) if remade else []
        in_use = {id(type(holder)) for holder in holders}
        return [old.__qualname__ for old, _ in remade if id(old) in in_use]
