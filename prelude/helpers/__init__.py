"""Binds the helpers in the cells' namespace. Each is a stand-in until its first use, so that it costs nothing."""

from ..core import namespace
from ..cpython import PathFinder
from ..imports import load, when_imported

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
            namespace.variables.setdefault(name, namespace.helpers.setdefault(name, _StandIn(name)))


def resolve(name: str) -> Any:
    """Loads a helper, and puts it in its stand-in's place."""
    real = _import_lazy(name) if name in _lazy_modules else getattr(load(_homes[name]), name)
    replace_stand_in(name, real)
    return real


def replace_stand_in(name: str, real: object) -> None:
    """Leaves the name alone if a cell has bound it to something else."""
    if type(namespace.helpers[name]) is _StandIn:
        if namespace.variables.get(name) is namespace.helpers[name]:
            namespace.variables[name] = real
        namespace.helpers[name] = real


def _real(stand_in: object) -> Any:
    return resolve(object.__getattribute__(stand_in, "name"))


def _reduce(name: str) -> object:
    """A lazy import is saved as its module, since a restore comes before such names are bound."""
    if name in _lazy_modules:
        return __import__("importlib").import_module, (_lazy_modules[name],)
    return resolve, (name,)


def unwrap(value: object) -> Any:
    """The helper behind a stand-in. Any other value is given back."""
    return _real(value) if type(value) is _StandIn else value


class _StandIn:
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
        # `help` reads this one past `__getattribute__`.
        return str(_real(self).__doc__)


def bind() -> None:
    """Over whatever the cells have bound to those names."""
    namespace.variables.update(namespace.helpers)


def _figures() -> Any:
    from ..display import figures

    return figures


def _show() -> Any:
    from ..display import show

    return show


def install(homes: dict[str, str]) -> None:
    """Binds the stand-ins, and hooks the libraries that display, without importing any."""
    _homes.update(homes)
    namespace.helpers.update({name: _StandIn(name) for name in _homes})
    bind()
    # `import asyncio` binds the real module, which is then still the helper and not a variable.
    when_imported("asyncio", lambda module: replace_stand_in("asyncio", module))
    when_imported("matplotlib", lambda module: module.use("agg"))
    when_imported("matplotlib.figure", lambda module: _figures().adopt_figures(module))
    when_imported("matplotlib.pyplot", lambda module: _figures().adopt_pyplot(module))
    when_imported("PIL.Image", lambda module: _show().adopt_pillow(module))
    when_imported("IPython.core.display_functions", lambda module: _show().adopt_ipython(module))
