"""The filters of `warnings`, as those that come before the host's own, those that come after, and those removed."""

import sys

from ...cpython import internals
from ...environment import baseline
from ...imports import when_imported
from . import by_imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Filter = tuple[str, Any, tuple[str, str], Any, int]
    """As `warnings` has it, but with each regex as its text and flags, and the category as its module and name."""
    Saved = tuple[list[Filter], list[Filter], list[Filter]]


class _Awaited(Warning):
    """Its subclasses stand in for categories whose modules are not imported yet."""


def _plain(entry: Any) -> Filter:
    action, message, category, module, line = entry
    message, module = [(it.pattern, int(it.flags)) if hasattr(it, "pattern") else it for it in (message, module)]
    return str(action), message, (str(category.__module__), category.__qualname__), module, int(line)


def _split(filters: list[Filter]) -> tuple[list[Filter], list[Filter]]:
    """Those before and those after the last run of the host's filters that is still in order."""
    hosts = list(map(_plain, baseline.warning_filters))
    start = end = max((index + 1 for index, entry in enumerate(filters) if entry in hosts), default=len(filters))
    while start and filters[start - 1] in hosts:
        start -= 1
        del hosts[hosts.index(filters[start]) :]
    return filters[:start], filters[end:]


def describe() -> Saved:
    live = list(map(_plain, internals.warning_filters().copy()))
    usual = dict.fromkeys(map(_plain, baseline.warning_filters + by_imports.warning_filters))
    return (*_split(live), [entry for entry in usual if entry not in live])


def _category(module: str, name: str) -> type:
    if module not in sys.modules:
        when_imported(module, _replace_awaited)
        return type(name, (_Awaited,), {"__module__": module})
    found: Any = sys.modules[module]
    for part in name.split("."):
        found = getattr(found, part, None)
    if not (isinstance(found, type) and issubclass(found, Warning)):
        raise LookupError(f"`{module}` has no category `{name}`")
    return found


def _replace_awaited(module: Any) -> None:
    filters = []
    for action, message, category, *rest in internals.warning_filters():
        try:
            is_due = issubclass(category, _Awaited) and category.__module__ == module.__name__
            filters.append(
                (action, message, _category(module.__name__, category.__qualname__) if is_due else category, *rest)
            )
        except LookupError:
            continue  # This version has no such warning to filter.
    # The import may have added one of them again, in front of those that cells added since.
    _replace_all(list(dict.fromkeys(filters[::-1]))[::-1])


def _replace_all(filters: list[Any]) -> None:
    if filters != internals.warning_filters():
        import warnings

        # This also has Python forget which warnings the old filters hid.
        warnings.resetwarnings()
        internals.warning_filters().extend(filters)


def _make(entry: Filter) -> Any:
    import re

    action, message, category, module, line = entry
    message, module = [re.compile(*it) if type(it) is tuple else it for it in (message, module)]
    return action, message, _category(*category), module, line


def restore(saved: Saved) -> list[tuple[str, str]]:
    """Keeps what has been added by imports since. Returns what could not be restored, and why."""
    front, back, removed = saved
    live = {_plain(entry): entry for entry in internals.warning_filters()}
    hosts = {_plain(entry): entry for entry in baseline.warning_filters}
    imported = set(map(_plain, by_imports.warning_filters))
    first, last = ([entry for entry in part if entry in imported] for part in _split(list(live)))
    first, middle, last = (
        [entry for entry in part if entry not in (*front, *back, *removed)] for part in (first, hosts, last)
    )
    filters, failed = [], []
    for entry in dict.fromkeys((*first, *front, *middle, *back, *last)):
        try:
            filters.append(live.get(entry) or hosts.get(entry) or _make(entry))
        except Exception as error:
            failed.append((f"<warning filter {entry[0]} {entry[2][1]}>", str(error)))
    _replace_all(filters)
    return failed
