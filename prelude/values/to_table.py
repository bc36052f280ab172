"""A table of pandas or polars, from records or from Arrow's IPC bytes."""

import io
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from importlib.util import find_spec

from ..core.encoding import nanoseconds_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ARROW_FILE = b"ARROW1"


def to_table(value: Any, library: str, types: dict[str, str]) -> Any:
    """`types` says which columns hold decimals or dates, for which JavaScript has no types."""
    if library == "dataframe" and not (library := next(filter(find_spec, ("pandas", "polars")), "")):
        raise RuntimeError("a table needs pandas or polars, and the kernel has neither")
    module = __import__(library)
    if isinstance(value, bytes):
        return _read_arrow(module, value)
    names = dict.fromkeys(name for row in value for name in row) or dict.fromkeys(types)
    if unknown := types.keys() - names.keys():
        raise RuntimeError(f"`columns` names {min(unknown)!r}, which no row has")
    column_of = _pandas_column if library == "pandas" else _polars_column
    return module.DataFrame({name: column_of(module, name, _values(value, name, types.get(name))) for name in names})


def _read_arrow(module: Any, data: bytes) -> Any:
    if module.__name__ == "polars":
        return (module.read_ipc if data.startswith(_ARROW_FILE) else module.read_ipc_stream)(io.BytesIO(data))
    pyarrow = __import__("pyarrow.ipc")
    table = (pyarrow.ipc.open_file if data.startswith(_ARROW_FILE) else pyarrow.ipc.open_stream)(data).read_all()
    frame = table.to_pandas(integer_object_nulls=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pyarrow.types.is_integer(column.type) and column.null_count:
            frame[name] = module.array(column.to_pylist())
    return frame


def _values(rows: list[dict[str, Any]], name: str, kind: str | None) -> list[Any]:
    values = [row.get(name) for row in rows]
    for index, value in enumerate(values if kind else ()):
        try:
            values[index] = value if value is None else Decimal(str(value)) if kind == "decimal" else _date(value)
        except (InvalidOperation, TypeError, ValueError):
            raise RuntimeError(f"`value[{index}].{name}` is {value!r:.80}, which is no {kind}") from None
    return values


def _date(value: Any) -> date:
    if isinstance(value, datetime) and nanoseconds_of(value) == nanoseconds_of(value.date()):
        return value.date()
    return date.fromisoformat(value)


def _kinds(values: list[Any]) -> set[type]:
    """JavaScript has one type of number, so whole ones count as floats beside floats, where that is exact."""
    kinds = {datetime if issubclass(kind, datetime) else kind for kind in set(map(type, values))} - {type(None)}
    is_exact = kinds == {int, float} and all(type(each) is not int or abs(each) <= 2**53 for each in values)
    return {float} if is_exact else kinds


def _pandas_column(pandas: Any, name: str, values: list[Any]) -> Any:
    kinds = _kinds(values)
    # By itself, pandas would make floats of whole numbers that have gaps.
    if None in values and kinds in ({int}, {bool}):
        fits = all(each is None or -(2**63) <= each < 2**63 for each in values)
        return pandas.Series(values, dtype="boolean" if kinds == {bool} else "Int64" if fits else object)
    return pandas.Series(values, dtype=object if len(kinds) > 1 else None)


def _polars_column(polars: Any, name: str, values: list[Any]) -> Any:
    kinds = _kinds(values)
    if len(kinds) > 1:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise RuntimeError(f"the column {name!r} mixes {names}, which a column of polars cannot")
    if kinds == {datetime} and any(getattr(each, "nanosecond", 0) for each in values):
        return polars.Series([each and nanoseconds_of(each) for each in values]).cast(polars.Datetime("ns", "UTC"))
    if kinds == {Decimal}:
        scale = max(0, *(-each.as_tuple().exponent for each in values if each is not None))
        return polars.Series(values, dtype=polars.Decimal(scale=scale))
    if kinds & {dict, list}:
        # A `Series` would take its fields from the first value alone.
        return polars.from_dicts([{name: each} for each in values], infer_schema_length=None)[name]
    return polars.Series(values, dtype=polars.Float64 if kinds == {float} else None)
