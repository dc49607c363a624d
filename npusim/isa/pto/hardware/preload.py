"""Arrays that each block finds in its on-chip buffers, for a fragment that loads nothing itself."""

from collections.abc import Callable

import numpy as np

from npusim.base.errors import InputError, suggestion
from npusim.base.text import split_offset
from npusim.isa.pto.hardware.state import AICore, Device
from npusim.memory.host import require_bytes


def preloader(device: Device) -> Callable[[AICore], None]:
    """Check the option `memory`, with places such as `l1+0x100`, and give what fills a core."""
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
        found.append((buffer, address, dense.reshape(-1).view(np.uint8)))

    def fill(core: AICore) -> None:
        for buffer, address, data in found:
            if space := core.memories().get(buffer):
                space.bytes(address, data.size)[:] = data
                space.allocations[0].given += (slice(address, address + data.size),)

    return fill
