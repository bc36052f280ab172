"""Answers the host's requests, one at a time."""

import faulthandler
import os
import sys

from .. import PACKAGE, imports, script
from ..core import control, interrupts, namespace, ownership, streams
from ..cpython import internals
from ..sys import lifetime, meter
from ..wire import frame, settings
from . import setup
from .execute import execute
from .execute import install as install_execute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..sys import shared_status
    from ..wire import Channel, Header

_HAS_MEMORY_LIMIT = "memoryBytes" in settings


def serve(channel: Channel, replies: Channel, snapshots: Channel, status: shared_status.SharedStatus) -> None:
    """Returns when the host says to exit, or is gone."""
    control.connect(channel, replies)
    faulthandler.enable(status.fd)
    setup.install(status)
    lifetime.in_forked_children(lambda: _detach_child(channel, replies, snapshots))
    _report_ready()
    try:
        while (request := control.next_request())[0]["type"] != "exit":
            # A save stops when this arrives, and leaves it unread.
            if request[0]["type"] != "giveWay":
                _answer(*request, channel, snapshots, status)
    except (EOFError, ConnectionError):
        pass  # The host is gone, which means the same as `exit`.
    _prepare_to_exit()


def _answer(
    request: Header, body: bytes, channel: Channel, snapshots: Channel, status: shared_status.SharedStatus
) -> None:
    interrupts.begin(request["id"])
    done: Header = {}
    result = b""
    if request["type"] == "execute":
        started = meter.start()
        done, result = _execute_within_limit(request, body.decode(), status)
        seconds, peak = meter.stop(started)
        done["usage"] = int(seconds * 1e6), peak
    elif request["type"] == "invoke":
        from ..core.invoke import invoke

        done = invoke(request, body, setup.find_function)
    elif request["type"] == "state":
        from ..snapshot.requests import answer

        done = answer(request, channel, snapshots)
    interrupts.end()
    streams.wait_for_writes()
    done["type"] = "done"
    # Not after each unit of a restore, which would take time in the square of their number.
    if request.get("step") != "load" and (names := namespace.names_if_changed()) is not None:
        done["names"] = names
    # Freeze before answering, so that a crash cannot lose a cell that the host knows to be finished.
    if request.get("freeze"):
        if (frozen := _freeze(channel, snapshots, status)) is None:
            # This is a clone of that copy, and the request was answered long ago.
            install_execute()
            return _report_ready()
        done |= frozen
    control.send(frame(done, result))
    # Repair after answering, so that this work overlaps with the host's.
    _repair()


def _report_ready() -> None:
    control.send(frame({"type": "ready", "pid": os.getpid(), "names": namespace.user_names()}))


def _execute_within_limit(request: Header, source: str, status: shared_status.SharedStatus) -> tuple[Header, bytes]:
    if not _HAS_MEMORY_LIMIT:
        return execute(request, source)
    from ..core.memory_limit import MemoryGuard

    guard = MemoryGuard(request, status)
    done, result = execute(request, source)
    if (freed := guard.enforce()) is not None:
        done["freed"] = freed
    return done, result


def _freeze(channel: Channel, snapshots: Channel, status: shared_status.SharedStatus) -> Header | None:
    if not lifetime.CAN_BE_COPIED:
        return {"tie": {"kind": "platform"}}
    try:
        _repair()
        from ..checkpoint.freeze import freeze

        return freeze(channel, control.replies, snapshots, status)
    except Exception:
        return {}  # Out of descriptors, say. The host sees that there is no copy, and has the kernel itself save.


def _repair() -> None:
    """Undoes whatever a cell changed that would break the next one."""
    interrupts.restore_handler()
    imports.keep_finder()
    namespace.repair()
    streams.repair()
    script.after_cell()


def _detach_child(*channels: Channel) -> None:
    """Makes a forked child an ordinary process, which never speaks to the host."""
    if not ownership.forked:
        ownership.forked = True
        is_frozen_copy = getattr(sys.modules.get(f"{PACKAGE}.checkpoint.freeze"), "is_cloning", False)
        # A frozen copy needs the snapshot channel, and releases the others itself.
        for channel in () if is_frozen_copy else channels:
            channel.close()
        faulthandler.disable()
        interrupts.reset_in_child()


def _prepare_to_exit() -> None:
    """The interpreter now runs `atexit` and flushes open files. It must not wait for the cells' threads or children."""
    if threading := sys.modules.get("threading"):
        internals.skip_joining_at_exit(threading)
    if processes := sys.modules.get("multiprocessing.process"):
        for child in processes.active_children():
            child.kill()
