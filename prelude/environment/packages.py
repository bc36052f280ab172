"""Asks the host to build a layer, a folder of packages, and puts that in front of the interpreter's own packages."""

import os
import site
import sys

from ..core import control, invoke
from ..core.atomic import atomic
from ..core.host_calls import request
from ..core.interrupts import uninterruptible
from ..sys import system
from ..wire import frame
from . import baseline, distributions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LINK_FILE = "0-ipython-provisioner.pth"

_own_bin = os.path.dirname(sys.executable)
_layer: str | None = None
_loaded: dict[str, distributions.Distribution] = {}
"""For each package that an install replaced after it was imported, the version that is still in memory."""


def install(wanted: dict[str, Any]) -> dict[str, list[str]]:
    """`wanted` is part of `Request` in `src/packages/request.rs`."""
    return _for_host(install_in_detail(wanted))


def _for_host(outcome: dict[str, Any]) -> dict[str, list[str]]:
    return {key: outcome[key] for key in ("added", "needsRestart")}


def install_in_detail(wanted: dict[str, Any]) -> dict[str, Any]:
    """Returns the host's answer, with `needsRestart`, and in `changed` the new version of each that was replaced."""
    base = distributions.find(folder for folder in baseline.path if folder and folder != _layer)
    needs: dict[str, list[dict[str, object]]] = {}
    payload = {
        **wanted,
        "base": {"versions": {name: found.version for name, found in base.items()}, "needs": needs},
        "pythonVersion": ".".join(map(str, sys.version_info[:3])),
        "platform": system.describe_build(),
    }
    while True:
        held = baseline.packages
        answer = request("kernel.install", payload)
        if "describe" in answer:
            from .dependents import needs_for

            needs.update(needs_for(answer["describe"], base))
        elif outcome := _apply_offer(wanted, held, answer):
            return outcome


@uninterruptible
def _apply_offer(wanted: dict[str, Any], held: object, answer: dict[str, Any]) -> dict[str, Any] | None:
    """The commit point: an earlier abort leaves kernel and host unchanged, and a later one undoes nothing."""
    if not _confirm(held, answer["offer"]):
        return None
    changed = _switch(answer)
    outcome = {
        **answer,
        "changed": {name: new.version for name, new in changed.items()},
        "needsRestart": sorted(name for name, new in changed.items() if not _loaded.get(name, new).is_same(new)),
    }
    invoke.commit_result(wanted, _for_host(outcome))
    return outcome


@atomic
def _confirm(held: object, offer: dict[str, Any]) -> bool:
    """Tells the host that we accept its layer. False if another thread has installed since, so the layer lacks that."""
    if baseline.packages is not held:
        return False
    control.send(frame({"type": "installed", **offer}))
    baseline.packages = offer["installed"]
    return True


def _switch(answer: dict[str, Any]) -> dict[str, distributions.Distribution]:
    """Replaces the old layer with the new one. Returns the distributions that replaced another version."""
    global _layer
    old, _layer = _layer, answer["layer"]
    if _layer == old:
        return {}
    before = distributions.find(sys.path)
    with baseline.Updating():
        _put_on_path(old)
        _replace_in_variable("PATH", old and os.path.join(old, "bin"), _layer and os.path.join(_layer, "bin"))
        # Child processes need the layer too. We write a `.pth` file only into an environment that we created.
        if answer["owned"]:
            with open(f"{site.getsitepackages()[0]}/{_LINK_FILE}", "w", encoding="ascii") as link:
                link.write(
                    f"import sys, site; sys.path.insert(0, {_layer!a}); site.addsitedir({_layer!a})\n" if _layer else ""
                )
        else:
            _replace_in_variable("PYTHONPATH", old, _layer)
    after = distributions.find(sys.path)
    changed = {name: new for name, new in after.items() if not before.get(name, new).is_same(new)}
    for name in changed:
        if before[name].is_imported():
            _loaded.setdefault(name, before[name])
    return changed


def _put_on_path(old: str | None) -> None:
    """Puts the layer after the standard library and the user's own folders, and before every `site-packages`."""
    sys.path[:] = [folder for folder in sys.path if folder not in (old, _layer)]
    if _layer:
        sites = (
            index for index, folder in enumerate(sys.path) if str(folder).endswith(("site-packages", "dist-packages"))
        )
        place = next(sites, len(sys.path))
        sys.path.insert(place, _layer)
        count, finders = len(sys.path), list(sys.meta_path)
        site.addsitedir(_layer)
        # An editable project comes before any copy of it that the interpreter has installed.
        added, sys.path[count:] = sys.path[count:], []
        sys.path[place:place] = added
        _put_before_path_finder([finder for finder in sys.meta_path if finder not in finders])
    sys.path_importer_cache.clear()


def _put_before_path_finder(finders: list[Any]) -> None:
    from importlib.machinery import PathFinder

    for finder in finders:
        if PathFinder in sys.meta_path[: sys.meta_path.index(finder)]:
            sys.meta_path.remove(finder)
            sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)


def _replace_in_variable(name: str, old: str | None, new: str | None) -> None:
    folders = [folder for folder in os.environ.get(name, "").split(os.pathsep) if folder and folder != old]
    if new:
        folders.insert(folders[:1] == [_own_bin], new)
    os.environ[name] = os.pathsep.join(folders)
