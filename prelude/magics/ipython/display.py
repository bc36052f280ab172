"""The common names of `IPython.display`, for a Python that has no IPython."""

import json
import os
from base64 import b64encode
from html import escape
from mimetypes import guess_type
from pathlib import Path
from typing import Any

from ...display.show import DisplayHandle, clear_output, display, publish_display_data, update_display

__all__ = [
    "HTML",
    "JSON",
    "SVG",
    "Audio",
    "Code",
    "DisplayHandle",
    "FileLink",
    "IFrame",
    "Image",
    "Javascript",
    "Latex",
    "Markdown",
    "Math",
    "Pretty",
    "Video",
    "YouTubeVideo",
    "clear_output",
    "display",
    "display_html",
    "display_jpeg",
    "display_json",
    "display_latex",
    "display_markdown",
    "display_png",
    "display_svg",
    "publish_display_data",
    "set_matplotlib_formats",
    "update_display",
]
_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


class _Content:
    """Content that is given as it is, or as the path of a file. A URL is shown as a link, and never fetched."""

    _mime = "text/plain"
    _is_text = True

    def __init__(self, data: Any = None, url: str | None = None, filename: Any = None, **options: Any) -> None:
        if isinstance(data, str) and data.startswith(("http://", "https://")) and len(data.split()) == 1:
            data, url = None, data
        elif isinstance(data, os.PathLike) or (isinstance(data, str) and self._is_path(data)):
            data, filename = None, data
        if filename is not None:
            data = Path(filename).read_text("utf-8") if self._is_text else Path(filename).read_bytes()
        self.data, self.url, self.filename = data, url, filename

    def _is_path(self, text: str) -> bool:
        return os.path.isfile(text)

    def __repr__(self) -> str:
        source = self.url or self.filename
        return f"<{type(self).__name__} {source}>" if source else f"<{type(self).__name__}>"

    def _forms(self) -> dict[str, object]:
        return {self._mime: self.data}

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        if self.data is None and self.url:
            return {"text/plain": f"[{type(self).__name__} at {self.url}]", "text/html": _link(self.url)}
        return self._forms()


def _link(target: str) -> str:
    return f'<a href="{escape(target)}">{escape(target)}</a>'


class Pretty(_Content):
    """Plain text."""


class Code(_Content):
    """Source code, as plain text."""


class HTML(_Content):
    """HTML, or an object that has `__html__`."""

    _mime = "text/html"

    def _forms(self) -> dict[str, object]:
        return {self._mime: self.data.__html__() if hasattr(self.data, "__html__") else self.data}


class Markdown(_Content):
    """Markdown."""

    _mime = "text/markdown"


class Latex(_Content):
    """LaTeX."""

    _mime = "text/latex"


class Math(Latex):
    """A formula in LaTeX."""

    def _forms(self) -> dict[str, object]:
        return {self._mime: f"$\\displaystyle {self.data.strip('$')}$"}


class SVG(_Content):
    """An SVG image."""

    _mime = "image/svg+xml"


class Javascript(_Content):
    """A script for a front end. Nothing here runs it."""

    _mime = "application/javascript"


class JSON(_Content):
    """A dict or a list, or the JSON text of one."""

    def _forms(self) -> dict[str, object]:
        return {"application/json": json.loads(self.data) if isinstance(self.data, str) else self.data}


class Image(_Content):
    """A PNG, JPEG, GIF or WebP image, from bytes or a file."""

    _is_text = False

    def __init__(self, data: Any = None, url: str | None = None, filename: Any = None, **options: Any) -> None:
        super().__init__(data, url, filename)
        if self.data is not None or not self.url:
            if not isinstance(self.data, bytes | bytearray | memoryview):
                raise TypeError(f"Image takes bytes, a file or a URL, not {type(self.data).__name__}")
            start = bytes(self.data[:4])
            self._mime = next((mime for mark, mime in _SIGNATURES.items() if start.startswith(mark)), "")
            if not self._mime:
                raise ValueError(f"{self.filename or 'the data'} is not a PNG, JPEG, GIF or WebP image")

    def _is_path(self, text: str) -> bool:
        return True


class Audio(_Content):
    """A sound, from bytes or a file. Samples are shown only as text."""

    _is_text = False
    _tag, _mime = "audio", "audio/wav"

    def _forms(self) -> dict[str, object]:
        text = {"text/plain": f"[{type(self).__name__} {self.filename or 'data'}]"}
        if not isinstance(self.data, bytes):
            return {**text}
        source = f"data:{guess_type(self.filename or '')[0] or self._mime};base64,{b64encode(self.data).decode()}"
        return {**text, "text/html": f'<{self._tag} controls src="{source}"></{self._tag}>'}


class Video(Audio):
    """A video, from bytes or a file."""

    _tag, _mime = "video", "video/mp4"


class FileLink:
    """A link to a file."""

    def __init__(self, path: Any, *args: object, **options: object) -> None:
        self.path: str = os.fspath(path)

    def __repr__(self) -> str:
        return os.path.abspath(self.path)

    def _repr_html_(self) -> str:
        return _link(self.path)


class IFrame:
    """A page within the page."""

    def __init__(self, src: Any, width: object = 400, height: object = 300, **options: object) -> None:
        self.src, self.width, self.height = src, width, height

    def __repr__(self) -> str:
        return f"[IFrame of {self.src}]"

    def _repr_html_(self) -> str:
        attributes = (f'{name}="{escape(str(getattr(self, name)))}"' for name in ("src", "width", "height"))
        return f"<iframe {' '.join(attributes)}></iframe>"


class YouTubeVideo(IFrame):
    """A video's player, by the video's id."""

    def __init__(self, id: str, width: object = 400, height: object = 300, **options: object) -> None:
        super().__init__(f"https://www.youtube.com/embed/{id}", width, height)


def _display_as(mime: str, objects: tuple[Any, ...], raw: bool) -> None:
    display(*({mime: each} if raw else each for each in objects), raw=raw)


def display_html(*objects: Any, raw: bool = False, **options: object) -> None:
    """Like `display`. With `raw`, each object is HTML."""
    _display_as("text/html", objects, raw)


def display_markdown(*objects: Any, raw: bool = False, **options: object) -> None:
    """Like `display`. With `raw`, each object is Markdown."""
    _display_as("text/markdown", objects, raw)


def display_latex(*objects: Any, raw: bool = False, **options: object) -> None:
    """Like `display`. With `raw`, each object is LaTeX."""
    _display_as("text/latex", objects, raw)


def display_json(*objects: Any, raw: bool = False, **options: object) -> None:
    """Like `display`. With `raw`, each object is a value that JSON can hold."""
    _display_as("application/json", objects, raw)


def display_svg(*objects: Any, raw: bool = False, **options: object) -> None:
    """Like `display`. With `raw`, each object is SVG."""
    _display_as("image/svg+xml", objects, raw)


def display_png(*objects: Any, raw: bool = False, **options: object) -> None:
    """Like `display`. With `raw`, each object is the bytes of a PNG."""
    _display_as("image/png", objects, raw)


def display_jpeg(*objects: Any, raw: bool = False, **options: object) -> None:
    """Like `display`. With `raw`, each object is the bytes of a JPEG."""
    _display_as("image/jpeg", objects, raw)


def set_matplotlib_formats(*formats: str, **options: object) -> None:
    """Does nothing, since figures are always PNG."""
