"""Binds `_` to the latest result, for as long as the user has no `_` of their own, such as gettext's."""

import builtins

from ..imports import when_imported
from . import namespace
from .namespace import variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any


def bind(value: object) -> None:
    """Does nothing if the name is the user's."""
    # Only a callable `_` in `builtins` is the user's: `sys.displayhook` also leaves results there, as under doctest.
    if callable(vars(builtins).get("_")):
        unbind()
    elif "_" not in variables or namespace.holds_last_result():
        variables["_"], namespace.last_result_id = value, id(value)


def unbind() -> None:
    """Leaves the user's own `_` alone."""
    if namespace.holds_last_result():
        del variables["_"]
    namespace.last_result_id = None


def note_assignment(code: CodeType) -> None:
    """Makes `_` the user's if `code` assigned to it. Comparing values would miss `_ = _`."""
    if "_" in code.co_names and namespace.holds_last_result():
        from dis import get_instructions

        if any(each.opname in ("STORE_NAME", "STORE_GLOBAL") and each.argval == "_" for each in get_instructions(code)):
            namespace.last_result_id = None


def _yield_to_gettext(gettext: Any) -> None:
    """gettext's `install` puts its `_` in `builtins`, where ours would hide it from the rest of that cell."""
    usual = gettext.NullTranslations.install

    def install(self: object, names: object = None) -> None:
        usual(self, names)
        unbind()

    gettext.NullTranslations.install = install


def install() -> None:
    when_imported("gettext", _yield_to_gettext)
