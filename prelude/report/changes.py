"""Finds out what a cell did to the variables, by comparing fingerprints from before and after it.

Invariant: a name that the cell's code can reach counts as unchanged only if both fingerprints covered its whole value.
Other names get the effort that is left, and are `unknown` only if they may share an object with a reported one.

What can still fail: a change goes unreported if it is in the unsampled part of a large value, and the cell got there
through a library or through the unsampled part of another value, or an earlier cell's thread made it.
"""

from itertools import islice

from ..core import namespace
from ..cpython.collector import NoCollection
from ..wire import clean
from .fingerprint import Fingerprint, retake_fingerprint, take_fingerprint
from .kinds import TEXTS, is_library_code, shallow_key, weight_of
from .reach import Reach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..core.compiler import Compiled

_EFFORT = 2800.0
"""The budget of each pass, in about microseconds. It is counted and not timed, so both sample the same places."""
_EFFORT_FOR_OTHERS = 1000.0
"""The most of that budget to spend on names that the cell's code cannot reach."""
_EFFORT_OF_NAME = 1.0
_MAX_FINGERPRINTS = 250
_MIN_EFFORT = 100.0
_UNREPORTED = "_"
"""It holds the last result or a throwaway. It is still fingerprinted, since a cell can change others through it."""
_LISTS = ("added", "changed", "removed", "unknown", "imported", "assigned")


class ChangeTracker:
    """Call `begin` before a cell runs, and `changes` after it."""

    def __init__(self) -> None:
        self._keys: dict[str, object] = {}
        self._fingerprints: dict[str, Fingerprint] = {}
        self._reach = Reach()
        self._reached: set[str] = set()
        self._holders: dict[object, int] = {}
        """By id, how many references the namespace and our copy of it have to an object."""
        self._has_begun = self._has_failed = False

    def begin(self, cell: Compiled, source: str) -> None:
        """Takes the first fingerprints."""
        self._has_begun = True
        self._guarded(lambda: self._fingerprint_before(cell, source))

    def changes(self) -> dict[str, list[str]] | None:
        """The names, by what became of them. None if either pass failed."""
        lists = self._guarded(self._compare) if self._has_begun else ((),) * len(_LISTS)
        if self._has_failed:
            return None
        return {kind: sorted(map(clean, names)) for kind, names in zip(_LISTS, lists, strict=True)}

    def _guarded(self, work: Callable[[], Any]) -> Any:
        """Runs a pass so that it cannot affect the cell: no finalizer runs, and nothing is raised."""
        try:
            with NoCollection():
                return None if self._has_failed else work()
        except Exception:
            self._has_failed = True  # Out of memory or stack. The cell must still run, as it may free some.

    def _fingerprint_before(self, cell: Compiled, source: str) -> None:
        reach, variables = self._reach, namespace.user_variables()
        variables[_UNREPORTED] = namespace.variables.get(_UNREPORTED)
        self._keys = {name: shallow_key(value) for name, value in variables.items()}
        # Numbers, short strings and modules need no fingerprint: their shallow key says all.
        deep = {name: key for name, key in self._keys.items() if type(key) is int}
        for key in deep.values():
            self._holders[key] = self._holders.get(key, 0) + 2
        reach.add_cell(cell, source)

        left = max(_EFFORT - _EFFORT_OF_NAME * len(variables), _EFFORT / 2)
        while names := self._within_reach(deep, variables) - self._reached:
            self._reached |= names
            # A function's globals are only known once it has been fingerprinted, so some effort is kept for them.
            left -= self._take_fingerprints(names, variables, left * 0.85, reach)
        others = deep.keys() - self._reached - {_UNREPORTED}
        self._take_fingerprints(others, variables, min(max(left, _EFFORT_FOR_OTHERS / 2), _EFFORT_FOR_OTHERS), None)

    def _within_reach(self, deep: dict[str, int], variables: dict[str, Any]) -> set[str]:
        if self._reach.is_everything:
            return set(deep)
        readable = {name for name in deep.keys() & self._reach.read if id(type(variables[name])) not in TEXTS}
        return readable | (deep.keys() & self._reach.rebound)

    def _take_fingerprints(
        self, names: set[str], variables: dict[str, Any], effort: float, reach: Reach | None
    ) -> float:
        """Small values go first, so that large ones get the budget that those leave. Returns the effort spent."""
        newest = islice(filter(names.__contains__, reversed(variables)), _MAX_FINGERPRINTS)
        ordered = sorted((weight_of(variables[name]), name) for name in newest)
        left = effort
        for index, (_, name) in enumerate(ordered):
            if left <= 0:
                break
            share = max(left / min(len(ordered) - index, 8), _MIN_EFFORT)
            self._fingerprints[name] = take_fingerprint(variables, name, share, self._holders, reach)
            left -= self._fingerprints[name].spent
        return effort - left

    def _compare(self) -> tuple[set[str], ...]:
        keys, fingerprints, reach = self._keys, self._fingerprints, self._reach
        variables = namespace.user_variables()
        variables.pop(_UNREPORTED, None)
        staying = variables.keys() & keys.keys()
        undecided = {name for name in staying if id(variables[name]) == keys[name]}
        changed = {name for name in staying - undecided if shallow_key(variables[name]) != keys[name]}
        assigned = reach.bound & (changed | (variables.keys() - staying))
        for name in undecided & fingerprints.keys():
            verdict = fingerprints[name].differs_from(retake_fingerprint(variables[name], fingerprints[name]))
            if verdict is not None:
                undecided.remove(name)
            if verdict:
                changed.add(name)

        gone = keys.keys() - staying
        touched = self._reached & fingerprints.keys() & (changed | gone | undecided)
        mutated = [fingerprints[name] for name in touched if reach.is_everything or name in reach.read]
        has_unseen_holders = any(each.is_shared for each in mutated)
        mutated_ids = reach.hidden.union(*(each.ids for each in mutated))

        def may_share(name: str) -> bool:
            if own := fingerprints.get(name):
                return (has_unseen_holders and not own.is_explored) or not mutated_ids.isdisjoint(own.ids)
            return has_unseen_holders or keys[name] in mutated_ids

        unknown = undecided & self._reached
        if mutated_ids:
            unknown.update(filter(may_share, undecided))
        added = variables.keys() - staying
        imported = {name for name in added if is_library_code(variables[name])}
        return added, changed, gone - {_UNREPORTED}, unknown, imported, assigned
