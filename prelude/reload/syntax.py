"""Reads from source what a module or a cell imports and binds."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import decode_source, resolve_name
from typing import NamedTuple

from ..core.module_sources import own

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_HIDING = (ast.Lambda, ast.comprehension)


class Binding(NamedTuple):
    """One name that a top level binds or deletes."""

    alias: str
    module: str = ""
    """Where it is imported from, if it is."""
    name: str = ""
    """Its name in that module. It is `*`, as `alias` is, for all of them, and empty for the module itself."""


def text_of(source: bytes) -> str:
    try:
        return decode_source(source)
    except (SyntaxError, ValueError, LookupError):
        return source.decode(errors="replace")


def _bindings(node: ast.AST, package: str) -> Iterator[Binding]:
    if isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package) if package or not node.level else ""
        yield from (Binding(each.asname or each.name, module, each.name) for each in node.names)
    elif isinstance(node, ast.Import):
        yield from (Binding(each.asname or each.name.partition(".")[0], each.name) for each in node.names)
    elif isinstance(node, _SCOPES):
        yield Binding(node.name)
    elif isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Load):
            yield Binding(node.id)
    elif isinstance(node, ast.If) and ast.unparse(node.test).rpartition(".")[2] == "TYPE_CHECKING":
        # Its imports never run, and would make false cycles.
        yield from (each for child in node.orelse for each in _bindings(child, package))
    elif isinstance(node, ast.ExceptHandler):
        # What it assigns is a fallback, which most likely never ran.
        yield from (each for child in node.body for each in _bindings(child, package) if each.module)
    elif not isinstance(node, _HIDING):
        for child in ast.iter_child_nodes(node):
            yield from _bindings(child, package)


def bindings_in(source: str | bytes, package: str = "") -> list[Binding]:
    """In the order of the source. There are none if it does not parse."""
    try:
        return list(_bindings(ast.parse(source), package))
    except (SyntaxError, ValueError, ImportError, RecursionError):
        return []


_cached_bindings = lru_cache(1024)(bindings_in)


def bindings_of(module: str, source: bytes | None = None) -> list[Binding]:
    """Those of one of the user's modules, as it is loaded unless `source` is given."""
    return _cached_bindings(own[module].source if source is None else source, own[module].spec.parent)


def _reads(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name | ast.Attribute):
        yield node.id if isinstance(node, ast.Name) else node.attr
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        children = [node.args, *getattr(node, "decorator_list", ())]
    elif isinstance(node, ast.If) and ast.unparse(node.test).startswith("__name__ == "):
        children = [*node.orelse]
    for child in children:
        yield from _reads(child)


@lru_cache(1024)
def used_at_import(source: bytes) -> set[str]:
    """The names and attributes that its top level uses, as in a constant, a default or a decorator."""
    try:
        return set(_reads(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return set()


def in_import_order(modules: list[str], edited: dict[str, bytes]) -> list[str]:
    """These modules, and all of the user's that they need. Each comes after those that it imports, but for cycles."""
    ordered: list[str] = []
    seen: set[str] = set()

    def visit(module: str) -> None:
        if module in own and module not in seen:
            seen.add(module)
            for binding in bindings_of(module, edited.get(module)):
                submodule = f"{binding.module}.{binding.name}"
                visit(submodule if submodule in own else binding.module)
            ordered.append(module)

    for module in modules:
        visit(module)
    return ordered
