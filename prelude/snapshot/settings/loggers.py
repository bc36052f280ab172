"""The settings of `logging`, under keys such as `level of root` and `stderr handler of app.db`.

Handlers that print are made again. Any other holds a file, a socket or the like, so it can only be kept or removed.
"""

import sys

from ...cpython import internals
from ..module_files import is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_PRINTING = {"stdout handler": "stdout", "stderr handler": "stderr"}
_STYLES = {"PercentStyle": "%", "StrFormatStyle": "{", "StringTemplateStyle": "$"}
_LEVELS = (0, 10, 20, 30, 40, 50)


def read(logging: Any) -> Iterator[tuple[str, object, object]]:
    """Takes no lock, since a thread that a frozen copy lacks may hold it."""
    root = logging.root
    yield "disable", root.manager.disable, 0
    yield "captureWarnings", internals.captures_warnings(logging), False
    for level, name in internals.level_names(logging).items():
        if level not in _LEVELS:
            yield f"name of {level}", name, f"Level {level}"
    for logger in (root, *root.manager.loggerDict.copy().values()):
        if isinstance(logger, logging.Logger):
            yield f"level of {logger.name}", logger.level, logging.WARNING if logger is root else 0
            yield f"propagate of {logger.name}", bool(logger.propagate), True
            yield f"disabled of {logger.name}", bool(logger.disabled), False
            yield f"filters of {logger.name}", tuple(logger.filters), ()
            for field, handler in _handlers(logging, logger).items():
                yield f"{field} of {logger.name}", _describe(logging, handler), None


def owner(key: str) -> str | None:
    """The library that this logger is named after. Importing it may set the logger up, so ours must come after that."""
    name = key.partition(" of ")[2].partition(".")[0]
    return name if name != "__main__" and is_library(name) else None


def _kind(logging: Any, handler: Any) -> str:
    for kind, stream in _PRINTING.items() if type(handler) is logging.StreamHandler else ():
        if handler.stream in (getattr(sys, stream), getattr(sys, f"__{stream}__")):
            return kind
    return type(handler).__name__


def _handlers(logging: Any, logger: Any) -> dict[str, Any]:
    """By kind, and the later ones of a kind as in `FileHandler #2`."""
    found = {}
    kinds = []
    for handler in logger.handlers.copy():
        kinds.append(kind := _kind(logging, handler))
        found[kind if kinds.count(kind) == 1 else f"{kind} #{kinds.count(kind)}"] = handler
    return found


def _describe(logging: Any, handler: Any) -> tuple[object, ...]:
    if _kind(logging, handler) not in _PRINTING:
        return (handler.level, getattr(handler, "baseFilename", None))
    formatter = handler.formatter
    # As its arguments where those say it all, since its attributes are private and may differ in another Python.
    if type(formatter) is logging.Formatter and not any(map(callable, vars(formatter).values())):
        text, style, defaults = internals.format_of(formatter)
        formatter = (text, formatter.datefmt, _STYLES[style], defaults)
    return (handler.level, formatter, tuple(handler.filters), handler.terminator)


def write(logging: Any, key: str, value: Any) -> None:
    field, _, name = key.partition(" of ")
    if not name:
        getattr(logging, field)(value)
    elif field == "name":
        logging.addLevelName(int(name), value)
    elif field == "level":
        logging.getLogger(name).setLevel(value)
    elif field in ("propagate", "disabled", "filters"):
        setattr(logging.getLogger(name), field, list(value) if field == "filters" else value)
    else:
        _write_handler(logging, logging.getLogger(name), field, value)


def _write_handler(logging: Any, logger: Any, field: str, described: Any) -> None:
    handler, kind = _handlers(logging, logger).get(field), field.partition(" #")[0]
    if described is None:
        logger.removeHandler(handler)
        return
    if kind in _PRINTING:
        handler = handler or logging.StreamHandler(getattr(sys, _PRINTING[kind]))
        _, formatter, filters, handler.terminator = described
        if type(formatter) is tuple:
            formatter = logging.Formatter(*formatter[:3], validate=False, defaults=formatter[3])
        handler.formatter, handler.filters = formatter, list(filters)
    elif kind == "NullHandler":
        handler = handler or logging.NullHandler()
    elif not handler or getattr(handler, "baseFilename", None) != described[1]:
        logger.removeHandler(handler)
        raise ValueError("only handlers that print to stdout or stderr are saved")
    handler.setLevel(described[0])
    logger.addHandler(handler)
