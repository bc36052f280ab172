"""Streams the variables to the host, from a frozen copy or from the kernel itself."""

import pickle
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..core import namespace
from ..cpython.collector import NoCollection
from ..wire import Channel, clean, frame
from . import classes, own_code, packing, surroundings
from .pickler import Pickler, type_name
from .reporter import GaveWay, Reporter
from .units import Partition, Unit

if TYPE_CHECKING:
    from ..wire import Header

_CHUNK_BYTES = 256 << 10
_RECURSION_LIMIT_IN_COPY = 10_000
"""A copy can risk overflowing its stack, which would cost only one attempt."""


class _ReportingPartition(Partition):
    def __init__(self, reporter: Reporter, order: Header) -> None:
        self._reporter = reporter
        values = namespace.user_variables()
        if order["only"] is not None:
            # Keep the namespace's own key objects: a pickle's bytes depend on which equal strings are one object.
            wanted = set(order["only"])
            values = {name: value for name, value in values.items() if name in wanted}
        super().__init__(values, order["maxVariableBytes"], reporter.meet)

    def on_start(self, name: str) -> None:
        if self.members[name] is namespace.variables:
            raise pickle.PicklingError("it is the namespace itself")
        self._reporter.begin(name, id(self.members[name]), type_name(type(self.members[name])))

    def on_progress(self) -> None:
        self._reporter.beat()

    def on_step(self) -> None:
        self._reporter.listen()

    def dump(self, pickler: Pickler, members: dict[str, object]) -> None:
        self._reporter.call(pickler.dump, members)


def _send_blob(channel: Channel, reporter: Reporter, pieces: Iterable[memoryview]) -> None:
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
                reporter.listen()
    channel.send_large({"type": "lastChunk"}, gathered)
    reporter.listen()


def _send_unit(
    channel: Channel, reporter: Reporter, unit: Unit, names: dict[str, list[str]], digests: dict[str, str]
) -> None:
    for pieces in (unit.pieces, *([buffer] for buffer in unit.buffers)):
        _send_blob(channel, reporter, pieces)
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


def save(channel: Channel, order: Header, random_state: object, requests: Channel | None) -> None:
    """Sends a snapshot. `src/state/in_kernel.rs` says why a partial one may come first."""
    reporter = Reporter(channel, order, requests)
    try:
        with NoCollection():
            _send_snapshot(channel, reporter, order, random_state)
            if reporter.has_left_out:
                reporter.is_careful = reporter.has_left_out = False
                _send_snapshot(channel, reporter, order, random_state)
    except GaveWay:
        channel.send(frame({"type": "gaveWay"}))
    else:
        own_code.tried.update({id(kind): kind for kind in reporter.untried})


def _send_snapshot(channel: Channel, reporter: Reporter, order: Header, random_state: object) -> None:
    """Sends the units that `order` asks for, and then the surroundings."""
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
        _send_unit(channel, reporter, unit, partition.names, digests)
    for unit in others:
        _send_unit(channel, reporter, unit, partition.names, {} if order["only"] is None else digests)
    filenames = {code.co_filename for unit in partition.units for code in unit.code}
    saved = [member for unit in partition.units for member in unit.members.values()]
    described = surroundings.describe(saved, filenames, random_state, reporter.attempt)
    _send_blob(channel, reporter, [memoryview(pickle.dumps(described, 5))])
    skipped: list[dict[str, Any]] = [
        {"name": clean(name), "reason": clean(reason), "limit": partition.oversized.get(member)}
        for member, reason in partition.failures.items()
        for name in partition.names[member]
    ]
    skipped += ({"name": name, "reason": clean(why)} for name, why in reporter.failures.items())
    channel.send(frame({"type": "end", "skipped": skipped, "isPartial": reporter.has_left_out}))
