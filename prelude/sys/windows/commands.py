"""A shell command in a job of its own, with stdout and stderr on one pipe and no stdin."""

import _winapi
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from tempfile import NamedTemporaryFile

from . import channels, jobs, signals, win32

_CREATE_SUSPENDED = 4
_PIPE_BYTES = 1 << 16
_REJECT_REMOTE_CLIENTS = 8
_FILE_READ_ATTRIBUTES = 0x80
_CONTROL_C_EXIT = 0xC000013A
_MAX_LINE_CHARS = 8000
"""`cmd` takes no more."""


def _git_bash() -> str | None:
    """Not the `bash` on PATH, which may be WSL's, and would see neither this Python nor these paths."""
    git = shutil.which("git")
    # Git is in `cmd` or in `mingw64\bin` of its installation.
    homes = [os.path.join(git, *[os.pardir] * depth) for depth in (2, 3)] if git else []
    homes += [os.path.join(os.environ["PROGRAMFILES"], "Git")] if "PROGRAMFILES" in os.environ else []
    return next(filter(os.path.isfile, (os.path.abspath(f"{home}/bin/bash.exe") for home in homes)), None)


PLAIN_SHELL = _git_bash()
"""The shell for `%%sh`, if there is one."""
DEFAULT_SHELL = PLAIN_SHELL or os.environ.get("COMSPEC", "cmd.exe")


def dialect_of(shell: str) -> str:
    """`sh`, `cmd` or `PowerShell`."""
    name = os.path.splitext(os.path.basename(shell))[0].lower()
    return {"cmd": "cmd", "powershell": "PowerShell", "pwsh": "PowerShell"}.get(name, "sh")


def _command_line(program: str, script: str, clean_up: ExitStack) -> str:
    def in_file(suffix: str, newline: str) -> str:
        with NamedTemporaryFile("w", encoding="utf-8", newline=newline, suffix=suffix, delete=False) as file:
            clean_up.callback(os.unlink, file.name)
            file.write(script)
        return file.name

    if dialect_of(program) == "PowerShell":
        return subprocess.list2cmdline([program, "-NoProfile", "-NonInteractive", "-Command", script])
    if dialect_of(program) == "sh":
        # Git's programs split a command line by rules of their own, which would change backslashes.
        return subprocess.list2cmdline([program, in_file(".sh", "\n").replace("\\", "/")])
    # Only if need be, since a batch file reads `%` differently.
    if "\n" in script.strip() or len(script) > _MAX_LINE_CHARS:
        script = '"{}"'.format(in_file(".cmd", "\r\n"))
    return f'"{program}" /d /q /s /c "{script.strip()}"'


def _open_pipe(ours: ExitStack, theirs: ExitStack) -> tuple[int, int]:
    """Its reading end is overlapped, so that it can be waited for along with the shell."""
    name = rf"\\.\pipe\ipython-provisioner-{os.urandom(16).hex()}"
    flags = _winapi.PIPE_ACCESS_INBOUND | _winapi.FILE_FLAG_OVERLAPPED | _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE
    reading = _winapi.CreateNamedPipe(name, flags, _REJECT_REMOTE_CLIENTS, 1, _PIPE_BYTES, _PIPE_BYTES, 0, 0)
    ours.callback(_winapi.CloseHandle, reading)
    access = _winapi.GENERIC_WRITE | _FILE_READ_ATTRIBUTES
    writing = _winapi.CreateFile(name, access, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    theirs.callback(_winapi.CloseHandle, writing)
    return reading, writing


class Command:
    """A variable whose change is None is left out. If this raises, nothing is left running."""

    def __init__(self, shell: str, script: str, changes: Mapping[str, str | None]) -> None:
        if not (program := shutil.which(shell)):
            raise FileNotFoundError(2, "No such file or directory")
        variables = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
        with ExitStack() as ours, ExitStack() as theirs:
            self._pipe, output = _open_pipe(ours, theirs)
            # `NUL` would pass for a terminal, and programs would ask questions.
            stdin, never_written = _winapi.CreatePipe(None, 0)
            theirs.callback(_winapi.CloseHandle, stdin)
            _winapi.CloseHandle(never_written)
            for handle in (stdin, output):
                os.set_handle_inheritable(handle, True)
            startup = subprocess.STARTUPINFO(
                dwFlags=_winapi.STARTF_USESTDHANDLES,
                hStdInput=stdin,
                hStdOutput=output,
                hStdError=output,
                lpAttributeList={"handle_list": [stdin, output]},
            )
            line = _command_line(program, script, ours)
            self._job = jobs.create()
            self._process, thread, self.pid, _ = _winapi.CreateProcess(
                program, line, None, None, True, _CREATE_SUSPENDED, dict(sorted(variables.items())), None, startup
            )
            ours.callback(_winapi.CloseHandle, self._process)
            theirs.callback(_winapi.CloseHandle, thread)
            try:
                jobs.add(self._job, self._process)
            except OSError:
                _winapi.TerminateProcess(self._process, 1)
                raise
            win32.call("ResumeThread", thread)
            self._ours = ours.pop_all()

    def __del__(self) -> None:
        if hasattr(self, "_job"):
            _winapi.CloseHandle(self._job)

    def has_processes(self) -> bool:
        return jobs.has_processes(self._job)

    def signal(self, number: int) -> None:
        """Any signal ends all of its processes at once."""
        jobs.kill(self._job, -number)

    def read_until_exit(self, write: Callable[[bytes], object]) -> int:
        """Passes on the output up to the shell's exit, and returns its exit code, or a signal negated."""
        while self._wait_for_output() and (data := self.read()):
            write(data)
        channels.wait_for_any([self._process])
        with suppress(BrokenPipeError):
            if waiting := _winapi.PeekNamedPipe(self._pipe, 0)[0]:
                write(self._with_plain_newlines(channels.read(self._pipe, int(waiting))))
        code = _winapi.GetExitCodeProcess(self._process)
        return -signals.INTERRUPT if code == _CONTROL_C_EXIT else code - (code >> 31 << 32)

    def _wait_for_output(self) -> bool:
        """False once the shell has exited."""
        with channels.Readiness(self._pipe) as event:
            return channels.wait_for_any([self._process, *filter(None, [event])], None if event else 0) != self._process

    def read(self) -> bytes:
        """Blocks, and gives no bytes once every process has closed the pipe."""
        return self._with_plain_newlines(channels.read(self._pipe, _PIPE_BYTES))

    def _with_plain_newlines(self, data: bytes) -> bytes:
        """A line's two ending bytes come in one write, but a full pipe can part them."""
        with suppress(BrokenPipeError):
            while data.endswith(b"\r") and _winapi.PeekNamedPipe(self._pipe, 0)[0]:
                data += channels.read(self._pipe, 1)
        return data.replace(b"\r\n", b"\n")

    def close(self) -> None:
        with suppress(OSError):  # A process that the script left running may still have its file open.
            self._ours.close()

    def discard(self) -> None:
        """For a command whose output nothing will read."""
        self.signal(signals.KILL)
        self.close()
