"""How to read and write each library's settings. Snapshots store these labels and keys, so none may change."""

# ruff: noqa: SLF001 (pandas and polars have no public list of their options)

import sys

from ...core import compiler
from ...core.module_sources import namespace_of
from ...environment import baseline
from . import loggers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Rows = Iterator[tuple[str, object, object]]
    """Each setting's key, value and default."""


class Library:
    def __init__(
        self,
        name: str,
        attribute: str,
        read: Callable[[Any], Rows],
        write: Callable[[Any, str, Any], object],
        *,
        can_wait: bool = False,
    ) -> None:
        """`attribute` tells the module `name` from a user's file of that name. With `can_wait`, a restore does not
        import it. That is not for settings in a context variable, since a thread or a task may be what imports it.
        """
        self.name, self._attribute, self.read, self.write, self.can_wait = name, attribute, read, write, can_wait

    def loaded(self) -> Any:
        """The module, or None."""
        return sys.modules[self.name] if self._attribute in namespace_of(self.name) else None


def is_same(one: object, other: object) -> bool:
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:
        return False  # An array, say.


_FUTURES = {"annotations": 0x1000000, "barry_as_FLUFL": 0x400000}
"""The features that are still optional, with their compiler flags."""
_DECIMAL = {
    "prec": 28,
    "rounding": "ROUND_HALF_EVEN",
    "Emin": -999999,
    "Emax": 999999,
    "capitals": 1,
    "clamp": 0,
}
_DECIMAL_TRAPS = ("DivisionByZero", "InvalidOperation", "Overflow")
_NUMPY_PRINTING = {
    "edgeitems": 3,
    "threshold": 1000,
    "floatmode": "maxprec",
    "precision": 8,
    "suppress": False,
    "linewidth": 75,
    "nanstr": "nan",
    "infstr": "inf",
    "sign": "-",
    "legacy": False,
}
_POLARS = {
    "set_fmt_float": "mixed",
    "set_thousands_separator": "",
    "set_decimal_separator": ".",
    "set_trim_decimal_zeros": False,
}


def _read_recursion(sys: Any) -> Rows:
    yield "limit", sys.getrecursionlimit(), baseline.recursion_limit


def _read_futures(_: object) -> Rows:
    return ((name, compiler.has_future(flag), False) for name, flag in _FUTURES.items())


def _read_decimal(decimal: Any) -> Rows:
    context = decimal.getcontext()
    yield from ((key, getattr(context, key), default) for key, default in _DECIMAL.items())
    for signal, is_trapped in context.traps.items():
        yield f"trap {signal.__name__}", bool(is_trapped), signal.__name__ in _DECIMAL_TRAPS


def _write_decimal(decimal: Any, key: str, value: object) -> None:
    if key in _DECIMAL:
        setattr(decimal.getcontext(), key, value)
    else:
        decimal.getcontext().traps[getattr(decimal, key.removeprefix("trap "))] = value


def _read_numpy_printing(numpy: Any) -> Rows:
    return ((key, value, _NUMPY_PRINTING.get(key)) for key, value in numpy.get_printoptions().items())


def _write_numpy_printing(numpy: Any, key: str, value: object) -> None:
    # Each call resets the formatter unless it is given again.
    numpy.set_printoptions(**numpy.get_printoptions() | {key: value})


def _read_numpy_errors(numpy: Any) -> Rows:
    yield from ((key, value, "ignore" if key == "under" else "warn") for key, value in numpy.geterr().items())
    yield "call", numpy.geterrcall(), None


def _write_numpy_errors(numpy: Any, key: str, value: object) -> object:
    return numpy.seterrcall(value) if key == "call" else numpy.seterr(**{key: value})


def _read_pandas(pandas: Any) -> Rows:
    config = pandas._config.config
    for key, option in config._registered_options.copy().items():
        # Not `get_option`, which warns of the deprecated ones.
        group, name = config._get_root(key)
        yield key, group[name], option.defval


def _polars_objects(polars: Any) -> Any:
    """The options that are Python objects, each with its getter, setter and default."""
    return getattr(polars.config, "_POLARS_CFG_RUNTIME_VARS", {})


def _read_polars(polars: Any) -> Rows:
    """Its other options are environment variables."""
    yield from ((key, value, _POLARS.get(key)) for key, value in polars.Config.state().items() if key.islower())
    yield from ((key, get(), default) for key, (get, _, default) in _polars_objects(polars).items())


def _write_polars(polars: Any, key: str, value: object) -> None:
    objects = _polars_objects(polars)
    (objects[key][1] if key in objects else getattr(polars.Config, key))(value)


def note_new_environment() -> None:
    """polars caches the variables that hold its options, and reads them again when it loads a configuration."""
    if polars := LIBRARIES["polars option"].loaded():
        polars.Config.load("{}")


def _read_matplotlib(matplotlib: Any) -> Rows:
    return ((key, value, baseline.rc_params.get(key)) for key, value in dict.items(matplotlib.rcParams))


def _write_matplotlib(matplotlib: Any, key: str, value: object) -> None:
    if key == "backend":
        matplotlib.use(value)
    else:
        matplotlib.rcParams[key] = value.copy() if type(value) is list else value


LIBRARIES = {
    "recursion": Library("sys", "path", _read_recursion, lambda sys, _, limit: sys.setrecursionlimit(limit)),
    "__future__": Library("sys", "path", _read_futures, lambda _, name, on: compiler.set_future(_FUTURES[name], on)),
    "logging": Library("logging", "captureWarnings", loggers.read, loggers.write),
    "decimal": Library("decimal", "getcontext", _read_decimal, _write_decimal),
    "numpy print option": Library("numpy", "get_printoptions", _read_numpy_printing, _write_numpy_printing),
    "numpy error state": Library("numpy", "geterr", _read_numpy_errors, _write_numpy_errors),
    "pandas option": Library(
        "pandas", "set_option", _read_pandas, lambda pandas, key, value: pandas.set_option(key, value), can_wait=True
    ),
    "polars option": Library("polars", "Config", _read_polars, _write_polars, can_wait=True),
    "matplotlib rcParam": Library("matplotlib", "rcParams", _read_matplotlib, _write_matplotlib, can_wait=True),
}
"""By the label that names a lost setting, as in `<pandas option display.width>`."""
