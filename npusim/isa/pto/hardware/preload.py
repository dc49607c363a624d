"""Arrays that each block finds in its on-chip buffers, for a fragment that loads nothing itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npusim.base.errors import InputError, suggestion
from npusim.base.text import split_offset
from npusim.isa.pto.hardware.state import AICore, Device
from npusim.memory.host import require_bytes
from npusim.memory.space import Bytes


class Preload(NamedTuple):
    """Bytes for an address of a buffer."""

    buffer: str
    address: int
    data: Bytes


def preloads(device: Device) -> list[Preload]:
    """Read the option `memory`, whose places are such as `l1` and `ub+0x100`."""
    sizes, found = device.machine.section("buffers"), []
    for place, array in (device.options.memory or {}).items():
        buffer, address = split_offset(str(place).lower())
        if buffer not in sizes:
            hint = suggestion(buffer, sizes) or "a `.pto` kernel takes its GM buffers as arguments"
            message = f"the option memory is only for an ELF or an on-chip buffer, not for {place}"
            raise InputError(message, hint=hint)
        require_bytes(str(place), array := np.asarray(array))
        if address + array.nbytes > sizes[buffer]:
            message = f"{array.nbytes} bytes at {place} reach past {buffer.upper()}"
            raise InputError(f"{message}, which holds {sizes[buffer]} bytes")
        dense = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        found.append(Preload(buffer, address, dense.reshape(-1).view(np.uint8)))
    return found


def preload(core: AICore, wanted: Sequence[Preload]) -> None:
    """Fill the buffers of a core that is starting."""
    for buffer, address, data in wanted:
        if space := core.memories().get(buffer):
            space.bytes(address, data.size)[:] = data
