"""A guest's address space: the program, the stacks, and the caller's arrays."""

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError
from npusim.core.options import Options
from npusim.isa.linx.files.image import ADDRESS_LIMIT, Image
from npusim.isa.linx.host import memory
from npusim.memory.layout import round_up

PAGE = 4096
STACK_BYTES = 256 << 20
MAX_SEGMENT_BYTES = 1 << 30
"""Bare-metal programs declare a heap of 64 GiB. Only this much of a segment is mapped."""
HEAP = 0x40_0080_2000
HEAP_BYTES = 128 << 20
"""gfrun and gfsim map this much at `HEAP`, and kernels count on it."""

_ABOVE_STACK = 64 << 10
_STACK_DISTANCE = 1 << 30
"""The first sp lies this far above the program's end, and as in gfsim equally far into a page."""
_PE_STACK_SPACING = 1 << 40
_AROUND_LISTING = 16 << 20
_AT_PAGESZ, _AT_RANDOM = 6, 25


class Layout:
    """A layout maps everything when it is made. The host commits a page only once it is touched."""

    def __init__(self, image: Image, pes: int, options: Options) -> None:
        inputs, outputs = (
            [(_place(image, key, array), array) for key, array in (arrays or {}).items()]
            for arrays in (options.memory, options.dump)
        )
        self._arrays, stack_top = inputs + outputs, options.stack_top
        program = [(s.address, s.address + min(s.size, MAX_SEGMENT_BYTES)) for s in image.segments]
        end = max((high for _, high in program), default=0)
        if stack_top is None:
            declared_end = max((segment.end for segment in image.segments), default=0)
            stack_top = round_up(end, PAGE) + _STACK_DISTANCE + round_up(declared_end, 16) % PAGE
        elif not 0 < stack_top < ADDRESS_LIMIT or stack_top % 16:
            raise InputError(f"the stack top {stack_top:#x} must be a multiple of 16 below 2^56")
        self.stack_tops = [stack_top + pe * _PE_STACK_SPACING for pe in range(pes)]
        self.space = memory.GuestMemory(image, self.stack_tops)
        if not image.has_data:
            program += [(max(end - _AROUND_LISTING, PAGE), end + _AROUND_LISTING)]
        regions = [(low, high, memory.PROGRAM) for low, high in program]
        regions += [
            (top - STACK_BYTES, top + _ABOVE_STACK, memory.STACK) for top in self.stack_tops
        ]
        regions += [(HEAP, HEAP + HEAP_BYTES, memory.HEAP)]
        regions += [(at, at + array.nbytes, f"the array at {at:#x}") for at, array in self._arrays]
        for low, high, name in _merged(regions):
            self.space.reserve(name, low, high - low)
        for segment in image.segments:
            self._put(segment.address, segment.data)
        for address, array in inputs:
            self._put(address, array.astype(_little(array), copy=False).tobytes())

    def copy_out(self) -> None:
        """Give the caller's arrays what memory now holds."""
        for address, array in self._arrays:
            if array.size and array.flags.writeable:
                data = self.space.bytes(address, array.nbytes)
                array[...] = data.view(_little(array)).reshape(array.shape)

    def describe_process(self, sp: int, name: str) -> None:
        """Put what Linux would at sp: argc, argv, an empty environment and the auxiliary vector."""
        text = sp + PAGE
        words = (1, text, 0, 0, _AT_PAGESZ, PAGE, _AT_RANDOM, text, 0, 0)
        self._put(sp, struct.pack(f"<{len(words)}Q", *words))
        self._put(text, name.encode(errors="replace")[:PAGE] + b"\0")

    def _put(self, address: int, data: bytes) -> None:
        if data:
            self.space.bytes(address, len(data))[:] = np.frombuffer(data, np.uint8)


def _little(array: NDArray[Any]) -> np.dtype[Any]:
    return array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype


def _place(image: Image, key: int | str, array: NDArray[Any]) -> int:
    """Give the address of one of the caller's arrays, which must fit its symbol."""
    if not isinstance(array, np.ndarray) or array.dtype.hasobject:
        raise InputError(f"memory[{key!r}] must be a NumPy array of numbers")
    address = image.resolve(key)
    if not 0 <= address < ADDRESS_LIMIT:
        raise InputError(f"{address:#x} is not an address below 2^56")
    if isinstance(key, str) and not key[0].isdigit():
        size = image.find(key).size
        if 0 < size < array.nbytes:
            raise InputError(f"{key} holds {size} bytes, but its array has {array.nbytes}")
    return address


def _merged(regions: Iterable[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Round regions to whole pages. Those that touch become one, under the lowest one's name."""
    merged: list[tuple[int, int, str]] = []
    for low, high, name in sorted(region for region in regions if region[0] < region[1]):
        low, high = max(low - low % PAGE, 0), round_up(high, PAGE)
        if merged and low <= merged[-1][1]:
            low, reach, name = merged.pop()
            high = max(high, reach)
        merged.append((low, high, name))
    return merged
