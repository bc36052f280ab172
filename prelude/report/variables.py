"""Says in a few words what each variable is. It calls no `repr` or `len` that a cell could have made slow."""

from itertools import islice

from ..core.namespace import names_of_values, user_variables
from ..wire import clean
from .classes import FunctionType, ancestors_of, attributes_of, members_of, name_of, repr_if_plain_value
from .kinds import SIZED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_VARIABLES = 500
_MAX_CHARS = 200
_MAX_ITEMS = 20
_TABLES = ("numpy.", "pandas.", "polars.", "pyarrow.", "torch.", "scipy.sparse.")


def describe(_: None) -> list[dict[str, str]]:
    """Each one's name, type and summary. A last entry counts those past the limit."""
    variables = user_variables()
    names = [name for name in names_of_values(None) if name in variables]
    described = [_entry(name, variables[name]) for name in names[:_MAX_VARIABLES]]
    if more := len(names) - len(described):
        described.append({"name": "...", "type": "", "summary": f"{more} more variables"})
    return described


def _entry(name: str, value: Any) -> dict[str, str]:
    try:
        summary = _summary(value)
    except Exception:
        summary = ""  # Its name and type are still listed.
    kind = name_of(type(value)).rpartition(".")[2]
    return {"name": clean(name), "type": _short(kind, _MAX_CHARS), "summary": _short(summary, _MAX_CHARS)}


def _short(text: str, chars: int) -> str:
    return clean(text if len(text) <= chars else f"{text[: chars - 3]}...")


def _preview(value: Any) -> str:
    kind = type(value)
    if kind is str or kind is bytes:
        return repr(value[:40]) + ("..." if len(value) > 40 else "")
    if kind is int and value.bit_length() > 256:
        return f"<int of {value.bit_length()} bits>"
    if value is None or any(kind is scalar for scalar in (bool, int, float, complex)):
        return repr(value)
    return repr_if_plain_value(value) or f"<{name_of(kind).rpartition('.')[2]}>"


def _listed(items: Any, length: int, show: Any = _preview) -> str:
    return ", ".join([*map(show, islice(items, _MAX_ITEMS)), *(["..."] if length > _MAX_ITEMS else [])])


def _label(key: Any) -> str:
    return key[:40] if type(key) is str else _preview(key)


def _summary(value: Any) -> str:
    kind = type(value)
    if kind is FunctionType:
        code = value.__code__
        return f"({', '.join(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])})"
    if issubclass(kind, type):
        names = [name for name in members_of(value) if not name.startswith("_")]
        return f"members: {_listed(names, len(names), _label)}" if names else ""
    if not (preview := _preview(value)).startswith("<") and kind is not str and kind is not bytes:
        return preview
    for base in ancestors_of(kind):
        if name_of(base).startswith(_TABLES) and "shape" in dir(base):
            # Skip a cell's subclass, whose overrides the library's own code would call.
            return _table(value) if name_of(kind).startswith(_TABLES) else ""
        if id(base) in SIZED or name_of(base) == "collections.deque":
            length = base.__len__(value)
            if base is str or base is bytes:
                return f"length {length}: {_preview(base.__getitem__(value, slice(41)))}"
            heading = f"length {length}, keys" if base is dict else f"length {length}"
            return f"{heading}: {_listed(base.__iter__(value), length)}" if length else "length 0"
    if kind is int:
        return preview[1:-1]
    attributes = dict.keys({} if (own := attributes_of(value)) is None else own)
    names = [name for name in islice(attributes, 10 * _MAX_ITEMS) if type(name) is str and not name.startswith("_")]
    return f"attributes: {_listed(names, len(names), _label)}" if names else ""


def _table(value: Any) -> str:
    shape = f"shape {tuple(value.shape)}"
    # Ask the class, since a pandas series has an attribute for each row label, which may be `columns`.
    if name := next((name for name in ("column_names", "columns") if name in dir(type(value))), None):
        columns = getattr(value, name)
        return f"{shape}, columns: {_listed(columns, len(columns), _label)}"
    return f"{shape}, dtype {value.dtype}" if hasattr(value, "dtype") else shape
