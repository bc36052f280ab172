"""What the arrays and tables of the common libraries are made of, leaving out the caches that mere reading fills."""

from binascii import crc32
from sys import modules

from .classes import name_of
from .kinds import Data, Items, libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .kinds import Inside

_MAX_COLUMNS = 100


def _array(inside: Inside, array: Any) -> None:
    ndarray = modules["numpy"].ndarray
    owner = array
    while issubclass(type(owner), ndarray) and (base := ndarray.base.__get__(owner)) is not None:
        owner = base.obj if type(base) is memoryview else base
    inside.token, inside.owners = (array.shape, array.dtype.str, array.dtype.names), [id(owner)]
    # To read a mapping that has been closed or cut short is a crash. A subclass has state of its own.
    inside.is_opaque = name_of(type(owner)) == "mmap.mmap" or type(array) is not ndarray
    if inside.is_opaque:
        return
    # A view, where the memory allows one. `flat` copies item by item.
    flat = array.ravel("K") if array.flags.forc else array if array.ndim == 1 else array.flat
    if array.dtype.hasobject:
        inside.items = [Items(array.size, lambda start, end: flat[start:end].tolist())]
    elif array.flags.forc and array.itemsize:
        inside.data = Data(array.size, array.itemsize, lambda start, end: crc32(flat[start:end].view("u1")))
    else:
        inside.data = Data(array.size, array.itemsize, lambda start, end: crc32(flat[start:end].tobytes()), 6)


def _frame(inside: Inside, frame: Any) -> None:
    width = len(frame.columns)
    places = range(0, width, 1 + width // _MAX_COLUMNS)
    inside.parts = [frame.index, frame.columns, *map(frame._get_column_array, places), *frame._attrs.items()]
    inside.is_opaque, inside.cost = len(places) < width, 20 + 3 * len(places)


def _series(inside: Inside, series: Any) -> None:
    inside.parts, inside.cost = [series.index, series._values, series.name, *series._attrs.items()], 20


def _index(inside: Inside, index: Any) -> None:
    pandas = modules["pandas"]
    if type(index) is pandas.MultiIndex:
        inside.parts = [*index.names, *index.levels, *index.codes]
    else:
        inside.parts = [index.name, index._range if type(index) is pandas.RangeIndex else index._data]
    inside.is_mutable = False


def _extension_array(inside: Inside, array: Any) -> None:
    dtype = array.dtype
    if dtype.name in ("str", "string") and hasattr(array, "_ndarray"):
        _array(inside, array._ndarray)
        inside.token, inside.is_flat = dtype.name, True
        return
    inside.token, inside.cost = (dtype.name, getattr(dtype, "ordered", None)), 20
    inside.parts = parts = [getattr(array, name) for name in ("_ndarray", "_data", "_mask") if hasattr(array, name)]
    if hasattr(array, "_pa_array"):
        inside.parts = parts = array._pa_array.chunks
    inside.is_opaque = not parts
    parts.append(getattr(dtype, "categories", None))


def _arrow_array(inside: Inside, array: Any) -> None:
    inside.token, inside.parts, inside.is_mutable = (array.offset, len(array)), array.buffers(), False
    inside.is_opaque = hasattr(array, "dictionary")


def _polars_frame(inside: Inside, frame: Any) -> None:
    inside.token = width = frame.width
    places = range(0, width, 1 + width // _MAX_COLUMNS)
    inside.parts = [*map(frame.to_series, places)]
    inside.is_opaque, inside.cost = len(places) < width, 20 + 4 * len(places)


def _polars_series(inside: Inside, series: Any) -> None:
    def part(start: int, end: int) -> Any:
        run = series.slice(start, end - start)
        return (run.to_physical() if dtype.is_temporal() else run).to_list()

    dtype = series.dtype
    inside.token, inside.cost, inside.cost_of_slice = (series.name, str(dtype)), 20, 20
    # There is no bound to what one item of a nested column holds.
    inside.is_opaque, inside.is_flat = dtype.is_nested() and series.estimated_size() > 1 << 14, not dtype.is_object()
    inside.items = [] if inside.is_opaque else [Items(series.len(), part)]


def _buffer(inside: Inside, value: Any) -> None:
    view = memoryview(value).cast("B")
    inside.data = Data(len(view), 1, lambda start, end: crc32(view[start:end]))


def _random(inside: Inside, generator: Any) -> None:
    inside.token, inside.cost = generator.getstate(), 20


def _numpy_random(inside: Inside, generator: Any) -> None:
    inside.parts = [generator.bit_generator.state]


def install() -> None:
    """A class is listed under each of the homes that it has had."""
    for look, *names in (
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
        libraries.update(dict.fromkeys(names, look))
