"""Arguments, symbols and plain addresses, as variables that can be shown and watched."""

import math
from collections.abc import Hashable
from typing import Any, cast

import numpy as np

from npusim.api.ranks import PeerWindow
from npusim.base.errors import InputError
from npusim.core.access import AddressSpace, address_of, describe_bytes
from npusim.core.executed import Indices, Variable
from npusim.core.op import Core
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import FORMATS, U8, Array, Format, plain_format
from npusim.memory.host import DeviceArgument, PerBlock

_MASK_SHOWN = 64


class Region(Variable):
    """A dense array at an address."""

    def __init__(
        self, name: str, space: AddressSpace, address: int, shape: tuple[int, ...], element: Format
    ) -> None:
        self.name, self.storage, self.format = name, cast(Hashable, space), element.name
        self.address, self.shape, self.element = address, shape, element
        size, mapped = math.prod(shape) * element.size, space.below(address)
        if mapped is None or address >= mapped.base + mapped.data.size:
            hint = f"{mapped.name} ends at {mapped.base + mapped.data.size:#x}" if mapped else None
            raise InputError(f"{space.name} has nothing at {address:#x}", hint=hint)
        self._bytes = mapped.data[address - mapped.base :][:size]
        if self._bytes.size < size:
            left = describe_bytes(space, address, address + self._bytes.size)
            raise InputError(f"{name} takes {size} bytes", hint=f"there are only {left}")

    def load(self) -> Array:
        return self._bytes.view(self.element.dtype).reshape(self.shape)

    def addresses(self) -> Indices:
        return self.address + super().addresses()


def values_of(variable: Variable) -> Array:
    """Give a variable's numbers: in their own type if there is one, and else decoded."""
    stored, element = variable.load(), FORMATS.get(variable.format)
    if element is None or stored.dtype != element.dtype:
        return variable.numbers()
    is_coded = element.packed > 1 or (element.is_float and stored.dtype.kind == "u")
    return decode(np.atleast_1d(stored), element) if is_coded else stored


def masked_off(variable: Variable | None, value: Array) -> list[str]:
    """Say which threads or lanes have no part in a value, if that is all of a variable."""
    active = variable.active() if variable else None
    if active is None or active.shape != value.shape or active.all():
        return []
    mask = "".join("01"[int(each)] for each in active.flat[:_MASK_SHOWN])
    more = "..." * (active.size > _MASK_SHOWN)
    return [f"only {np.count_nonzero(active):,} of {active.size:,} are active: {mask}{more}"]


def argument_region(
    name: str, core: Core, given: Any, declared: Format | None, known_as: str
) -> Region | None:
    """Find where a core sees one of the caller's arrays, which the run maps as `known_as`."""
    if isinstance(given, PeerWindow):
        given = given.window.values[given.rank]
    elif isinstance(given, DeviceArgument) and (values := getattr(given, "values", None)):
        given = values[core.block if isinstance(given, PerBlock) else core.rank]
    if not isinstance(given, np.ndarray) or not given.size:
        return None
    element, shape = plain_format(given.dtype), given.shape
    if element is None or (element is U8 and given.ndim == 1 and declared):  # raw bytes
        element = declared or U8
        shape = shape if element.size == given.itemsize else (given.nbytes // element.size,)
    for space in (each for each in core.memories().values() if not each.on_chip):
        address = address_of(given, space) if given.flags.c_contiguous else None
        copies = (each.base for each in space.allocations if each.name == known_as)
        if (address := address or next(copies, None)) is not None:
            return Region(name, space, address, shape, element)
    return None
