"""The host's MCP servers: `await mcp.list_tools(server)` and `await mcp.call_tool(server, tool, arguments)`."""

from ..core.host_calls import host_request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class McpToolError(RuntimeError):
    """The tool ran, and reported an error."""

    __module__ = "rlm.mcp"


async def list_tools(server: str) -> Any:
    """The server's tools, each a dict with `name`, `description` and `inputSchema`."""
    reply = await host_request("mcp.list_tools", {"server": server})
    return reply.get("tools", reply) if isinstance(reply, dict) else reply


async def call_tool(server: str, tool: str, arguments: dict[str, Any] | None = None) -> Any:
    """Returns the tool's structured content, else its text, else its content blocks."""
    reply = await host_request("mcp.call_tool", {"server": server, "tool": tool, "arguments": arguments or {}})
    if not isinstance(reply, dict) or not reply.keys() & {"content", "structuredContent", "isError"}:
        return reply
    blocks = reply.get("content") or []
    texts = [block["text"] for block in blocks if block.get("type") == "text"]
    if reply.get("isError"):
        raise McpToolError("\n".join(texts) or f"tool {tool!r} of server {server!r} failed")
    if reply.get("structuredContent") is not None:
        return reply["structuredContent"]
    return "\n".join(texts) if texts or not blocks else blocks
