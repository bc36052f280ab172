"""Finds out what a cell did to the variables, by comparing fingerprints from before and after it.

Invariant: a name that the cell can reach is left out of the report only if all of its value was looked at, twice. Other
names get what effort is left, and are `unknown` only if they may share an object with one that is in the report. What
can still fail: a change in the unseen part of a large value that the cell got at through a library or through the
unseen part of another, or that an earlier cell's thread made.
"""

from itertools import islice

from ..core import namespace
from ..cpython.collector import NoCollection
from ..wire import clean
from .fingerprint import Fingerprint, retake_fingerprint, take_fingerprint
from .kinds import TEXTS, is_library_code, surface_of, weight_of
from .reach import Reach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..core.compiler import Compiled

_EFFORT = 2800.0
"""Of each of the two looks, in about microseconds. Counting and not timing makes the second repeat the first."""
_EFFORT_FOR_OTHERS = 1000.0
"""Of that, the most that goes to names beyond the cell's reach."""
_EFFORT_OF_NAME = 1.0
_MAX_FINGERPRINTS = 250
_MIN_EFFORT = 100.0
_UNREPORTED = "_"
"""The last result, or else mostly a throwaway. A cell can still change other variables through it."""
_LISTS = ("added", "changed", "removed", "unknown", "imported")


class Watch:
    """For one cell."""

    def __init__(self) -> None:
        self._surfaces: dict[str, object] = {}
        self._fingerprints: dict[str, Fingerprint] = {}
        self._reach = Reach()
        self._reached: set[str] = set()
        self._holders: dict[object, int] = {}
        """By id, how many references the namespace and our copy of it have to an object."""
        self._has_begun = self._has_failed = False

    def begin(self, cell: Compiled, source: str) -> None:
        """Looks at the variables, just before the cell runs."""
        self._has_begun = True
        self._unnoticed(lambda: self._look_before(cell, source))

    def changes(self) -> dict[str, list[str]] | None:
        """The names, by what became of them. It is None if a look failed."""
        lists = self._unnoticed(self._compare) if self._has_begun else ((),) * len(_LISTS)
        if self._has_failed:
            return None
        return {kind: sorted(map(clean, names)) for kind, names in zip(_LISTS, lists, strict=True)}

    def _unnoticed(self, look: Callable[[], Any]) -> Any:
        try:
            with NoCollection():
                return None if self._has_failed else look()
        except Exception:
            self._has_failed = True  # Out of memory or stack. The cell may well be the remedy.

    def _look_before(self, cell: Compiled, source: str) -> None:
        reach, variables = self._reach, namespace.user_variables()
        variables[_UNREPORTED] = namespace.variables.get(_UNREPORTED)
        self._surfaces = {name: surface_of(value) for name, value in variables.items()}
        # Numbers, short strings and modules are all surface.
        deep = {name: surface for name, surface in self._surfaces.items() if type(surface) is int}
        for key in deep.values():
            self._holders[key] = self._holders.get(key, 0) + 2
        reach.add_cell(cell, source)

        left = max(_EFFORT - _EFFORT_OF_NAME * len(variables), _EFFORT / 2)
        while names := self._within_reach(deep, variables) - self._reached:
            self._reached |= names
            # A function's globals are only known once it has been looked at, so some effort is kept for them.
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
        """The light ones first, so that what they leave goes to the heavy ones. Gives the effort spent."""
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
        surfaces, fingerprints, reach = self._surfaces, self._fingerprints, self._reach
        variables = namespace.user_variables()
        variables.pop(_UNREPORTED, None)
        staying = variables.keys() & surfaces.keys()
        unsettled = {name for name in staying if id(variables[name]) == surfaces[name]}
        changed = {name for name in staying - unsettled if surface_of(variables[name]) != surfaces[name]}
        for name in unsettled & fingerprints.keys():
            verdict = fingerprints[name].differs_from(retake_fingerprint(variables[name], fingerprints[name]))
            if verdict is not None:
                unsettled.remove(name)
            if verdict:
                changed.add(name)

        gone = surfaces.keys() - staying
        touched = self._reached & fingerprints.keys() & (changed | gone | unsettled)
        suspects = [fingerprints[name] for name in touched if reach.is_everything or name in reach.read]
        is_loose = any(each.is_shared for each in suspects)
        suspect_ids = reach.hidden.union(*(each.ids for each in suspects))

        def may_share(name: str) -> bool:
            if own := fingerprints.get(name):
                return (is_loose and not own.is_explored) or not suspect_ids.isdisjoint(own.ids)
            return is_loose or surfaces[name] in suspect_ids

        unknown = unsettled & self._reached
        if suspect_ids:
            unknown.update(filter(may_share, unsettled))
        added = variables.keys() - staying
        imported = {name for name in added if is_library_code(variables[name])}
        return added, changed, gone - {_UNREPORTED}, unknown, imported
