"""Which variables a cell's code can reach, directly or through the functions and objects that it uses."""

from gc import get_referents
from opcode import opmap
from sys import version_info

from .. import PACKAGE
from ..core import namespace
from .classes import FunctionType, ancestors_of, members_of
from .kinds import shallow_key, weight_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import CodeType
    from typing import Any

    from ..core.compiler import Compiled

_CodeType = type((lambda: None).__code__)
_READS = {opmap[name]: 0 for name in ("LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS") if name in opmap}
"""By how many bits each instruction's argument is shifted."""
_READS[opmap["LOAD_GLOBAL"]] = int(version_info >= (3, 11))
_BINDS = {opmap[name] for name in ("STORE_NAME", "STORE_GLOBAL", "DELETE_NAME", "DELETE_GLOBAL")}
_NAMES_IN_ONE_BYTE = 128
_FUNCTIONS_THAT_REACH_ALL = {"globals", "locals", "vars", "exec", "eval"}
_ATTRIBUTES_THAT_REACH_ALL = {"__main__", "__globals__", "f_globals", "f_locals"}
_WAYS_TO_A_MODULE = {"modules", "__import__", "import_module"}
_MAGICS = f"{PACKAGE}.magics.table"
_MAX_OBJECTS = 300
_MAX_WEIGHT = 100


def _words_of(text: str) -> set[str]:
    return set(text.translate({ord(each): " " for each in set(text) if not f"_{each}".isidentifier()}).split())


class Reach:
    """What one cell can reach. It grows as more of the variables are fingerprinted."""

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.rebound: set[str] = set()
        """Names that may be bound more than once, and so may hold a new object at the old one's address."""
        self.bound: set[str] = set()
        self.is_everything = False
        self.hidden: set[int] = set()
        """The ids of what classes, functions and opaque objects hold."""

    def add_cell(self, cell: Compiled, source: str) -> None:
        """Notes the names that its code reads and binds."""
        self.is_everything |= "%run" in source
        if cell.magic:
            self._add_magic(source)
        for code in filter(None, (cell.statements, cell.expression)):
            self._add_code(code, runs_once=_words_of(source).isdisjoint(("for", "while")))

    def _add_code(self, code: CodeType, runs_once: bool = False) -> None:
        names, raw = code.co_names, code.co_code
        if len(names) > _NAMES_IN_ONE_BYTE:
            self.read.update(names)
            self.rebound.update(names)
        else:
            for operation, argument in set(zip(raw[::2], raw[1::2], strict=True)):
                if operation in _READS:
                    self.read.add(names[argument >> _READS[operation]])
                elif operation in _BINDS:
                    if not runs_once or names[argument] in self.bound or raw.count(bytes((operation, argument))) > 1:
                        self.rebound.add(names[argument])
                    self.bound.add(names[argument])
        texts = [each for each in code.co_consts if type(each) is str]
        if _MAGICS in texts:
            self._add_magic(" ".join(texts))
        self.is_everything |= not (
            self.read.isdisjoint(_FUNCTIONS_THAT_REACH_ALL)
            and _ATTRIBUTES_THAT_REACH_ALL.isdisjoint(names)
            and ("__main__" not in texts or _WAYS_TO_A_MODULE.isdisjoint(names))
        )
        for each in code.co_consts:
            if type(each) is _CodeType:
                self._add_code(each)

    def _add_magic(self, text: str) -> None:
        """Counts every word as a name, since a magic may run any of its text as Python."""
        words = _words_of(text)
        self.read |= words
        self.rebound |= words
        self.is_everything |= not words.isdisjoint(_FUNCTIONS_THAT_REACH_ALL | _ATTRIBUTES_THAT_REACH_ALL)

    def follow(self, roots: Iterable[Any]) -> None:
        """Adds what these objects lead to, breadth first and up to `_MAX_OBJECTS`."""
        waiting = [*roots]
        for value in waiting:
            if id(value) in self.hidden or value is namespace.variables or type(shallow_key(value)) is not int:
                continue
            if len(self.hidden) >= _MAX_OBJECTS:
                return
            self.hidden.add(id(value))
            kind = type(value)
            if kind is FunctionType:
                if value.__globals__ is namespace.variables:
                    self._add_code(value.__code__)
                waiting += filter(None, (value.__closure__, value.__defaults__))
            elif kind is _CodeType:
                if value.co_filename.startswith("<cell "):
                    self._add_code(value)
            elif value is namespace.main:
                self.is_everything = True
            elif issubclass(kind, type):
                waiting += [*ancestors_of(value), *members_of(value).values()][:_MAX_OBJECTS]
            elif weight_of(value, unknown=0) <= _MAX_WEIGHT:
                waiting += get_referents(value)[:_MAX_WEIGHT]
