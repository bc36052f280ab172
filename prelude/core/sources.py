"""Keeps the cells' source where tracebacks, warnings and `inspect` look for it."""

from ..cpython import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

by_filename: dict[str, str] = {}
filename_of_request: dict[int, str] = {}
overridden: dict[str, str] = {}
"""By path, the text to quote for a file that has been edited since its code was loaded."""
_linecache: Any = None
_classes: dict[int, tuple[ref[type], str]] = {}
"""Each class of the cells, and the cell after which it was first seen. By id, since a class may be unhashable."""


def _entry(filename: str, source: str) -> tuple[int, None, list[str], str]:
    # Not `splitlines`, which also breaks at U+2028. With None as its mtime, `checkcache` leaves the entry alone.
    return len(source), None, [f"{line}\n" for line in source.removesuffix("\n").split("\n")], filename


def remember(filename: str, source: str) -> None:
    """Stores a cell's source, replacing any under the same file name."""
    by_filename[filename] = source
    if _linecache:
        _linecache.cache.pop(filename, None)


def override(texts: dict[str, str]) -> None:
    """Replaces all of `overridden`."""
    for path in (*overridden, *texts) if _linecache else ():
        _linecache.cache.pop(path, None)
    overridden.clear()
    overridden.update(texts)


def note_classes(variables: dict[str, Any]) -> None:
    """Called after each cell. Once a name has been defined again, nothing else tells which cell a class came from."""
    filename = next(reversed(filename_of_request.values()), "")
    if "class" in by_filename.get(filename, ""):
        _note_classes(variables, filename)


def _note_classes(members: Mapping[str, Any], filename: str) -> None:
    for value in list(members.values()):
        # Not `isinstance` or `vars`, which would run the user's code.
        if issubclass(type(value), type) and first_seen(value) is None:
            inner = type.__dict__["__dict__"].__get__(value)
            if inner.get("__module__") == "__main__":
                _classes[id(value)] = ref(value), filename
                _note_classes(inner, filename)


def first_seen(cls: type) -> str | None:
    """The file name of the cell after which the class was first found."""
    noted = _classes.get(id(cls))
    return noted[1] if noted and noted[0]() is cls else None


def of_request(request: int) -> str:
    """The source of the cell that a request ran, or an empty text if it ran none."""
    return by_filename.get(filename_of_request.get(request, ""), "")


def share(linecache: Any) -> None:
    """Patches `linecache` to look up cells here. Entries in its cache would be lost to a `clearcache()`."""
    global _linecache
    _linecache = linecache
    update = linecache.updatecache

    def update_from_cells(filename: str, module_globals: Any = None) -> Any:
        if (source := by_filename.get(filename, overridden.get(filename))) is None:
            return update(filename, module_globals)
        entry = linecache.cache[filename] = _entry(filename, source)
        return entry[2]

    linecache.updatecache = update_from_cells


def line(filename: str, number: int) -> str:
    """A line of a cell, or nothing for any other file."""
    return "".join(by_filename.get(filename, "").split("\n", number)[number - 1 : number])
