"""Tells the host which value is being pickled, so that it can name one that hangs or crashes, and skips those."""

import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core import interrupts
from ..core.errors import summarize
from ..sys import clock
from ..wire import Channel, clean, frame
from . import own_code

if TYPE_CHECKING:
    from ..wire import Header

_HEARTBEAT_SECONDS = 0.25
_LISTEN_SECONDS = 0.002
_CAUSES: dict[type, str] = {KeyboardInterrupt: "pickling it hangs", SystemExit: "pickling it exits Python"}


class GaveWay(BaseException):
    """The host has other work for the kernel. It is raised only in our code, so no object is left half changed."""


class Reporter:
    """`requests` is the kernel's control channel, and None in a frozen copy."""

    def __init__(self, channel: Channel, order: Header, requests: Channel | None) -> None:
        self._channel, self._requests = channel, requests
        self._last_heartbeat = self._last_listened = clock.monotonic()
        self._suspects: list[Header] = [*order["suspects"]]
        self._working: Header = {}
        self._fingerprints: dict[int, tuple[str | None, type]] = {}
        self.is_careful: bool = order["isCareful"]
        """Whether to leave out what would run a class's own pickling code for the first time."""
        self.has_left_out = False
        self.untried: list[type] = []
        """The classes whose code this save has run for the first time."""
        self.failures: dict[str, str] = {}
        """The parts of the surroundings that could not be read."""

    def begin(self, name: str, address: int, kind: str = "") -> None:
        self._working = {"name": clean(name), "address": address, "kind": clean(kind)}
        self._refuse_suspect()
        self._channel.send(frame({"type": "working", "value": self._working}))

    def meet(self, kind: type) -> None:
        """The value that has been begun holds an object of this class."""
        if not self._requests:
            return  # A copy that crashes costs only one attempt.
        if id(kind) not in self._fingerprints:
            self._fingerprints[id(kind)] = own_code.fingerprint(kind), kind
        if not (fingerprint := self._fingerprints[id(kind)][0]):
            return
        self.begin(self._working["name"], self._working["address"], fingerprint)
        if id(kind) not in own_code.tried:
            if self.is_careful:
                self.has_left_out = True
                raise pickle.PicklingError("the kernel ended before it could be saved")
            self.untried.append(kind)

    def _refuse_suspect(self) -> None:
        for suspect in self._suspects:
            if all(suspect[key] in (None, value) for key, value in self._working.items()):
                raise pickle.PicklingError(suspect["reason"])

    def listen(self) -> None:
        """Raises `GaveWay` if the host has sent anything, or is gone."""
        if self._requests and clock.monotonic() - self._last_listened > _LISTEN_SECONDS:
            self._last_listened = clock.monotonic()
            if self._requests.has_more():
                raise GaveWay

    def beat(self) -> None:
        self.listen()
        if clock.monotonic() - self._last_heartbeat > _HEARTBEAT_SECONDS:
            self._last_heartbeat = clock.monotonic()
            self._channel.send(frame({"type": "alive"}))

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Runs the code of the value that has been begun."""
        try:
            return interrupts.call_user(function, *arguments)
        except BaseException as error:
            if isinstance(error, Exception | GaveWay) or interrupts.is_stopping():
                raise
            # A panic in an extension that is written in Rust is no `Exception` either.
            reason = _CAUSES.get(type(error)) or summarize(error)
            # Or it would hang again if the variables are pickled a second time.
            self._suspects.append({**self._working, "reason": reason})
            raise pickle.PicklingError(reason) from None
        finally:
            self._channel.send(frame({"type": "worked"}))

    def attempt(self, name: str, read: Callable[[], Any]) -> Any:
        try:
            self.begin(name, 0)
            return self.call(read)
        except Exception as error:
            self.failures[name] = str(error) if isinstance(error, pickle.PicklingError) else summarize(error)
            return None
