"""What cells have added to `builtins`. gettext's functions are restored, and any other name is reported as lost.

They are no variables, since an import may have added them: an undo must not take them from a module that stays loaded.
"""

import builtins
import marshal
import sys
from contextlib import suppress
from importlib import import_module
from types import MethodType
from typing import Any

from ..environment import baseline
from ..wire import clean

_TRANSLATIONS = ("NullTranslations", "GNUTranslations")
_FIELDS = ("_info", "_charset", "_catalog")
_PORTABLE_FORMAT = 2


def describe() -> dict[str, bytes | None]:
    """Each added name, with what `restore` needs to make its value again, if it can."""
    return {
        name: _describe_method(value)
        for name, value in vars(builtins).copy().items()
        if type(name) is str and name not in baseline.builtin_names and not name.startswith("__")
        # `sys.displayhook` leaves results in `_`, as under doctest.
        if name != "_" or callable(value)
    }


def _describe_method(value: object) -> bytes | None:
    """As plain data, since a catalogue's plural rule is compiled code, which another Python could not load."""
    if type(value) is not MethodType:
        return None
    gettext = sys.modules.get("gettext")
    kinds = [getattr(gettext, name, None) for name in _TRANSLATIONS]
    chain = []
    translations: Any = value.__self__
    try:
        while translations is not None:
            kind = _TRANSLATIONS[kinds.index(type(translations))]
            chain.append((kind, {field: held for field, held in vars(translations).items() if field in _FIELDS}))
            translations = vars(translations).get("_fallback")
        return marshal.dumps((value.__name__, chain), _PORTABLE_FORMAT)
    except (ValueError, AttributeError):
        return None


def _make_method(described: bytes) -> object:
    gettext = import_module("gettext")
    method, chain = marshal.loads(described)
    translations = None
    for kind, fields in reversed(chain):
        fallback, translations = translations, getattr(gettext, kind)()
        rule = fields["_info"].get("plural-forms", "plural=n != 1").partition("plural=")[2].partition(";")[0]
        vars(translations).update(fields, _fallback=fallback, plural=gettext.c2py(rule))
    return getattr(translations, method)


def restore(saved: dict[str, bytes | None]) -> None:
    """Call it before the variables are loaded, since that may run code which uses these names."""
    for name, described in saved.items():
        if described:
            with suppress(Exception):
                setattr(builtins, name, _make_method(described))


def lost(saved: dict[str, bytes | None]) -> list[tuple[str, str]]:
    """Call it last, since an import may add a name again."""
    reason = "what is added to `builtins` is not saved"
    return [(f"<builtins.{clean(name)}>", reason) for name in saved if name not in vars(builtins)]
