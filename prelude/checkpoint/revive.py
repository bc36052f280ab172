"""Makes a kernel of a process that has just been cloned from an exact copy.

Its memory, threads and descriptors are as they were. What is left to do is to connect it to a host: to the same one as
a replacement, or to another provisioner as a fork.
"""

import atexit
import os
import sys

from .. import PACKAGE
from ..core import streams
from ..cpython import internals
from ..environment import baseline
from ..sys import descriptors, exact_copy, lifetime, shared_status, sockets
from ..wire import Descriptor, from_json, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ..wire import Channel, Header

_FAMILY_VARIABLE = "IPYTHON_PROVISIONER_FAMILY"


def refuse(tie: Header, status: shared_status.SharedStatus) -> NoReturn:
    status.write_text(status.REVIVAL, to_json(tie))
    status.report_revival(is_ready=False)
    os._exit(0)


def as_replacement(control: Channel, replies: Channel, snapshots: Channel, status: shared_status.SharedStatus) -> None:
    """Takes over the channels of the kernel that it replaces, which may have ended in the middle of a frame.

    So the host sends a marker once that kernel is gone, and we answer with the same. Each side skips what came before.
    """
    marker = status.read_text(status.REVIVAL)
    lifetime.follow_supervisor()
    status.report_revival(is_ready=True)
    control.skip_past(marker)
    replies.skip_past(marker)
    control.send(marker)
    _finish()


def as_fork(control: Channel, replies: Channel, snapshots: Channel, status: shared_status.SharedStatus) -> None:
    """Gets new channels from the host, and splits in two: a kernel, and a supervisor of its own."""
    lifetime.become_supervisor()
    new_status = shared_status.create_file()
    connection = sockets.connect_to_host(status.read_text(status.REVIVAL))
    status.report_revival(is_ready=True)
    stdout, stderr, new_control, supervision, new_replies, new_snapshots, script = sockets.receive_handles(connection)
    with open(script, "rb", closefd=False) as file:
        order = from_json(line := file.readline())
    os.lseek(script, len(line), os.SEEK_SET)

    status.switch_to(new_status)
    exact_copy.map_from_file(status)
    replacements = {1: stdout, 2: stderr, control.fd: new_control, replies.fd: new_replies, snapshots.fd: new_snapshots}
    descriptors.replace_files(replacements)
    inherited = {
        Descriptor.CONTROL: script,
        Descriptor.SUPERVISOR: supervision,
        Descriptor.REPLIES: status.fd,
        Descriptor.SNAPSHOTS: snapshots.fd,
    }
    exact_copy.continue_under_supervisor(order["arguments"], order["environment"], inherited, status)
    lifetime.follow_supervisor()
    for fd in (script, supervision, *replacements.values()):
        os.close(fd)
    with baseline.Updating():
        exact_copy.replace_variable(_FAMILY_VARIABLE, order["environment"][_FAMILY_VARIABLE])
    internals.forget_clean_up()
    atexit.register(_skip_finalization)
    _finish()


def _skip_finalization() -> None:
    """The last exit handler. Freeing the objects would copy all the memory that a fork shares with its parent."""
    if not descriptors.files_being_written():
        streams.flush()
        os._exit(0)


def _finish() -> None:
    lifetime.name_as_kernel()
    if event_loop := sys.modules.get(f"{PACKAGE}.core.event_loop"):
        event_loop.after_revival()
    if threading := sys.modules.get("threading"):
        internals.update_native_ids(threading, exact_copy.native_id)
