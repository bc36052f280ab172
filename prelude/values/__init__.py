"""`set`, `get` and a cell's `inputs`."""

from ..core import namespace
from ..core.encoding import CannotCrossError
from .transfer import receive, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def bind_inputs() -> None:
    for name, value in receive().items():
        namespace.bind([name], value)


def assign(order: dict[str, Any]) -> None:
    value = receive()
    if order["library"]:
        from .to_table import to_table

        value = to_table(value, order["library"], order["columns"])
    namespace.bind([order["name"]], value)


def evaluate(order: dict[str, Any]) -> None:
    expression = order["expression"].strip()
    value = eval(compile(expression, "<expression>", "eval", dont_inherit=True), namespace.variables)
    try:
        if order["format"] != "value":
            from . import from_table

            convert = from_table.to_records if order["format"] == "records" else from_table.to_arrow
            value = convert(value, order["maxRows"])
        send(value)
    except CannotCrossError as error:
        raise RuntimeError(error.naming(expression if len(expression) <= 80 else "value")) from None
