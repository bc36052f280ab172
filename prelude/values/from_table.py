"""A table of pandas, polars or pyarrow as records, or as Arrow's IPC stream."""

import io
import sys

from ..core.encoding import CannotCrossError, Instant

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TABLES = {"pandas": ("DataFrame", "Series"), "polars": ("DataFrame", "Series", "LazyFrame"), "pyarrow": ("Table",)}


def _frame_of(value: Any, max_rows: int | None) -> tuple[str, Any]:
    """The library, and the first rows as a table whose columns are all that it has."""
    kinds = ((library, name) for library, names in _TABLES.items() for name in names)
    found = next((it for it in kinds if isinstance(value, getattr(sys.modules.get(it[0]), it[1], ()))), None)
    if not found:
        raise CannotCrossError(f"is of the type {type(value).__name__}, and not a table of pandas, polars or pyarrow")
    library, kind = found
    value = value.to_frame() if kind == "Series" else value
    if max_rows is not None:
        value = value.slice(0, max_rows) if library == "pyarrow" else value.head(max_rows)
    value = value.collect() if kind == "LazyFrame" else value
    value = _with_ranges_as_text(_without_index(value)) if library == "pandas" else value
    names = value.column_names if library == "pyarrow" else []
    if len(set(names)) < len(names):
        raise CannotCrossError(f"has two columns named {next(it for it in names if names.count(it) > 1)!r}")
    return library, value


def _without_index(frame: Any) -> Any:
    """Unnamed row numbers are left out. Any other index becomes columns, unless a column repeats it."""
    index = frame.index
    is_numbering = index.names == [None] and (index.dtype.kind in "iu" or index.empty)
    is_repeated = list(frame.columns).count(index.name) == 1 and index.equals(
        sys.modules["pandas"].Index(frame[index.name])
    )
    frame = frame.reset_index(drop=is_numbering or is_repeated, allow_duplicates=True)
    labels = (label if isinstance(label, tuple) else (label,) for label in frame.columns)
    return frame.set_axis(_numbered(["_".join(filter(None, map(str, label))) for label in labels]), axis=1)


def _numbered(names: list[str]) -> list[str]:
    """A `groupby` often gives a key and a result one name. The later ones become `name_2` and so on."""
    taken, seen, unique = set(names), set(), []
    for name in names:
        numbered = (f"{name}_{number}" for number in range(2, len(names) + 2))
        unique.append(next(it for it in numbered if it not in taken) if name in seen else name)
        seen.add(name)
        taken.add(unique[-1])
    return unique


def _with_ranges_as_text(frame: Any) -> Any:
    """Arrow would carry periods and intervals as bare numbers."""
    frame = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if (dtype.categories.dtype if dtype.name == "category" else dtype).name.startswith(("period", "interval")):
            frame[name] = frame[name].astype(str).where(frame[name].notna())
    return frame


def to_records(value: Any, max_rows: int | None) -> list[dict[str, Any]]:
    library, frame = _frame_of(value, max_rows)
    if library == "pyarrow":
        return list(frame.to_pylist())
    values_of = _pandas_values if library == "pandas" else _polars_values
    columns = {name: values_of(frame[name]) for name in frame.columns}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _pandas_values(column: Any) -> list[Any]:
    """NaN is how pandas marks a missing value."""
    return [None if missing else each for each, missing in zip(column.tolist(), column.isna().tolist(), strict=True)]


def _polars_values(column: Any) -> list[Any]:
    polars, dtype = sys.modules["polars"], column.dtype
    if dtype == polars.Datetime and dtype.time_unit == "ns":
        return [each if each is None else Instant(each) for each in column.to_physical().to_list()]
    values: list[Any] = column.to_list()
    # Python's own types end at microseconds.
    may_round = "'ns'" in str(dtype) or "Time" in str(dtype).replace("Datetime", "")
    if may_round and not polars.Series(values, dtype=dtype).equals(column):
        raise CannotCrossError(f'has nanoseconds in the column {column.name!r}; ask for the format "arrow"')
    return values


def to_arrow(value: Any, max_rows: int | None) -> memoryview:
    library, frame = _frame_of(value, max_rows)
    stream = io.BytesIO()
    if library == "polars":
        # Other readers lack the newer types, such as views of strings.
        frame.write_ipc_stream(stream, compat_level=sys.modules["polars"].CompatLevel.oldest())
    else:
        pyarrow = __import__("pyarrow.ipc")
        table = pyarrow.Table.from_pandas(frame, preserve_index=False) if library == "pandas" else frame
        with pyarrow.ipc.new_stream(stream, table.schema) as writer:
            writer.write_table(table)
    return stream.getbuffer()
