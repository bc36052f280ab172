"""Saves code so that the same code always gives the same bytes."""

import marshal
import sys
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import Any

from . import revive

_VERSION = sys.version.split()[0]
_MARSHAL_FORMAT = 2
"""The bytes of later formats depend on reference counts."""


def reduce(code: CodeType) -> Any:
    """Saves constant slices, which Python has from 3.14 and this format cannot hold, as lists."""
    try:
        return revive.code, (MAGIC_NUMBER, _VERSION, marshal.dumps(code, _MARSHAL_FORMAT))
    except ValueError:
        listed = revive.with_constants(code, slice, lambda part: [part.start, part.stop, part.step])
        return revive.code_with_slices, (MAGIC_NUMBER, _VERSION, marshal.dumps(listed, _MARSHAL_FORMAT))
