"""Saves an exception as its fields. Pickle calls the class with `args`, which are seldom what its `__init__` takes."""

import copyreg
from types import FunctionType, MemberDescriptorType
from typing import Any

from . import revive

_CONSTRUCTORS = ("__new__", "__init__")
_PICKLE_HOOKS = ("__reduce__", "__reduce_ex__", "__setstate__")


def _defines_any(kind: type, methods: tuple[str, ...]) -> bool:
    return any(isinstance(getattr(kind, name), FunctionType) for name in methods)


def allocator(kind: Any) -> Any:
    """The class whose `__new__`, written in C, makes the instances."""
    while isinstance(vars(kind).get("__new__"), staticmethod | None):
        kind = kind.__base__
    return kind


def has_own_constructor(kind: type) -> bool:
    """Whether the class has a constructor in Python that can be bypassed, and no pickling hooks of its own."""
    maker = allocator(kind)
    # A group cannot be made empty, and perhaps neither can an extension's exception.
    can_be_empty = maker.__module__ == "builtins" and maker.__name__ != "BaseExceptionGroup"
    has_hooks = _defines_any(kind, _PICKLE_HOOKS) or kind in copyreg.dispatch_table
    return can_be_empty and _defines_any(kind, _CONSTRUCTORS) and not has_hooks


def reduce(error: BaseException) -> Any:
    """Like pickle, it leaves out the traceback, the cause, and the object that lacked an attribute."""
    kind = type(error)
    fields: list[tuple[type, str, object]] = [(BaseException, "args", vars(BaseException)["args"].__get__(error))]
    for owner in kind.__mro__:
        for name, field in vars(owner).items():
            if type(field) is MemberDescriptorType and (owner, name) != (AttributeError, "obj"):
                try:
                    value = field.__get__(error)
                except AttributeError:
                    continue  # An empty slot.
                # A built-in field reads as None while it is unset, and `str` tells the two apart.
                if value is not None or owner.__module__ != "builtins":
                    fields.append((owner, name, value))
    return revive.exception, (allocator(kind), kind), (fields, vars(error)), None, None, revive.fill_exception
