"""Keeps the cells' source where tracebacks, warnings and `inspect` look for it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

by_filename: dict[str, str] = {}
filename_of_request: dict[int, str] = {}
_linecache: Any = None


def _entry(filename: str, source: str) -> tuple[int, None, list[str], str]:
    # Not `splitlines`, which also breaks at U+2028. With no time, `checkcache` leaves the entry alone.
    return len(source), None, [f"{line}\n" for line in source.removesuffix("\n").split("\n")], filename


def remember(filename: str, source: str) -> None:
    by_filename[filename] = source
    if _linecache:
        _linecache.cache.pop(filename, None)


def of_request(request: int) -> str:
    return by_filename.get(filename_of_request.get(request, ""), "")


def share(linecache: Any) -> None:
    """Has `linecache` ask us for what it lacks, which also outlasts a `clearcache()`."""
    global _linecache
    _linecache = linecache
    update = linecache.updatecache

    def update_from_cells(filename: str, module_globals: Any = None) -> Any:
        if filename not in by_filename:
            return update(filename, module_globals)
        entry = linecache.cache[filename] = _entry(filename, by_filename[filename])
        return entry[2]

    linecache.updatecache = update_from_cells


def line(filename: str, number: int) -> str:
    """A line of a cell, or nothing for any other file."""
    return "".join(by_filename.get(filename, "").split("\n", number)[number - 1 : number])
