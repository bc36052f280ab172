"""Asks a value for its rich forms."""

from binascii import a2b_base64

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Bundle = dict[str, Any]

_HOOKS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_latex_": "text/latex",
    "_repr_json_": "application/json",
}
_showing: set[int] = set()
"""The ids of the values whose `_ipython_display_` is running, which may well call `display(self)`."""


def is_json(mime: str) -> bool:
    """Whether content of this type is a value, rather than text or bytes."""
    return mime == "application/json" or mime.endswith("+json")


def is_binary(mime: str) -> bool:
    """Whether content of this type is bytes. SVG is not."""
    return mime in ("application/pdf", "application/octet-stream") or (mime.startswith("image/") and "+" not in mime)


def _has_hook(value: object, hook: str) -> bool:
    # A catch-all `__getattr__` would invent every hook, and a class has its instances' hooks, not its own.
    return not isinstance(value, type) and (hasattr(type(value), hook) or hook in getattr(value, "__dict__", ()))


def _ask(value: object, hook: str, **options: object) -> Any:
    """What a hook returns, or None if it is absent or raises. A value can always be shown as plain text instead."""
    try:
        content: Any = getattr(value, hook)(**options) if _has_hook(value, hook) else None
    except Exception:
        return None
    has_metadata = type(content) is tuple and len(content) == 2 and isinstance(content[1], dict)
    return content[0] if has_metadata else content


def normalize(bundle: dict[Any, Any]) -> Bundle:
    """Drops each entry whose content does not suit its MIME type. Binary content becomes bytes."""
    kept = {}
    for mime, content in bundle.items():
        if not isinstance(mime, str) or content is None:
            continue
        try:
            if is_json(mime):
                kept[mime] = content
            elif is_binary(mime):
                data = a2b_base64(content) if isinstance(content, str) else bytes(memoryview(content))
                # A model's API refuses the whole request over one empty image.
                if data or not mime.startswith("image/"):
                    kept[mime] = data
            else:
                kept[mime] = content if isinstance(content, str) else str(content, "utf-8")
        except (TypeError, ValueError):
            continue
    return kept


def rich_forms(value: object) -> Bundle:
    """The rich forms of a cell's final value. A value that has none gets the chance to display itself."""
    if not (bundle := offered_forms(value)):
        show_itself(value)
    return bundle


def show_itself(value: Any) -> bool:
    """Calls `_ipython_display_`, and returns whether that worked. A last resort, since it may open a browser."""
    if id(value) in _showing:
        return False
    try:
        _showing.add(id(value))
        if has_hook := _has_hook(value, "_ipython_display_"):
            value._ipython_display_()
        return has_hook
    except Exception:
        return False  # The caller shows plain text instead.
    finally:
        _showing.discard(id(value))


def offered_forms(value: object) -> Bundle:
    """What its `_repr_*_` hooks give. It is empty for a value that has none."""
    offered = _ask(value, "_repr_mimebundle_", include=None, exclude=None)
    bundle = normalize(offered) if isinstance(offered, dict) else {}
    for hook, mime in _HOOKS.items():
        # Pillow offers one picture in both forms, which a model would be shown twice.
        is_second_copy = mime == "image/jpeg" and "image/png" in bundle and _is_pillow(value)
        if mime not in bundle and not is_second_copy:
            bundle.update(normalize({mime: _ask(value, hook)}))
    if not bundle and _is_pillow(value):
        return _as_rgb_png(value)
    return bundle


def _as_rgb_png(image: Any) -> Bundle:
    """Converts a Pillow image in one of the modes that neither PNG nor JPEG can hold, such as `F`."""
    try:
        return normalize({"image/png": image.convert("RGB")._repr_png_()})
    except Exception:
        return {}  # The caller shows plain text instead.


def _is_pillow(value: object) -> bool:
    return any(kind.__module__ == "PIL.Image" for kind in type(value).__mro__)
