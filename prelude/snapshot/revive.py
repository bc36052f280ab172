"""What saved pickles call when they are loaded. Stored snapshots name these functions, so none may change or go.

It imports nothing of the prelude, because process pools' workers are sent this file alone.
"""

import functools
import importlib
import io
import marshal
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from importlib.util import MAGIC_NUMBER
from typing import Any

_MANAGED_ATTRIBUTES = frozenset(("__dict__", "__weakref__", "__doc__", "__module__", "_abc_impl"))


def load(blobs: Sequence[Any], needed: Callable[[str], object]) -> dict[str, Any]:
    """A unit's members by name, from its pickle and the buffers that follow. `needed` gives other units' members."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return needed(name)

        def find_class(self, module: str, name: str) -> Any:
            return needed if (module, name) == (__name__, "member") else super().find_class(module, name)

    members: dict[str, Any] = Unpickler(io.BytesIO(blobs[0]), buffers=blobs[1:]).load()
    return members


def named(values: tuple[object, ...], names: tuple[str, ...]) -> dict[str, object]:
    """Pairs a unit's values with their names."""
    return dict(zip(names, values, strict=True))


def member(name: str) -> object:
    """A reference to another unit's member. `load` replaces this function with its `needed`."""
    raise pickle.UnpicklingError(f"{name!r} can only be loaded as part of a snapshot")


def module(name: str) -> types.ModuleType:
    """Imported afresh, since a module is saved as its name."""
    return importlib.import_module(name)


def attribute(module_name: str, name: str) -> object:
    """Something that was saved as its name in a module."""
    return getattr(module(module_name), name)


def module_globals(name: str) -> dict[str, Any]:
    """The live dictionary, and not a copy."""
    return vars(module(name))


def code(magic: bytes, version: str, marshalled: bytes) -> object:
    """Refuses the bytecode of another version."""
    if magic != MAGIC_NUMBER:
        # Another version's bytecode would load, and crash the interpreter when run.
        raise pickle.UnpicklingError(f"its code is for Python {version}, and this is {sys.version.split()[0]}")
    return marshal.loads(marshalled)


def code_with_slices(magic: bytes, version: str, marshalled: bytes) -> object:
    """Each slice among its constants was saved as a list, which no constant is."""
    return with_constants(code(magic, version, marshalled), list, lambda parts: slice(*parts))


def with_constants(value: Any, kind: type, replace: Callable[[Any], object]) -> Any:
    """A copy of some code, in which each constant of this kind is replaced, at any depth."""
    if type(value) is types.CodeType:
        return value.replace(co_consts=with_constants(value.co_consts, kind, replace))
    if type(value) is tuple:
        return tuple(with_constants(each, kind, replace) for each in value)
    return replace(value) if type(value) is kind else value


def function(code: types.CodeType, home: str, closure: tuple[types.CellType, ...] | None) -> object:
    """Its globals are those of the module `home`. Its attributes come later."""
    return types.FunctionType(code, module_globals(home), None, None, closure)


def set_attributes(target: object, attributes: dict[str, object]) -> None:
    """A step of its own after creating `target`, so that the attributes can refer to it."""
    for name, value in attributes.items():
        setattr(target, name, value)


def cell() -> types.CellType:
    """An empty cell for a closure."""
    return types.CellType()


def cached(function: Callable[..., object], maxsize: int | None, typed: bool) -> object:
    """An `lru_cache` wrapper, with an empty cache."""
    return functools.lru_cache(maxsize, typed)(function)


def exception(allocator: Any, kind: type) -> object:
    """An empty exception, made without its class's own constructor."""
    return allocator.__new__(kind)


def fill_exception(error: object, state: tuple[list[tuple[type, str, object]], dict[str, object]]) -> None:
    """Sets its fields, each through the class that declares it, and its dictionary."""
    fields, attributes = state
    for owner, name, value in fields:
        vars(owner)[name].__set__(error, value)
    vars(error).update(attributes)


def blank(kind: type) -> object:
    """An instance with no attributes yet."""
    return object.__new__(kind)


def fill_blank(target: object, attributes: dict[str, object]) -> None:
    """Sets attributes, bypassing any `__setattr__` that would refuse."""
    for name, value in attributes.items():
        object.__setattr__(target, name, value)


def made_in(home: str, kind: type, arguments: tuple[object, ...], keywords: dict[str, object]) -> object:
    """Calls `kind` as if from the module `home`, since it takes the instance's `__module__` from its caller."""
    scope = {"__name__": home, "kind": kind, "arguments": arguments, "keywords": keywords}
    return eval("kind(*arguments, **keywords)", scope)


def type_alias(parts: dict[str, object], statement: str, home: str) -> Any:
    """Runs a `type` statement, whose lazy expressions read `parts`. Those are filled in later."""
    made: dict[str, object] = {}
    exec(statement, {"__name__": home, "__parts__": parts}, made)
    return made.popitem()[1]


def type_parameter(alias: Any, index: int) -> object:
    """A type parameter that the alias's own statement declared."""
    return alias.__type_params__[index]


def lone_type_parameter(parts: dict[str, object], statement: str) -> object:
    """A function's or class's type parameter, created by declaring it on a throwaway alias."""
    return type_parameter(type_alias(parts, statement, "typing"), 0)


def fill_parts(hint: object, state: tuple[dict[str, object], dict[str, object]]) -> None:
    """A step of its own after creating `hint`, so that the parts can refer to it."""
    parts, loaded = state
    parts.update(loaded)


def resolved(value: object) -> object:
    """What a `lazy import` stood for."""
    return value


def empty_class(make: Callable[..., type], metaclass: type, name: str, bases: tuple[type, ...], *rest: object) -> type:
    """Creates a class without running the cells' metaclass or subclass hooks, whose effects were saved already."""
    parents = [parent for base in types.resolve_bases(bases) for parent in base.__mro__]
    places = [(parent, "__init_subclass__") for parent in parents]
    places += [(parent, hook) for parent in metaclass.__mro__ for hook in ("__new__", "__init__")]
    held = []
    try:
        for owner, hook in places:
            if owner.__module__ == "__main__" and hook in vars(owner):
                held.append((owner, hook, vars(owner)[hook]))
                type.__delattr__(owner, hook)
        return make(metaclass, name, bases, *rest)
    finally:
        for owner, hook, function in held:
            type.__setattr__(owner, hook, function)


def fill_class(cls: Any, state: tuple[Callable[..., object], Any, list[str], dict[str, dict[str, object]]]) -> None:
    """Sets the saved members and deletes others. An undo does this to the live class, so instances keep their type."""
    fill, content, own_names, member_attributes = state
    fill(cls, content)
    for name in vars(cls).keys() - own_names - _MANAGED_ATTRIBUTES:
        # Keep `_x_` and `__x__` names, under which Python and libraries cache things, unless they are methods.
        is_method = isinstance(vars(cls)[name], types.FunctionType) and name != "__annotate_func__"
        if is_method or not (name.startswith("_") and name.endswith("_")):
            type.__delattr__(cls, name)
    for name, attributes in member_attributes.items():
        vars(cls[name]).update(attributes)
