"""`completion`, `agent` and `output`: other models, through the host."""

from ..core.host_calls import request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HANDLE_DETAILS = {
    "isolated": "isolated",
    "patch_path": "patchPath",
    "branch_name": "branchName",
    "nested_patches": "nestedPatches",
    "changes_applied": "changesApplied",
    "isolation_summary": "isolationSummary",
}


def _given(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def completion(prompt: Any, model: str = "default", system: str | None = None, schema: Any = None, **opts: Any) -> Any:
    """Ask a model once, with no tools or history. Returns its text, or with a JSON `schema`, the value."""
    chosen = _given(model=None if model == "default" else model, system=system, schema=schema)
    reply = request("completion", {"prompt": prompt, "opts": {**chosen, **opts}})
    if not isinstance(reply, dict):
        return reply
    return reply["value"] if "value" in reply else reply.get("text")


def agent(
    prompt: str,
    *,
    agent: str = "task",
    model: Any = None,
    label: str | None = None,
    schema: Any = None,
    isolated: bool | None = None,
    apply: bool | None = None,
    merge: bool | None = None,
    handle: bool = False,
) -> Any:
    """Run a subagent to its end. Returns its text; with a `schema`, its data; with `handle`, a dict describing it."""
    options = _given(agent=agent, model=model, label=label, schema=schema, isolated=isolated, apply=apply, merge=merge)
    reply = request("agent", {"prompt": prompt, **options, **({"handle": True} if handle else {})})
    if not isinstance(reply, dict):
        if not handle:
            return reply
        reply = {"text": reply}
    text, data = reply.get("text"), reply.get("data")
    if schema is not None and "data" not in reply:
        data = _parse(text)
    if not handle:
        return text if schema is None else data
    # Harnesses put these beside the text or under `details`, in either spelling.
    known = {**(reply["details"] if isinstance(reply.get("details"), dict) else {}), **reply}
    identity = known.get("id")
    return {
        "text": text,
        "output": known.get("output", text),
        "id": identity,
        "handle": known.get("handle") or (None if identity is None else f"agent://{identity}"),
        "agent": known.get("agent", agent),
        "data": data,
        **{name: known[key] for name, camel in _HANDLE_DETAILS.items() for key in (camel, name) if key in known},
    }


def _parse(text: Any) -> Any:
    from json import loads

    try:
        return loads(text)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the agent was given a schema, but its answer is not JSON: {text!r:.500}") from error


def output(*ids: str, format: str = "raw", offset: int | None = None, limit: int | None = None) -> Any:
    """Read the output of subagents or tasks, by id."""
    if not ids:
        raise ValueError("output() needs at least one id")
    if format not in ("raw", "tail"):
        raise ValueError(f"output() takes the format 'raw' or 'tail', not {format!r}")
    return request("output", {"ids": ids, "format": format, **_given(offset=offset, limit=limit)})
