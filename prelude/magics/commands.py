"""`!command`, `!!command`, `%ls`, `%%bash` and `%%sh`."""

import sys

from ..core.cell import run_as_user
from ..core.interrupts import was_own_cell_stopped
from ..core.streams import write_stderr
from ..cpython import SIGINT
from ..shell.job import Job, default_shell
from ..sys import commands
from ..wire import settings
from .expand import expand
from .table import Body, Scope, UsageError


class Lines(list[str]):
    """A command's output, by line. `returncode` is its exit code."""

    returncode = 0

    @property
    def n(self) -> str:
        """The lines, joined by newlines."""
        return "\n".join(self)

    @property
    def s(self) -> str:
        """The lines, joined by spaces."""
        return " ".join(self)


def _stream(command: str, copy: list[str] | None = None, shell: str = default_shell, *, echoes: bool = True) -> int:
    stdout = sys.stdout

    def write(text: str) -> None:
        if copy is not None:
            copy.append(text)
        if echoes:
            stdout.write(text)

    job = Job(command, write, shell=shell)
    try:
        job.start()
        job.wait()
    except BaseException:
        job.cancel()
        raise
    finally:
        # Stop collecting: a background child may print for ever, and the list would grow with it.
        copy = None
    return job.exit_code or 0


def run(command: str, scope: Scope) -> None:
    """`!command`."""
    command = expand(command, scope)
    # The real pip may be missing, or another interpreter's. Behind a launcher it is the only way to install.
    if "pip" in command and "hostOutputFolder" not in settings:
        from .pip import install_for_command

        if install_for_command(command):
            return
    exit_code = _stream(command)
    is_our_doing = exit_code in (-SIGINT, 128 + SIGINT) and was_own_cell_stopped()
    # Many commands fail without a word, and a model would take that for success.
    if exit_code and not is_our_doing:
        write_stderr(f"[The command ended with exit code {exit_code}.]\n")


def capture(command: str, scope: Scope, *, echoes: bool = True) -> Lines:
    """`name = !command`."""
    pieces: list[str] = []
    exit_code = _stream(expand(command, scope), pieces, echoes=echoes)
    text = "".join(pieces).replace("\r\n", "\n")
    lines = Lines(text.removesuffix("\n").split("\n") if text else ())
    lines.returncode = exit_code
    return lines


def capture_quietly(command: str, scope: Scope) -> Lines:
    """`!!command`."""
    return capture(command, scope, echoes=False)


def ls(arguments: str, scope: Scope) -> None:
    """`%ls`, with the arguments of `ls`, or under `cmd` those of `dir`."""
    run(f"{'dir /b' if commands.dialect_of(default_shell) == 'cmd' else 'ls'} {arguments}", scope)


def _script(name: str, shell: str | None, arguments: str, body: Body) -> None:
    if not shell or commands.dialect_of(shell) != "sh":
        instead = commands.dialect_of(default_shell)
        raise UsageError(f"%%{name} needs bash, which Git for Windows brings. `!` and bash() run {instead} here")
    if arguments not in ("", "--no-raise-error"):
        raise UsageError(f"%%{name} takes no argument but --no-raise-error, not {arguments!r}")
    exit_code = run_as_user(_stream, body.text, None, shell)
    if exit_code and not arguments:
        from subprocess import CalledProcessError

        raise CalledProcessError(exit_code, f"%%{name}")


def bash(arguments: str, body: Body) -> None:
    """`%%bash`, in the shell that `bash()` uses."""
    _script("bash", default_shell, arguments, body)


def sh(arguments: str, body: Body) -> None:
    """`%%sh`, in `/bin/sh` unless the options choose a shell or a prefix."""
    # A prefix is written for the usual shell, and may not suit another.
    is_configured = settings.get("shellPath") or settings.get("commandPrefix")
    _script("sh", default_shell if is_configured else commands.PLAIN_SHELL, arguments, body)
