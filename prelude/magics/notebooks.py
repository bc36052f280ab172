"""`%run` for a notebook, whose cells run in the kernel's own namespace."""

import json
from pathlib import Path
from typing import Any

from ..core import cell
from ..core.compiler import compile_cell
from .table import UsageError


def _code_cells(notebook: Any) -> dict[int, str]:
    """By their numbers, which count the other cells too."""
    if notebook.get("nbformat", 4) != 4:
        raise ValueError(f"it is in nbformat {notebook['nbformat']}, and only 4 is read")
    metadata = notebook.get("metadata") or {}
    language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
    if language and not language.lower().startswith(("python", "ipython")):
        raise ValueError(f"its language is {language}, not Python")
    cells = enumerate(notebook["cells"], 1)
    return {number: "".join(each["source"]) for number, each in cells if each["cell_type"] == "code"}


def run_notebook(path: Path) -> None:
    """Runs the code cells until one fails. Their prints and displays are shown, and their final values are not."""
    try:
        cells = _code_cells(json.loads(path.read_bytes()))
    except (json.JSONDecodeError, UnicodeError) as error:
        raise UsageError(f"cannot run {path.name}: it is not JSON ({error})") from None
    except ValueError as error:
        raise UsageError(f"cannot run {path.name}: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise UsageError(f"cannot run {path.name}: it is JSON, but not a notebook") from None
    for number, source in cells.items():
        cell.run_nested(cell.evaluate, compile_cell(source, f"<{path.name}, cell {number}>"))
        # Otherwise the next cell would draw on this one's figure.
        if cell.flush_figures:
            cell.flush_figures()
