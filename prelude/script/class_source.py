"""Lets `inspect` find the source of what cells define. A class does not record its file, so we look for it."""

from ..core import compiler, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def _classes_under(node: Any, scope: str = "") -> Iterator[tuple[str, int]]:
    import ast

    if isinstance(node, ast.ClassDef):
        yield scope + node.name, (node.decorator_list[0] if node.decorator_list else node).lineno
        scope += f"{node.name}."
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        scope += f"{node.name}.<locals>."
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _classes_under(child, scope)


def _classes_in(filename: str) -> dict[str, int]:
    """The first line of each class in a cell, by qualified name."""
    from ast import parse

    try:
        return dict(_classes_under(parse(compiler.load_magics().python_of_cell(sources.by_filename[filename]))))
    except (SyntaxError, ValueError):
        return {}  # A cell that does not parse defined nothing.


def _defining_cell(cls: type) -> str | None:
    from types import FunctionType

    for member in vars(cls).values():
        function = getattr(member, "__func__", member) if isinstance(member, classmethod | staticmethod) else member
        if isinstance(function, FunctionType) and function.__qualname__.startswith(f"{cls.__qualname__}."):
            filename = function.__code__.co_filename
            if filename in sources.by_filename:
                return filename
    filenames = list(sources.by_filename)
    if latest := sources.first_seen(cls):
        del filenames[filenames.index(latest) + 1 :]
    for filename in reversed(filenames):
        if cls.__name__ not in sources.by_filename[filename]:
            continue
        if any(name.rpartition(".")[2] == cls.__name__ for name in _classes_in(filename)):
            return filename
    return None


def install(inspect: Any) -> None:
    """Hooks `inspect`, once that has been imported."""
    find_file, find_source_file, find_source = inspect.getfile, inspect.getsourcefile, inspect.findsource

    def getfile(object: Any) -> Any:
        is_ours = isinstance(object, type) and object.__module__ == "__main__"
        return (is_ours and _defining_cell(object)) or find_file(object)

    def getsourcefile(object: Any) -> Any:
        filename = getfile(object)
        return filename if filename in sources.by_filename else find_source_file(object)

    def findsource(object: Any) -> Any:
        try:
            return find_source(object)
        except SyntaxError:
            # Before 3.13 it parses the whole cell to find a class, and a magic is no Python.
            filename = getfile(object)
            if filename in sources.by_filename and (line := _classes_in(filename).get(object.__qualname__)):
                return inspect.linecache.getlines(filename), line - 1
            raise

    for hook in (getfile, getsourcefile, findsource):
        hook.__doc__ = getattr(inspect, hook.__name__).__doc__
        setattr(inspect, hook.__name__, hook)
