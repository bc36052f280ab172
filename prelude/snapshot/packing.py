"""Puts many small variables into few units. A unit costs a file and a request, which is far more than its loading.

Only plain data that no other variable holds is packed, so the members of a pack cannot fail apart or share anything.
"""

import pickle
from hashlib import blake2b
from io import BytesIO
from typing import NoReturn
from zlib import crc32

from .units import Partition, Unit

_SMALL_BYTES = 1 << 10
_MIN_MEMBERS = 200
_MEMBERS_PER_PACK = 1000


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> NoReturn:
        """Pickle asks this about everything but its built-in kinds of data."""
        raise pickle.PicklingError


def _is_plain(value: object) -> bool:
    try:
        _PlainPickler(BytesIO(), 5).dump(value)
    except (pickle.PicklingError, RecursionError, RuntimeError):
        return False
    return True


def digests(partition: Partition) -> dict[str, str]:
    """For each member that can be packed, a hash by which an undo can tell whether it has changed."""
    connected = {name for unit in partition.units for name in unit.needs} | partition.links.keys()
    return {
        name: blake2b(b"".join(unit.pieces), digest_size=8).hexdigest()
        for unit in partition.units
        if len(unit.members) == 1 and unit.size <= _SMALL_BYTES and not unit.needs
        for name, value in unit.members.items()
        if name not in connected and _is_plain(value)
    }


def pack(units: list[Unit], packable: dict[str, str]) -> tuple[list[Unit], list[Unit]]:
    """The units that stay as they are, and the packs. Few variables are left apart, so that damage costs less."""
    if len(packable) < _MIN_MEMBERS:
        return units, []
    # By name, so that a change to one variable changes one pack.
    groups: list[dict[str, object]] = [{} for _ in range(1 << (len(packable) // _MEMBERS_PER_PACK).bit_length())]
    others = []
    for unit in units:
        if (name := next(iter(unit.members))) in packable:
            groups[crc32(name.encode(errors="replace")) % len(groups)].update(unit.members)
        else:
            others.append(unit)
    return others, [Unit.of_plain_data(group, pickle.dumps(group, 5)) for group in groups if group]
