"""Calls a function of the prelude for the host, with JSON in and out."""

from ..imports import load
from ..output import ownership
from ..output.errors import summarize
from ..wire import clean, from_json, to_json
from .cell import run_as_user
from .namespace import context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..wire import Header


def invoke(request: Header, argument: bytes) -> Header:
    """What to add to the request's `done` frame."""
    module, _, name = request["function"].rpartition(".")
    context.run(ownership.owner.set, request["id"])
    try:
        return {"value": to_json(run_as_user(getattr(load(module), name), from_json(argument))).decode()}
    except BaseException as error:
        # The host's own words come back to it as they are.
        return {"failure": clean(str(error) if type(error) is RuntimeError else summarize(error))}
