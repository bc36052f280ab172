"""Lets a reducer put among its arguments objects that exist only once the pickle is loaded."""

import copyreg
from collections.abc import Callable
from typing import Any

from . import revive


class Reduced:
    """Loads as a new object, from what another's `__reduce_ex__` returned. One pickle makes it only once."""

    __slots__ = ("_reduced",)

    def __init__(self, make: Callable[..., object], arguments: tuple[Any, ...], *rest: object) -> None:
        # Pickle allows this function only for an object of the very class that it is to make.
        if make is vars(copyreg)["__newobj__"]:
            make, arguments = revive.instance, (arguments[0], *arguments)
        self._reduced = make, arguments, *rest

    def __reduce__(self) -> Any:
        return self._reduced


class Call(Reduced):
    """Loads as `function(*arguments)`."""

    __slots__ = ()

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._reduced = function, arguments
