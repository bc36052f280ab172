"""Calls a function of the prelude for the host, with JSON in and out."""

from ..wire import clean, from_json, to_json
from . import ownership
from .cell import run_as_user
from .errors import summarize
from .namespace import context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..wire import Header

_argument: object = None
_committed: object = None


def commit_result(argument: object, value: object) -> None:
    """For an invoked function whose work cannot be undone: makes `value` its answer, even if an abort follows.

    It does nothing unless `argument` is the object that the host passed, since cells call the same functions.
    """
    global _committed
    if argument is _argument:
        _committed = value


def invoke(request: Header, argument: bytes, find_function: Callable[[str], Callable[..., object]]) -> Header:
    """Returns what to add to the request's `done` frame."""
    global _argument, _committed
    context.run(ownership.owner.set, request["id"])
    try:
        _argument = from_json(argument)
        return {"value": to_json(run_as_user(find_function(request["function"]), _argument)).decode()}
    except BaseException as error:
        if _committed is not None:
            return {"value": to_json(_committed).decode()}
        # A `RuntimeError` carries the message of a failed host call, which needs no type name in front.
        return {"failure": clean(str(error) if type(error) is RuntimeError else summarize(error))}
    finally:
        _argument = _committed = None
