"""Points a cell's imports of IPython at our stand-ins.

The import statements are rewritten, and `sys.modules` never has an `IPython` that is not the real one. Libraries look
there, or try the import, and would take a stand-in for Jupyter or fail on what it lacks.
"""

import ast
import sys
from importlib.util import find_spec

from .. import PACKAGE
from ..core import namespace
from . import ipython

_ROOT = f"{PACKAGE}.magics.ipython"
_STAND_INS = {
    **dict.fromkeys(("IPython", "IPython.core.getipython", "IPython.core.interactiveshell"), ipython),
    **dict.fromkeys(
        ("IPython.display", "IPython.core.display", "IPython.core.display_functions", "IPython.lib.display"),
        ipython.display,
    ),
}


def _is_installed() -> bool:
    if "IPython" in sys.modules:
        return sys.modules["IPython"] is not None
    return bool((spec := find_spec("IPython")) and spec.origin)


def _module_for(module: str, name: str) -> str:
    """Where `from module import name` is to look."""
    if not (stand_in := _STAND_INS.get(module)) or name not in (*stand_in.__all__, "*"):
        return module
    # The real one gives None here, so a script that imports it could not run its magics.
    replaces_real = name == "get_ipython" and name in namespace.variables
    return stand_in.__name__ if replaces_real or not _is_installed() else module


class _Redirect(ast.NodeTransformer):
    def visit_ImportFrom(self, node: ast.ImportFrom) -> object:
        if node.level or not node.module or node.module not in _STAND_INS:
            return node
        parts = (ast.ImportFrom(_module_for(node.module, alias.name), [alias], 0) for alias in node.names)
        return [ast.copy_location(part, node) for part in parts]

    def visit_Import(self, node: ast.Import) -> object:
        for alias in node.names:
            if alias.name in _STAND_INS and not _is_installed():
                if alias.asname:
                    alias.name = _STAND_INS[alias.name].__name__
                elif alias.name in ("IPython", "IPython.display"):
                    alias.name, alias.asname = _ROOT, "IPython"
        return node


def redirect_imports(tree: ast.Module) -> None:
    """Changes the tree in place. A name that has no stand-in is left to fail as a missing module."""
    _Redirect().visit(tree)
