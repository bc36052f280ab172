"""Carries what cells define into `spawn` and `forkserver` workers, which have no script to import it from."""

import marshal
import sys
from _thread import LockType, allocate_lock

from .. import PACKAGE, code_of
from ..core import namespace
from ..cpython import RLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_SHIPPED = ("vendor/cloudpickle.py", "snapshot/revive.py", "snapshot/revive_libraries.py")
_NO_LIMIT = 1 << 62

# Runs in the worker, which has none of our modules, before it reads its task. A unit that fails to load is skipped,
# since the task may not use it. One that does gets a `NameError`.
_RECEIVE = """
import io, marshal, sys, types
sys.path[:] = path
for name in (package, f"{package}.vendor", f"{package}.snapshot"):
    sys.modules.setdefault(name, types.ModuleType(name))
for name, code in modules.items():
    if name not in sys.modules:
        exec(marshal.loads(code), vars(sys.modules.setdefault(name, types.ModuleType(name))))
main = vars(sys.modules["__main__"])
for blobs, names in units:
    try:
        load = sys.modules[f"{package}.snapshot.revive"].load
        for member, value in load(io.BytesIO(blobs[0]), blobs[1:], main.__getitem__).items():
            main.update(dict.fromkeys(names[member], value))
    except Exception:
        pass
"""


def _global_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_global_names(inner) for inner in code.co_consts if type(inner) is type(code)))


def _is_definition(value: object) -> bool:
    try:
        return callable(value) and value.__module__ == "__main__" and hasattr(value, "__qualname__")
    except Exception:
        return False  # A proxy whose attributes raise.


def _divide(values: dict[str, object]) -> Any:
    from .units import Partition

    class WorkerPartition(Partition):
        def dump(self, pickler: Any, members: dict[str, object]) -> None:
            # A worker that imported a script would have made locks of its own, too.
            pickler.extra_reducers.update({LockType: lambda *_: (allocate_lock, ()), RLock: lambda *_: (RLock, ())})
            pickler.dump(members)

    partition = WorkerPartition(values, _NO_LIMIT)
    partition.divide(_NO_LIMIT)
    return partition


def _definitions() -> list[tuple[list[bytearray], dict[str, list[str]]]]:
    """The cells' functions and classes and every global that they use, less what cannot be pickled."""
    live = namespace.user_variables()
    # A module such as `asyncio` counts as a helper and not as a variable, but a worker has no helpers.
    for name, helper in namespace.helpers.items():
        if (
            name not in live
            and issubclass(type(helper), type(sys))
            and not vars(helper)["__name__"].startswith(PACKAGE)
        ):
            live[name] = helper
    wanted = {name for name, value in live.items() if _is_definition(value)}
    while True:
        partition = _divide({name: live[name] for name in wanted})
        used = {name for unit in partition.units for code in unit.code for name in _global_names(code)} & live.keys()
        if used <= wanted:
            break
        wanted |= used
    return [
        (
            [bytearray().join(unit.pieces), *map(bytearray, unit.buffers)],
            {name: partition.names[name] for name in unit.members},
        )
        for unit in sorted(partition.units, key=lambda unit: bool(unit.needs) or unit.rank() > 0)
    ]


class _Definitions:
    def __reduce__(self) -> Any:
        modules = {f"{PACKAGE}.{path[:-3].replace('/', '.')}": marshal.dumps(code_of(path)) for path in _SHIPPED}
        return exec, (
            _RECEIVE,
            {"path": list(sys.path), "package": PACKAGE, "modules": modules, "units": _definitions()},
        )


def install(spawn: Any) -> None:
    """Hooks `multiprocessing.spawn`, once that has been imported."""
    prepare = spawn.get_preparation_data

    def prepare_with_definitions(name: str) -> dict[str, object]:
        data = {**prepare(name), "cell_definitions": _Definitions()}
        if sys.modules["__main__"] is namespace.main:
            # Cells that have a `__file__` are still cells: a worker must not run that file as a module.
            data.pop("init_main_from_path", None)
        return data

    spawn.get_preparation_data = prepare_with_definitions
