"""`%%capture`, at the level of descriptors, so that it takes in C code and child processes too."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import Any

from ..core import cell, namespace
from ..core.compiler import compile_source
from ..display import publish
from ..display.show import display
from .table import Body, UsageError

_FLAGS = ("--no-stdout", "--no-stderr", "--no-display")


class CapturedIO:
    """A cell's output under `%%capture`. `show()` shows it after all."""

    def __init__(self) -> None:
        self.stdout = self.stderr = ""
        self.outputs: list[dict[str, Any]] = []

    def show(self) -> None:
        """Show stdout, stderr and the displays, in that order."""
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)
        for bundle in self.outputs:
            publish.publish(bundle)

    __call__ = show

    def __str__(self) -> str:
        return self.stdout


@contextmanager
def _stream_into(captured: CapturedIO, fd: int, name: str) -> Iterator[None]:
    with TemporaryFile() as file:
        original = os.dup(fd)
        try:
            os.dup2(file.fileno(), fd)
            yield
        finally:
            os.dup2(original, fd)
            os.close(original)
            file.seek(0)
            setattr(captured, name, file.read().decode("utf-8", "replace"))


def capture(arguments: str, body: Body) -> object:
    """`%%capture [FLAGS] [NAME]`."""
    words = arguments.split()
    names = [word for word in words if word not in _FLAGS]
    if len(names) > 1 or not all(name.isidentifier() for name in names):
        raise UsageError(f"usage: %%capture {' '.join(f'[{flag}]' for flag in _FLAGS)} [NAME]")
    compiled, captured = compile_source(body.in_place(), body.filename), CapturedIO()
    with ExitStack() as undo:
        undo.callback(namespace.variables.update, dict.fromkeys(names, captured))
        for fd, name in ((1, "stdout"), (2, "stderr")):
            if f"--no-{name}" not in words:
                undo.enter_context(_stream_into(captured, fd, name))
        if "--no-display" in words:
            return cell.evaluate(compiled)
        undo.callback(setattr, publish, "captured", publish.captured)
        publish.captured = captured.outputs
        undo.callback(lambda: cell.flush_figures and cell.run_as_user(cell.flush_figures))
        if (value := cell.evaluate(compiled)) is not None:
            cell.run_as_user(display, value)
    return None
