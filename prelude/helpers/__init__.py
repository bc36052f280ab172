"""Binds the helpers in the cells' namespace. Each is a proxy until its first use, so that it costs nothing."""

from ..core import namespace
from ..cpython import PathFinder
from ..imports import load, when_imported  # noqa: TID251 (`install` is given the names)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_homes: dict[str, str] = {}
"""The module of the prelude that each helper comes from."""
_lazy_modules: dict[str, str] = {}


def _import_lazy(name: str) -> Any:
    return __import__(_lazy_modules[name], fromlist=["__name__"])


def bind_lazy_imports(modules: dict[str, str]) -> None:
    """Binds each name to its module, if that is installed, to be imported on first use."""
    for name, module in modules.items():
        if PathFinder.find_spec(module.partition(".")[0]):
            _lazy_modules[name] = module
            namespace.variables.setdefault(name, namespace.helpers.setdefault(name, _Proxy(name)))


def resolve(name: str) -> Any:
    """Loads a helper, and puts it in its proxy's place. Stored pickles call this, so it must keep its name."""
    real = _import_lazy(name) if name in _lazy_modules else getattr(load(_homes[name]), name)
    replace_proxy(name, real)
    return real


def replace_proxy(name: str, real: object) -> None:
    """Puts a loaded helper in its proxy's place, unless a cell has bound the name to something else."""
    if type(namespace.helpers[name]) is _Proxy:
        if namespace.variables.get(name) is namespace.helpers[name]:
            namespace.variables[name] = real
        namespace.helpers[name] = real


def _real(proxy: object) -> Any:
    return resolve(object.__getattribute__(proxy, "name"))


def _reduce(name: str) -> object:
    """How a proxy is pickled. A lazy import names its module, since a restore runs before `bind_lazy_imports`."""
    if name in _lazy_modules:
        return __import__("importlib").import_module, (_lazy_modules[name],)
    return resolve, (name,)


def unwrap(value: object) -> Any:
    """The helper behind a proxy. Any other value is given back."""
    return _real(value) if type(value) is _Proxy else value


class _Proxy:
    def __init__(self, name: str) -> None:
        object.__setattr__(self, "name", name)

    def __getattribute__(self, attribute: str) -> Any:
        if attribute == "__reduce_ex__":
            return lambda protocol: _reduce(object.__getattribute__(self, "name"))
        return getattr(_real(self), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        setattr(_real(self), attribute, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _real(self)(*args, **kwargs)

    def __getitem__(self, key: object) -> Any:
        return _real(self)[key]

    def __iter__(self) -> Any:
        return iter(_real(self))

    def __dir__(self) -> list[str]:
        return dir(_real(self))

    def __repr__(self) -> str:
        return repr(_real(self))

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        # `help` reads this without going through `__getattribute__`.
        return str(_real(self).__doc__)


def bind() -> None:
    """Binds every helper again, replacing any variable of the same name."""
    namespace.variables.update(namespace.helpers)


def _figures() -> Any:
    from ..display import figures

    return figures


def _show() -> Any:
    from ..display import show

    return show


def _tables() -> Any:
    from ..display import tables

    return tables


def _charts() -> Any:
    from ..display import charts

    return charts


def install(homes: dict[str, str]) -> None:
    """Binds the proxies, and hooks the libraries that display, without importing any."""
    _homes.update(homes)
    namespace.helpers.update({name: _Proxy(name) for name in _homes})
    bind()
    # `import asyncio` binds the real module, which must not count as a user's variable.
    when_imported("asyncio", lambda module: replace_proxy("asyncio", module))
    when_imported("matplotlib", lambda module: module.use("agg"))
    when_imported("matplotlib.figure", lambda module: _figures().patch_figures(module))
    when_imported("matplotlib.pyplot", lambda module: _figures().patch_pyplot(module))
    when_imported("pandas.core.config_init", lambda module: _tables().patch_pandas(module))
    when_imported("polars.dataframe.frame", lambda module: _tables().patch_polars(module))
    when_imported("plotly.io._renderers", lambda module: _charts().patch_plotly_show(module))
    when_imported("plotly.basedatatypes", lambda module: _charts().patch_plotly_figures(module))
    when_imported("altair", lambda module: _charts().patch_altair(module))
    when_imported("PIL.Image", lambda module: _show().patch_pillow(module))
    when_imported("IPython.core.display_functions", lambda module: _show().patch_ipython(module))
