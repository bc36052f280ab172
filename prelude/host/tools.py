"""`tool`: the harness's tools, by name."""

from .. import given
from ..core.host_calls import host_request, request
from ..wire import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_catalogue: dict[str, dict[str, Any]] = from_json(given[b"tools"])


def _payload(name: str, args: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    if keywords and not isinstance(args, dict | None):
        raise TypeError(f"tool {name!r} takes keywords only beside a dict, not beside {type(args).__name__}")
    return {"toolName": name, "args": {**(args or {}), **keywords} if isinstance(args, dict | None) else args}


def _describe(name: str) -> str:
    entry = _catalogue.get(name, {})
    text: str = entry.get("description") or f"Call the host's tool {name!r}."
    if "parameters" in entry:
        from json import dumps

        text += f"\n\nParameters, as JSON Schema:\n{dumps(entry['parameters'], indent=2, ensure_ascii=False)}"
    return text


def _make_tool(name: str) -> Any:
    def call(args: Any = None, /, **kwargs: Any) -> Any:
        return request("tool.call", _payload(name, args, kwargs))

    async def aio(args: Any = None, /, **kwargs: Any) -> Any:
        return await host_request("tool.call", _payload(name, args, kwargs))

    for function in (call, aio):
        function.__name__ = function.__qualname__ = name
        function.__module__, function.__doc__ = "tool", _describe(name)
        function.__annotations__ = {}
    vars(call)["aio"] = aio
    return call


class Tools:
    """The host's tools: `tool.NAME(args=None, /, **kwargs)`, `tool["odd-name"](...)`, `await tool.NAME.aio(...)`."""

    def __init__(self) -> None:
        self._made: dict[str, Any] = {}
        listing = (f"{name}: {entry.get('description', '')}".rstrip(": ") for name, entry in _catalogue.items())
        self.__doc__ = "\n".join([f"{Tools.__doc__}\n", *listing])

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise TypeError(f"a tool's name is a str, not {type(name).__name__}")
        return self._made.get(name) or self._made.setdefault(name, _make_tool(name))

    def __getattr__(self, name: str) -> Any:
        # Python and its libraries probe for names like `__wrapped__` and `_repr_html_`.
        if name.startswith("_") and name not in _catalogue:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Any:
        return iter(_catalogue)

    def __dir__(self) -> list[str]:
        return list(_catalogue)

    def __repr__(self) -> str:
        return f"<tools: {', '.join(_catalogue) or 'none listed'}>"

    def __reduce__(self) -> str:
        return "tool"


tool = Tools()
