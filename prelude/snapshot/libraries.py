"""What a save knows about particular libraries. It goes by the names of classes, so no library is imported for it."""

import itertools
import operator
import pickle
from typing import Any

from . import databases, frames, instances, revive, revive_libraries, soups, views, xml_trees
from .calls import Call
from .instances import Reducer


def _figure(pickler: object, figure: Any) -> Any:
    """Plotly would turn arrays into base64. Its validators are shared by all figures, so a new figure supplies them."""
    attributes = {name: value for name, value in vars(figure).items() if not name.endswith("_validator")}
    return revive_libraries.figure, (type(figure),), ((), attributes), None, None, revive.fill_instance


def _callbacks(pickler: object, registry: Any) -> Any:
    """Pickling matplotlib's registry draws a number from its counter, so that no two pickles of a figure are alike."""
    reduced = registry.__reduce_ex__(5)
    if type(drawn := reduced[2].get("_cid_gen")) is int:
        vars(registry)["_cid_gen"] = itertools.count(drawn)
    return reduced


def _match(pickler: Any, match: Any) -> Any:
    """Nothing but matching again makes one."""
    pattern, arguments = match.re, (match.string, match.pos, match.endpos)
    key = id(pattern), id(match.string), match.pos, match.endpos
    if key not in pickler.parts:
        is_whole = match.span() == (match.pos, match.endpos)
        for method in (pattern.search, pattern.fullmatch)[: 1 + is_whole]:
            if (again := method(*arguments)) and again.regs == match.regs:
                return method, arguments
        places = {each.regs: index for index, each in enumerate(pattern.finditer(*arguments))}
        pickler.parts[key] = Call(list, Call(pattern.finditer, *arguments)), places, match
    matches, places, _ = pickler.parts[key]
    if match.regs not in places:
        raise pickle.PicklingError("its pattern no longer gives this match")
    return operator.getitem, (matches, places[match.regs])


def _model_class(pickler: Any, model: Any) -> Any:
    """pydantic caches the class that `Page[int]` gives. A restored one that is not in the cache is another class."""
    generic = vars(model).get("__pydantic_generic_metadata__")
    if not generic or not generic["origin"]:
        return pickler.reduce_class(model)
    origin, arguments = generic["origin"], generic["args"]
    if all(isinstance(each, type) and pickler.is_importable(each) for each in (origin, *arguments)):
        pickler.by_name.add(id(model))
        return operator.getitem, (origin, arguments)
    # The cells' classes may be loaded only in part when this one is, so pydantic cannot be asked to make it.
    reduced = pickler.reduce_class(model)
    if reduced is NotImplemented:
        return reduced
    return *reduced[:2], (reduced[2], origin, arguments), None, None, revive_libraries.fill_generic_model


WELL_TRIED = {"numpy", "pandas", "pytz", "dateutil", "scipy", "sklearn", "matplotlib", "pydantic", "polars", "pyarrow"}
"""The packages whose pickling the kernel takes no precautions against, as with the standard library's."""

REDUCERS: dict[str, Reducer] = {
    "bs4.builder.TreeBuilder": soups.reduce_builder,
    "bs4.element.PageElement": soups.reduce_node,
    "datetime.date": instances.keeping_attributes,
    "datetime.time": instances.keeping_attributes,
    "datetime.timedelta": instances.keeping_attributes,
    "decimal.Decimal": instances.keeping_attributes,
    "fractions.Fraction": instances.keeping_attributes,
    "lxml.etree._Attrib": xml_trees.reduce_attributes,
    "lxml.etree._Element": xml_trees.reduce_node,
    "lxml.etree._ElementTree": xml_trees.reduce_tree,
    "lxml.etree.ElementClassLookup": xml_trees.reduce_lookup,
    "matplotlib.cbook.CallbackRegistry": _callbacks,
    "numpy.ndarray": views.reduce_array,
    "pandas._libs.internals.Block": frames.reduce_columns,
    "pandas.core.internals.managers.BaseBlockManager": frames.reduce_columns,
    "pandas.api.extensions.ExtensionArray": frames.reduce_columns,
    "pandas.core.arrays.base.ExtensionArray": frames.reduce_columns,
    "pandas.Index": frames.reduce_index,
    "pandas.core.indexes.base.Index": frames.reduce_index,
    "pandas.core.generic.NDFrame": frames.reduce_frame,
    "plotly.basedatatypes.BasePlotlyType": instances.as_attributes,
    "plotly.graph_objs._figure.Figure": _figure,
    "pydantic._internal._model_construction.ModelMetaclass": _model_class,
    "random.Random": instances.keeping_attributes,
    "re.Match": _match,
    "sqlite3.Connection": databases.reduce_connection,
    "sqlite3.Cursor": databases.reduce_cursor,
    "sqlite3.Row": databases.reduce_row,
}
"""For a class and its subclasses, where pickle would fail or would bring back something else."""

IMMUTABLE = {
    "fractions.Fraction",
    "ipaddress._IPAddressBase",
    "pathlib.PurePath",
    "pathlib._local.PurePath",
    "pandas.api.extensions.ExtensionDtype",
    "pandas.core.dtypes.base.ExtensionDtype",
    "uuid.UUID",
}
"""Classes with a `__hash__` in Python whose instances never change, so that a copy is as good as the original."""


def names_of(kind: type) -> list[str]:
    """Those of a class and its bases, as the tables here spell them."""
    return [f"{getattr(each, '__module__', '')}.{each.__qualname__}" for each in kind.__mro__]
