"""Takes a frozen copy: a paused clone of the kernel, which costs about as much as a fork.

A copy never runs the user's code itself. At a signal from the supervisor it clones a process, which is the supervisor's
child too. So a copy can be used many times, and a value that crashes its pickler costs one attempt and not the copy.

A kernel with no tie to the outside is copied exactly, threads included. A clone of that copy can pickle, take the
kernel's place, or become a fork. Any other kernel is copied only for pickling, with no descriptors but those of
files that it reads, and no threads but the native ones that wait for work.
"""

import faulthandler
import gc
import os

from ..core import interrupts, invoke, ownership  # noqa: F401 (loaded now, so that no clone has to)
from ..cpython.collector import other_stacks
from ..snapshot import classes, surroundings
from ..snapshot.requests import save_or_report
from ..sys import clone, descriptors, exact_copy, lifetime, signals
from ..wire import from_json
from . import arrival, revive, ties  # noqa: F401 (loaded now, so that no clone has to)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ..sys import shared_status
    from ..wire import Channel, Header

is_cloning = False
"""True while a copy for pickling is being taken, which runs the hooks of a fork."""


def freeze(control: Channel, replies: Channel, snapshots: Channel, status: shared_status.SharedStatus) -> Header | None:
    """Returns what to tell the host: the copy's pid, if there can be one, and the tie, if it is not exact.

    It returns again, with None, in each clone of that copy that has become a kernel.
    """
    classes.note_named()
    tie = ties.find() if exact_copy.is_available else {"kind": "platform"}
    if not tie:
        pid, order, tie = exact_copy.take(status, ties.flushed_logs())
        if pid:
            return {"copy": pid}
        if order == signals.SAVE:
            _pickle_exact_copy(snapshots, status)
        if order:
            _become_kernel(order, tie, (control, replies, snapshots), status)
            return None
    return {"copy": _copy_for_pickling(snapshots, status), "tie": tie}


def _become_kernel(
    order: int, tie: Header | None, channels: tuple[Channel, Channel, Channel], status: shared_status.SharedStatus
) -> None:
    """Any failure ends this process. The supervisor reports that, and the host falls back on the pickles."""
    try:
        if tie:
            revive.refuse(tie, status)
        (revive.as_fork if order == signals.FORK else revive.as_replacement)(*channels, status)
    except BaseException:
        os._exit(1)


def _pickle_exact_copy(channel: Channel, status: shared_status.SharedStatus) -> NoReturn:
    try:
        ownership.forked = True
        faulthandler.disable()
        interrupts.reset_in_child()
        descriptors.silence_output()
        _pickle(channel, status, surroundings.random_state())
    finally:
        os._exit(1)


def _copy_for_pickling(channel: Channel, status: shared_status.SharedStatus) -> int | None:
    """The copy's pid, or None where the kernel cannot be cloned."""
    global is_cloning
    # The hooks of a fork reseed it.
    random_state = surroundings.random_state()
    must_wait = descriptors.has_user_descriptors()
    released, held = os.pipe()
    mask = signals.block_all()
    pid, is_cloning = None, True
    own_name = lifetime.name_as_frozen()
    try:
        python_threads = set(other_stacks())
        pid = clone.clone(exact_copy.thread_keeping_clone())
        if pid == 0:
            lifetime.become_frozen_copy()
            readers = descriptors.offsets_of_readers()
            descriptors.release_all_but(channel.fd, status.fd, held, *readers)
            descriptors.reopen_readers(readers)
            os.close(held)
            _return_in_each_worker(status)
            descriptors.reopen_readers(readers)
            exact_copy.revive_idle_threads(excluded=python_threads)
            _pickle(channel, status, random_state)
    finally:
        if pid == 0:
            os._exit(1)
        lifetime.name_as_kernel(own_name)
        is_cloning = False
        os.close(held)
        signals.block_only(mask)
        # Until the copy has let go, a port or a lock that the next cell gives up would stay taken.
        if must_wait:
            descriptors.Poller(released).wait(1000)
        os.close(released)
    return pid


def _return_in_each_worker(status: shared_status.SharedStatus) -> None:
    gc.disable()
    while True:
        signals.wait_for(signals.SAVE)
        worker = clone.clone()
        if worker == 0:
            # By the worker, so that the supervisor knows it before it can end.
            return status.set_cloned(signals.SAVE, os.getpid())
        if worker is None:
            status.set_cloned(signals.SAVE, -1)


def _pickle(channel: Channel, status: shared_status.SharedStatus, random_state: object) -> NoReturn:
    try:
        # No finalizer may run here: one could delete a temporary file that the kernel still uses.
        gc.disable()
        order = from_json(status.read_text(status.SAVE_ORDER)) | {"isInCopy": True}
        if order["isIdle"]:
            lifetime.yield_to_others()
        else:
            lifetime.favour_others()
        save_or_report(channel, order, random_state)
    finally:
        os._exit(0)
