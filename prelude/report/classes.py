"""Reads a class without asking its metaclass, which may be a cell's own."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FunctionType: Any = type(lambda: None)
SlotType: Any = type(vars(FunctionType)["__globals__"])
_GetterType = type(vars(type)["__dict__"])

_VALUES = {
    *("builtins.range", "builtins.ellipsis", "re.Pattern", "decimal.Decimal", "fractions.Fraction", "uuid.UUID"),
    *("datetime.datetime", "datetime.date", "datetime.time", "datetime.timedelta", "datetime.tzinfo", "numpy.dtype"),
    *("pathlib.PurePath", "pathlib._local.PurePath", "numpy.number", "numpy.bool", "numpy.bool_", "numpy.datetime64"),
    *("pandas.api.typing.NAType", "pandas._libs.missing.NAType"),
    *("numpy.ufunc", "numpy._ArrayFunctionDispatcher", "builtins.method_descriptor", "builtins.wrapper_descriptor"),
    *("_collections._tuplegetter", "collections._tuplegetter"),
}
"""Immutable classes whose `repr` shows their whole value."""
_TRUSTED = {name.partition(".")[0] for name in _VALUES} | {"dateutil", "polars", "pyarrow", "pytz", "zoneinfo"}


def field_of(cls: type, name: str) -> Any:
    """Reads an attribute that `type` defines, bypassing any metaclass."""
    return type.__dict__[name].__get__(cls)


def members_of(cls: type) -> Any:
    """Its `__dict__`."""
    return field_of(cls, "__dict__")


def ancestors_of(cls: type) -> Any:
    """Its `__mro__`."""
    return field_of(cls, "__mro__")


def module_of(cls: type) -> str:
    """Its `__module__`, or an empty text."""
    try:
        module = field_of(cls, "__module__")
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def name_of(cls: type) -> str:
    """Its name, with its module."""
    return ".".join((module_of(cls), field_of(cls, "__name__")))


def is_trusted(cls: type) -> bool:
    """Whether its methods are known to be quick and harmless."""
    return module_of(cls).partition(".")[0] in _TRUSTED


def repr_if_plain_value(value: Any) -> str | None:
    """The `repr` of a library's simple value, or None for any value whose `repr` might run a cell's code."""
    kind = type(value)
    if not is_trusted(kind) or _VALUES.isdisjoint(map(name_of, ancestors_of(kind))):
        return None
    # A time's `repr` calls that of its zone.
    return repr(value) if is_trusted(type(getattr(value, "tzinfo", None))) else None


def attributes_of(value: Any) -> Any:
    """The object's `__dict__`, or None if only code of its class could say what that is."""
    for base in ancestors_of(type(value)):
        getter = members_of(base).get("__dict__")
        if type(getter) is _GetterType or type(getter) is SlotType:
            return getter.__get__(value)
    return None
