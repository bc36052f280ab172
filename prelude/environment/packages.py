"""Asks the host for a layer of packages, and puts it in front of the interpreter's own."""

import os
import site
import sys

from ..host.calls import request
from ..kernel import control, invoke
from ..kernel.atomic import atomic
from ..kernel.interrupts import uninterruptible
from ..snapshot import surroundings
from ..wire import frame
from . import distributions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LINK_FILE = "0-ipython-provisioner.pth"

_own_bin = os.path.dirname(sys.executable)
_layer: str | None = None
_loaded_versions: dict[str, str] = {}
"""The version that is in memory, of each imported distribution that has since been replaced."""


def install(wanted: dict[str, Any]) -> dict[str, list[str]]:
    """`wanted` is part of `Request` in `src/environment/request.rs`."""
    base = distributions.find(folder for folder in surroundings.first_path if folder and folder != _layer)
    payload = {
        **wanted,
        "base": {name: found.version for name, found in base.items()},
        "platform": f"{sys.version} {sys.abiflags} {sys.platform} {os.uname().machine}",
    }
    while True:
        held = surroundings.packages
        if outcome := _take_up(wanted, held, request("kernel.install", payload)):
            return outcome


@uninterruptible
def _take_up(wanted: dict[str, Any], held: object, answer: dict[str, Any]) -> dict[str, list[str]] | None:
    """An abort before this finds nothing changed, here or in the host, and one after it comes too late."""
    if not _confirm(held, answer["offer"]):
        return None
    outcome = {"added": answer["added"], "needsRestart": _switch(answer)}
    invoke.settle(wanted, outcome)
    return outcome


@atomic
def _confirm(held: object, offer: dict[str, Any]) -> bool:
    """False if another thread has installed something since `held`, which the offer would then lack."""
    if surroundings.packages is not held:
        return False
    control.send(frame({"type": "installed", **offer}))
    surroundings.packages = offer["held"]
    return True


def _switch(answer: dict[str, Any]) -> list[str]:
    """Gives the imported distributions whose version has changed."""
    global _layer
    old, _layer = _layer, answer["layer"]
    if _layer == old:
        return []
    before = distributions.find(sys.path)
    with surroundings.NotByCells():
        _put_on_path(old)
        _replace_in_variable("PATH", old and f"{old}/bin", _layer and f"{_layer}/bin")
        # For child processes. An interpreter that is not ours cannot be given a file.
        if answer["owned"]:
            with open(f"{site.getsitepackages()[0]}/{_LINK_FILE}", "w", encoding="ascii") as link:
                link.write(
                    f"import sys, site; sys.path.insert(0, {_layer!a}); site.addsitedir({_layer!a})\n" if _layer else ""
                )
        else:
            _replace_in_variable("PYTHONPATH", old, _layer)
    after = distributions.find(sys.path)
    changed = [name for name in before if name in after and after[name].version != before[name].version]
    for name in changed:
        if before[name].is_imported():
            _loaded_versions.setdefault(name, before[name].version)
    return sorted(name for name in changed if _loaded_versions.get(name, after[name].version) != after[name].version)


def _put_on_path(old: str | None) -> None:
    """After the standard library and the user's own folders, and before every `site-packages`."""
    sys.path[:] = [folder for folder in sys.path if folder not in (old, _layer)]
    if _layer:
        sites = (
            index for index, folder in enumerate(sys.path) if str(folder).endswith(("site-packages", "dist-packages"))
        )
        sys.path.insert(next(sites, len(sys.path)), _layer)
        site.addsitedir(_layer)
    sys.path_importer_cache.clear()


def _replace_in_variable(name: str, old: str | None, new: str | None) -> None:
    folders = [folder for folder in os.environ.get(name, "").split(os.pathsep) if folder and folder != old]
    if new:
        folders.insert(folders[:1] == [_own_bin], new)
    os.environ[name] = os.pathsep.join(folders)
