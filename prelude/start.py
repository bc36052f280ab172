"""Splits the interpreter into the warden and the kernel."""

import os

from . import given
from .sys import lifetime
from .sys.descriptors import close_inherited
from .sys.slate import Slate
from .wire import Channel, Descriptor, settings


def main() -> None:
    if b"relay" in given:
        from .confinement.relay import relay

        relay()
    if "isOffline" in settings:
        from .sys.sockets import forbid_outside_sockets

        forbid_outside_sockets()
    close_inherited(Descriptor.UNUSED)
    control, lifeline = Channel(Descriptor.CONTROL), Channel(Descriptor.WARDEN)
    replies, snapshots = Channel(Descriptor.REPLIES), Channel(Descriptor.SNAPSHOTS)
    slate = Slate()
    warden_pid = os.getpid()
    if "runsScript" not in settings:
        # Before the fork, after which the kernel pays for a copy of each page that it touches.
        from .kernel.serve import serve
    is_subreaper = lifetime.adopt_orphans()
    if kernel_pid := os.fork():
        control.close()
        replies.close()
        if warden_pid == 1:
            lifetime.forbid_tracing()
        from .warden.watch import Warden

        Warden(lifeline, snapshots, slate, kernel_pid, is_subreaper).watch()

    lifeline.close()
    lifetime.die_with(warden_pid)
    # A group of its own, so that a cell which signals its group misses the warden.
    os.setpgid(0, 0)
    if "runsScript" in settings:
        from .code_mode.guest import run_script

        run_script(control)
    serve(control, replies, snapshots, slate)
