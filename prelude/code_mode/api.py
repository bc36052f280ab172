"""The names that a script finds bound."""

import asyncio
import base64
import builtins
import itertools
import json
import re
from functools import partial
from typing import Any, NoReturn

from ..wire import clean
from .engine import Engine
from .loop import ScriptLoop, ToolError, to_json

CATALOGUE_FUNCTIONS = ("search_tools", "describe_tool", "describe_namespace")
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,(.+)", re.DOTALL)


class _Tools:
    def __init__(self, known: list[dict[str, str]], engine: Engine, loop: ScriptLoop) -> None:
        self.__engine = engine
        for tool in known:
            vars(self)[tool["name"]] = vars(self)[tool["identifier"]] = _tool(loop, tool["name"])

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(self.__engine.ask("unknown", name=name))

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _tool(loop: ScriptLoop, name: str) -> Any:
    async def call(args: dict[str, Any] | None = None, /, **keywords: Any) -> Any:
        if not isinstance(args, dict | None):
            raise TypeError(f"tools.{name}() takes its arguments by keyword, or as one dict")
        return await loop.call("tool", name, {**(args or {}), **keywords})

    call.__name__ = call.__qualname__ = f"tools.{name}"
    return call


def _global(loop: ScriptLoop, name: str, /, *args: Any, **keywords: Any) -> Any:
    if len(args) + bool(keywords) > 1:
        raise TypeError(f"{name}() takes one value, or keywords")
    return loop.call("global", name, *args, *([keywords] if keywords else []))


class _Store:
    """Backs `store()` and `load()`. Sizes are in UTF-16 units of JSON, so that limits match the JavaScript guest's."""

    def __init__(self, values: dict[str, str], limits: dict[str, Any]) -> None:
        self._values, self._limits = values, limits
        self._chars = sum(map(self._size, values))
        self.written: dict[str, str | None] = {}

    def _size(self, key: str) -> int:
        return _units(key + self._values[key]) if key in self._values else 0

    def store(self, key: str, value: object) -> None:
        key, text = _checked(key), None if value is None else clean(to_json(value))
        total = self._chars - self._size(key) + (_units(key + text) if text else 0)
        refusal = f'Cannot store "{key[:80]}":'
        if text and _units(text) > self._limits["valueChars"]:
            raise ValueError(f"{refusal} {_units(text)} characters are past the limit of 256 Ki for one value")
        if total > max(self._limits["storeChars"], self._chars):
            raise ValueError(f"{refusal} {total} characters are past the limit of 1 Mi for all values")
        self._chars, self.written[key] = total, text
        if text:
            self._values[key] = text
        else:
            self._values.pop(key, None)

    def load(self, key: str, default: object = None) -> Any:
        """Returns what this script or an earlier one of the conversation stored, or else `default`."""
        return json.loads(self._values[_checked(key)]) if _checked(key) in self._values else default


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _checked(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"The key of a stored value must be a string, not {type(key).__name__}")
    return clean(key)


class Api:
    """The script's built-in functions. `start` is the host's description of the run."""

    def __init__(self, start: dict[str, Any], engine: Engine, loop: ScriptLoop) -> None:
        self._start, self._engine, self._loop = start, engine, loop
        self._limits = start["limits"]
        self._store = _Store(start["store"], self._limits)
        self._items = itertools.count(1)

    def names(self) -> dict[str, Any]:
        """The globals to bind for the script."""
        start, engine, loop = self._start, self._engine, self._loop
        return {
            "asyncio": asyncio,
            "tools": _Tools(start["tools"], engine, loop),
            "ALL_TOOLS": [{"name": tool["identifier"], "description": tool["description"]} for tool in start["tools"]],
            "ToolError": ToolError,
            "step": loop.step,
            "load": self._store.load,
            "describe_tool": self.describe_tool,
            "describe_namespace": self.describe_namespace,
            **{name: getattr(self, name) for name in ("text", "print", "image", "store", "exit", "search_tools")},
            **{name: partial(_global, loop, name) for name in start["globals"]},
        }

    def _count_item(self) -> None:
        if next(self._items) > self._limits["outputItems"]:
            self._engine.fail("RangeError", self._limits["tooMuchOutput"])

    def print(self, *values: object, **options: Any) -> None:
        """Python's own `print`. Each call counts toward the limit on items of output."""
        if options.get("file") is None:
            self._count_item()
        builtins.print(*values, **options)

    def text(self, value: object) -> None:
        """Outputs a string as it is, and anything else as JSON, or else as its `repr`."""
        self._loop.refuse_in_step("call text()")
        try:
            shown = value if isinstance(value, str) else to_json(value)
        except (TypeError, ValueError):
            shown = repr(value)
        self._count_item()
        self._engine.send({"type": "text"}, shown[: self._limits["outputChars"] + 1])

    def image(self, source: object) -> None:
        """Outputs a base64 data URL, or an image block."""
        self._loop.refuse_in_step("call image()")
        if isinstance(source, dict):
            source = f"data:{source.get('mimeType')};base64,{source.get('data')}"
        found = _DATA_URL.fullmatch(source) if isinstance(source, str) else None
        try:
            if not found or not base64.b64decode(found[2], validate=True):
                raise ValueError
        except ValueError:
            raise TypeError("image() takes a base64 data URL of a PNG, JPEG, GIF or WebP") from None
        self._count_item()
        self._engine.send({"type": "image", "mimeType": found[1]}, found[2][: self._limits["outputChars"] + 4])

    def store(self, key: str, value: object) -> None:
        """Keeps a value for this conversation's later scripts, if this one succeeds. `None` deletes it."""
        self._loop.refuse_in_step("call store()")
        self._store.store(key, value)

    def search_tools(self, query: str, limit: int | None = None, namespace: str | None = None) -> Any:
        """Finds tools by the words of their names and descriptions, the best first."""
        if limit is not None and not (type(limit) is int and 0 <= limit < 2**32):
            raise TypeError("The limit of search_tools() must be a whole number")
        within = str(namespace) if namespace else None
        return self._engine.ask("search", query=str(query), limit=limit, namespace=within)

    def describe_tool(self, name: str) -> Any:
        """Returns a tool's signature and description, or None if there is no such tool."""
        return self._engine.ask("tool", name=str(name))

    def describe_namespace(self, name: str) -> Any:
        """Returns a namespace's name, description and tools, or None if there is no such namespace."""
        return self._engine.ask("namespace", name=str(name))

    def exit(self, code: object = None) -> NoReturn:
        """Ends the script at once."""
        if code:
            self._engine.fail("SystemExit", str(code))
        self._engine.end({}, to_json(self._store.written))
