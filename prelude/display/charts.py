"""Plotly and Altair without a browser: a chart is a display, with an image if its library can draw one."""

import sys
from functools import wraps
from importlib.util import find_spec
from io import BytesIO

from ..core import errors
from ..wire import from_json
from .publish import publish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .bundle import Bundle

_MAX_CAUSE_CHARS = 400


def _one_line(error: Exception) -> str:
    return " ".join(errors.summarize(error).split())[:_MAX_CAUSE_CHARS]


def _picture(name: str, draw: Callable[[], bytes], renderer: str, package: str) -> Bundle:
    """The chart's text and image. Without an image, the text says how to get one."""
    if renderer not in sys.modules and not find_spec(renderer):
        return {"text/plain": f"[{name}: no image was made. For one, run `%pip install {package}` and show it again.]"}
    try:
        return {"text/plain": f"[{name}]", "image/png": draw()}
    except Exception as error:
        return {"text/plain": f"[{name}: no image was made, since {package} failed. {_one_line(error)}]"}


def _named(kind: str, title: object) -> str:
    text = title.get("text") if isinstance(title, dict) else title
    return f"{kind} {text!r}" if text else kind


def _plotly_bundle(figure: Any, **options: Any) -> Bundle:
    import plotly.io  # type: ignore[import-not-found]

    spec = from_json(plotly.io.to_json(figure, validate=options.get("validate", True)).encode())
    size = {key: options[key] for key in ("width", "height", "scale") if key in options}

    def draw() -> Any:
        # Plotly looks for kaleido once, and would miss one that was installed since.
        vars(sys.modules[plotly.io.to_image.__module__]).update(_KALEIDO_AVAILABLE=None)
        return plotly.io.to_image(figure, format="png", validate=False, **size)

    name = _named("Plotly figure", spec.get("layout", {}).get("title"))
    return {**_picture(name, draw, "kaleido", "kaleido"), "application/vnd.plotly.v1+json": spec}


def patch_plotly_show(renderers: Any) -> None:
    """Hooks `plotly.io._renderers`, whose `show` every figure's calls."""

    @wraps(renderers.show)
    def show(fig: Any, renderer: object = None, validate: bool = True, **options: Any) -> None:
        publish(_plotly_bundle(fig, validate=validate, **options))

    renderers.show = show


def patch_plotly_figures(module: Any) -> None:
    """Hooks `plotly.basedatatypes`, for a figure that is displayed or is a cell's value."""
    module.BaseFigure._repr_mimebundle_ = lambda self, *args, **options: _plotly_bundle(self)


def patch_altair(altair: Any) -> None:
    """Hooks `altair`, unless that is a file of the user's."""
    if not (chart_class := getattr(altair, "TopLevelMixin", None)):
        return
    usual_bundle = chart_class._repr_mimebundle_

    def bundle_of(chart: Any) -> Bundle:
        def draw() -> bytes:
            chart.save(image := BytesIO(), format="png")
            return image.getvalue()

        spec = chart.to_dict(context={"pre_transform": False})
        version = altair.VEGALITE_VERSION.partition(".")[0]
        # Other renderers open a browser, or need a front end.
        html = usual_bundle(chart) if altair.renderers.active in ("default", "html") else {}
        picture = _picture(_named("Altair chart", spec.get("title")), draw, "vl_convert", "vl-convert-python")
        return {**html, **picture, f"application/vnd.vegalite.v{version}+json": spec}

    def bundle_or_cause(chart: Any, *args: object, **options: object) -> Bundle:
        try:
            return bundle_of(chart)
        except Exception as error:
            return {"text/plain": f"[The Altair chart cannot be shown. {_one_line(error)}]"}

    def show(chart: Any, *args: object, **options: object) -> None:
        """Display the chart."""
        publish(bundle_of(chart))

    chart_class._repr_mimebundle_ = bundle_or_cause
    chart_class.show = chart_class.display = show
