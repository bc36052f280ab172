"""Brings edits of the user's own modules into the kernel, before each cell. It is loaded at a cell's first import."""

from ..core import module_sources, sources
from ..core.module_sources import own
from ..wire import clean, settings
from . import cell_imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..core.compiler import Compiled
    from ..wire import Header

_IS_ON = settings.get("autoreload") is not False

_stale: dict[str, tuple[bytes, Header]] = {}
"""The modules that keep their old code: the source that was passed over, and the notice that said so."""
_notices: list[Header] = []


def _edited() -> dict[str, bytes]:
    """The new source of each module whose file differs from its code. Tracebacks go on quoting the old."""
    edited = {name: source for name, module in own.copy().items() if (source := module.read()) != module.source}
    if edited or sources.overridden:
        from .syntax import text_of

        # Other line ends are no edit.
        edited = {name: source for name, source in edited.items() if text_of(source) != text_of(own[name].source)}
        sources.override({own[name].path: text_of(own[name].source) for name in edited})
    for name in _stale.keys() - edited.keys():
        del _stale[name]
    return edited


def _is_news(name: str, source: bytes) -> bool:
    return name not in _stale or _stale[name][0] != source


def before_cell() -> None:
    """Raises only an interrupt."""
    try:
        cell_imports.catch_up(_IS_ON)
        if own and (edited := _edited()):
            (_reload if _IS_ON else _ignore)(edited)
    except Exception:
        return  # A cell has broken `os` or the like, and the next one must still run.


def _ignore(edited: dict[str, bytes]) -> None:
    if news := [name for name, source in edited.items() if _is_news(name, source)]:
        _notices.append({"kind": "ignored", "modules": list(map(clean, news))})
        _stale.update({name: (edited[name], _notices[-1]) for name in news})


def _reload(edited: dict[str, bytes]) -> None:
    # One that failed runs again only if it may now succeed: after any edit, or after an install.
    if not any(map(_is_news, edited, edited.values())):
        edited = {name: source for name, source in edited.items() if _stale[name][1]["lacks_import"]}
    if not edited:
        return
    from .batch import Batch

    batch = Batch(edited)
    try:
        batch.run()
    finally:
        if batch.reloaded:
            _notices.append({"kind": "reloaded", "modules": batch.reloaded, "outdated": batch.outdated})
        for name, notice in batch.failed.items():
            failure = edited.get(name, own[name].source), notice
            if _stale.get(name) != failure:
                _notices.append(notice)
            _stale[name] = failure
        _edited()


def after_cell(cell: Compiled | None, filename: str, has_failed: bool) -> list[Header]:
    """Returns the cell's notices. Call it before formatting the cell's traceback. It never raises."""
    try:
        module_sources.note()
        if cell and (own or cell_imports.origins):
            cell_imports.note(cell, filename)
        if own and has_failed:
            _explain_failure()
    except Exception:
        pass  # As in `before_cell`.
    notices = _notices.copy()
    _notices.clear()
    return notices


def _explain_failure() -> None:
    """Old code may be the cause, so this names all of it, even what an earlier notice did."""
    edited = _edited()
    if news := [clean(name) for name, source in edited.items() if _is_news(name, source)]:
        _notices.append({"kind": "pending" if _IS_ON else "ignored", "modules": news})
    for name, source in edited.items():
        if not _is_news(name, source) and _stale[name][1] not in _notices:
            _notices.append(_stale[name][1])
