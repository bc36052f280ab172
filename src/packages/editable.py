"""Lets a kernel's child processes import the editable projects in this folder.

They have the folder in PYTHONPATH, where Python reads no `.pth` files.
"""

import os
import site
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_layer = os.path.dirname(__file__)
_count, _finders = len(sys.path), list(sys.meta_path)
site.addsitedir(_layer)
# The project comes before any copy of it that the interpreter has installed.
_added, sys.path[_count:] = sys.path[_count:], []
_place = sys.path.index(_layer) if _layer in sys.path else _count
sys.path[_place:_place] = _added
sys.meta_path.sort(key=lambda finder: finder in _finders)

# This file hides the interpreter's own `sitecustomize`.
_own = PathFinder.find_spec("sitecustomize", [it for it in sys.path[_place:] if os.path.abspath(it) != _layer])
if _own and _own.loader:
    _own.loader.exec_module(module_from_spec(_own))
