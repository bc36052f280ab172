"""The host's requests that concern state."""

from ..imports import load
from ..kernel import interrupts, namespace
from ..output import ownership
from ..output.errors import summarize
from ..sys.memory import allocate
from ..wire import clean, frame
from . import classes, surroundings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..wire import Channel, Header

_REASON_CHARS = 500


def _receive_blobs(control: Channel, sizes: list[int]) -> list[Any] | None:
    """None if the host found damage part of the way through."""
    blobs = []
    for size in sizes:
        blobs.append(allocate(size))
        view = memoryview(blobs[-1])
        while view.nbytes:
            count = control.receive_into(view)
            if not count:
                return None
            view = view[count:]
    return blobs


def save_or_report(channel: Channel, order: Header, random_state: object) -> None:
    """A failure goes to the host as a frame, and is not raised."""
    try:
        load("snapshot.save").save(channel, order, random_state)
    except BaseException as error:
        channel.send(frame({"type": "failed", "cause": clean(summarize(error))[:_REASON_CHARS]}))


def answer(request: Header, control: Channel, snapshots: Channel) -> Header:
    """What to add to the request's `done` frame."""
    blobs = _receive_blobs(control, request.get("blobs", ()))
    if blobs is None:
        return {}
    try:
        step = request["step"]
        if step == "save":
            classes.note_named()
            save_or_report(snapshots, request["order"], surroundings.random_state())
        elif step == "warm":
            load("snapshot.save")
        else:
            handler = load("snapshot.legacy").load if step == "legacy" else getattr(load("snapshot.restore"), step)
            namespace.context.run(ownership.owner.set, request["id"])
            return namespace.context.run(handler, request, blobs) or {}
    except BaseException as error:
        hung = isinstance(error, KeyboardInterrupt) and interrupts.is_stopping()
        return {"failure": "loading it hangs" if hung else clean(summarize(error))[:_REASON_CHARS]}
    return {}
