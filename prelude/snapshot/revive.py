"""What saved pickles call when they are loaded. Stored snapshots name these functions, so none may change or go.

It imports nothing of the prelude, because process pools' workers are sent this file alone.
"""

import collections
import functools
import gc
import importlib
import marshal
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from importlib.util import MAGIC_NUMBER
from typing import Any

_MANAGED_ATTRIBUTES = frozenset(("__dict__", "__weakref__", "__doc__", "__module__", "_abc_impl"))
_STATE_HOOKS = ("__new__", "__reduce", "__getstate__", "__setstate__", "__slots__")


def load(file: Any, buffers: Sequence[Any], needed: Callable[[str], object]) -> dict[str, Any]:
    """A unit's members by name, from its pickle and the buffers that follow. `needed` gives other units' members."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return needed(name)

        def find_class(self, module: str, name: str) -> Any:
            return needed if (module, name) == (__name__, "member") else super().find_class(module, name)

    members: dict[str, Any] = Unpickler(file, buffers=buffers).load()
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


def instance(base: Any, kind: type, *arguments: object) -> object:
    """An instance of a subclass of a built-in type, made without the subclass's own constructor."""
    return base.__new__(kind, *arguments)


def fill_instance(target: object, state: tuple[Sequence[tuple[type, str, object]], Any]) -> None:
    """Sets its slots, each through the class that declares it, and its dictionary."""
    slots, attributes = state
    for owner, name, value in slots:
        vars(owner)[name].__set__(target, value)
    if attributes is target:
        object.__setattr__(target, "__dict__", target)
    elif attributes:
        # Pickle interns them too, and the bytes of the next save depend on which strings are one object.
        interned = {sys.intern(name) if type(name) is str else name: value for name, value in attributes.items()}
        object.__getattribute__(target, "__dict__").update(interned)


def fill_container(target: Any, state: tuple[Any, Any, Any]) -> None:
    """Fills it through the methods of its built-in base, and not through those that its class overrides."""
    base, contents, attributes = state
    if issubclass(base, dict):
        for key, value in contents.items():
            base.__setitem__(target, key, value)
    else:
        base.__init__(target, *(contents if type(contents) is tuple else (contents,)))
    fill_instance(target, attributes)


def fill_extended(target: Any, state: tuple[object, Any]) -> None:
    """Sets the state that its base in C saved, and then the attributes that the base left out."""
    if state[0] is not None:
        target.__setstate__(state[0])
    fill_instance(target, state[1])


def memory_view(anchor: Any, offset: int, form: Any, shape: Any, strides: Any, readonly: bool) -> memoryview:
    """A view whose first element is `offset` bytes into `anchor`. Only one of a single dimension may have gaps."""
    flat = memoryview(anchor.reshape(-1, order="A").view("u1") if hasattr(anchor, "reshape") else anchor).cast("B")
    size = memoryview(b"").cast(form).itemsize
    if len(shape) != 1:
        view = flat[offset : offset + size * functools.reduce(int.__mul__, shape, 1)].cast(form, shape)
    else:
        step = strides[0] if strides else size
        first, last = sorted((offset, offset + step * (shape[0] - 1))) if shape[0] else (0, -size)
        view = flat[first : last + size].cast(form)[:: step // size]
    return view.toreadonly() if readonly else view


def marker(module_name: str, name: str) -> object:
    """A bare `object()` that a module holds. If it was a cell that put it there, a new one."""
    try:
        found = attribute(module_name, name)
    except Exception:
        return object()
    return found if type(found) is object else object()


def source_of(module_name: str) -> bytes:
    """Empty if the module has no file of source."""
    try:
        path = vars(module(module_name))["__file__"]
        with open(path, "rb") as file:
            return file.read() if path.endswith(".py") else b""
    except (OSError, KeyError, TypeError):
        return b""


def digest(content: bytes) -> str:
    """The same on every version of Python."""
    import hashlib

    return hashlib.sha256(content).hexdigest()


def literal_text(value: Any) -> str:
    """Equal for two literals just when they are the same. Any other object makes it unlike that of any literal."""

    def text(part: Any) -> str:
        kind = type(part)
        if kind is dict:
            return f"dict({text(list(part.items()))})"
        if kind is list or kind is tuple or kind is set:
            return f"{kind.__name__}({','.join(sorted(map(text, part)) if kind is set else map(text, part))})"
        return ascii(part) if kind in (str, bytes, int, float, complex, bool, type(None)) else "?"

    try:
        return text(value)
    except (RecursionError, ValueError):
        return "?"


def module_data(
    saved: Any,
    module_name: str,
    name: str,
    definition: tuple[str, str | None],
    is_own: bool,
    is_as_defined: bool,
    is_held: bool,
    holds_variables: bool,
) -> object:
    """The module's own object, with the changes that cells had made to it, or else `saved`, so that none is lost.

    `definition` has the digests of the module's source and of the literal that it assigned. If an edit of the source
    may have given the module a new value, that is never overwritten. `is_own` is false for a library.
    """
    try:
        live = module_globals(module_name)[name]
    except Exception:
        return saved
    if type(live) is not type(saved):
        return saved
    is_alone = not is_held and not holds_variables
    if is_alone and _pickles_alike(live, saved):
        return live
    is_undo = any(value is live for value in module_globals("__main__").values())
    is_same_source = is_undo or definition[0] == digest(source_of(module_name))
    if reloaded := getattr(module_globals(module_name).get("__spec__"), "reloaded_source", None):
        is_same_source = definition[0] == digest(reloaded)
    if not is_same_source and not (definition[1] and definition[1] == digest(literal_text(live).encode())):
        return live if is_as_defined and is_alone else saved
    # A library may have invariants that we cannot see, and hold its objects where no assignment reaches.
    if not is_held and not _holds_itself(saved) and _refill(live, saved, is_alone, is_own):
        return live
    for holder in list(sys.modules.values()) if is_own else ():
        if type(holder) is types.ModuleType and holder is not sys.modules["__main__"]:
            vars(holder).update({key: saved for key, value in vars(holder).items() if value is live})
    return saved


def _pickles_alike(one: object, other: object) -> bool:
    try:
        return one is other or pickle.dumps(one, 5) == pickle.dumps(other, 5)
    except Exception:
        return False


def _holds_itself(value: object) -> bool:
    seen, waiting = {id(value)}, [value]
    while waiting:
        for part in filter(gc.is_tracked, gc.get_referents(waiting.pop())):
            if part is value:
                return True
            if id(part) not in seen and not issubclass(type(part), type | types.ModuleType | types.FunctionType):
                seen.add(id(part))
                waiting.append(part)
    return False


def _refill(live: Any, saved: Any, keeps_equal_parts: bool, fills_instances: bool) -> bool:
    """Gives `live` the contents of `saved`, if that can be done. The module may hold its parts elsewhere too."""

    def choose(old: object, new: object) -> object:
        if not keeps_equal_parts or type(old) is not type(new):
            return new
        # A part that differs may be another object altogether, which the module holds under a name of its own.
        return old if _pickles_alike(old, new) else new

    kind = type(live)
    hooks = [name for owner in kind.__mro__[:-1] for name in vars(owner) if name.startswith(_STATE_HOOKS)]
    if issubclass(kind, dict):
        base: Any = collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
        old = dict(dict.items(live))
        items = [(key, choose(old[key], value) if key in old else value) for key, value in base.items(saved)]
        base.clear(live)
        for key, value in items:
            base.__setitem__(live, key, value)
    elif kind is list:
        live[:] = [*map(choose, live, saved), *saved[len(live) :]]
    elif kind is set:
        live.intersection_update(saved)
        live.update(saved)
    elif not fills_instances or hooks or issubclass(kind, type) or not hasattr(saved, "__dict__"):
        return False
    if kind.__dictoffset__ and vars(live) is not live:
        _refill(vars(live), vars(saved), keeps_equal_parts, fills_instances)
    return True
