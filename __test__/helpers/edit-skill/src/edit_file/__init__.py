"""Edits files, with the host's approval."""

from pathlib import Path

from rlm import bash, emit, host_request

from .lines import line_of


async def run(path: str, old: str, new: str = "") -> int:
    """Replace `old` in a file, and return the number of its line."""
    await host_request("edit.approve", {"path": path})
    text = (await bash(f"cat {path}")).output
    Path(path).write_text(text.replace(old, new, 1))
    diff = {"path": path, "old_str": old, "new_str": new, "start_line": line_of(text, old)}
    emit({"application/vnd.prime-agent.diff+json": diff, "text/plain": f"Edited {path}"})
    return diff["start_line"]
