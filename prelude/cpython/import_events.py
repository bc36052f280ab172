"""Tells when a module's code begins and ends running.

The import system sets `_initializing` on the module's spec at both moments. Watching that, unlike wrapping a function,
leaves no frame under the module's code, where it would show in tracebacks and throw off a warning's `stacklevel`.
"""

from _frozen_importlib import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_listeners: list[Callable[[ModuleSpec, bool], None]] = []


# Every `import` statement reads the attribute. With no `__get__`, that runs no Python: it finds the spec's own value or
# else this object, which is 0.
class _Initializing(int):
    def __set__(self, spec: ModuleSpec, is_running: bool) -> None:
        vars(spec)["_initializing"] = is_running
        for listener in _listeners:
            listener(spec, is_running)


def watch(listener: Callable[[ModuleSpec, bool], None]) -> None:
    """Calls `listener` with the spec and True before the module runs, and with False after, even if it raised."""
    _listeners.append(listener)
    ModuleSpec._initializing = _Initializing()  # type: ignore[attr-defined]
