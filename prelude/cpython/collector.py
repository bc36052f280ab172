"""Pauses Python's cycle collector."""

import gc


class NoCollection:
    """Disables it for a block. A collection would run the cells' finalizers, and can take longer than the block."""

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *failure: object) -> None:
        if self._was_enabled:
            gc.enable()
