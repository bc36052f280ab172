"""Tells which classes bring pickling code of their own, which might crash or hang the kernel that runs it."""

import builtins
import copyreg
import sys
from types import FunctionType
from weakref import WeakValueDictionary
from zlib import crc32

from .. import PACKAGE
from . import libraries

_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")
_HEAP_TYPE = 1 << 9
_TRUSTED = {PACKAGE, *sys.stdlib_module_names, *libraries.WELL_TRIED} - {"__main__"}

tried: WeakValueDictionary[int, type] = WeakValueDictionary()
"""The classes whose code this process has survived, by id, since a metaclass can make them unhashable."""


def fingerprint(kind: type) -> str | None:
    """The same text in every process, until that code is edited. None if the class has no such code."""
    hooks = [(base, vars(base)[name]) for base in kind.__mro__ for name in _HOOKS if name in vars(base)]
    hooks += ((kind, reducer) for each, reducer in copyreg.dispatch_table.items() if each is kind)
    own = [hook for owner, hook in hooks if not _is_trusted(owner, hook)]
    if not own:
        return None
    codes = [hook.__code__ for hook in own if type(hook) is FunctionType]
    parts = [(it.co_code, it.co_names, [each for each in it.co_consts if type(each) in (str, int)]) for it in codes]
    return f"{kind.__qualname__} {crc32(ascii(parts).encode()):x}"


def _is_trusted(owner: type, hook: object) -> bool:
    # A function's own module, since `namedtuple` and `dataclass` put theirs into other people's classes.
    module = hook.__globals__.get("__name__") if type(hook) is FunctionType else getattr(owner, "__module__", None)
    package = str(module).partition(".")[0]
    if package == "builtins":
        # An extension's class that names no module is said to be from there too.
        return not owner.__flags__ & _HEAP_TYPE or getattr(builtins, owner.__name__, None) is owner
    return package in _TRUSTED
