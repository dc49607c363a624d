"""The registers of a SIMT body, as variables with a row for each lane.

A register that has one value in each lane group has a row for each group.
"""

from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Self

import numpy as np

from npusim.core.executed import Indices, Variable
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt.frame import Frame, queue_slot, reinterpret
from npusim.isa.linx.tracing.homes import Home
from npusim.isa.linx.tracing.state import State
from npusim.isa.linx.tracing.variables import WORD, Register, Typed, bits_in, integer_format
from npusim.isa.numerics.formats import Array, Format
from npusim.memory.space import Bytes

NAMES = {
    register: name.removesuffix(".reuse")
    for register, name in (regs.VECTOR_SOURCES | regs.SCALAR_SOURCES | regs.SPECIAL_SOURCES).items()
}
_RING = 2 * regs.DEPTH
"""A hand's results take turns in this many storages."""


class LaneValue(Typed):
    """A register in some lane groups. `groups` are their numbers, as a column."""

    def __init__(
        self, name: str, storage: Hashable, groups: Array, width: int, value: Array, element: Format
    ) -> None:
        self.name, self.storage, self.element = name, storage, element
        self.shape, self.width = (len(groups) * width,), width
        self._groups, self._value = groups, value

    def load(self) -> Array:
        return self.rows(self._value)

    def rows(self, value: Array) -> Array:
        """Give what `load` would if the register held a value."""
        return np.broadcast_to(
            reinterpret(value, self.element.dtype), (len(self._groups), self.width)
        ).ravel()

    def addresses(self) -> Indices:
        return (WORD * (self._groups * self.width + np.arange(self.width))).ravel()


class Body:
    """What all the groups of one run of a body share."""

    def __init__(self, state: State, call: Call) -> None:
        self.state, self.site, self.op = state, call.block.site, call.block
        given = (state.holders[each] for each in call.header.registers if each != names.ZERO)
        self.inputs = dict(zip(regs.INPUTS, given, strict=False))
        """The storage of the PE's register behind ri0, ri1 and so on."""
        self.outputs: dict[int, LaneValue] = {}
        self._sources = call.sources

    def tile(self, data: Bytes) -> Tile:
        """Give the tile that has some bytes."""
        return next((each for each in self._sources if each.data is data), None) or Tile(data)

    def home_of(self, data: Bytes) -> Home:
        """Give the home of the tile that has some bytes."""
        return self.state.homes.of(self.tile(data))

    def format_in(self, data: Bytes) -> Format | None:
        """Give the format that a tile's maker gave its elements."""
        descriptor = self.tile(data).descriptor
        return descriptor.format if descriptor else self.state.stored.get(data)


class TracedFrame(Frame):
    """A frame that knows where each result in its hands is stored, and in what format."""

    body: Body
    has_parted = False
    """Whether it has only some of the block's groups."""
    pushed: tuple[int, ...] = (0,) * (len(regs.VECTOR_HANDS) + 2)
    """How many results each hand has had. Copies share this and `formats`, so neither changes."""
    formats: Mapping[tuple[int, int], Format | None] = MappingProxyType({})
    """The format of each result, by its hand and its place in the ring."""

    @classmethod
    def of(cls, frame: Frame, body: Body) -> Self:
        """Make a traced frame with copies of another's registers."""
        traced = cls(
            around=frame.around,
            numbers=frame.numbers,
            present=frame.present,
            active=frame.active,
            named=frame.named.copy(),
            queues=[queue.copy() for queue in frame.queues],
            patterns=frame.patterns,
            places=frame.places,
        )
        traced.body = body
        return traced

    def copy(self, frame: Frame | None = None) -> Self:
        """Keep the registers as they are now, or take those of a frame with some of its groups."""
        copy = self.of(frame or self, self.body)
        copy.pushed, copy.formats = self.pushed, self.formats
        copy.has_parted = self.has_parted or frame is not None
        return copy

    def subset(self, groups: Array | slice) -> Frame:
        return self.copy(super().subset(groups))

    def raw(self, register: int) -> Array:
        """Give a register as its producer left it, or zero if the header does not give it."""
        if slot := queue_slot(register):
            return self.queues[slot[0]][slot[1]]
        return self.named.get(register, self.named[regs.ZERO])

    def format_of(self, register: int) -> Format | None:
        """Give the format of a result in a hand, if a reported instruction pushed it."""
        slot = queue_slot(register)
        return (
            self.formats.get((slot[0], (self.pushed[slot[0]] - 1 - slot[1]) % _RING))
            if slot
            else None
        )

    def push(self, queue: int, format: Format | None) -> None:
        """Note that an instruction has pushed a result. One that is not reported has no format."""
        count = self.pushed[queue]
        self.formats = {**self.formats, (queue, count % _RING): format}
        self.pushed = (*self.pushed[:queue], count + 1, *self.pushed[queue + 1 :])

    def register(self, register: int, format: Format | None = None, size: int = WORD) -> Typed:
        """Give a register as a format, or else its low `size` bytes in the format that it has."""
        value, name, own = self.raw(register), NAMES[register], self.format_of(register)
        place: Hashable = name
        if slot := queue_slot(register):
            place = (slot[0], (self.pushed[slot[0]] - 1 - slot[1]) % _RING) if own else "unset"
        size = min(format.size if format else size, value.itemsize)
        fits = (each for each in (format, own) if each and each.size == size)
        format = next(fits, None) or integer_format(size, signed=register != regs.MASK)
        if register in self.body.inputs:
            return Register(name, self.body.inputs[register], bits_in(value), format)
        by_lane = register in regs.VECTOR_SOURCES or register == regs.COUNTERS[0]
        return self.value(name, place, value, format, by_lane)

    def value(
        self, name: str, place: Hashable, value: Array, format: Format, by_lane: bool = False
    ) -> LaneValue:
        """Make the variable of a value that these groups hold in some place."""
        width = self.shape[1] if by_lane else value.shape[1]
        storage = (self.body.state.core.name, "lanes", place)
        variable = LaneValue(name, storage, self.numbers, width, value, format)
        variable.is_part = self.has_parted
        return variable

    def visible(self) -> dict[str, Variable]:
        """Give the body's registers and tiles. A hand has only the results pushed onto it."""
        found: dict[str, Variable] = {}
        for register, name in NAMES.items():
            slot = queue_slot(register)
            if register in self.around.tiles:
                found[name] = self.body.state.tile(
                    name, self.body.tile(self.around.tiles[register])
                )
            elif slot[1] < self.pushed[slot[0]] if slot else register in self.named:
                found[name] = self.register(register)
        return found | {each.name: each for each in self.body.outputs.values()}
