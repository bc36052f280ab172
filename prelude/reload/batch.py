"""Reloads several modules, each after those that it imports, and passes their new values on to their importers."""

import gc
import importlib
import inspect
from typing import TYPE_CHECKING, Any

from ..core import errors, interrupts, namespace
from ..core.module_sources import namespace_of, own
from ..wire import clean
from . import cell_imports, syntax
from .module import Reload

if TYPE_CHECKING:
    from ..wire import Header

_CAUSE_CHARS = 300
_ABSENT = object()


class Batch:
    def __init__(self, edited: dict[str, bytes]) -> None:
        self._waiting = dict(edited)
        self.reloaded: list[str] = []
        self.outdated: list[str] = []
        self.failed: dict[str, Header] = {}
        self._has_duplicates = False

    def run(self) -> None:
        """Raises only an interrupt, which leaves the remaining modules for the next cell."""
        importlib.invalidate_caches()  # An edit may import a file that is just as new.
        for name in self._waiting:
            own[name].drop_stale_bytecode()  # For the processes that cells start.
        sources = dict(self._waiting)
        self._drain()
        # In a cycle of imports, a module may need a name that a later one has only now got.
        if self.reloaded:
            self._waiting = {name: sources[name] for name in sources if self.failed.get(name, {}).get("lacks_name")}
            self._drain()
        if self._has_duplicates:
            gc.collect()  # Until then, `__subclasses__()` lists them.

    def _drain(self) -> None:
        while self._waiting:
            names = list(self._waiting)
            order = syntax.in_import_order(names, self._waiting) if len(names) > 1 else names
            name = next(name for name in order if name in self._waiting)
            self._reload(name, self._waiting.pop(name))

    def _reload(self, name: str, source: bytes) -> None:
        reload = Reload(name, source)
        try:
            reload.run()
        except BaseException as error:
            self.failed[name] = _failure(name, error)
            if interrupts.is_stopping():
                raise
            return
        finally:
            self._has_duplicates |= reload.has_duplicates()
        self.failed.pop(name, None)
        self.reloaded.append(clean(name))
        for importer in _rebind_importers(name, reload.before):
            if importer not in self.reloaded and importer not in self.failed:
                self._waiting.setdefault(importer, own[importer].source)
        self.outdated += map(clean, reload.retire_old_code())
        self._queue_users_of({id(cls) for cls in reload.reshaped})

    def _queue_users_of(self, classes: set[int]) -> None:
        """A class that inherits fields, or validates them, was built from the old ones and must be built again."""
        for name, module in own.copy().items() if classes else ():
            is_due = name not in self.reloaded and name not in self.failed and b"class " in module.source
            if is_due and not classes.isdisjoint(map(id, list(namespace_of(name).values()))):
                self._waiting.setdefault(name, module.source)


def _failure(name: str, error: BaseException) -> "Header":
    line, entry, cause = None, error.__traceback__, errors.summarize(error)
    while entry:
        line = entry.tb_lineno if entry.tb_frame.f_code.co_filename == own[name].path else line
        entry = entry.tb_next
    if isinstance(error, SyntaxError) and error.filename == own[name].path:
        line, cause = error.lineno, f"{type(error).__name__}: {error.msg}"
    return {
        "kind": "failed",
        "module": clean(name),
        "cause": clean(" ".join(cause.split())[:_CAUSE_CHARS]),
        "line": line if type(line) is int and line > 0 else None,
        "lacks_import": isinstance(error, ModuleNotFoundError),
        "lacks_name": isinstance(error, ImportError | AttributeError),
    }


def _rebind_importers(module: str, before: dict[str, Any]) -> list[str]:
    """Updates the names that were imported from `module`, whose members were `before`, and so on from there.

    Returns the modules whose top level has used a value that is now another, and so must run again.
    """
    now = namespace_of(module)
    changed = {
        name
        for name in before.keys() & now.keys()
        if not (name.startswith("__") or inspect.isroutine(now[name]) or inspect.isclass(now[name]))
        and not cell_imports.is_same(before[name], now[name])
    }
    outdated = []
    added = [name for name in cell_imports.public_names(now) if name not in before and name in now]
    if "*" + module in cell_imports.origins:
        cell_imports.origins.update({name: (module, name) for name in added if name not in namespace.variables})
    links = {alias: name for alias, (origin, name) in cell_imports.origins.items() if origin == module}
    _rebind(namespace.variables, links, before, now)

    word = module.rpartition(".")[2].encode()
    for importer, record in own.copy().items():
        if importer == module or not (word in record.source or importer.startswith(f"{module}.")):
            continue
        links = {}
        for alias, origin, name in syntax.bindings_of(importer):
            if origin == module and name == "*":
                links.update({each: each for each in cell_imports.public_names(now)})
            elif origin == module and name:
                links[alias] = name
            else:
                links.pop(alias, None)
        earlier = namespace_of(importer).copy()
        names = {alias for alias, name in links.items() if name in changed}
        if any(f"{each.module}.{each.name}".rstrip(".") == module for each in syntax.bindings_of(importer)):
            names |= changed  # It has the module itself, and so these as attributes.
        if not names.isdisjoint(syntax.used_at_import(record.source)):
            outdated.append(importer)
        if _rebind(namespace_of(importer), links, before, now):
            outdated += _rebind_importers(importer, earlier)
    return outdated


def _rebind(holder: dict[str, Any], links: dict[str, str], before: dict[str, Any], now: dict[str, Any]) -> bool:
    """A name that has since been given another value is left alone. Returns whether any changed."""
    changes = {
        alias: now[name]
        for alias, name in links.items()
        if name in now
        and holder.get(alias, _ABSENT) is not now[name]
        and cell_imports.is_same(holder.get(alias, _ABSENT), before.get(name, _ABSENT))
    }
    holder.update(changes)
    return bool(changes)
