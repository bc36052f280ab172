"""Answers the host's requests to save the variables, and each step of a restore or an undo."""

from ..core import interrupts, namespace, ownership
from ..core.errors import summarize
from ..sys import memory
from ..wire import clean, frame
from . import classes, surroundings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..wire import Channel, Header

_REASON_CHARS = 500


def _receive_blobs(control: Channel, sizes: list[int]) -> list[Any] | None:
    """Reads the blobs that follow a request. None if the host stopped sending because the store is damaged."""
    blobs = []
    for size in sizes:
        blobs.append(memory.allocate(size))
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
        from .save import save

        save(channel, order, random_state)
    except BaseException as error:
        channel.send(frame({"type": "failed", "cause": clean(summarize(error))[:_REASON_CHARS]}))


def _restore_step(name: str) -> Any:
    if name == "legacy":
        from .legacy import load

        return load
    from . import restore

    return getattr(restore, name)


def answer(request: Header, control: Channel, snapshots: Channel) -> Header:
    """Returns what to add to the request's `done` frame."""
    blobs = _receive_blobs(control, request.get("blobs", ()))
    if blobs is None:
        return {}
    try:
        step = request["step"]
        if step == "save":
            classes.note_named()
            save_or_report(snapshots, request["order"], surroundings.random_state())
        elif step == "warm":
            from . import save  # noqa: F401
        else:
            handler = _restore_step(step)
            namespace.context.run(ownership.owner.set, request["id"])
            return namespace.context.run(handler, request, blobs) or {}
    except BaseException as error:
        was_interrupted = isinstance(error, KeyboardInterrupt) and interrupts.is_stopping()
        kind = "interrupted" if was_interrupted else "nameError" if isinstance(error, NameError) else None
        return {"failure": clean(summarize(error))[:_REASON_CHARS], "failure_kind": kind}
    return {}
