"""`display`, `emit`, and the patches that redirect other libraries' displays to them."""

from ..core import cell, errors
from .bundle import normalize, offered_forms, show_itself
from .publish import publish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def display(*objects: Any, raw: bool = False, **ipython_options: object) -> None:
    """Show each value in its richest forms: text, HTML, an image, JSON. With `raw`, each is a MIME bundle already."""
    for value in objects:
        if raw:
            emit(value)
        elif not (cell.show_figure and cell.show_figure(value, True)):
            if not (bundle := offered_forms(value)) and show_itself(value):
                continue
            # Not `isinstance`, which asks a proxy for its `__class__`, and that may raise.
            if issubclass(type(value), dict | list | tuple):
                bundle.setdefault("application/json", value)
            elif issubclass(type(value), bytes | bytearray):
                bundle.setdefault("application/octet-stream", bytes(value))
            publish({"text/plain": bundle.get("text/plain") or errors.safe_repr(value), **bundle})


def emit(bundle: dict[str, Any]) -> None:
    """Send content by MIME type. Diffs, attachments and agent messages land in their own fields of the result."""
    if not isinstance(bundle, dict):
        raise TypeError(f"emit() takes a dict of content by MIME type, not {type(bundle).__name__}")
    publish(normalize(bundle))


def patch_ipython(functions: Any) -> None:
    """Redirects IPython's own `display` to ours, for the libraries that import it."""

    def display_with_handle(*objects: Any, display_id: Any = None, **options: Any) -> Any:
        """Like `display`. What was shown cannot be changed, so an update through the handle is one more display."""
        display(*objects, **options)
        return functions.DisplayHandle(None if display_id is True else display_id) if display_id else None

    vars(functions).update(
        display=display_with_handle,
        publish_display_data=lambda data, *args, **options: emit(data),
        clear_output=lambda wait=False: None,
    )


def patch_pillow(module: Any) -> None:
    """Makes `Image.show()` a display, and not a viewer's window."""
    module.Image.show = lambda self, title=None: display(self)
