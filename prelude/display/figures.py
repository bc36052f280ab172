"""Matplotlib without a screen: each figure is shown once, as PNG, and then closed."""

from _thread import get_ident
from functools import wraps
from io import BytesIO
from weakref import WeakKeyDictionary, WeakSet

from ..core import cell, errors, interrupts, streams
from .publish import publish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_shown: WeakSet[Any] = WeakSet()
"""The figures that the running cell has shown."""
_makers: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
"""The thread that made each figure."""


def _open_figures() -> list[Any]:
    from matplotlib._pylab_helpers import Gcf  # type: ignore[import-not-found]

    return [manager.canvas.figure for manager in sorted(Gcf.get_all_fig_managers(), key=lambda manager: manager.num)]


def _close(figure: Any) -> None:
    from matplotlib._pylab_helpers import Gcf

    Gcf.destroy_fig(figure)


def _show_and_close(figure: Any) -> None:
    _shown.add(figure)
    try:
        image = BytesIO()
        figure.savefig(image, format="png", bbox_inches="tight")
        publish({"text/plain": repr(figure), "image/png": image.getvalue()})
    finally:
        _close(figure)


def show(*args: object, **options: object) -> None:
    """Show every open figure, and close it."""
    for figure in _open_figures():
        # A worker thread shows only its own figures, since another may still be drawing.
        if get_ident() not in (interrupts.main_thread, _makers.get(figure)):
            continue
        # The first child is the background, which even an empty figure has.
        if len(figure.get_children()) > 1:
            _show_and_close(figure)
        else:
            _close(figure)


def _flush() -> None:
    while _open_figures() and not interrupts.is_stopping():
        try:
            show()
        except Exception as error:
            streams.write_stderr(f"[A figure could not be drawn: {errors.summarize(error)}]\n")
    # An abort does not wait for drawing, and the next cell must not inherit these.
    for figure in _open_figures():
        _close(figure)
    _shown.clear()


def patch_figures(module: Any) -> None:
    """Hooks `matplotlib.figure`, once that has been imported."""

    def show_figure(value: object, again: bool) -> bool:
        is_figure = issubclass(type(value), module.Figure)
        if is_figure and (again or value not in _shown):
            _show_and_close(value)
        return is_figure

    create = module.Figure.__init__

    @wraps(create)
    def noting_create(figure: Any, /, *args: Any, **kwargs: Any) -> None:
        _makers[figure] = get_ident()
        create(figure, *args, **kwargs)

    module.Figure.__init__ = noting_create
    module.Figure.show = lambda self, warn=True: None if self in _shown else _show_and_close(self)
    cell.show_figure = show_figure
    cell.flush_figures = _flush
