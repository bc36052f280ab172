"""Frozen copies of the kernel. A copy costs a fork, and is pickled only if the host asks, beside the next cell.

The copy itself never runs the user's code. For each attempt it clones a worker, so a value that hangs or crashes its
pickler costs one attempt and not the copy. Orders come from the warden, as a signal and a note on the slate.
"""

import os
import sys

from ..cpython import (
    SIG_BLOCK,
    SIG_SETMASK,
    SIGCHLD,
    SIGKILL,
    SIGUSR1,
    SIGUSR2,
    pthread_sigmask,
    signal,
    sigwait,
    valid_signals,
)
from ..sys.clone import clone
from ..sys.descriptors import any_of_users, release_all_but
from ..sys.lifetime import set_name
from ..sys.processes import FROZEN_NAME, is_computing, send_signal
from ..wire import frame, from_json
from . import classes, surroundings
from .requests import save_or_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ..sys.slate import Slate
    from ..wire import Channel

_WORKER_RECURSION_LIMIT = 10_000
_ALL_SIGNALS = valid_signals()

_unreleased: list[int] = []


def freeze(channel: Channel, slate: Slate) -> int | None:
    """The copy's pid, or None where there can be no copy. Call `wait_for_release` before the next cell."""
    classes.note_named()
    random_state = surroundings.random_state()
    must_wait = any_of_users()
    released, held = os.pipe()
    if must_wait:
        _unreleased.append(released)
    else:
        os.close(released)
    mask = pthread_sigmask(SIG_BLOCK, _ALL_SIGNALS)
    pid = None
    try:
        pid = clone(as_sibling=True)
        if pid == 0:
            os.setpgid(0, 0)
            set_name(FROZEN_NAME)
            release_all_but(channel.fd, slate.fd, held)
            os.close(held)
            _wait_for_orders(channel, slate, random_state)
    finally:
        if pid == 0:
            os._exit(1)
        os.close(held)
        pthread_sigmask(SIG_SETMASK, mask)
    return pid


def wait_for_release() -> None:
    """Until the copy has let go of its descriptors, a port or a lock that the next cell closes would stay taken."""
    from select import POLLIN, poll

    while _unreleased:
        released = poll()
        released.register(_unreleased[0], POLLIN)
        released.poll(1000)
        os.close(_unreleased.pop(0))


def _wait_for_orders(channel: Channel, slate: Slate, random_state: object) -> NoReturn:
    # No finalizer may run here: one could delete a temporary file that the kernel still uses.
    __import__("gc").disable()
    signal(SIGCHLD, lambda number, frame: None)
    worker = None
    while True:
        number = sigwait((SIGUSR1, SIGUSR2, SIGCHLD))
        if worker and number != SIGCHLD:
            was_waiting = not is_computing(worker)
            send_signal(worker, SIGKILL)
            os.waitpid(worker, 0)
            worker = None
            if number == SIGUSR2:
                channel.send(frame({"type": "stopped", "wasWaiting": was_waiting}))
        if number == SIGUSR1:
            worker = clone(as_sibling=False)
            if worker == 0:
                _work(channel, slate, random_state)
        elif worker and (ended := os.waitpid(worker, os.WNOHANG))[0]:
            worker = None
            if ended[1]:
                channel.send(frame({"type": "workerEnded", "status": os.waitstatus_to_exitcode(ended[1])}))


def _work(channel: Channel, slate: Slate, random_state: object) -> NoReturn:
    try:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _WORKER_RECURSION_LIMIT))
        save_or_report(channel, from_json(slate.order()), random_state)
    finally:
        os._exit(0)
