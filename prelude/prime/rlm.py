"""Subagents that run beside this kernel, and what skills build on. `await rlm(prompt)` starts one."""

import sys
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from ..core.host_calls import host_request
from ..display.show import emit
from ..helpers import replace_proxy
from ..shell.handle import BashHandle, BashResult, bash
from . import mcp
from .mcp import McpToolError

__all__ = [
    "BashHandle",
    "BashResult",
    "McpToolError",
    "RLMModel",
    "RLMSpawnHandle",
    "RLMSubagent",
    "bash",
    "delete_subagent",
    "emit",
    "find_models",
    "host_request",
    "list_subagents",
    "mcp",
    "prime_context",
    "rlm",
    "run",
]

T = TypeVar("T")


@dataclass(frozen=True)
class RLMSpawnHandle:
    """A subagent that the host has accepted. It may not have begun yet."""

    rlm_child_id: str
    name: str
    session_dir: Path
    model: str


@dataclass(frozen=True)
class RLMModel:
    """A model that a subagent can be given, by its `selector`."""

    provider: str
    id: str
    name: str
    selector: str


@dataclass(frozen=True)
class RLMSubagent:
    """A subagent of this conversation, as the host last knew it."""

    rlm_child_id: str
    session_name: str
    session_dir: Path
    status: str
    session_id: str | None = None
    active_session_id: str | None = None


def _member(reply: object, key: str) -> Any:
    if not isinstance(reply, dict) or key not in reply:
        raise RuntimeError(f"the host's reply has no {key!r}: {reply!r:.500}")
    return reply[key]


def _build(kind: type[T], reply: Any) -> T:
    described: Any = kind
    values = {
        field.name: _member(reply, field.name)
        for field in fields(described)
        if field.default is MISSING or field.name in reply
    }
    if "session_dir" in values:
        values["session_dir"] = Path(values["session_dir"])
    return kind(**values)


async def run(prompt: str, **kwargs: Any) -> RLMSpawnHandle:
    """Start a subagent, and return as soon as the host has accepted it."""
    return _build(RLMSpawnHandle, await host_request("rlm.run", {"prompt": prompt, "kwargs": kwargs}))


async def find_models(query: str = "", limit: int = 8) -> list[RLMModel]:
    """Search the models that a subagent can be given."""
    reply = await host_request("rlm.find_models", {"query": query, "limit": limit})
    return [_build(RLMModel, model) for model in _member(reply, "models")]


async def list_subagents() -> list[RLMSubagent]:
    """List the subagents of this conversation."""
    return [_build(RLMSubagent, each) for each in _member(await host_request("rlm.list_subagents"), "subagents")]


async def delete_subagent(target: str | RLMSubagent | RLMSpawnHandle) -> RLMSubagent:
    """Delete a subagent, given its id, its name, or the object that describes it."""
    reply = await host_request("rlm.delete_subagent", {"target": getattr(target, "rlm_child_id", target)})
    return _build(RLMSubagent, _member(reply, "subagent"))


async def prime_context(request: Any) -> Any:
    """Read from the conversation's history. Only the running cell may, and only if the host allowed it."""
    return await host_request("prime_context", {"request": request})


class _CallableModule(ModuleType):
    __call__ = staticmethod(run)


rlm = sys.modules[__name__]
rlm.__class__ = _CallableModule
# `import rlm` binds this very module, which must not count as a user's variable.
replace_proxy("rlm", rlm)
