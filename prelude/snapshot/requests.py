"""Answers the host's requests to save the variables, and each step of a restore or an undo."""

from ..core import interrupts, namespace, ownership
from ..core.errors import summarize
from ..wire import clean, frame, settings
from . import classes, surroundings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..wire import Channel, Header

_REASON_CHARS = 500
_FAILURE_KINDS: dict[type, str] = {NameError: "nameError", MemoryError: "memoryError"}


def save_or_report(channel: Channel, order: Header, random_state: object, requests: Channel | None = None) -> None:
    """A failure goes to the host as a frame, and is not raised. The kernel gives way to what arrives on `requests`."""
    try:
        from .save import save

        save(channel, order, random_state, requests)
    except BaseException as error:
        channel.send(frame({"type": "failed", "cause": clean(summarize(error))[:_REASON_CHARS]}))


def _save_in_kernel(channel: Channel, order: Header, control: Channel) -> None:
    classes.note_named()
    if "memoryBytes" not in settings:
        return save_or_report(channel, order, surroundings.random_state(), control)
    from ..core.memory_limit import Exemption

    with Exemption():
        save_or_report(channel, order, surroundings.random_state(), control)


def _restore_step(name: str) -> Any:
    if name == "legacy":
        from .legacy import load

        return load
    from . import restore

    return getattr(restore, name)


def answer(request: Header, control: Channel, snapshots: Channel) -> Header:
    """Returns what to add to the request's `done` frame."""
    try:
        step = request["step"]
        if step == "save":
            _save_in_kernel(snapshots, request["order"], control)
        elif step == "warm":
            from . import save  # noqa: F401
        else:
            from .incoming import receive

            if (blobs := receive(control, request["blobs"])) is None:
                return {}
            handler = _restore_step(step)
            namespace.context.run(ownership.owner.set, request["id"])
            return namespace.context.run(handler, request, blobs) or {}
    except BaseException as error:
        was_interrupted = isinstance(error, KeyboardInterrupt) and interrupts.is_stopping()
        kind = "interrupted" if was_interrupted else _FAILURE_KINDS.get(type(error))
        return {"failure": clean(summarize(error))[:_REASON_CHARS], "failure_kind": kind}
    return {}
