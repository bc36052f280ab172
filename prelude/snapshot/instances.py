"""Saves an instance as what it holds, so that loading it runs none of its class's code.

Pickle rebuilds a subclass of a built-in type through the subclass's own `__new__`, `__init__`, `append` or
`__setitem__`. Those take other arguments, or transform a value for the second time, or need attributes that come later.
"""

import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection
from types import FunctionType, MemberDescriptorType
from typing import Any

from . import exceptions, revive

Reducer = Callable[[Any, Any], Any]
"""Takes the pickler and a value. Returns what `__reduce__` would, or NotImplemented to leave the value to pickle."""

_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
_ARGUMENT_HOOKS = ("__getnewargs__", "__getnewargs_ex__")
_IMMUTABLE = (str, bytes, int, float, complex, tuple, frozenset)
_CONTENTS: dict[type, Callable[[Any], object]] = {
    OrderedDict: lambda value: dict(OrderedDict.items(value)),
    deque: lambda value: (list(deque.__iter__(value)), vars(deque)["maxlen"].__get__(value)),
    dict: lambda value: dict(dict.items(value)),
    list: list.copy,
    set: lambda value: list(set.__iter__(value)),
    bytearray: lambda value: bytes(memoryview(value)),
}


def has_hooks(kind: type, hooks: Collection[str] = _HOOKS) -> bool:
    """Whether the class says in Python how it is pickled. What `Counter` says does not hold for its subclasses."""
    owners = (vars(owner) for owner in kind.__mro__ if owner is not Counter)
    return any(isinstance(own.get(hook), FunctionType | classmethod) for own in owners for hook in hooks)


def dictionary_of(value: object) -> dict[str, Any] | None:
    """Its `__dict__`, whatever its `__getattr__` would say."""
    try:
        attributes: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return attributes


def _slots(kind: type) -> list[tuple[type, str]]:
    owners = [owner for owner in kind.__mro__ if "__slots__" in vars(owner) or owner is defaultdict]
    return [(each, name) for each in owners for name, slot in vars(each).items() if type(slot) is MemberDescriptorType]


def _state(value: object, slots: list[tuple[type, str]]) -> tuple[object, object]:
    fields = []
    for owner, name in slots:
        try:
            fields.append((owner, name, vars(owner)[name].__get__(value)))
        except AttributeError:
            continue  # An empty slot.
    attributes = dictionary_of(value)
    return tuple(fields), attributes if attributes is value or attributes else None


def as_attributes(pickler: object, value: object) -> Any:
    """For an instance whose own way of pickling loses something."""
    return revive.blank, (type(value),), _state(value, _slots(type(value))), None, None, revive.fill_instance


def with_attributes(make: Callable[..., object], arguments: tuple[object, ...], value: object) -> Any:
    """Reduces `value` to a call, and to whatever attributes it has."""
    state = _state(value, _slots(type(value)))
    return (make, arguments, state, None, None, revive.fill_instance) if any(state) else (make, arguments)


def keeping_attributes(pickler: object, value: Any) -> Any:
    """For a class whose way of pickling knows nothing of the attributes that a subclass or a cell has added."""
    kind = type(value)
    if not (dictionary_of(value) if kind.__dictoffset__ else hasattr(kind, "__slots__")):
        return NotImplemented
    added = [each for each in kind.__mro__ if not _is_standard(each) and each.__module__.split(".")[0] != "numpy"]
    state = _state(value, [slot for slot in _slots(kind) if slot[0] in added])
    if not any(state) or any(hook in vars(each) for each in added for hook in _HOOKS):
        return NotImplemented
    make, arguments, own_state = (*value.__reduce_ex__(5), None)[:3]
    return make, arguments, (own_state, state), None, None, revive.fill_extended


def _is_standard(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in sys.stdlib_module_names


def reducer_for(kind: Any) -> Reducer | None:
    """None if pickle does right by this class."""
    base = exceptions.allocator(kind)
    if base is object:
        # Pickle looks up `__setstate__` on the empty instance, where a `__getattr__` that forwards never ends.
        forwards = has_hooks(kind, ("__getattr__",)) and not has_hooks(kind, (*_HOOKS, *_ARGUMENT_HOOKS))
        return as_attributes if forwards and not _has_fields_in_c(kind, object) else None
    if kind is Counter:
        return keeping_attributes
    if base is kind or has_hooks(kind, ("__reduce__", "__reduce_ex__")):
        return None
    if any(base is each for each in _IMMUTABLE):
        return _immutable(kind, base) if _has_unexplained_constructor(kind) else None
    container = next((each for each in _CONTENTS if issubclass(kind, each)), None)
    if container is None or kind.__module__ == "collections" or has_hooks(kind, (*_HOOKS, *_ARGUMENT_HOOKS)):
        return None
    if _has_fields_in_c(kind, defaultdict if issubclass(kind, defaultdict) else container):
        return None
    slots, contents = _slots(kind), _CONTENTS[container]

    def reduce(pickler: object, value: object) -> Any:
        state = container, contents(value), _state(value, slots)
        return revive.instance, (base, kind), state, None, None, revive.fill_container

    return reduce


def _has_fields_in_c(kind: Any, base: type) -> bool:
    """Whether an extension has added state to `base` that no attribute shows."""
    while kind is not base and kind is not None and ("__slots__" in vars(kind) or _adds_no_fields(kind)):
        kind = kind.__base__
    return kind is not base


def _adds_no_fields(kind: Any) -> bool:
    pointers = sum(name in vars(kind) for name in ("__dict__", "__weakref__"))
    return bool(kind.__basicsize__ <= kind.__base__.__basicsize__ + pointers * tuple.__itemsize__)


def _has_unexplained_constructor(kind: type) -> bool:
    """Whether it has a `__new__` in Python, with no hook that gives the arguments for that very one."""
    for owner in kind.__mro__:
        if any(hook in vars(owner) for hook in _ARGUMENT_HOOKS):
            return False
        if isinstance(vars(owner).get("__new__"), staticmethod):
            return True
    return False


def _immutable(kind: type, base: Any) -> Reducer:
    def reduce(pickler: object, value: Any) -> Any:
        arguments = (list(frozenset.__iter__(value)),) if base is frozenset else base.__getnewargs__(value)
        return revive.instance, (base, kind, *arguments), *value.__reduce_ex__(5)[2:3]

    return reduce
