"""cloudpickle, taught what a kernel needs: live globals, references to other variables, and no handles."""

import enum
import functools
import io
import os
import pickle
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ..core.namespace import variables
from ..imports import load  # noqa: TID251 (the build adds cloudpickle, so checkers cannot find it)
from . import bytecode, classes, exceptions, hints, revive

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


class Pickler(cloudpickle.Pickler):  # type: ignore[name-defined,misc]
    """`others` has the name of each object that is another unit's member, by id."""

    def __init__(self, file: Any, others: dict[int, str], buffer_callback: Callable[[Any], object]) -> None:
        self._output = output = [file]
        super().__init__(types.SimpleNamespace(write=lambda piece: output[0].write(piece)), 5, buffer_callback)
        self._outlining = False
        self.others = others
        self.containers: dict[int, str] = {}
        self.needs: set[str] = set()
        self.code: list[types.CodeType] = []
        self.by_name: set[int] = set()
        """The objects that were saved as a name, which two variables can share and still be saved apart."""
        self.extra_reducers: dict[object, Callable[[Any], Any]] = {}
        self._hints = hints.Hints()
        self._reducers: dict[int, Callable[[Any], Any] | None] = {}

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
            self._reducers[id(kind)] = self._choose_reducer(kind)
        reducer = self._reducers[id(kind)]
        return reducer(value) if reducer else NotImplemented

    def _choose_reducer(self, kind: Any) -> Callable[[Any], Any] | None:
        if issubclass(kind, type):
            return self._class
        if issubclass(kind, types.ModuleType):
            return self._module
        if _is_handle(kind):
            return self._handle
        if issubclass(kind, BaseException) and exceptions.has_own_constructor(kind):
            return exceptions.reduce
        if kind in (weakref.WeakKeyDictionary, weakref.WeakValueDictionary):
            return lambda value: (kind, (), None, None, iter(list(value.items())))
        exact: dict[object, Callable[[Any], Any]] = {
            **self.extra_reducers,
            **dict.fromkeys(hints.KINDS, self._hint),
            getattr(types, "LazyImportType", None): lambda lazy: (revive.resolved, (lazy.resolve(),)),
            types.FunctionType: self._function,
            types.MethodType: self._method,
            types.BuiltinMethodType: self._method,
            types.CodeType: self._code,
            types.CellType: _cell,
            _CacheWrapper: _cache_wrapper,
            functools.cached_property: _cached_property,
            type(os.environ): lambda value: self._global("os", "environ" if value is os.environ else "environb"),
        }
        # Not a lookup, since a metaclass can make its classes unhashable.
        for candidate, reducer in exact.items():
            if candidate is kind:
                return reducer
        if kind.__reduce_ex__ is not object.__reduce_ex__ or any(kind is each for each in self.dispatch_table):
            return None
        if type(kind.__reduce__) is types.FunctionType and exceptions.allocator(kind) is object:
            return self._self_reducing
        is_foreign = kind.__module__ != "__main__" and kind.__module__ in sys.modules
        return self._sentinel if kind.__reduce__ is object.__reduce__ and is_foreign else None

    def _global(self, module: str, name: str) -> Any:
        self.by_name.add(id(getattr(sys.modules[module], name)))
        return revive.attribute, (module, name)

    def _sentinel(self, value: object) -> Any:
        """A library's marker, such as `dataclasses.MISSING`, is compared by identity and must not be copied."""
        module = type(value).__module__
        if getattr(value, "__dict__", None) == {}:
            for name, candidate in vars(sys.modules[module]).items():
                if candidate is value:
                    return self._global(module, name)
        return NotImplemented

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

    def _class(self, cls: Any) -> Any:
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


def _cell(cell: types.CellType) -> Any:
    """Saves a closure's cell as an object of its own, so that closures which share a variable still do."""
    try:
        return revive.cell, (), {"cell_contents": cell.cell_contents}, None, None, revive.set_attributes
    except ValueError:
        return revive.cell, ()


def _cache_wrapper(wrapper: Any) -> Any:
    if wrapper.__module__ != "__main__":
        return NotImplemented
    parameters = wrapper.cache_parameters()
    return revive.cached, (wrapper.__wrapped__, parameters["maxsize"], parameters["typed"])


def _cached_property(descriptor: Any) -> Any:
    """Leaves out the lock that it holds before 3.12."""
    return functools.cached_property, (descriptor.func,), {"attrname": descriptor.attrname}
