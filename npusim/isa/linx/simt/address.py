"""Finds the elements that a load or store names, in a tile (`.local`) or in memory.

An address is a uniform origin plus a `Pattern` of offsets, one for each lane. Unrolled code uses
the same registers with many displacements, so what they led to is kept as a `Place`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from npusim.base.errors import Error, KernelError
from npusim.core.access import Access, AccessKind
from npusim.core.block import widened
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt.frame import Frame, Reader, Surroundings, raw_reader
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.linx.simt.integers import operand
from npusim.isa.numerics.formats import I64, Array
from npusim.memory.space import Bytes

_TILE_SHIFT = 32


def tile_base(register: int) -> int:
    """Give the address in a tile's register. Tiles lie far apart, so that overruns show."""
    return register << _TILE_SHIFT


def tile_at(address: int) -> int:
    """Give the register of the tile that is nearest to an address."""
    return (address + (1 << (_TILE_SHIFT - 1))) >> _TILE_SHIFT


@dataclass(eq=False)
class Pattern:
    """Where the active lanes' elements lie: lane i's is `low + indices[i] * step` bytes along."""

    low: int
    span: int
    """Bytes from `low` to the end of the last element."""
    step: int
    count: int
    """How many elements, `step` bytes apart, lie in the span."""
    indices: Array
    active: Array | None
    dense: bool
    """Whether the lanes touch each element of the span in order."""
    lane_stride: int
    sources: tuple[Array, ...]
    """The registers that it came from, held so that no other array takes their ids."""

    @classmethod
    def of(
        cls, offsets: Array, size: int, active: Array | None, sources: tuple[Array, ...] = ()
    ) -> Self:
        """Make the pattern of some offsets. An inactive lane gets the lowest active one."""
        stride = int(offsets[0, 1]) - int(offsets[0, 0]) if offsets.shape[1] > 1 else 0
        if active is not None:
            offsets, enabled = np.broadcast_arrays(offsets, active)
            offsets = np.where(enabled, offsets, offsets[enabled].min())
        low = int(offsets.min())
        offsets = offsets - low
        span = int(offsets.max()) + size
        step = 1 if np.bitwise_or.reduce(offsets, None) % size else size
        indices, count = offsets // step, (span - size) // step + 1
        dense = span == offsets.size * step and (indices.ravel() == np.arange(indices.size)).all()
        return cls(low, span, step, count, indices, active, bool(dense), stride, sources)

    @cached_property
    def offsets(self) -> Array:
        """Each lane's offset from `low`, in bytes."""
        return self.indices.ravel() * self.step


@dataclass(slots=True)
class Place:
    """A pattern in a tile or an allocation, which starts at `start` plus a displacement."""

    data: Bytes
    base: int
    """The address of `data`."""
    start: int
    pattern: Pattern
    lane_stride: int
    """Bytes from lane 0 to lane 1, as the kernel wrote it."""
    sources: tuple[Array, ...]
    """The registers that the place came from, held so that no other array takes their ids."""


class _Term(NamedTuple):
    """A register of an address."""

    register: int
    raw: Reader
    extended: Reader
    type: int
    shift: int


class Addressing:
    """The address of one instruction, or of several that differ only in their displacements.

    The lanes of several follow each other on the axis of the groups.
    """

    def __init__(self, instructions: Sequence[LaneInstruction], kind: AccessKind) -> None:
        instruction, fields = instructions[0], instructions[0].fields
        self.size = fields["size"]
        self.dtype = np.dtype(f"{'i' if fields['signed'] else 'u'}{self.size}")
        self._pc, self._kind, self._uniform = instruction.pc, kind, instruction.uniform
        self._local, self._displacement = fields["local"], fields.get("imm", 0)
        self._pcs = [each.pc for each in instructions]
        self._rows = tuple(each.fields.get("imm", 0) - self._displacement for each in instructions)
        self._lane_scale = self.size * fields["contiguous"]
        terms = [
            _Term(
                instruction.register(name),
                raw_reader(instruction.register(name)),
                operand(instruction, name, I64.dtype),
                instruction.type(name),
                fields["shift"] if name == "index" else 0,
            )
            for name in ("base", "index")
            if name in fields
        ]
        self._base, self._index = terms[0].raw, terms[-1].raw
        self._terms = [term for term in terms if term.register != regs.ZERO]
        forms = [(term.type, term.shift) for term in terms]
        self._form = repr((kind, self._local, self._uniform, self.size, self._lane_scale, forms))
        """This key is equal for instructions that differ only in registers and displacement."""

    def locate(self, frame: Frame) -> tuple[Array, Pattern] | None:
        """Give a view of the span and each lane's place in it, or None if no lane takes part."""
        around, base, index = frame.around, self._base(frame), self._index(frame)
        key = (self._form, id(base), id(index))
        place: Place | None = frame.places.get(key)
        if place is None or not self._fits(place):
            if (place := self._new_place(frame, (base, index))) is None:
                return None
            frame.places[key] = place
            around.strides[self._pc] = place.lane_stride
            if not self._fits(place) and (place := self._clipped(around, place)) is None:
                return None
        return self._view(around, place)

    def single(self, frame: Frame) -> Array | None:
        """Give a view of the one element of memory that all lanes read, if they plainly do.

        A loop that walks an array makes a new address in each trip, which no `Place` would help.
        """
        if self._local or self._lane_scale or frame.active is not None:
            return None
        address, around = self._displacement, frame.around
        for term in self._terms:
            if term.raw(frame).size > 1:
                return None
            address += term.extended(frame).item() << term.shift
        allocation = around.memory.find(address, address + self.size)
        around.strides[self._pc], around.reached_memory = 0, True
        around.loaded = widened(around.loaded, address, address + self.size)
        if around.accesses is not None:
            around.accesses.append(Access(around.memory, "read", address, self.size))
        return np.ndarray((1, 1), self.dtype, allocation.data, address - allocation.base)

    def locate_whole(self, frame: Frame) -> tuple[Array, Pattern] | None:
        """Locate several instructions' elements, or give None if any is out of bounds."""
        try:
            place = self._new_place(frame, ())
        except Error:
            return None
        if place is None or not self._fits(place):
            return None
        frame.around.strides.update(dict.fromkeys(self._pcs, place.lane_stride))
        return self._view(frame.around, place)

    def _view(self, around: Surroundings, place: Place) -> tuple[Array, Pattern]:
        start, pattern = place.start + self._displacement, place.pattern
        around.strides[self._pc] = place.lane_stride
        if not self._local:
            self._note(around, place.base + start, pattern)
        return np.ndarray((pattern.count,), self.dtype, place.data, start, (pattern.step,)), pattern

    def _fits(self, place: Place) -> bool:
        return 0 <= place.start + self._displacement <= len(place.data) - place.pattern.span

    def _new_place(self, frame: Frame, sources: tuple[Array, ...]) -> Place | None:
        if not (self._uniform or frame.active is None or frame.active.any()):
            return None
        origin, pattern = self._pattern(frame, private=False)
        around, address, stride = frame.around, origin + self._displacement, pattern.lane_stride
        if self._local:
            register = tile_at(address)
            if register not in around.tiles:
                message = "the .local address is in none of the block's tiles"
                raise KernelError(message, kind="out-of-bounds")
            if register == around.spill:
                origin, pattern = self._pattern(frame, private=True)
            elif self._kind == "write" and (pitch := self._pitch(frame, pattern)):
                around.pitches.setdefault(register, pitch)
            data, base = around.tiles[register], tile_base(register)
        else:
            allocation = around.memory.find(address, address + pattern.span)
            if self._kind != "read":
                allocation.require_writable()
            data, base, around.reached_memory = allocation.data, allocation.base, True
        return Place(data, base, origin - base, pattern, stride, sources)

    def _pitch(self, frame: Frame, pattern: Pattern) -> tuple[int, int] | None:
        """Say which of lc0 and lc1 counts the lines that a store writes, and the bytes between."""
        row, first = frame.named[regs.COUNTERS[1]][:, 0], pattern.indices[:, 0]
        later = int(np.argmax(row == row[0] + 1)) if len(first) == len(row) else 0
        steps = (pattern.lane_stride, int(first[later] - first[0]) * pattern.step)
        if min(steps) not in (0, self.size) or max(steps) <= self.size:
            return None
        return steps.index(max(steps)), max(steps)

    def _pattern(self, frame: Frame, private: bool) -> tuple[int, Pattern]:
        """Give the lowest address, without the displacement, and the offsets from there."""
        origin, varying = 0, []
        key: tuple[object, ...] = (self.size, self._lane_scale, self._uniform, self._rows)
        for term in self._terms:
            value = term.raw(frame)
            if value.size == 1:
                origin += term.extended(frame).item() << term.shift
            else:
                key += (id(value), term.type, term.shift)
                varying.append(term)
        pattern = None if private else frame.patterns.get(key)
        if pattern is None:
            pattern = self._new_pattern(frame, varying, private)
            if not private:
                frame.patterns[key] = pattern
        return origin + pattern.low, pattern

    def _new_pattern(self, frame: Frame, varying: list[_Term], private: bool) -> Pattern:
        """Work a pattern out. The scratch tile is indexed by lane, and other tiles by lc0."""
        offsets = frame.named[regs.ZERO]
        if private:
            offsets = frame.numbers * frame.around.spill_size
        if self._lane_scale:
            lane = np.arange(frame.shape[1]) if private else frame.named[regs.COUNTERS[0]]
            offsets = offsets + lane * self._lane_scale
        for term in varying:
            offsets = offsets + (term.extended(frame) << term.shift)
        if len(self._rows) > 1:
            offsets = np.add.outer(self._rows, np.broadcast_to(offsets, frame.shape))
            offsets = offsets.reshape(-1, frame.shape[1])
        sources = tuple(term.raw(frame) for term in varying)
        return Pattern.of(offsets, self.size, None if self._uniform else frame.active, sources)

    def _clipped(self, around: Surroundings, place: Place) -> Place | None:
        """Keep the lanes inside a tile. Published kernels overrun, and finish on gfsim."""
        data, whole, start = place.data, place.pattern, place.start + self._displacement
        around.overrun = around.overrun or (
            f"the lanes at {self._pc:#x} {self._kind} bytes {start} to {start + whole.span - 1} "
            f"of tile {regs.TILES[tile_at(place.base)]}, which holds {data.size} bytes"
        )
        offsets = start + whole.indices * whole.step
        inside = (offsets >= 0) & (offsets + self.size <= data.size)
        active = inside if whole.active is None else inside & whole.active
        if not active.any():
            return None
        pattern = Pattern.of(offsets, self.size, active)
        return replace(place, start=pattern.low - self._displacement, pattern=pattern)

    def _note(self, around: Surroundings, address: int, pattern: Pattern) -> None:
        """Note an access's extent for the timing model, and describe it for the race detector."""
        if self._kind == "read":
            around.loaded = widened(around.loaded, address, address + pattern.span)
        else:
            around.stored = widened(around.stored, address, address + pattern.span)
        if around.accesses is not None:
            size, offsets = (pattern.span, None) if pattern.dense else (self.size, pattern.offsets)
            around.accesses.append(
                Access(around.memory, self._kind, address, size, offsets=offsets)
            )
