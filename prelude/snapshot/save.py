"""Streams the variables to the host, from a frozen copy or from the kernel itself."""

import pickle
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..core import interrupts, namespace
from ..core.errors import summarize
from ..cpython.collector import NoCollection
from ..sys import clock
from ..wire import Channel, clean, frame
from . import classes, packing, surroundings
from .pickler import Pickler
from .units import Partition, Unit

if TYPE_CHECKING:
    from ..wire import Header

_CHUNK_BYTES = 256 << 10
_HEARTBEAT_SECONDS = 0.25
_RECURSION_LIMIT_IN_COPY = 10_000
"""A copy can risk overflowing its stack, which would cost only one attempt."""
_CAUSES: dict[type, str] = {KeyboardInterrupt: "pickling it hangs", SystemExit: "pickling it exits Python"}


class _Reporter:
    """Tells the host what is being worked on, so that the host can name a value that hangs or crashes."""

    def __init__(self, channel: Channel, order: Header) -> None:
        self._channel, self._last_heartbeat = channel, clock.monotonic()
        self._suspects = {(each["name"], each["address"]): each["reason"] for each in order["suspects"]}
        self.failures: dict[str, str] = {}
        """The parts of the surroundings that could not be read."""

    def begin(self, name: str, address: int) -> None:
        if reason := self._suspects.get((name, address)):
            raise pickle.PicklingError(reason)
        self._channel.send(frame({"type": "working", "name": clean(name), "address": address}))

    def beat(self) -> None:
        if clock.monotonic() - self._last_heartbeat > _HEARTBEAT_SECONDS:
            self._last_heartbeat = clock.monotonic()
            self._channel.send(frame({"type": "alive"}))

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Runs the code of the value that has been begun."""
        try:
            return interrupts.call_user(function, *arguments)
        except BaseException as error:
            if isinstance(error, Exception) or interrupts.is_stopping():
                raise
            # A panic in an extension that is written in Rust is no `Exception` either.
            raise pickle.PicklingError(_CAUSES.get(type(error)) or summarize(error)) from None
        finally:
            self._channel.send(frame({"type": "worked"}))

    def attempt(self, name: str, read: Callable[[], Any]) -> Any:
        try:
            self.begin(name, 0)
            return self.call(read)
        except Exception as error:
            self.failures[name] = str(error) if isinstance(error, pickle.PicklingError) else summarize(error)
            return None


class _ReportingPartition(Partition):
    def __init__(self, reporter: _Reporter, order: Header) -> None:
        self._reporter = reporter
        values = namespace.user_variables()
        if order["only"] is not None:
            # Keep the namespace's own key objects: a pickle's bytes depend on which equal strings are one object.
            wanted = set(order["only"])
            values = {name: value for name, value in values.items() if name in wanted}
        super().__init__(values, order["maxVariableBytes"])

    def on_start(self, name: str) -> None:
        if self.members[name] is namespace.variables:
            raise pickle.PicklingError("it is the namespace itself")
        self._reporter.begin(name, id(self.members[name]))

    def on_progress(self) -> None:
        self._reporter.beat()

    def dump(self, pickler: Pickler, members: dict[str, object]) -> None:
        self._reporter.call(pickler.dump, members)


def _send_blob(channel: Channel, pieces: Iterable[memoryview]) -> None:
    """Sends chunks of one size, so that a change in place alters one chunk."""
    gathered: list[memoryview] = []
    room = _CHUNK_BYTES
    for piece in pieces:
        while piece.nbytes:
            gathered.append(piece[:room])
            piece, room = piece[room:], room - gathered[-1].nbytes
            if not room:
                channel.send_large({"type": "chunk"}, gathered)
                gathered, room = [], _CHUNK_BYTES
    channel.send_large({"type": "lastChunk"}, gathered)


def _send_unit(channel: Channel, unit: Unit, names: dict[str, list[str]], digests: dict[str, str]) -> None:
    for pieces in (unit.pieces, *([buffer] for buffer in unit.buffers)):
        _send_blob(channel, pieces)
    tokens = [classes.token_of(member) for member in unit.members.values()]
    header = {
        "type": "unit",
        "members": {clean(member): [clean(name) for name in names[member]] for member in unit.members},
        "needs": sorted(map(clean, unit.needs)),
        "rank": unit.rank(),
        "digests": {clean(member): digests[member] for member in unit.members if member in digests},
        "classTokens": tokens if all(tokens) else [],
    }
    channel.send(frame(header))


def save(channel: Channel, order: Header, random_state: object) -> None:
    """Sends the units that `order` asks for, and then the surroundings."""
    with NoCollection():
        _save(channel, order, random_state)


def _save(channel: Channel, order: Header, random_state: object) -> None:
    reporter = _Reporter(channel, order)
    partition = _ReportingPartition(reporter, order)
    cells_limit = sys.getrecursionlimit()
    if "isInCopy" in order:
        sys.setrecursionlimit(max(cells_limit, _RECURSION_LIMIT_IN_COPY))
    partition.divide(order["maxBytes"])
    sys.setrecursionlimit(cells_limit)
    digests = packing.digests(partition)
    if order["only"] is None:
        others, packs = packing.pack(partition.units, digests)
    else:
        # An undo compares these with the members of packs, one by one.
        others, packs = partition.units, []
    for unit in packs:
        _send_unit(channel, unit, partition.names, digests)
    for unit in others:
        _send_unit(channel, unit, partition.names, {} if order["only"] is None else digests)
    filenames = {code.co_filename for unit in partition.units for code in unit.code}
    saved = [member for unit in partition.units for member in unit.members.values()]
    described = surroundings.describe(saved, filenames, random_state, reporter.attempt)
    _send_blob(channel, [memoryview(pickle.dumps(described, 5))])
    skipped: list[dict[str, Any]] = [
        {"name": clean(name), "reason": clean(reason), "limit": partition.oversized.get(member)}
        for member, reason in partition.failures.items()
        for name in partition.names[member]
    ]
    skipped += ({"name": name, "reason": clean(why)} for name, why in reporter.failures.items())
    channel.send(frame({"type": "end", "skipped": skipped}))
