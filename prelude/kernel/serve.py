"""Sets the kernel up, and answers the host's requests one at a time."""

import faulthandler
import os
import sys

from .. import helpers, script
from ..output import ownership, streams
from ..wire import frame
from . import cell, control, interrupts, namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..sys.slate import Slate
    from ..wire import Channel, Frame

replies: Channel
while_idle: Callable[[int], None] | None = None
"""Runs background tasks until the given descriptor can be read."""


def serve(channel: Channel, replies_channel: Channel, slate: Slate) -> None:
    global replies
    replies = replies_channel
    control.connect(channel)
    faulthandler.enable(slate.fd)
    interrupts.install(slate)
    ownership.install()
    streams.install()
    script.install()
    helpers.install()
    os.register_at_fork(after_in_child=lambda: _disown(channel))
    control.send(frame({"type": "ready", "pid": os.getpid()}))
    try:
        while True:
            request, body = _next_request(channel)
            if request["type"] == "execute":
                cell.execute(request, body.decode())
            elif request["type"] == "names":
                interrupts.begin(request["id"])
                interrupts.end()
                control.send(frame({"type": "done", "names": namespace.names_if_changed()}))
            else:
                break
    except (EOFError, ConnectionError):
        pass
    # Returning lets the interpreter run `atexit` and flush open files. It must not wait for the cells' threads.
    if threading := sys.modules.get("threading"):
        vars(threading)["_shutdown"] = lambda: None


def _next_request(channel: Channel) -> Frame:
    while (request := channel.take()) is None:
        if while_idle:
            while_idle(channel.fd)
        else:
            channel.wait()
        channel.fill()
    return request


def _disown(channel: Channel) -> None:
    """A forked child is an ordinary process: it never speaks to the host."""
    if not ownership.forked:
        ownership.forked = True
        channel.close()
        replies.close()
        faulthandler.disable()
        interrupts.leave_to_child()
