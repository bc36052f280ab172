"""The contents of common libraries' arrays and tables, without the caches that change when they are only read."""

from binascii import crc32
from sys import modules

from .classes import name_of
from .kinds import Data, Items, libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .kinds import Contents

_MAX_COLUMNS = 100


def _array(contents: Contents, array: Any) -> None:
    ndarray = modules["numpy"].ndarray
    owner = array
    while issubclass(type(owner), ndarray) and (base := ndarray.base.__get__(owner)) is not None:
        owner = base.obj if type(base) is memoryview else base
    contents.token, contents.owners = (array.shape, array.dtype.str, array.dtype.names), [id(owner)]
    # Reading an `mmap` that was closed or truncated would crash. A subclass may have state that we cannot see.
    contents.is_opaque = name_of(type(owner)) == "mmap.mmap" or type(array) is not ndarray
    if contents.is_opaque:
        return
    # A view, where the memory allows one. `flat` copies item by item.
    flat = array.ravel("K") if array.flags.forc else array if array.ndim == 1 else array.flat
    if array.dtype.hasobject:
        contents.items = [Items(array.size, lambda start, end: flat[start:end].tolist())]
    elif array.flags.forc and array.itemsize:
        contents.data = Data(array.size, array.itemsize, lambda start, end: crc32(flat[start:end].view("u1")))
    else:
        contents.data = Data(array.size, array.itemsize, lambda start, end: crc32(flat[start:end].tobytes()), 6)


def _frame(contents: Contents, frame: Any) -> None:
    width = len(frame.columns)
    places = range(0, width, 1 + width // _MAX_COLUMNS)
    contents.parts = [frame.index, frame.columns, *map(frame._get_column_array, places), *frame._attrs.items()]
    contents.is_opaque, contents.cost = len(places) < width, 20 + 3 * len(places)


def _series(contents: Contents, series: Any) -> None:
    contents.parts, contents.cost = [series.index, series._values, series.name, *series._attrs.items()], 20


def _index(contents: Contents, index: Any) -> None:
    pandas = modules["pandas"]
    if type(index) is pandas.MultiIndex:
        contents.parts = [*index.names, *index.levels, *index.codes]
    else:
        contents.parts = [index.name, index._range if type(index) is pandas.RangeIndex else index._data]
    contents.is_mutable = False


def _extension_array(contents: Contents, array: Any) -> None:
    dtype = array.dtype
    if dtype.name in ("str", "string") and hasattr(array, "_ndarray"):
        _array(contents, array._ndarray)
        contents.token, contents.is_flat = dtype.name, True
        return
    contents.token, contents.cost = (dtype.name, getattr(dtype, "ordered", None)), 20
    contents.parts = parts = [getattr(array, name) for name in ("_ndarray", "_data", "_mask") if hasattr(array, name)]
    if hasattr(array, "_pa_array"):
        contents.parts = parts = array._pa_array.chunks
    contents.is_opaque = not parts
    parts.append(getattr(dtype, "categories", None))


def _arrow_array(contents: Contents, array: Any) -> None:
    contents.token, contents.parts, contents.is_mutable = (array.offset, len(array)), array.buffers(), False
    contents.is_opaque = hasattr(array, "dictionary")


def _polars_frame(contents: Contents, frame: Any) -> None:
    contents.token = width = frame.width
    places = range(0, width, 1 + width // _MAX_COLUMNS)
    contents.parts = [*map(frame.to_series, places)]
    contents.is_opaque, contents.cost = len(places) < width, 20 + 4 * len(places)


def _polars_series(contents: Contents, series: Any) -> None:
    def part(start: int, end: int) -> Any:
        run = series.slice(start, end - start)
        return (run.to_physical() if dtype.is_temporal() else run).to_list()

    dtype = series.dtype
    contents.token, contents.cost, contents.cost_of_slice = (series.name, str(dtype)), 20, 20
    # There is no bound to what one item of a nested column holds.
    contents.is_opaque, contents.is_flat = (
        dtype.is_nested() and series.estimated_size() > 1 << 14,
        not dtype.is_object(),
    )
    contents.items = [] if contents.is_opaque else [Items(series.len(), part)]


def _buffer(contents: Contents, value: Any) -> None:
    view = memoryview(value).cast("B")
    contents.data = Data(len(view), 1, lambda start, end: crc32(view[start:end]))


def _random(contents: Contents, generator: Any) -> None:
    contents.token, contents.cost = generator.getstate(), 20


def _numpy_random(contents: Contents, generator: Any) -> None:
    contents.parts = [generator.bit_generator.state]


def install() -> None:
    """Registers each class under every module name that versions of its library have given it."""
    for describe, *names in (
        (_array, "numpy.ndarray"),
        (_frame, "pandas.DataFrame", "pandas.core.frame.DataFrame"),
        (_series, "pandas.Series", "pandas.core.series.Series"),
        (_index, "pandas.Index", "pandas.core.indexes.base.Index"),
        (_extension_array, "pandas.api.extensions.ExtensionArray", "pandas.core.arrays.base.ExtensionArray"),
        (_arrow_array, "pyarrow.lib.Array"),
        (_polars_frame, "polars.dataframe.frame.DataFrame"),
        (_polars_series, "polars.series.series.Series"),
        (_buffer, "array.array", "pyarrow.lib.Buffer"),
        (_random, "random.Random"),
        (_numpy_random, "numpy.random._generator.Generator"),
    ):
        libraries.update(dict.fromkeys(names, describe))
