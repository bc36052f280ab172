"""What a cell gets when it imports `IPython` and none is installed. Stored pickles name this package's classes."""

from . import display
from .shell import InteractiveShell, get_ipython

__all__ = ["InteractiveShell", "display", "get_ipython"]
