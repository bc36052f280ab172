"""The entry point. It forks into a supervisor and a kernel or script, unless a launcher started it as a relay."""

import os

from . import given
from .sys import descriptors, lifetime, shared_status
from .wire import Channel, Descriptor, settings


def main() -> None:
    if b"relay" in given:
        from .relay import relay

        relay()
    if "isOffline" in settings:
        from .sys import sockets

        sockets.forbid_outside_sockets()
    descriptors.close_inherited(Descriptor.UNUSED)
    if b"fork" in given:
        _supervise_fork()
    control, replies = Channel(Descriptor.CONTROL), Channel(Descriptor.REPLIES)
    snapshots = Channel(Descriptor.SNAPSHOTS)
    if b"supervised" in given:
        status = shared_status.SharedStatus(Descriptor.SUPERVISOR)
    else:
        status = _fork_from_supervisor(control, replies, snapshots)
    if "runsScript" in settings:
        from .code_mode.guest import run_script

        run_script(control)
    from .kernel.serve import serve

    serve(control, replies, snapshots, status)


def _fork_from_supervisor(control: Channel, replies: Channel, snapshots: Channel) -> shared_status.SharedStatus:
    """The parent stays here as the supervisor. The child returns, or else enters `main` in a new interpreter."""
    supervision, status = Channel(Descriptor.SUPERVISOR), shared_status.SharedStatus()
    if "runsScript" not in settings and not lifetime.NEEDS_EXEC_AFTER_FORK:
        # Before the fork, after which the kernel has to copy each page of memory that an import writes to.
        from .kernel import serve  # noqa: F401
    is_subreaper = lifetime.adopt_orphans()
    if kernel_pid := lifetime.fork_kernel():
        control.close()
        replies.close()
        from .supervisor.loop import Supervisor

        Supervisor(supervision, snapshots, status, kernel_pid, is_subreaper).run()

    supervision.close()
    if lifetime.NEEDS_EXEC_AFTER_FORK:
        from .sys import reexec

        inherited = {
            Descriptor.CONTROL: control.fd,
            Descriptor.SUPERVISOR: status.fd,
            Descriptor.REPLIES: replies.fd,
            Descriptor.SNAPSHOTS: snapshots.fd,
        }
        reexec.with_prelude(b"supervised", inherited)
    return status


def _supervise_fork() -> None:
    """The process that this interpreter has replaced forked the kernel, and left the status where replies would be."""
    from .supervisor.loop import Supervisor

    os.close(Descriptor.CONTROL)
    status = shared_status.SharedStatus(Descriptor.REPLIES)
    supervision, snapshots = Channel(Descriptor.SUPERVISOR), Channel(Descriptor.SNAPSHOTS)
    Supervisor(supervision, snapshots, status, status.forked_kernel(), is_subreaper=True).run()
