"""Lets `inspect` find the source of what cells define. A class does not record its file, so we look for it."""

from . import sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _defining_cell(cls: type) -> str | None:
    import ast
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
        source = sources.by_filename[filename]
        if cls.__name__ not in source:
            continue
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError):
            continue
        if any(isinstance(node, ast.ClassDef) and node.name == cls.__name__ for node in ast.walk(tree)):
            return filename
    return None


def install(inspect: Any) -> None:
    """Hooks `inspect`, once that has been imported."""
    find_file, find_source_file = inspect.getfile, inspect.getsourcefile

    def getfile(object: Any) -> Any:
        is_ours = isinstance(object, type) and object.__module__ == "__main__"
        return (is_ours and _defining_cell(object)) or find_file(object)

    def getsourcefile(object: Any) -> Any:
        filename = getfile(object)
        return filename if filename in sources.by_filename else find_source_file(object)

    getfile.__doc__, getsourcefile.__doc__ = find_file.__doc__, find_source_file.__doc__
    inspect.getfile, inspect.getsourcefile = getfile, getsourcefile
