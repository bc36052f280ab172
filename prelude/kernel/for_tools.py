"""What the host asks of a kernel on behalf of a model's tools."""

import os
import sys

from .. import PACKAGE
from ..checkpoint import ties
from ..sys import lifetime
from ..wire import clean

_MAX_COMMAND_CHARS = 80


def background_jobs(_: None) -> list[str]:
    """The commands, threads and tasks that cells have left running, each in a few words."""
    by_pid = lifetime.started_by_cells()
    if handles := sys.modules.get(f"{PACKAGE}.shell.handle"):
        by_pid |= handles.running_commands()
    commands = by_pid.values()
    # `multiprocessing` starts these two for itself.
    jobs = [f"`{each[:_MAX_COMMAND_CHARS]}`" for each in commands if each and "from multiprocessing." not in each]
    jobs += (f"thread {thread.name}" for _, thread in ties.busy_threads() if thread)
    if event_loop := sys.modules.get(f"{PACKAGE}.core.event_loop"):
        tasks = sys.modules["asyncio"].all_tasks(event_loop.kernel_loop())
        jobs += sorted(f"task {getattr(task.get_coro(), '__qualname__', task.get_name())}" for task in tasks)
    return list(map(clean, jobs))


def report_jobs(_: None) -> list[str]:
    """The output of a `bash()` job goes to its handle, and so is not in the background output."""
    handles = sys.modules.get(f"{PACKAGE}.shell.handle")
    return list(map(clean, handles.report_jobs())) if handles else []


def write_file(request: dict[str, str]) -> str:
    """Returns the file's full path. The kernel writes it, so that its sandbox and its working directory apply."""
    path = os.path.abspath(request["path"])
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w" if path in request["replaceable"] else "x", encoding="utf-8") as file:
        file.write(request["text"])
    return clean(path)
