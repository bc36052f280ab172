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

_argument: object = None
_settled: object = None


def settle(argument: object, value: object) -> None:
    """Makes `value` the answer, if the host passed `argument`. The work is done, and no abort can take it back."""
    global _settled
    if argument is _argument:
        _settled = value


def invoke(request: Header, argument: bytes) -> Header:
    """What to add to the request's `done` frame."""
    global _argument, _settled
    module, _, name = request["function"].rpartition(".")
    context.run(ownership.owner.set, request["id"])
    try:
        _argument = from_json(argument)
        return {"value": to_json(run_as_user(getattr(load(module), name), _argument)).decode()}
    except BaseException as error:
        if _settled is not None:
            return {"value": to_json(_settled).decode()}
        # The host's own words come back to it as they are.
        return {"failure": clean(str(error) if type(error) is RuntimeError else summarize(error))}
    finally:
        _argument = _settled = None
