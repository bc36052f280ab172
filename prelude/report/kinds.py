"""What each kind of object is made of. A kind that keeps state where we cannot see it is opaque."""

from binascii import crc32
from sys import getsizeof, modules

from ..kernel import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from types import CodeType
    from typing import Any

FunctionType: Any = type(lambda: None)
_CodeType = type((lambda: None).__code__)
_ModuleType = type(namespace)
_BuiltinType = type(len)
_SlotType = type(vars(FunctionType)["__globals__"])
_POINTER = tuple.__itemsize__

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
SCALAR_IDS = frozenset(map(id, SCALARS))
SIZED = frozenset({list, tuple, dict, set, frozenset, str, bytes, bytearray})

VALUES = {
    *("builtins.range", "builtins.ellipsis", "re.Pattern", "decimal.Decimal", "fractions.Fraction", "uuid.UUID"),
    *("datetime.datetime", "datetime.date", "datetime.time", "datetime.timedelta", "datetime.tzinfo", "numpy.dtype"),
    *("pathlib.PurePath", "pathlib._local.PurePath", "numpy.number", "numpy.bool", "numpy.bool_", "numpy.datetime64"),
    *(
        "pandas.api.typing.NAType",
        "pandas._libs.missing.NAType",
        "_collections._tuplegetter",
        "collections._tuplegetter",
    ),
}
"""Immutable, and all said by their `repr`."""
_WRAPPERS = {
    "builtins.property": ("fget", "fset", "fdel"),
    "builtins.staticmethod": ("__func__",),
    "builtins.classmethod": ("__func__",),
    "builtins.method": ("__func__", "__self__"),
    "functools.partial": ("func", "args", "keywords"),
    "functools._lru_cache_wrapper": ("__wrapped__",),
    "builtins.BaseException": ("args", "__dict__"),
    "builtins.slice": ("start", "stop", "step"),
}


libraries: dict[str, Callable[[Inside, Any], None]] = {}
"""By the name of the class. `arrays.py` fills it."""
inherited: set[str] = set()
"""Those of `libraries` whose subclasses are made the same way."""


class Items:
    """Objects in order: by slices, or else one after another."""

    def __init__(self, length: int, slice_: Callable[[int, int], Sequence[Any]] | None, rest: Iterable[Any] = ()):
        self.length, self.slice, self.rest = length, slice_, iter(rest)


class Data:
    """Bytes, in items of one size."""

    def __init__(self, length: int, item_bytes: int, digest: Callable[[int, int], int], slowness: float = 1) -> None:
        self.length, self.item_bytes, self.digest, self.slowness = length, max(item_bytes, 1), digest, slowness


class Inside:
    token: object = None
    parts: Sequence[Any] = ()
    items: Sequence[Items] = ()
    data: Data | None = None
    globals: frozenset[str] | set[str] = frozenset()
    owners: Sequence[int] = ()
    """The ids of the objects whose memory it is a view of."""
    cost = 0.0
    is_mutable = True
    is_opaque = False


def names_in(code: CodeType | None) -> set[str]:
    nested = (names_in(each) for each in code.co_consts if type(each) is _CodeType) if code else ()
    return set(code.co_names if code else ()).union(*nested)


def size_of_scalars(run: Sequence[Any]) -> int:
    return sum(map(getsizeof, run))


def members_of(cls: type) -> Any:
    return type.__dict__["__dict__"].__get__(cls)


def ancestors_of(cls: type) -> Any:
    return type.__dict__["__mro__"].__get__(cls)


def name_of(cls: type) -> str:
    return f"{type.__dict__['__module__'].__get__(cls)}.{type.__dict__['__name__'].__get__(cls)}"


def repr_of_value(value: Any, base: Any) -> str:
    """Of one of `VALUES`, whose `base` that is. A cell's own subclass has no say."""
    return str((base if name_of(type(value)).startswith("__main__.") else type(value)).__repr__(value))


def is_library_code(value: Any) -> bool:
    """Modules, and their classes and functions. Their state is no variable's."""
    kind = type(value)
    if kind is FunctionType:
        return value.__globals__ is not namespace.variables and not value.__closure__
    if kind is _BuiltinType:
        return value.__self__ is None or type(value.__self__) is _ModuleType
    if issubclass(kind, type):
        return bool(members_of(value).get("__module__") != "__main__")
    return issubclass(kind, _ModuleType) and value is not namespace.main


def items_in_array(value: Any) -> int:
    """Of a numpy array. Anything else counts as a few."""
    array = getattr(modules.get("numpy"), "ndarray", None)
    return int(value.size) if type(value) is array else 1 << 10


def look_into(value: Any) -> Inside:
    inside, kind = Inside(), type(value)
    if kind is dict or kind is list or kind is tuple:
        _container(inside, value, kind)
    elif kind is FunctionType:
        _function(inside, value)
    elif issubclass(kind, type):
        own = [(name, member) for name, member in members_of(value).items() if not _is_bookkeeping(name, member)]
        inside.token = id(value), [name for name, _ in own]
        inside.parts = [*ancestors_of(value)[1:], *(member for _, member in own if type(member) is not _SlotType)]
        # Every instance refers to it, and few cells change it.
        inside.is_mutable = False
    else:
        _instance(inside, value, kind)
    return inside


def _is_bookkeeping(name: str, member: object) -> bool:
    return (name.endswith("__") and type(member) is not FunctionType) or name == "_abc_impl"


def _function(inside: Inside, function: Any) -> None:
    if function.__globals__ is namespace.variables:
        inside.globals = names_in(function.__code__)
    inside.token, inside.is_mutable, inside.cost = hash(function.__code__), False, 10
    inside.parts = parts = [function.__defaults__, function.__kwdefaults__, *vars(function).values()]
    for cell in function.__closure__ or ():
        try:
            parts.append(cell.cell_contents)
        except ValueError:
            parts.append(None)


def _container(inside: Inside, value: Any, base: Any) -> None:
    length = base.__len__(value)
    inside.is_mutable = base not in (tuple, frozenset, str, bytes)

    def part(start: int, end: int) -> Any:
        return base.__getitem__(value, slice(start, end))

    if base is str:
        inside.data = Data(length, 1, lambda start, end: crc32(part(start, end).encode("utf-8", "surrogatepass")), 2)
    elif base is bytes or base is bytearray:
        inside.data = Data(length, 1, lambda start, end: crc32(part(start, end)))
    elif base is list or base is tuple:
        inside.items = [Items(length, part)]
    elif issubclass(base, dict):
        inside.items = [Items(length, None, base.keys(value)), Items(length, None, base.values(value))]
    else:
        inside.items = [Items(length, None, base.__iter__(value))]


_CONTAINERS = {
    *(f"builtins.{kind.__name__}" for kind in SIZED),
    *("collections.deque", "collections.OrderedDict", "collections.defaultdict"),
}


def _instance(inside: Inside, value: Any, kind: type) -> None:
    inside.cost = 10
    slots = []
    for base in ancestors_of(kind):
        name = name_of(base)
        if name in VALUES:
            inside.token, inside.is_mutable = repr_of_value(value, base), False
            return
        if name in _WRAPPERS:
            inside.parts, inside.is_mutable = [getattr(value, each) for each in _WRAPPERS[name]], False
            return
        if name in libraries and (base is kind or name in inherited):
            return libraries[name](inside, value)
        if name in _CONTAINERS:
            _container(inside, value, base)
            break
        if base is int or base is float:
            inside.token = base.__hash__(value), base.__format__(value, "x" if base is int else "")
            break
        if "__slots__" in (members := members_of(base)):
            slots += [member for member in members.values() if type(member) is _SlotType]
    _attributes(inside, value, kind, base, slots)


def _attributes(inside: Inside, value: Any, kind: Any, base: Any, slots: list[Any]) -> None:
    """Of an instance of `kind`, whose built-in `base` has been seen to."""
    pointers = len(slots) + (kind.__dictoffset__ != base.__dictoffset__) + (kind.__weakrefoffset__ > 0)
    is_managed = kind.__flags__ & 0x10
    inside.is_opaque = kind.__basicsize__ > base.__basicsize__ + _POINTER * (pointers - bool(is_managed))
    inside.parts = parts = [kind]
    for slot in slots:
        try:
            parts.append(slot.__get__(value))
        except AttributeError:
            parts.append(_SlotType)
    own = (members_of(each).get("__dict__") for each in ancestors_of(kind))
    if getter := next((each for each in own if type(each) in (_SlotType, type(vars(type)["__dict__"]))), None):
        # Not the dictionary itself, which would count as an object that others refer to.
        attributes = getter.__get__(value)
        inside.items = [
            *inside.items,
            *(Items(len(attributes), None, each) for each in (attributes, attributes.values())),
        ]
    elif kind.__dictoffset__:
        inside.is_opaque = True
    if inside.is_opaque and name_of(kind) in ("builtins.generator", "builtins.coroutine"):
        inside.globals = names_in(value.gi_code if hasattr(value, "gi_code") else value.cr_code)
    elif kind is _BuiltinType:
        inside.token, inside.parts, inside.is_opaque = value.__name__, [value.__self__], False
