"""`env`, `log` and `phase`."""

import os

from ..display.publish import send_event, send_status

_KEYS_SHOWN = 20


def env(key: str | None = None, value: object = None) -> dict[str, str] | str | None:
    """`env()` gives every environment variable, `env(key)` one or None, and `env(key, value)` sets one."""
    if key is None:
        variables = dict(sorted(os.environ.items()))
        send_status("env", count=len(variables), keys=list(variables)[:_KEYS_SHOWN])
        return variables
    if value is not None:
        os.environ[key] = str(value)
    send_status("env", key=key, action="get" if value is None else "set")
    return os.environ.get(key)


def log(message: object) -> None:
    """Tell the person who is watching what is going on."""
    send_event(type="log", message=str(message))


def phase(title: object) -> None:
    """Tell the person who is watching that a new part of the work begins."""
    send_event(type="phase", title=str(title))
