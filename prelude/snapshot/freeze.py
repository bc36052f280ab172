"""Frozen copies of the kernel. A copy costs a fork, and is pickled only if the host asks, while the next cell runs.

The copy itself never runs the user's code. For each attempt it clones a worker, so a value that hangs or crashes its
pickler costs one attempt and not the copy. The supervisor passes the host's orders on as signals, with the details in
the shared status.
"""

import os
import sys

from ..sys import clone, descriptors, lifetime, processes, signals
from ..wire import frame, from_json
from . import classes, surroundings
from .requests import save_or_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ..sys import shared_status
    from ..wire import Channel

_WORKER_RECURSION_LIMIT = 10_000

_unreleased: list[int] = []
"""Pipes, each of which ends when a copy has released the descriptors that it inherited."""


def freeze(channel: Channel, status: shared_status.SharedStatus) -> int | None:
    """The copy's pid, or None where there can be no copy. Call `wait_for_release` before the next cell."""
    classes.note_named()
    random_state = surroundings.random_state()
    must_wait = descriptors.has_user_descriptors()
    released, held = os.pipe()
    if must_wait:
        _unreleased.append(released)
    else:
        os.close(released)
    mask = signals.block_all()
    pid = None
    try:
        pid = clone.clone(as_sibling=True)
        if pid == 0:
            lifetime.become_frozen_copy()
            descriptors.release_all_but(channel.fd, status.fd, held)
            os.close(held)
            _wait_for_orders(channel, status, random_state)
    finally:
        if pid == 0:
            os._exit(1)
        os.close(held)
        signals.block_only(mask)
    return pid


def wait_for_release() -> None:
    """Until the copy has released its descriptors, a port or a lock that the next cell closes would stay taken."""
    while _unreleased:
        descriptors.Poller(_unreleased[0]).wait(1000)
        os.close(_unreleased.pop(0))


def _wait_for_orders(channel: Channel, status: shared_status.SharedStatus, random_state: object) -> NoReturn:
    # No finalizer may run here: one could delete a temporary file that the kernel still uses.
    __import__("gc").disable()
    signals.watch_children()
    worker = None
    while True:
        number = signals.wait_for(signals.SAVE, signals.STOP_SAVING, signals.CHILD_ENDED)
        if worker and number != signals.CHILD_ENDED:
            was_waiting = not processes.is_computing(worker)
            processes.send_signal(worker, signals.KILL)
            processes.reap(worker, wait=True)
            worker = None
            if number == signals.STOP_SAVING:
                channel.send(frame({"type": "stopped", "wasWaiting": was_waiting}))
        if number == signals.SAVE:
            worker = clone.clone(as_sibling=False)
            if worker == 0:
                _work(channel, status, random_state)
        elif worker and (exit_code := processes.reap(worker)) is not None:
            worker = None
            if exit_code:
                channel.send(frame({"type": "workerEnded", "status": exit_code}))


def _work(channel: Channel, status: shared_status.SharedStatus, random_state: object) -> NoReturn:
    try:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _WORKER_RECURSION_LIMIT))
        save_or_report(channel, from_json(status.read_save_order()), random_state)
    finally:
        os._exit(0)
