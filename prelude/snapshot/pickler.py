"""cloudpickle, taught what a kernel needs: live globals, references to other variables, and no handles."""

import enum
import functools
import gc
import io
import os
import pickle
import sys
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from ..core.namespace import variables
from ..imports import load  # noqa: TID251 (the build adds cloudpickle, so checkers cannot find it)
from . import bytecode, classes, exceptions, hints, instances, libraries, module_data, revive, views
from .calls import Call
from .instances import Reducer

cloudpickle = load("vendor.cloudpickle")
cloudpickle._get_or_create_tracker_id = classes.token_of
cloudpickle._lookup_class_or_track = classes.live_or_adopt

_CacheWrapper = type(functools.cache(print))
_IN_MEMORY_FILES = (io.StringIO, io.BytesIO)
_CLASS_CACHES = {"__slotnames__", "__annotations_cache__", "__annotate_func__"}
"""Python adds these to a class as it is used, which must not look like a change."""
_OWNS_A_RESOURCE = {
    "multiprocessing.connection._ConnectionBase",
    "multiprocessing.managers.BaseProxy",
    "multiprocessing.shared_memory.SharedMemory",
    "shelve.Shelf",
    "dbm.dumb._Database",
    "tempfile.TemporaryDirectory",
    "asyncio.locks.Lock",
    "numpy.memmap",
}
"""Classes that would pickle, and whose restored copies would use a stale descriptor, or lose or delete files."""


def type_name(kind: type) -> str:
    """The class's name, with its module unless it is built in or a cell's own."""
    # A class that `type()` made under `exec` may have no module.
    module = getattr(kind, "__module__", "builtins")
    return kind.__qualname__ if module in ("builtins", "__main__") else f"{module}.{kind.__qualname__}"


def _is_handle(kind: type) -> bool:
    is_file = issubclass(kind, io.IOBase) and not issubclass(kind, _IN_MEMORY_FILES)
    return is_file or any(type_name(base) in _OWNS_A_RESOURCE for base in kind.__mro__)


def is_importable(value: Any) -> bool:
    """Whether this module, class or function is saved as its name."""
    return bool(cloudpickle._should_pickle_by_reference(value))


def _is_found_as(value: object, name: str) -> bool:
    """Whether an import would give it back under this name."""
    return cloudpickle._lookup_module_and_qualname(value, name) is not None


class Findings:
    """What the picklers of one save work out once for all of them."""

    def __init__(self, on_class: Callable[[type], None] | None = None) -> None:
        self.on_class = on_class
        """Called before a pickler saves its first object of a class. What it raises fails that pickle."""
        self.reducers: dict[int, tuple[Reducer | None, type]] = {}
        """By the id of a class, which is kept alive. The class is no key, since a metaclass can make it unhashable."""
        self.parts: dict[object, tuple[Call, Any, object]] = {}
        """For an object that is saved as a place in a list: the call that gives the list, the place, and the object."""
        self.homes: dict[type, dict[int, module_data.Home]] = {}
        self.views = views.Views()


class Pickler(cloudpickle.Pickler):  # type: ignore[name-defined,misc]
    """`others` has the name of each object that is another unit's member, by id."""

    is_importable = staticmethod(is_importable)

    def __init__(
        self, file: Any, others: dict[int, str], buffer_callback: Callable[[Any], object], findings: Findings
    ) -> None:
        self._output = output = [file]
        super().__init__(types.SimpleNamespace(write=lambda piece: output[0].write(piece)), 5, buffer_callback)
        self._outlining = False
        self.others = others
        self.containers: dict[int, str] = {}
        self.members: set[int] = set()
        self.needs: set[str] = set()
        self.code: list[types.CodeType] = []
        self.by_name: set[int] = set()
        """The objects that two variables can share and still be saved apart, most as they were saved as a name."""
        self.arrays: list[Any] = []
        """The arrays and memoryviews that may share memory with others."""
        self.unshared_arrays: dict[int, object] = {}
        self.extra_reducers: dict[object, Reducer] = {}
        self._hints = hints.Hints()
        self._reducers: dict[int, Reducer | None] = {}
        self._findings, self._homes = findings, findings.homes
        self.parts, self.views = findings.parts, findings.views

    def dump_outline(self, value: object) -> bytes:
        """Call it after the real dump, to probe the memo. New objects, plain containers aside, become empty tuples."""
        outline = self._output[0] = io.BytesIO()
        self._outlining, self.containers = True, {}
        self.dump(value)
        return outline.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if self._outlining:
            return NotImplemented if value is tuple else (tuple, ())
        if name := self.others.get(id(value)):
            self.needs.add(name)
            self.by_name.add(id(value))
            return revive.member, (name,)
        kind = type(value)
        if id(kind) not in self._reducers:
            self._meet(kind)
        reducer = self._reducers[id(kind)]
        return reducer(self, value) if reducer else NotImplemented

    def _meet(self, kind: type) -> None:
        if self._findings.on_class:
            self._findings.on_class(kind)
        if id(kind) not in self._findings.reducers:
            self._findings.reducers[id(kind)] = self._choose_reducer(kind), kind
        self._reducers[id(kind)] = self._findings.reducers[id(kind)][0]

    def note_parts(self, list_parts: Callable[[Any], list[Any]], whole: object) -> None:
        """Adds to `parts` the nodes of a tree, which `list_parts` gives in the same order after a load."""
        call = Call(list_parts, whole)
        self.parts.update({id(part): (call, index, part) for index, part in enumerate(list_parts(whole)) if index})

    def find_in_modules(self, value: object) -> module_data.Home | None:
        """Where a module has it as a global."""
        if type(value) not in self._homes:
            self._homes[type(value)] = module_data.of_type(type(value))
        return self._homes[type(value)].get(id(value))

    def _choose_reducer(self, kind: Any) -> Reducer | None:
        if _is_handle(kind):
            return Pickler._handle
        for name in libraries.names_of(kind):
            if name in libraries.REDUCERS:
                return libraries.REDUCERS[name]
        if issubclass(kind, type):
            return Pickler.reduce_class
        if issubclass(kind, types.ModuleType):
            return Pickler._module
        if issubclass(kind, BaseException) and exceptions.has_own_constructor(kind):
            return lambda _, error: exceptions.reduce(error)
        # Not a lookup, since a metaclass can make its classes unhashable.
        for candidate, reducer in (*self.extra_reducers.items(), *_EXACT.items()):
            if candidate is kind:
                return reducer
        if any(kind is each for each in self.dispatch_table):
            return None
        by_contents = instances.reducer_for(kind)
        if kind.__reduce_ex__ is not object.__reduce_ex__:
            return by_contents
        if type(kind.__reduce__) is types.FunctionType and exceptions.allocator(kind) is object:
            return Pickler._self_reducing
        is_foreign = kind.__module__ != "__main__" and kind.__module__ in sys.modules
        if kind.__reduce__ is object.__reduce__ and is_foreign:
            return functools.partial(Pickler._sentinel, otherwise=by_contents) if by_contents else Pickler._sentinel
        return by_contents

    def _global(self, module: str, name: str) -> Any:
        self.by_name.add(id(getattr(sys.modules[module], name)))
        return revive.attribute, (module, name)

    def _sentinel(self, value: object, otherwise: Reducer | None = None) -> Any:
        """A library's marker, such as `dataclasses.MISSING`, is compared by identity and must not be copied."""
        module = type(value).__module__
        # A variable is saved by value, since a cell may yet change it. `module_data` links it to its module.
        if instances.dictionary_of(value) == {} and id(value) not in self.members:
            for name, candidate in vars(sys.modules[module]).items():
                if candidate is value:
                    return self._global(module, name)
        return otherwise(self, value) if otherwise else NotImplemented

    def _marker(self, value: object) -> Any:
        home = self.find_in_modules(value)
        return (revive.marker, home) if home else NotImplemented

    def _hint(self, hint: Any) -> Any:
        return NotImplemented if _is_found_as(hint, hint.__name__) else self._hints.reduce(hint)

    def _self_reducing(self, value: Any) -> Any:
        """A `NewType` or a singleton reduces to its name. A cell's would not be found, so save its state."""
        reduced = value.__reduce__()
        if type(reduced) is not str or _is_found_as(value, reduced):
            return reduced
        fields = [each for owner in type(value).__mro__ for each in vars(owner).values()]
        slots = [each.__name__ for each in fields if type(each) is types.MemberDescriptorType]
        attributes = {name: getattr(value, name) for name in slots if hasattr(value, name)}
        return revive.blank, (type(value),), attributes | getattr(value, "__dict__", {}), None, None, revive.fill_blank

    def _method(self, method: Any) -> Any:
        """`random.choice` and the like are methods of their module's one instance, which must not be copied."""
        module, name = type(method.__self__).__module__, getattr(method, "__name__", "")
        is_exported = getattr(sys.modules.get(module), "__dict__", {}).get(name) is method
        return self._global(module, name) if is_exported and module not in ("__main__", "builtins") else NotImplemented

    def _handle(self, value: object) -> Any:
        for name in ("stdin", "stdout", "stderr"):
            if value is getattr(sys, f"__{name}__"):
                return self._global("sys", f"__{name}__")
        raise pickle.PicklingError(f"a handle ({type_name(type(value))}) cannot be saved")

    def _module(self, module: types.ModuleType) -> Any:
        is_loaded = sys.modules.get(module.__name__) is module
        return (revive.module, (module.__name__,)) if is_loaded else cloudpickle._module_reduce(module)

    def _code(self, code: types.CodeType) -> Any:
        self.code.append(code)
        return bytecode.reduce(code)

    def _function(self, function: Any) -> Any:
        if is_importable(function):
            self.by_name.add(id(function))
            return NotImplemented
        home = "__main__" if function.__globals__ is variables else function.__globals__.get("__name__")
        if getattr(sys.modules.get(home), "__dict__", None) is not function.__globals__:
            return self._dynamic_function_reduce(function)
        names = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")
        attributes = {name: getattr(function, name) for name in names}
        # From 3.14 on annotations are lazy. Save them lazily, except a method's, which hold its class's dict.
        annotate = getattr(function, "__annotate__", None)
        if isinstance(annotate, types.FunctionType) and "__classdict__" not in annotate.__code__.co_freevars:
            attributes["__annotate__"] = annotate
        else:
            attributes["__annotations__"] = _annotations(function)
        if parameters := getattr(function, "__type_params__", None):
            attributes["__type_params__"] = parameters
        return (
            revive.function,
            (function.__code__, home, function.__closure__),
            attributes,
            None,
            None,
            revive.set_attributes,
        )

    def reduce_class(self, cls: Any) -> Any:
        """By name if it can be imported, and otherwise whole."""
        reduced = cloudpickle._class_reduce(cls)
        if reduced is NotImplemented or len(reduced) < 6:
            self.by_name.add(id(cls))
            return reduced
        make, arguments, content, _, _, fill = reduced
        for name in _CLASS_CACHES:
            content[0].pop(name, None)
        if sys.version_info >= (3, 14) and (annotations := _annotations(cls)):
            content[0]["__annotations__"] = annotations
        members = {}
        if issubclass(cls, enum.Enum):
            for name, member in cls.__members__.items():
                content[0].pop(name, None)
                # cloudpickle leaves out aliases, and flags of several bits or none.
                arguments[3][name] = member._value_
                members[name] = {key: value for key, value in vars(member).items() if not key.endswith("_")}
        else:
            arguments[3]["__qualname__"] = cls.__qualname__
            # `NamedTuple` sets the slots itself, and refuses to be given any.
            if "__slots__" in vars(cls) and NamedTuple not in arguments[2]:
                arguments[3]["__slots__"] = cls.__slots__
            make, arguments = revive.empty_class, (make, *arguments)
        own_names = sorted(vars(cls).keys() - _CLASS_CACHES)
        return make, arguments, (fill, content, own_names, members), None, None, revive.fill_class


class ContainerAwarePickler(Pickler):
    """Also finds references to lists, dicts and the like, which never reach `reducer_override`. Twice as slow."""

    def persistent_id(self, value: object) -> str | None:
        name = self.containers.get(id(value))
        if name:
            self.needs.add(name)
        return name


def _annotations(owner: Any) -> Any:
    try:
        return owner.__annotations__
    except Exception:
        # Lazy annotations may name what does not exist. As text, they can be resolved later.
        annotationlib = __import__("annotationlib")
        return annotationlib.get_annotations(owner, format=annotationlib.Format.STRING)


def _cell(pickler: Pickler, cell: types.CellType) -> Any:
    """Saves a closure's cell as an object of its own, so that closures which share a variable still do."""
    try:
        return revive.cell, (), {"cell_contents": cell.cell_contents}, None, None, revive.set_attributes
    except ValueError:
        return revive.cell, ()


def _cache_wrapper(pickler: Pickler, wrapper: Any) -> Any:
    if _is_found_as(wrapper, getattr(wrapper, "__qualname__", "")):
        pickler.by_name.add(id(wrapper))
        return NotImplemented
    parameters = wrapper.cache_parameters()
    arguments = wrapper.__wrapped__, parameters["maxsize"], parameters["typed"]
    made = vars(revive.cached(*arguments))
    added = {
        name: value
        for name, value in vars(wrapper).items()
        if name != "cache_parameters" and made.get(name, made) is not value
    }
    return revive.cached, arguments, added, None, None, revive.set_attributes


def _cached_property(pickler: Pickler, descriptor: Any) -> Any:
    """Leaves out the lock that it holds before 3.12."""
    return functools.cached_property, (descriptor.func,), {"attrname": descriptor.attrname}


def _weak_dictionary(pickler: Pickler, mapping: Any) -> Any:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _dictionary_view(make: Callable[[Any], object], pickler: Pickler, view: object) -> Any:
    """Stays a view of its dictionary if anything else holds that. A module's or a class's own is copied."""
    held: list[Any] = [*gc.get_referents(view), {}]
    count, least = map(sys.getrefcount, held)
    mapping = held[0]
    is_scope = isinstance(mapping, dict) and ("__name__" in mapping or "__module__" in mapping)
    return NotImplemented if count <= least + 1 or is_scope else (make, (mapping,))


_EXACT: dict[object, Reducer] = {
    **dict.fromkeys(hints.KINDS, Pickler._hint),
    **{
        type(make(owner())): functools.partial(_dictionary_view, make)
        for owner in (dict, OrderedDict)
        for make in (owner.keys, owner.values, owner.items)
    },
    types.MappingProxyType: functools.partial(_dictionary_view, types.MappingProxyType),
    getattr(types, "LazyImportType", None): lambda _, lazy: (revive.resolved, (lazy.resolve(),)),
    object: Pickler._marker,
    memoryview: views.reduce_memoryview,
    types.FunctionType: Pickler._function,
    types.MethodType: Pickler._method,
    types.BuiltinMethodType: Pickler._method,
    types.CodeType: Pickler._code,
    types.CellType: _cell,
    _CacheWrapper: _cache_wrapper,
    functools.cached_property: _cached_property,
    weakref.WeakKeyDictionary: _weak_dictionary,
    weakref.WeakValueDictionary: _weak_dictionary,
    type(os.environ): lambda pickler, value: pickler._global("os", "environ" if value is os.environ else "environb"),
}
"""The reducers for exactly these types, and not for their subclasses."""
