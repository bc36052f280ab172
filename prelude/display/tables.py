"""Widens the text of pandas and polars tables. Their defaults suit a narrow terminal, and hide most columns."""

import os
from functools import wraps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_COLUMNS = 40
_WIDTH = 2400
"""Room for that many columns, each as wide as pandas lets one be."""


def patch_pandas(config_init: Any) -> None:
    """Changes the defaults themselves, so that `reset_option` gives ours, and a snapshot keeps any other value."""
    from pandas._config import config  # type: ignore[import-untyped]

    registered = getattr(config, "_registered_options", {})
    for key, value in (("display.max_columns", _COLUMNS), ("display.width", _WIDTH)):
        if key in registered:
            registered[key] = registered[key]._replace(defval=value)
            config.set_option(key, value)


def patch_polars(frame_module: Any) -> None:
    """Sets the options only while a table is drawn. They are environment variables, which children would inherit."""
    to_text = frame_module.DataFrame.__str__

    @wraps(to_text)
    def to_wide_text(frame: Any) -> Any:
        from polars import Config  # type: ignore[import-not-found]

        ours = (
            ("POLARS_FMT_MAX_COLS", Config.set_tbl_cols, _COLUMNS),
            ("POLARS_TABLE_WIDTH", Config.set_tbl_width_chars, _WIDTH),
        )
        unset = [(set_option, value) for variable, set_option, value in ours if variable not in os.environ]
        try:
            for set_option, value in unset:
                set_option(value)
            return to_text(frame)
        finally:
            for set_option, _ in unset:
                set_option(None)

    frame_module.DataFrame.__str__ = to_wide_text
