"""Gives an existing class the members of its new definition, in a way that can be undone."""

from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from ..core.module_sources import own
from .references import Pairs, attributes_of, redirect

_PLAIN_METACLASS_MODULES = ("builtins", "abc", "enum", "typing")
"""Another library's metaclass may have tied the new class to things that we cannot see, as pydantic's does."""


def is_class(value: object) -> bool:
    return issubclass(type(value), type)


def _is_defined_as(value: Any, module: str, qualname: str) -> bool:
    """Whether this is the module's own function or class of that name, or a wrapper that has taken its name."""
    if is_class(value) or type(value) is FunctionType:
        return (value.__module__, value.__qualname__) == (module, qualname)
    attributes = attributes_of(value)
    return "__wrapped__" in attributes and _is_defined_as(attributes["__wrapped__"], module, qualname)


def replaced_in(module: str, prefix: str, before: Mapping[str, Any], now: Mapping[str, Any]) -> Pairs:
    """The functions and classes of a namespace whose names now hold others, each with its successor."""
    pairs = [(old, now[name], name) for name, old in before.items() if callable(now.get(name)) and now[name] is not old]
    return [
        (old, new)
        for old, new, name in pairs
        if _is_defined_as(old, module, f"{prefix}{name}")
        and (not is_class(old) or (is_class(new) and id(old) not in map(id, new.__mro__)))
    ]


def has_same_layout(old: type, new: type) -> bool:
    """Whether an instance of one holds its data as an instance of the other would."""

    def layout(cls: type) -> object:
        slots = [
            name for base in cls.__mro__ for name, each in vars(base).items() if type(each) is MemberDescriptorType
        ]
        fields = getattr(cls, "_fields", None) if issubclass(cls, tuple) else None
        return cls.__basicsize__, cls.__itemsize__, slots, fields

    return layout(old) == layout(new)


def _is_plain(metaclass: type) -> bool:
    return all(each.__module__ in _PLAIN_METACLASS_MODULES or each.__module__ in own for each in metaclass.__mro__)


def _members_of(cls: type) -> dict[str, Any]:
    """Less those that work only for the class that they were made with."""
    return {
        name: value
        for name, value in vars(cls).items()
        if name != "_abc_impl" and type(value) not in (GetSetDescriptorType, MemberDescriptorType)
    }


def _set_members(cls: type, members: dict[str, Any]) -> None:
    for name, value in members.items():
        type.__setattr__(cls, name, value)
    for name in _members_of(cls).keys() - members.keys():
        type.__delattr__(cls, name)


def _refill(attributes: dict[str, Any], contents: dict[str, Any]) -> None:
    attributes.update(contents)
    for name in attributes.keys() - contents.keys():
        del attributes[name]


def _fields_of(members: dict[str, Any]) -> object:
    fields = members.get("__dataclass_fields__", {})
    return [(name, repr(field.default), field.init, field.kw_only) for name, field in fields.items()]


class Updates:
    """The classes that one run of a module has updated."""

    def __init__(self, module: str, names_in_old_source: set[str]) -> None:
        self._module, self._names_in_old_source = module, names_in_old_source
        self._undo: list[Callable[[], object]] = []
        self.duplicates: Pairs = []
        """Each new class or enum member, with the old one that is kept instead."""
        self.replaced: Pairs = []
        """Each old member, with the new one that took its place."""
        self.with_other_fields: list[type] = []

    def adopt(self, old: Any, new: Any, qualname: str) -> bool:
        """Makes `old` like `new`, if they are two definitions of one class and that can be done."""
        if old is new or type(old) is not type(new) or not is_class(new):
            return False
        if not (_is_defined_as(old, self._module, qualname) and _is_defined_as(new, self._module, qualname)):
            return False
        if not _is_plain(type(new)) or not has_same_layout(old, new):
            return False
        if "__name__" in vars(new) or "__class__" in vars(new):
            return False  # Setting these would change the class itself.
        if old.__bases__ != new.__bases__:
            bases = old.__bases__
            try:
                type.__setattr__(old, "__bases__", new.__bases__)
            except TypeError:
                return False
            self._undo.append(partial(type.__setattr__, old, "__bases__", bases))
        self._take_members(old, new)
        return True

    def _take_members(self, old: type, new: type) -> None:
        before, prefix = _members_of(old), f"{old.__qualname__}."
        inner = {name for name, each in _members_of(new).items() if self.adopt(before.get(name), each, prefix + name)}
        constants = self._pair_enum_members(before, _members_of(new))
        pairs: Pairs = [(new, old), *constants]
        self.duplicates += pairs
        redirect(pairs)
        for fresh, kept in constants:
            self._undo.append(partial(_refill, attributes_of(kept), attributes_of(kept).copy()))
            _refill(attributes_of(kept), attributes_of(fresh))

        members = _members_of(new) | {name: before[name] for name in inner}
        self.replaced += replaced_in(self._module, prefix, before, members)
        if _fields_of(before) != _fields_of(members):
            self.with_other_fields.append(old)
        # What was set from outside the source stays.
        for name in before.keys() - members.keys() - self._names_in_old_source:
            if not name.startswith("__"):
                members[name] = before[name]
        self._undo.append(partial(_set_members, old, before))
        _set_members(old, members)

    def _pair_enum_members(self, before: dict[str, Any], now: dict[str, Any]) -> Pairs:
        """Each new member with the old one to keep. One that is itself an `int`, say, cannot take another value."""
        olds, news = before.get("_member_map_", {}), now.get("_member_map_", {})
        pairs: Pairs = []
        for name in olds.keys() & news.keys():
            old, new = vars(olds[name]), vars(news[name])
            if old["_name_"] == new["_name_"] == name:
                if now.get("_member_type_") is object or old["_value_"] == new["_value_"]:
                    pairs.append((news[name], olds[name]))
                else:
                    self.replaced.append((olds[name], news[name]))
        # A combination of flags is made on first use, and compared by identity.
        numbers = [{name: vars(each)["_value_"] for name, each in members.items()} for members in (olds, news)]
        if olds and all(type(value) is int and numbers[1].get(name) == value for name, value in numbers[0].items()):
            for value, member in before["_value2member_map_"].items():
                now["_value2member_map_"].setdefault(value, member)
        return pairs

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()
