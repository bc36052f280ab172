"""Says in a few words what each variable is. It calls no `repr` or `len` that a cell could have made slow."""

from itertools import islice

from ..kernel.namespace import names_of_values, user_variables
from ..wire import clean
from .kinds import SIZED, VALUES, FunctionType, ancestors_of, members_of, name_of, repr_of_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_VARIABLES = 500
_MOST_CHARS = 200
_MOST_ITEMS = 20
_TABLES = ("numpy.", "pandas.", "polars.", "pyarrow.", "torch.", "scipy.sparse.")


def describe(_: None) -> list[dict[str, str]]:
    variables = user_variables()
    names = [name for name in names_of_values(None) if name in variables]
    described = [_entry(name, variables[name]) for name in names[:_MOST_VARIABLES]]
    if more := len(names) - len(described):
        described.append({"name": "...", "type": "", "summary": f"{more} more variables"})
    return described


def _entry(name: str, value: Any) -> dict[str, str]:
    try:
        summary = _summary(value)
    except Exception:
        summary = ""
    kind = name_of(type(value)).rpartition(".")[2]
    return {"name": clean(name), "type": _short(kind, _MOST_CHARS), "summary": _short(summary, _MOST_CHARS)}


def _short(text: str, chars: int) -> str:
    return clean(text if len(text) <= chars else f"{text[: chars - 3]}...")


def _glimpse(value: Any) -> str:
    kind = type(value)
    if kind is str or kind is bytes:
        return repr(value[:40]) + ("..." if len(value) > 40 else "")
    if kind is int and value.bit_length() > 256:
        return f"<int of {value.bit_length()} bits>"
    if value is None or any(kind is scalar for scalar in (bool, int, float, complex)):
        return repr(value)
    for base in ancestors_of(kind):
        if name_of(base) in VALUES:
            return repr_of_value(value, base)
    return f"<{name_of(kind).rpartition('.')[2]}>"


def _listed(items: Any, length: int, show: Any = _glimpse) -> str:
    return ", ".join([*map(show, islice(items, _MOST_ITEMS)), *(["..."] if length > _MOST_ITEMS else [])])


def _label(key: Any) -> str:
    return key[:40] if type(key) is str else _glimpse(key)


def _summary(value: Any) -> str:
    kind = type(value)
    if kind is FunctionType:
        code = value.__code__
        return f"({', '.join(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])})"
    if issubclass(kind, type):
        names = [name for name in members_of(value) if not name.startswith("_")]
        return f"members: {_listed(names, len(names), _label)}" if names else ""
    if not (glimpse := _glimpse(value)).startswith("<") and kind is not str and kind is not bytes:
        return glimpse
    for base in ancestors_of(kind):
        if name_of(base).startswith(_TABLES) and "shape" in dir(base):
            return _table(value, base)
        if (type(base) is type and base in SIZED) or name_of(base) == "collections.deque":
            length = base.__len__(value)
            if base is str or base is bytes:
                return f"length {length}: {_glimpse(base.__getitem__(value, slice(41)))}"
            heading = f"length {length}, keys" if base is dict else f"length {length}"
            return f"{heading}: {_listed(base.__iter__(value), length)}" if length else "length 0"
    if kind is int:
        return glimpse[1:-1]
    getter = next((members_of(base)["__dict__"] for base in ancestors_of(kind) if "__dict__" in members_of(base)), None)
    attributes = getter.__get__(value) if type(getter) is type(vars(type)["__dict__"]) else {}
    names = [name for name in islice(attributes, 10 * _MOST_ITEMS) if type(name) is str and not name.startswith("_")]
    return f"attributes: {_listed(names, len(names), _label)}" if names else ""


def _table(value: Any, base: Any) -> str:
    def read(name: str) -> Any:
        """As the library defines it, whatever a subclass does."""
        return getattr(base, name).__get__(value) if hasattr(getattr(base, name, None), "__get__") else None

    shape = f"shape {tuple(read('shape'))}"
    if (columns := read("column_names") or read("columns")) is not None:
        return f"{shape}, columns: {_listed(columns, len(columns), _label)}"
    return shape if (dtype := read("dtype")) is None else f"{shape}, dtype {dtype}"
