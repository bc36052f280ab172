"""Finds out what a cell did to the variables, by comparing fingerprints from before and after it.

Invariant: a name that the cell can reach is left out of the report only if all of its value was looked at, twice. Other
names matter only through objects that they share with those, and get what effort is left. What can still fail: a change
by an earlier cell's thread, and one that goes unseen in a large value and is shared with an unseen part of another.
"""

from ..kernel.namespace import user_variables
from ..wire import clean
from .fingerprint import Print, surface_of, take_print, weight_of
from .kinds import names_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..kernel.compiler import Compiled

_EFFORT = 3200.0
"""Of each of the two looks, in about microseconds. Counting and not timing makes the second repeat the first."""
_EFFORT_FOR_OTHERS = 1000.0
_LEAST_EFFORT = 100.0
_REACH_EVERYTHING = {"globals", "locals", "vars", "exec", "eval", "__main__", "__import__", "__globals__", "f_globals"}
"""Magics are among these, as calls of `__import__`."""


class Watch:
    def __init__(self) -> None:
        self._surfaces: dict[str, object] | None = None
        self._prints: dict[str, Print] = {}
        self._reached: set[str] = set()
        self._has_failed = False

    def begin(self, cell: Compiled) -> None:
        try:
            self._look_before(cell, user_variables())
        except Exception:
            self._has_failed = True  # Out of memory or stack. The cell may well be the remedy.

    def _look_before(self, cell: Compiled, variables: dict[str, Any]) -> None:
        self._surfaces = {name: surface_of(value) for name, value in variables.items()}
        # Numbers, short strings and modules are all surface.
        deep = {name for name, surface in self._surfaces.items() if type(surface) is int}
        mentioned = {"exec"} if cell.magic else names_in(cell.statements) | names_in(cell.expression)
        left = _EFFORT - _EFFORT_FOR_OTHERS
        while names := (deep if mentioned & _REACH_EVERYTHING else deep & mentioned) - self._reached:
            self._reached |= names
            # A function's globals are only known once it has been looked at, so some effort is kept for them.
            left -= self._take_prints(names, variables, left * 0.9)
            mentioned = {other for name in names & self._prints.keys() for other in self._prints[name].globals}
        if any(each.ids for each in self._prints.values()):
            self._take_prints(deep - self._reached, variables, left + _EFFORT_FOR_OTHERS)

    def _take_prints(self, names: set[str], variables: dict[str, Any], effort: float) -> float:
        """The light ones first, so that what they leave goes to the heavy ones. Gives the effort spent."""
        ordered = sorted(names, key=lambda name: (weight_of(variables[name]), name))
        left = effort
        for index, name in enumerate(ordered):
            if left <= 0:
                break
            share = left / min(len(ordered) - index, 5)
            self._prints[name] = take_print(variables, name, max(share, _LEAST_EFFORT))
            left -= self._prints[name].spent
        return effort - left

    def changes(self) -> dict[str, list[str]] | None:
        try:
            lists = None if self._has_failed else self._compare(user_variables())
        except Exception:
            lists = None
        return lists and {kind: sorted(map(clean, names)) for kind, names in lists.items()}

    def _compare(self, variables: dict[str, Any]) -> dict[str, set[str]]:
        surfaces = self._surfaces
        if surfaces is None:
            return {"added": set(), "changed": set(), "removed": set(), "unknown": set()}
        staying = variables.keys() & surfaces.keys()
        changed = {name for name in staying if surface_of(variables[name]) != surfaces[name]}
        deep = {name for name in staying - changed if type(surfaces[name]) is int}
        mutated, unknown = self._look_again(deep & self._reached, variables)
        removed = surfaces.keys() - staying
        if suspects := self._reached & self._prints.keys() & (changed | removed | mutated | unknown):
            others = self._at_risk(deep - self._reached, variables, suspects, mutated)
            also_mutated, also_unknown = self._look_again(others, variables)
            mutated, unknown = mutated | also_mutated, unknown | also_unknown
        return {
            "added": variables.keys() - staying,
            "changed": changed | mutated,
            "removed": removed,
            "unknown": unknown,
        }

    def _at_risk(self, others: set[str], variables: dict[str, Any], suspects: set[str], mutated: set[str]) -> set[str]:
        """Those that a second look can settle, and those that may hold an object of a suspect."""
        prints = self._prints
        suspect_ids: set[int] = set().union(*(prints[name].ids for name in suspects))
        is_held_elsewhere = any(prints[name].is_shared for name in mutated)
        holds_more = not all(prints[name].is_explored for name in mutated)

        def is_at_risk(name: str) -> bool:
            if not (own := prints.get(name)):
                return is_held_elsewhere or holds_more or id(variables[name]) in suspect_ids
            may_hide_one = (is_held_elsewhere and not own.is_explored) or (holds_more and own.is_shared)
            return own.is_whole or may_hide_one or not suspect_ids.isdisjoint(own.ids)

        return set(filter(is_at_risk, others))

    def _look_again(self, names: set[str], variables: dict[str, Any]) -> tuple[set[str], set[str]]:
        """Those that have changed in place, and those that may have."""
        mutated, unknown = set(), set(names)
        for name in names & self._prints.keys():
            before = self._prints[name]
            after = take_print(variables, name, before.allowed)
            if not (before.has_failed or after.has_failed) and after.tokens != before.tokens:
                mutated.add(name)
            elif before.is_whole and after.is_whole:
                unknown.remove(name)
        return mutated, unknown - mutated
