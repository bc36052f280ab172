"""Matplotlib without a screen: each figure is shown once, as PNG, and then closed."""

from _thread import get_ident
from functools import wraps
from io import BytesIO
from threading import local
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
_last_closed = local()
"""Its `figure` is the one that would still be pyplot's current one, had we not closed it on showing it."""
_successors: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
"""For each figure that pyplot made only because we had closed its current one, that one."""


def _open_figures() -> list[Any]:
    from matplotlib._pylab_helpers import Gcf  # type: ignore[import-not-found]

    return [manager.canvas.figure for manager in sorted(Gcf.get_all_fig_managers(), key=lambda manager: manager.num)]


def _close(figure: Any) -> None:
    from matplotlib._pylab_helpers import Gcf

    Gcf.destroy_fig(figure)


def _is_blank(figure: Any) -> bool:
    # The first child is the background, which even an empty figure has.
    return len(figure.get_children()) <= 1


def _current_figure() -> Any:
    from matplotlib._pylab_helpers import Gcf

    return (manager := Gcf.get_active()) and manager.canvas.figure


def _note_current() -> None:
    """Call it before closing figures, for a `plt.savefig()` that follows."""
    if (figure := _current_figure()) is not None:
        _last_closed.figure = _successors.get(figure, figure) if _is_blank(figure) else figure


def _show_one(figure: Any) -> None:
    if figure is _current_figure():
        _note_current()
    _show_and_close(figure)


def _show_and_close(figure: Any) -> None:
    _shown.add(figure)
    try:
        if not _is_blank(figure):
            image = BytesIO()
            figure.savefig(image, format="png", bbox_inches="tight")
            publish({"text/plain": repr(figure), "image/png": image.getvalue()})
    finally:
        _close(figure)


def show(*args: object, **options: object) -> None:
    """Show every open figure, and close it."""
    _note_current()
    for figure in _open_figures():
        # A worker thread shows only its own figures, since another may still be drawing.
        if get_ident() in (interrupts.main_thread, _makers.get(figure)):
            _show_and_close(figure)


def _flush() -> None:
    _note_current()
    while (figures := _open_figures()) and not interrupts.is_stopping():
        try:
            _show_and_close(figures[0])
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
            _show_one(value)
        return is_figure

    create = module.Figure.__init__

    @wraps(create)
    def noting_create(figure: Any, /, *args: Any, **kwargs: Any) -> None:
        _makers[figure] = get_ident()
        create(figure, *args, **kwargs)

    save = module.Figure.savefig

    @wraps(save)
    def save_picture(figure: Any, /, *args: Any, **kwargs: Any) -> Any:
        return save(_successors.get(figure, figure) if _is_blank(figure) else figure, *args, **kwargs)

    module.Figure.__init__ = noting_create
    module.Figure.savefig = save_picture
    module.Figure.show = lambda self, warn=True: None if self in _shown else _show_one(self)
    cell.show_figure = show_figure
    cell.flush_figures = _flush


def patch_pyplot(pyplot: Any) -> None:
    """Hooks `matplotlib.pyplot`. After `show()`, drawing starts a new figure, and `savefig()` saves the one shown."""
    get_current = pyplot.gcf

    @wraps(get_current)
    def gcf() -> Any:
        closed = getattr(_last_closed, "figure", None) if _current_figure() is None else None
        figure = get_current()
        if closed is not None:
            _successors[figure] = closed
        return figure

    def forgetting(discard: Any) -> Any:
        @wraps(discard)
        def discard_and_forget(*args: Any, **kwargs: Any) -> Any:
            try:
                return discard(*args, **kwargs)
            finally:
                _last_closed.figure = None
                _successors.clear()

        return discard_and_forget

    vars(pyplot).update(show=show, gcf=gcf, close=forgetting(pyplot.close), clf=forgetting(pyplot.clf))
