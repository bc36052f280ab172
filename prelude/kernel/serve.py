"""Sets the kernel up, and answers the host's requests one at a time."""

import faulthandler
import os
import sys

from .. import helpers, imports, script
from ..cpython import internals
from ..output import ownership, streams
from ..wire import frame, settings
from . import cell, control, interrupts, namespace, retries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..sys.slate import Slate
    from ..wire import Channel, Frame, Header

_HAS_MEMORY_LIMIT = "memoryBytes" in settings

replies: Channel
_freezing = False
while_idle: Callable[[int], None] | None = None
"""Runs background tasks until the given descriptor can be read."""


def serve(channel: Channel, replies_channel: Channel, snapshots: Channel, slate: Slate) -> None:
    global replies
    replies = replies_channel
    control.connect(channel)
    cell.install()
    faulthandler.enable(slate.fd)
    interrupts.install(slate)
    retries.install()
    ownership.install()
    streams.install()
    script.install()
    helpers.install()
    imports.load("snapshot.surroundings")
    imports.when_imported("multiprocessing.forkserver", lambda module: _note_forkserver(module, slate))
    os.register_at_fork(after_in_child=lambda: _disown(channel, snapshots))
    control.send(frame({"type": "ready", "pid": os.getpid()}))
    try:
        while (request := _next_request(channel))[0]["type"] != "exit":
            _answer(*request, channel, snapshots, slate)
    except (EOFError, ConnectionError):
        pass
    _prepare_to_exit()


def _next_request(channel: Channel) -> Frame:
    while (request := channel.take()) is None:
        if while_idle:
            while_idle(channel.fd)
        else:
            channel.wait()
        channel.fill()
    return request


def _answer(request: Header, body: bytes, channel: Channel, snapshots: Channel, slate: Slate) -> None:
    interrupts.begin(request["id"])
    done: Header = {}
    result = b""
    if request["type"] == "execute":
        tally = imports.load("confinement.relief").Tally(request, slate) if _HAS_MEMORY_LIMIT else None
        done, result = cell.execute(request, body.decode())
        if tally and (freed := tally.settle()) is not None:
            done["freed"] = freed
    elif request["type"] == "invoke":
        done = imports.load("kernel.invoke").invoke(request, body)
    elif request["type"] == "state":
        done = imports.load("snapshot.requests").answer(request, channel, snapshots)
    interrupts.end()
    streams.wait_for_writes()
    done["type"] = "done"
    if (names := namespace.names_if_changed()) is not None:
        done["names"] = names
    # Before the answer, so that whatever the host knows to be finished survives a crash.
    freezer = _freeze(done, snapshots, slate) if request.get("freeze") else None
    control.send(frame(done, result))
    # While the host is busy with the answer.
    _repair()
    if freezer:
        freezer.wait_for_release()


def _freeze(done: Header, snapshots: Channel, slate: Slate) -> Any:
    global _freezing
    try:
        _repair()
        freezer = imports.load("snapshot.freeze")
        _freezing = True
        done["copy"] = freezer.freeze(snapshots, slate)
    except Exception:
        return None  # Out of descriptors, say. The host then has the kernel itself save.
    finally:
        _freezing = False
    return freezer


def _repair() -> None:
    """Leaves the process fit for the next cell."""
    interrupts.take_over()
    imports.keep_finder()
    namespace.repair()
    streams.repair()
    script.after_cell()


def _note_forkserver(module: Any, slate: Slate) -> None:
    ensure_running = module.ForkServer.ensure_running

    def ensure_and_note(server: Any) -> None:
        ensure_running(server)
        if not ownership.forked:
            slate.mark_forkserver(internals.forkserver_pid(server))

    module.ForkServer.ensure_running = ensure_and_note


def _disown(*channels: Channel) -> None:
    """A forked child is an ordinary process: it never speaks to the host. A frozen copy sees to its own channels."""
    if not ownership.forked:
        ownership.forked = True
        for channel in () if _freezing else (*channels, replies):
            channel.close()
        faulthandler.disable()
        interrupts.leave_to_child()


def _prepare_to_exit() -> None:
    """The interpreter now runs `atexit` and flushes open files. It must not wait for the cells' threads or children."""
    if threading := sys.modules.get("threading"):
        internals.skip_joining_at_exit(threading)
    if processes := sys.modules.get("multiprocessing.process"):
        for child in processes.active_children():
            child.kill()
