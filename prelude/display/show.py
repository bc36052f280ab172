"""`display`, `emit`, and the patches that redirect other libraries' displays to them."""

from os import urandom

from ..core import cell, errors
from ..wire import clean
from .bundle import normalize, offered_forms, show_itself
from .publish import change, clear, publish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class DisplayHandle:
    """Names a display, so that it can be replaced."""

    def __init__(self, display_id: object = None) -> None:
        self.display_id = urandom(16).hex() if display_id is None else display_id

    def __repr__(self) -> str:
        return f"<DisplayHandle display_id={self.display_id}>"

    def display(self, obj: object, **options: Any) -> None:
        """Show a value under this id."""
        display(obj, display_id=self.display_id, **options)

    def update(self, obj: object, **options: Any) -> None:
        """Replace what was shown under this id."""
        update_display(obj, display_id=self.display_id, **options)


def display(*objects: Any, raw: bool = False, display_id: object = None, **options: object) -> DisplayHandle | None:
    """Show each value in its richest forms: text, HTML, an image, JSON. With `raw`, each is a MIME bundle already.

    With a `display_id`, or True for a new one, it returns a handle whose `update(value)` replaces the display.
    """
    if options.get("clear"):
        clear(wait=True)
    handle = DisplayHandle(None if display_id is True else display_id) if display_id else None
    kind = "update" if options.get("update") else "add_as"
    outer = change.set({kind: clean(str(handle.display_id))}) if handle else None
    try:
        for value in objects:
            (emit if raw else _show)(value)
    finally:
        if outer:
            change.reset(outer)
    return None if kind == "update" else handle


def _show(value: Any) -> None:
    if cell.show_figure and cell.show_figure(value, True):
        return
    if not (bundle := offered_forms(value)) and show_itself(value):
        return
    # Not `isinstance`, which asks a proxy for its `__class__`, and that may raise.
    if issubclass(type(value), dict | list | tuple):
        bundle.setdefault("application/json", value)
    elif issubclass(type(value), bytes | bytearray):
        bundle.setdefault("application/octet-stream", bytes(value))
    publish({"text/plain": bundle.get("text/plain") or errors.safe_repr(value), **bundle})


def update_display(obj: object, *, display_id: object, **options: Any) -> None:
    """Replace the cell's displays that have this id. If it has none, this is a new one."""
    display(obj, display_id=display_id, **{**options, "update": True})


def clear_output(wait: bool = False) -> None:
    """Remove what the cell has printed and displayed. With `wait`, that happens when it next puts something out."""
    clear(wait)


def publish_display_data(data: dict[str, Any], *args: object, transient: Any = None, **options: Any) -> None:
    """Show a MIME bundle."""
    display(data, raw=True, display_id=(transient or {}).get("display_id"), update=options.get("update"))


def emit(bundle: dict[str, Any]) -> None:
    """Send content by MIME type. Diffs, attachments and agent messages land in their own fields of the result."""
    if not isinstance(bundle, dict):
        raise TypeError(f"emit() takes a dict of content by MIME type, not {type(bundle).__name__}")
    publish(normalize(bundle))


def patch_ipython(functions: Any) -> None:
    """Redirects IPython's own `display` to ours, for the libraries that import it."""
    vars(functions).update(display=display, publish_display_data=publish_display_data, clear_output=clear_output)


def patch_pillow(module: Any) -> None:
    """Makes `Image.show()` a display, and not a viewer's window."""
    module.Image.show = lambda self, title=None: display(self)
