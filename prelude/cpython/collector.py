"""Keeps Python's cycle collector out of work that it would slow or upset."""

import gc


class NoCollection:
    """A collection would run the cells' finalizers, and can take far longer than the work that it interrupts."""

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *failure: object) -> None:
        if self._was_enabled:
            gc.enable()
