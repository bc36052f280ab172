"""What numpy's arrays and pandas' tables are made of, leaving out the caches that mere reading fills."""

from binascii import crc32
from sys import modules

from .kinds import Data, Items, inherited, libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .kinds import Inside

_MOST_COLUMNS = 200


def _array(inside: Inside, array: Any) -> None:
    inside.token = array.shape, array.dtype.str, array.dtype.names
    owner = array
    while type(owner) is type(array) and owner.base is not None:
        owner = owner.base
    inside.owners = [id(owner)]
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
    places = range(0, width, 1 + width // _MOST_COLUMNS)
    inside.parts = [frame.index, frame.columns, *map(frame._get_column_array, places), *frame._attrs.items()]
    inside.is_opaque, inside.cost = len(places) < width, 20 + 2 * len(places)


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
    inside.token, inside.cost = (dtype.name, getattr(dtype, "ordered", None)), 20
    inside.parts = parts = [getattr(array, name) for name in ("_ndarray", "_data", "_mask") if hasattr(array, name)]
    if hasattr(array, "_pa_array"):
        inside.parts = parts = array._pa_array.chunks
    inside.is_opaque = not parts
    parts.append(getattr(dtype, "categories", None))


def _arrow_array(inside: Inside, array: Any) -> None:
    inside.token, inside.parts, inside.is_mutable = (array.offset, len(array)), array.buffers(), False
    inside.is_opaque = hasattr(array, "dictionary")


def _buffer(inside: Inside, value: Any) -> None:
    view = memoryview(value).cast("B")
    inside.data = Data(len(view), 1, lambda start, end: crc32(view[start:end]))


def install() -> None:
    """A class is listed under each of the homes that it has had."""
    for look, is_inherited, *names in (
        (_array, False, "numpy.ndarray"),
        (_frame, False, "pandas.DataFrame", "pandas.core.frame.DataFrame"),
        (_series, False, "pandas.Series", "pandas.core.series.Series"),
        (_index, True, "pandas.Index", "pandas.core.indexes.base.Index"),
        (_extension_array, True, "pandas.api.extensions.ExtensionArray", "pandas.core.arrays.base.ExtensionArray"),
        (_arrow_array, True, "pyarrow.lib.Array"),
        (_buffer, False, "array.array", "pyarrow.lib.Buffer"),
    ):
        libraries.update(dict.fromkeys(names, look))
        inherited.update(names if is_inherited else ())
