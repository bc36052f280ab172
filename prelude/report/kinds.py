"""What each kind of object is made of. A kind that keeps state where we cannot see it is opaque."""

from binascii import crc32
from marshal import dumps
from sys import modules

from ..core import namespace
from .classes import (
    FunctionType,
    SlotType,
    ancestors_of,
    attributes_of,
    field_of,
    is_trusted,
    members_of,
    module_of,
    name_of,
    repr_if_plain_value,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

_ModuleType = type(namespace)
_CLASS_OR_MODULE = (type, _ModuleType)
_BuiltinType = type(len)
_MethodType = type((lambda: None).__get__(0))
_POINTER = tuple.__itemsize__
_HAS_MANAGED_DICT = 0x10
_MAX_ORDERED_KEYS = 4096
_BYTES_LIKE_OBJECT = 200
"""So many bytes take as long to look at as one item of a list."""

SHORT = 1024
# Sets of ids, since hashing or comparing a class asks its metaclass.
SCALARS = frozenset(map(id, (type(None), bool, int, float, complex, str, bytes)))
TEXTS = frozenset(map(id, (str, bytes)))
_SIZED = (list, tuple, dict, set, frozenset, str, bytes, bytearray)
SIZED = frozenset(map(id, _SIZED))

_CONTAINERS = {
    *(f"builtins.{kind.__name__}" for kind in _SIZED),
    *("collections.deque", "collections.OrderedDict", "collections.defaultdict"),
}
_WRAPPERS = {
    "builtins.property": ("fget", "fset", "fdel"),
    "builtins.staticmethod": ("__func__",),
    "builtins.classmethod": ("__func__",),
    "builtins.method": ("__func__", "__self__"),
    "builtins.builtin_function_or_method": ("__name__", "__self__"),
    "functools.partial": ("func", "args", "keywords"),
    "functools._lru_cache_wrapper": ("__dict__",),
    "builtins.BaseException": ("args", "__dict__"),
    "builtins.slice": ("start", "stop", "step"),
}


class Items:
    """Objects in order: by slices, or else one after another."""

    def __init__(self, length: int, slice_: Callable[[int, int], Sequence[Any]] | None, rest: Iterable[Any] = ()):
        self.length, self.slice, self.rest = length, slice_, iter(rest)


class Data:
    """Bytes, in items of one size."""

    def __init__(self, length: int, item_bytes: int, digest: Callable[[int, int], int], slowness: float = 1) -> None:
        self.length, self.item_bytes, self.digest, self.slowness = length, max(item_bytes, 1), digest, slowness


class Inside:
    """What one object holds directly."""

    token: object = None
    parts: Sequence[Any] = ()
    items: Sequence[Items] = ()
    data: Data | None = None
    behind: Sequence[Any] = ()
    """What it gives a cell access to, though that is no part of its value."""
    owners: Sequence[int] = ()
    """The ids of the objects whose memory it is a view of."""
    cost = 0.0
    cost_of_slice = 0.0
    is_flat = False
    """None of its items can change."""
    is_mutable = True
    is_opaque = False


libraries: dict[str, Callable[[Inside, Any], None]] = {}
"""By the name of the class. `arrays.py` fills it."""


def surface_of(value: Any) -> object:
    """The identity, as an `int`, of a value that may have changed within. For any other, what tells it apart."""
    kind = id(type(value))
    # Not the size of a string, which grows when C code asks for its UTF-8.
    if kind in SCALARS and (len(value) if kind in TEXTS else value.__sizeof__()) <= SHORT:
        return dumps(value, 2)
    return (id(value),) if is_library_code(value) else id(value)


def is_library_code(value: Any) -> bool:
    """Modules, and their classes and functions. Their state is no variable's."""
    kind = type(value)
    if kind is FunctionType:
        is_foreign = value.__globals__ is not namespace.variables
        return is_foreign and (not value.__closure__ or _is_offered_by(value.__module__, value))
    if kind is _BuiltinType or kind is _MethodType:
        owner = value.__self__
        # Such as `random.randint`.
        return owner is None or type(owner) is _ModuleType or _is_offered_by(module_of(type(owner)), value)
    if not issubclass(kind, _CLASS_OR_MODULE):
        return False
    return module_of(value) != "__main__" if issubclass(kind, type) else value is not namespace.main


def _is_offered_by(name: object, routine: object) -> bool:
    module = modules.get(name) if type(name) is str and name not in ("__main__", "builtins") else None
    return type(module) is _ModuleType and id(routine) in map(id, vars(module).values())


def weight_of(value: Any, unknown: int = 1 << 10) -> int:
    """A guess at the effort, to order by."""
    kind = type(value)
    if id(kind) in SIZED:
        return len(value)
    if kind is FunctionType:
        return 0
    if kind is not getattr(modules.get("numpy"), "ndarray", None):
        return unknown
    return int(value.size) * (_BYTES_LIKE_OBJECT if value.dtype.hasobject else value.itemsize) // _BYTES_LIKE_OBJECT


def look_into(value: Any) -> Inside:
    """One level deep."""
    inside, kind = Inside(), type(value)
    if id(kind) in SIZED:
        _container(inside, value, kind)
    elif kind is FunctionType:
        _function(inside, value)
    elif issubclass(kind, type):
        _class(inside, value)
    else:
        _instance(inside, value, kind)
    if inside.is_opaque:
        inside.behind = [value]
    return inside


def _class(inside: Inside, cls: type) -> None:
    def is_bookkeeping(name: str, member: object) -> bool:
        """Libraries note things on a class as they use it."""
        if name.startswith("__annotate"):
            return True
        if name.endswith("__"):
            return type(member) is not FunctionType and id(type(member)) not in SCALARS
        return name == "_abc_impl" or type(member) is SlotType

    own = [(name, member) for name, member in members_of(cls).items() if not is_bookkeeping(name, member)]
    inside.token, inside.parts = (id(cls), [name for name, _ in own]), [member for _, member in own]
    # Every instance refers to it, and none of them changes with it.
    inside.behind, inside.is_mutable, inside.cost = [cls], False, 10


def _function(inside: Inside, function: Any) -> None:
    inside.token, inside.behind, inside.is_mutable, inside.cost = hash(function.__code__), [function], False, 3
    inside.parts = parts = [function.__defaults__, function.__kwdefaults__, *dict.values(vars(function))]
    for cell in function.__closure__ or ():
        try:
            parts.append(cell.cell_contents)
        except ValueError:
            parts.append(None)


def _pairs(value: Any) -> list[Items]:
    return [Items(dict.__len__(value), None, each) for each in (dict.keys(value), dict.values(value))]


def _container(inside: Inside, value: Any, base: Any) -> None:
    length = base.__len__(value)
    inside.is_mutable = base not in (tuple, frozenset, str, bytes)

    def part(start: int, end: int) -> Any:
        return base.__getitem__(value, slice(start, end))

    if base is str:
        inside.data = Data(length, 1, lambda start, end: crc32(part(start, end).encode("utf-8", "surrogatepass")), 4)
    elif base is bytes or base is bytearray:
        inside.data = Data(length, 1, lambda start, end: crc32(part(start, end)))
    elif base is list or base is tuple:
        inside.items = [Items(length, part)]
    elif issubclass(base, dict):
        inside.items = items = _pairs(value)
        if base.__name__ == "defaultdict":
            inside.parts = [base.default_factory.__get__(value)]
        elif base is not dict:
            # To go through an `OrderedDict` in its own order is to hash its keys.
            if length <= _MAX_ORDERED_KEYS and SCALARS.issuperset(map(id, map(type, dict.keys(value)))):
                items.append(Items(length, None, base.__iter__(value)))
                inside.cost += length * 0.05
            else:
                inside.is_opaque = True
    else:
        inside.items = [Items(length, None, base.__iter__(value))]


def _instance(inside: Inside, value: Any, kind: type) -> None:
    ancestors = ancestors_of(kind)
    inside.cost = 8 + 2 * len(ancestors)
    if (text := repr_if_plain_value(value)) is not None:
        inside.token, inside.is_mutable = text, False
        return
    slots = []
    for base in ancestors:
        name, members = name_of(base), members_of(base)
        if name in _WRAPPERS:
            inside.parts, inside.is_mutable = [members[each].__get__(value) for each in _WRAPPERS[name]], False
            return
        if name in libraries:
            if base is kind or is_trusted(kind):
                libraries[name](inside, value)
            else:
                inside.is_opaque = True
            return
        if name in _CONTAINERS:
            _container(inside, value, base)
            break
        if base is int or base is float:
            inside.token = int.__format__(value, "x") if base is int else float.hex(value)
            break
        if "__slots__" in members:
            slots += [member for member in members.values() if type(member) is SlotType]
    if module_of(kind).startswith(("pandas.", "polars.")):
        inside.is_opaque = True  # Reading fills its caches.
    else:
        _attributes(inside, value, kind, base, slots)


def _attributes(inside: Inside, value: Any, kind: type, base: Any, slots: list[Any]) -> None:
    """Of an instance of `kind`, whose built-in `base` has been seen to."""
    dict_offset = field_of(kind, "__dictoffset__")
    adds_dict = dict_offset != base.__dictoffset__ and not field_of(kind, "__flags__") & _HAS_MANAGED_DICT
    pointers = len(slots) + adds_dict + (field_of(kind, "__weakrefoffset__") > 0)
    inside.is_opaque |= field_of(kind, "__basicsize__") > base.__basicsize__ + _POINTER * pointers
    inside.behind = [kind]
    inside.parts = parts = [*inside.parts]
    for slot in slots:
        try:
            parts.append(slot.__get__(value))
        except AttributeError:
            parts.append(SlotType)
    if (attributes := attributes_of(value)) is not None:
        # Not the dictionary itself, which would count as an object that others refer to.
        inside.items, inside.owners = [*inside.items, *_pairs(attributes)], [id(attributes)]
    elif dict_offset:
        inside.is_opaque = True
