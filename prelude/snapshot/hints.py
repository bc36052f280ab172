"""Saves the type aliases, type parameters and sentinels that cells make, which pickle would save as mere names.

What a constructor made is made by it again. What Python's syntax made is evaluated lazily, and may refer to itself or
to a name that does not exist yet. Only a `type` statement can make that again, so one is written, whose expressions
look up *parts* that are loaded after it has run.
"""

import builtins
import gc
import sys
import typing
from types import FunctionType
from typing import Any

from . import revive

_ALIAS: Any = getattr(typing, "TypeAliasType", None)
_STARS = {typing.TypeVar: "", getattr(typing, "TypeVarTuple", None): "*", typing.ParamSpec: "**"}
_NO_DEFAULT = getattr(typing, "NoDefault", None)
_KEYWORDS = ("bound", "covariant", "contravariant", "infer_variance", "default")

KINDS = (_ALIAS, *_STARS, getattr(builtins, "sentinel", None)) if sys.version_info >= (3, 12) else ()
"""Before 3.12 those that exist are written in Python, and are saved as their attributes."""


class Hints:
    """Reduces the hints of one pickle."""

    def __init__(self) -> None:
        self._places: dict[int, tuple[object, int]] = {}
        """For each type parameter that a `type` statement declared, by id: its alias, and its index there."""

    def reduce(self, hint: Any) -> Any:
        """`hint` is of one of the `KINDS`, and cannot be imported."""
        kind = type(hint)
        if place := self._places.get(id(hint)):
            return revive.type_parameter, place
        if kind is _ALIAS and _evaluators(hint):
            self._places.update({id(each): (hint, index) for index, each in enumerate(hint.__type_params__)})
            return _Statement().reduce_alias(hint)
        if kind in _STARS and hint.__module__ == "typing":
            return _Statement().reduce_parameter(hint)
        return revive.made_in, (hint.__module__, kind, *_arguments(hint))


def _arguments(hint: Any) -> tuple[tuple[object, ...], dict[str, object]]:
    if type(hint) is _ALIAS:
        return (hint.__name__, hint.__value__), {"type_params": hint.__type_params__}
    unset = {"default": _NO_DEFAULT, "bound": None}
    keywords = {
        name: value
        for name in _KEYWORDS
        if (value := getattr(hint, f"__{name}__", unset.get(name, False))) is not unset.get(name, False)
    }
    return (hint.__name__, *getattr(hint, "__constraints__", ())), keywords


def _evaluators(hint: object) -> list[FunctionType]:
    """The functions behind its lazy attributes, that of a default last. Python gives them no names before 3.14."""
    return [each for each in gc.get_referents(hint) if type(each) is FunctionType]


class _Statement:
    def __init__(self) -> None:
        self._parts: dict[str, object] = {}

    def reduce_alias(self, alias: Any) -> Any:
        parameters = ", ".join(map(self._parameter, alias.__type_params__))
        head = f"{alias.__name__}[{parameters}]" if parameters else alias.__name__
        return self._reduce(revive.type_alias, f"type {head} = {self._part(alias, 'value', self)}", alias.__module__)

    def reduce_parameter(self, parameter: Any) -> Any:
        return self._reduce(revive.lone_type_parameter, f"type _[{self._parameter(parameter)}] = None")

    def _reduce(self, make: object, *arguments: str) -> Any:
        parts: dict[str, object] = {}
        return make, (parts, *arguments), (parts, self._parts), None, None, revive.fill_parts

    def _parameter(self, parameter: Any) -> str:
        text = f"{_STARS[type(parameter)]}{parameter.__name__}"
        if type(parameter) is typing.TypeVar:
            if bound := self._part(parameter, "bound", None):
                text += f": {bound}"
            elif constraints := self._part(parameter, "constraints", ()):
                text += f": (*{constraints},)"
        if default := self._part(parameter, "default", _NO_DEFAULT):
            text += f" = {default}"
        return text

    def _part(self, owner: Any, attribute: str, absent: object) -> str | None:
        """An expression for a lazy attribute, or None if its value is `absent`."""
        key = "" if attribute == "value" else f"{owner.__name__}.{attribute}"
        try:
            value = getattr(owner, f"__{attribute}__", absent)
        except Exception:
            # It names something that does not exist yet, so save the function that computes it.
            evaluate = _evaluators(owner)[-1 if attribute == "default" else 0]
            # An evaluator from an earlier restore only forwards to the original, so save that instead.
            self._parts[key] = evaluate.__globals__.get("__parts__", {}).get(key, evaluate)
            return f"__parts__[{key!r}]()"
        if value is absent:
            return None
        self._parts[key] = value
        return f"__parts__[{key!r}]"
