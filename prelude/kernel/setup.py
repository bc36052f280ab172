"""Puts the kernel together. Lower layers reach higher ones only through the hooks and the names that are set here."""

import sys

from .. import helpers, imports, script
from ..core import compiler, errors, interrupts, last_result, ownership, retries, streams
from ..cpython import internals
from ..environment import baseline
from . import execute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..sys import shared_status

_HELPERS = {
    "display": "display.show",
    "get_ipython": "magics.ipython.shell",
    "bash": "shell.handle",
    "tool": "host.tools",
    "completion": "host.models",
    "agent": "host.models",
    "output": "host.models",
    "parallel": "helpers.threads",
    "pipeline": "helpers.threads",
    "read": "helpers.files",
    "write": "helpers.files",
    "env": "helpers.status",
    "log": "helpers.status",
    "phase": "helpers.status",
    "rlm": "prime.rlm",
    "mcp": "prime.rlm",
    "asyncio": "core.event_loop",
}
"""Each name that cells find bound, and the module to take it from on first use."""
_IMPORTABLE = {"rlm": "prime.rlm", "rlm.mcp": "prime.mcp"}
"""The modules that cells and skills can import, by the names that they use."""
_FORMER_NAMES = {
    "host.calls": "core.host_calls",
    "host.mcp": "prime.mcp",
    "host.rlm": "prime.rlm",
    "kernel.event_loop": "core.event_loop",
    "kernel.interrupts": "core.interrupts",
    "kernel.last_result": "core.last_result",
    "kernel.retries": "core.retries",
    "output": "core",
    "output.ownership": "core.ownership",
    "script.process_pools": "snapshot.process_pools",
    "script.sources": "core.sources",
    "script.system": "sys.posix.system",
}
"""Stored pickles name these modules: `from asyncio import run`, for one, binds a function of ours."""


def install(status: shared_status.SharedStatus) -> None:
    """Imports nothing more. Each feature is loaded when a cell first needs it."""
    imports.aliases.update(_IMPORTABLE)
    imports.former_names.update(_FORMER_NAMES)
    imports.before_first_import.append(execute.watch_for_edits)
    compiler.install(_load_magics)
    execute.install()
    last_result.install()
    interrupts.install(status, errors.print_error)
    retries.install()
    ownership.install()
    streams.install()
    script.install()
    helpers.install(_HELPERS)
    imports.when_imported("multiprocessing.spawn", _share_definitions)
    imports.when_imported("multiprocessing.forkserver", lambda module: _note_forkserver(module, status))
    if sys.version_info >= (3, 14):
        imports.when_imported("tqdm.std", lambda module: _unnamed_locks().patch_tqdm(module))
        imports.when_imported("multiprocessing.pool", lambda module: _unnamed_locks().patch_thread_pool(module))
    # Last, so that the changes above are not saved as if a cell had made them.
    baseline.record()


def find_function(dotted_name: str) -> Any:
    """The function of the prelude that the host names in an `invoke` request."""
    module, _, name = dotted_name.rpartition(".")
    return getattr(imports.load(module), name)  # noqa: TID251 (this layer may import any other)


def _load_magics() -> compiler.Magics:
    from ..magics import rewrite

    return rewrite


def _share_definitions(spawn: Any) -> None:
    from ..snapshot import process_pools

    process_pools.install(spawn)


def _unnamed_locks() -> Any:
    from ..checkpoint import unnamed_locks

    return unnamed_locks


def _note_forkserver(module: Any, status: shared_status.SharedStatus) -> None:
    """Tells the supervisor the fork server's pid, so that an interrupt reaches its children and spares the server."""
    ensure_running = module.ForkServer.ensure_running

    def ensure_and_note(server: Any) -> None:
        ensure_running(server)
        if not ownership.forked:
            status.mark_forkserver(internals.forkserver_pid(server))

    module.ForkServer.ensure_running = ensure_and_note
