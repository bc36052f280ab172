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
"""This many bytes take as long to fingerprint as one item of a list."""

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
    """A sequence of objects, read by slices if it has them, or else through the iterator `rest`."""

    def __init__(self, length: int, slice_: Callable[[int, int], Sequence[Any]] | None, rest: Iterable[Any] = ()):
        self.length, self.slice, self.rest = length, slice_, iter(rest)


class Data:
    """Raw memory, in items of one size. `digest` hashes a range of items, and `slowness` scales its cost."""

    def __init__(self, length: int, item_bytes: int, digest: Callable[[int, int], int], slowness: float = 1) -> None:
        self.length, self.item_bytes, self.digest, self.slowness = length, max(item_bytes, 1), digest, slowness


class Contents:
    """What one object holds directly."""

    token: object = None
    """Plain data that changes when the object does."""
    parts: Sequence[Any] = ()
    """A few objects, all of which are visited."""
    items: Sequence[Items] = ()
    """Any number of objects, which are sampled."""
    data: Data | None = None
    exposes: Sequence[Any] = ()
    """Objects that a cell can reach through it, but that are no part of its value, such as its class."""
    owners: Sequence[int] = ()
    """The ids of the objects whose memory it is a view of."""
    cost = 0.0
    cost_of_slice = 0.0
    is_flat = False
    """None of its items can change."""
    is_mutable = True
    is_opaque = False


libraries: dict[str, Callable[[Contents, Any], None]] = {}
"""How to describe a library's object, by the name of its class. `arrays.py` fills it."""


def shallow_key(value: Any) -> object:
    """The id of a value that needs a fingerprint. For any other, a key that is no `int`, and differs if it changed."""
    kind = id(type(value))
    # Not the size of a string, which grows when C code asks for its UTF-8.
    if kind in SCALARS and (len(value) if kind in TEXTS else value.__sizeof__()) <= SHORT:
        return dumps(value, 2)
    return (id(value),) if is_library_code(value) else id(value)


def is_library_code(value: Any) -> bool:
    """Whether this is a module, or a module's class or function. Changes within those are not reported."""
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
    """A rough size, used only to order values."""
    kind = type(value)
    if id(kind) in SIZED:
        return len(value)
    if kind is FunctionType:
        return 0
    if kind is not getattr(modules.get("numpy"), "ndarray", None):
        return unknown
    return int(value.size) * (_BYTES_LIKE_OBJECT if value.dtype.hasobject else value.itemsize) // _BYTES_LIKE_OBJECT


def contents_of(value: Any) -> Contents:
    """What `value` holds, one level deep."""
    contents, kind = Contents(), type(value)
    if id(kind) in SIZED:
        _container(contents, value, kind)
    elif kind is FunctionType:
        _function(contents, value)
    elif issubclass(kind, type):
        _class(contents, value)
    else:
        _instance(contents, value, kind)
    if contents.is_opaque:
        contents.exposes = [value]
    return contents


def _class(contents: Contents, cls: type) -> None:
    def is_bookkeeping(name: str, member: object) -> bool:
        """Whether this may be a cache that Python or a library adds to a class when it is merely used."""
        if name.startswith("__annotate"):
            return True
        if name.endswith("__"):
            return type(member) is not FunctionType and id(type(member)) not in SCALARS
        return name == "_abc_impl" or type(member) is SlotType

    own = [(name, member) for name, member in members_of(cls).items() if not is_bookkeeping(name, member)]
    contents.token, contents.parts = (id(cls), [name for name, _ in own]), [member for _, member in own]
    # Every instance refers to it, and none of them changes with it.
    contents.exposes, contents.is_mutable, contents.cost = [cls], False, 10


def _function(contents: Contents, function: Any) -> None:
    contents.token, contents.exposes, contents.is_mutable, contents.cost = hash(function.__code__), [function], False, 3
    contents.parts = parts = [function.__defaults__, function.__kwdefaults__, *dict.values(vars(function))]
    for cell in function.__closure__ or ():
        try:
            parts.append(cell.cell_contents)
        except ValueError:
            parts.append(None)  # An empty cell.


def _pairs(value: Any) -> list[Items]:
    return [Items(dict.__len__(value), None, each) for each in (dict.keys(value), dict.values(value))]


def _container(contents: Contents, value: Any, base: Any) -> None:
    length = base.__len__(value)
    contents.is_mutable = base not in (tuple, frozenset, str, bytes)

    def part(start: int, end: int) -> Any:
        return base.__getitem__(value, slice(start, end))

    if base is str:
        contents.data = Data(length, 1, lambda start, end: crc32(part(start, end).encode("utf-8", "surrogatepass")), 4)
    elif base is bytes or base is bytearray:
        contents.data = Data(length, 1, lambda start, end: crc32(part(start, end)))
    elif base is list or base is tuple:
        contents.items = [Items(length, part)]
    elif issubclass(base, dict):
        contents.items = items = _pairs(value)
        if base.__name__ == "defaultdict":
            contents.parts = [base.default_factory.__get__(value)]
        elif base is not dict:
            # Iterating over an `OrderedDict` hashes its keys, which could run a cell's code.
            if length <= _MAX_ORDERED_KEYS and SCALARS.issuperset(map(id, map(type, dict.keys(value)))):
                items.append(Items(length, None, base.__iter__(value)))
                contents.cost += length * 0.05
            else:
                contents.is_opaque = True
    else:
        contents.items = [Items(length, None, base.__iter__(value))]


def _instance(contents: Contents, value: Any, kind: type) -> None:
    ancestors = ancestors_of(kind)
    contents.cost = 8 + 2 * len(ancestors)
    if (text := repr_if_plain_value(value)) is not None:
        contents.token, contents.is_mutable = text, False
        return
    slots = []
    for base in ancestors:
        name, members = name_of(base), members_of(base)
        if name in _WRAPPERS:
            contents.parts, contents.is_mutable = [members[each].__get__(value) for each in _WRAPPERS[name]], False
            return
        if name in libraries:
            if base is kind or is_trusted(kind):
                libraries[name](contents, value)
            else:
                contents.is_opaque = True
            return
        if name in _CONTAINERS:
            _container(contents, value, base)
            break
        if base is int or base is float:
            contents.token = int.__format__(value, "x") if base is int else float.hex(value)
            break
        if "__slots__" in members:
            slots += [member for member in members.values() if type(member) is SlotType]
    if module_of(kind).startswith(("pandas.", "polars.")):
        contents.is_opaque = True  # Reading fills its caches.
    else:
        _attributes(contents, value, kind, base, slots)


def _attributes(contents: Contents, value: Any, kind: type, base: Any, slots: list[Any]) -> None:
    """Adds an instance's slots and `__dict__`. It is opaque if C code keeps more in it than those and `base`."""
    dict_offset = field_of(kind, "__dictoffset__")
    adds_dict = dict_offset != base.__dictoffset__ and not field_of(kind, "__flags__") & _HAS_MANAGED_DICT
    pointers = len(slots) + adds_dict + (field_of(kind, "__weakrefoffset__") > 0)
    contents.is_opaque |= field_of(kind, "__basicsize__") > base.__basicsize__ + _POINTER * pointers
    contents.exposes = [kind]
    contents.parts = parts = [*contents.parts]
    for slot in slots:
        try:
            parts.append(slot.__get__(value))
        except AttributeError:
            parts.append(SlotType)  # Stands for an empty slot.
    if (attributes := attributes_of(value)) is not None:
        # Not the dictionary itself, which would count as an object that others refer to.
        contents.items, contents.owners = [*contents.items, *_pairs(attributes)], [id(attributes)]
    elif dict_offset:
        contents.is_opaque = True
