"""Makes a cell behave as it would in a script."""

import os
import sys

from ..imports import load, when_imported
from ..kernel import namespace
from . import sources, system


def install() -> None:
    namespace.repair()
    sys.argv[:] = [""]
    sys.path.insert(0, "")
    if os.environ.get("PYTHONSAFEPATH") == "ipython-provisioner":
        del os.environ["PYTHONSAFEPATH"]
    path = os.environ.get("PATH", os.defpath).split(os.pathsep)
    own_bin = os.path.dirname(sys.executable)
    os.environ["PATH"] = os.pathsep.join(path if path[0] == own_bin else [own_bin, *path])
    os.system = system.system
    when_imported("linecache", sources.share)
    when_imported("inspect", lambda inspect: load("script.class_source").install(inspect))
    when_imported("asyncio", lambda asyncio: load("kernel.event_loop"))
    when_imported("multiprocessing.spawn", lambda spawn: load("script.process_pools").install(spawn))
