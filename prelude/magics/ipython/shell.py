"""`get_ipython()`, for the calls that a notebook's magics become when it is exported as a script.

It is a variable of the cells and not a builtin, since libraries take that builtin as the sign of Jupyter.
"""

import sys

from ...core import cell, sources
from .. import table


class InteractiveShell:
    """Runs magics and shell commands. It has nothing else of IPython's shell."""

    def __init__(self) -> None:
        self.config: dict[str, object] = {}

    def __repr__(self) -> str:
        return "<a shell for magics: this is not IPython>"

    def run_line_magic(self, magic_name: str, line: str) -> object:
        """`%magic_name line`."""
        name = {"pinfo": "?", "pinfo2": "??"}.get(magic_name, magic_name)
        return table.run_in(sys._getframe(1), name, line.strip())

    def magic(self, line: str) -> object:
        """`%line`."""
        name, _, arguments = line.strip().removeprefix("%").partition(" ")
        return table.run_in(sys._getframe(1), name, arguments.strip())

    def system(self, cmd: str) -> None:
        """`!cmd`."""
        table.run_in(sys._getframe(1), "!", cmd)

    def getoutput(self, cmd: str, split: bool = True) -> object:
        """`!!cmd`. Without `split`, the lines are one text."""
        lines = table.run_in(sys._getframe(1), "!!", cmd)
        return lines if split else "".join(f"{line}\n" for line in lines)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> object:
        """`%%magic_name line`, with `cell` as its body."""
        return _run_cell_magic(magic_name, line.strip(), cell)


def _run_cell_magic(name: str, arguments: str, text: str) -> object:
    # The body's lines are not the calling cell's, so tracebacks need a source of their own.
    filename = f"<%%{name} {hash(text) & 0xFFFFFF:06x}>"
    sources.remember(filename, text)
    return cell.run_nested(table.cell_magic(name), arguments, table.Body(text, filename, 1))


_shell = InteractiveShell()


def get_ipython() -> InteractiveShell:
    """An object with `run_line_magic`, `run_cell_magic`, `system` and `getoutput`, as exported notebooks call them."""
    return _shell
