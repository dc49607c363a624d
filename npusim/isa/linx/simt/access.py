"""Loads and stores, of tiles (`.local`) and of memory, and atomics.

An address is a uniform origin plus a pattern of offsets. Unrolled code uses the same pattern at
many origins, so patterns are kept for as long as their registers and the mask stay the same.
"""

from typing import NamedTuple

import numpy as np

from npusim.core.access import Access, AccessKind
from npusim.core.errors import KernelError
from npusim.isa.linx.simt import registers as regs
from npusim.isa.linx.simt.frame import Frame, Reader, Step, raw_reader, reader
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.linx.simt.integers import ARITHMETIC_OPERATIONS, integer_type, narrowed, operand
from npusim.isa.numerics.formats import I64, Array
from npusim.memory.space import Bytes

_TILE_SHIFT = 32
_KEPT_PATTERNS = 64


def tile_base(register: int) -> int:
    """The address that a tile's register holds. Tiles lie far apart, so that overruns show."""
    return register << _TILE_SHIFT


def _tile_at(address: int) -> int:
    return address + (1 << _TILE_SHIFT - 1) >> _TILE_SHIFT


class Pattern(NamedTuple):
    """Where the active lanes' elements lie: lane i's is `low + indices[i] * step` bytes along."""

    low: int
    span: int
    step: int
    indices: Array
    dense: bool
    """Whether the lanes touch each element of the span in order."""
    lane_stride: int
    sources: tuple[Array, ...]
    """The registers that it came from, held so that no other array takes their ids."""

    @classmethod
    def of(
        cls, offsets: Array, size: int, active: Array | None, sources: tuple[Array, ...] = ()
    ) -> "Pattern":
        """An inactive lane is given the lowest offset of an active one."""
        stride = int(offsets[0, 1]) - int(offsets[0, 0]) if offsets.shape[1] > 1 else 0
        if active is not None:
            offsets, active = np.broadcast_arrays(offsets, active)
            offsets = np.where(active, offsets, offsets[active].min())
        low = int(offsets.min())
        offsets = offsets - low
        span = int(offsets.max()) + size
        step = 1 if np.bitwise_or.reduce(offsets, None) % size else size
        indices = offsets // step
        dense = span == offsets.size * step and (indices.ravel() == np.arange(indices.size)).all()
        return cls(low, span, step, indices, bool(dense), stride, sources)


class _Addressing:
    """Finds the elements that one load or store names."""

    def __init__(self, instruction: LaneInstruction, kind: AccessKind) -> None:
        fields = instruction.fields
        self.pc, self.kind, self.uniform = instruction.pc, kind, instruction.uniform
        self.size, self.local = fields["size"], fields["local"]
        self.dtype = np.dtype(f"{'i' if fields['signed'] else 'u'}{self.size}")
        self.displacement = fields.get("imm", 0)
        self.lane_scale = self.size * fields["contiguous"]
        self.terms = [
            (
                raw_reader(instruction.register(name)),
                operand(instruction, name, I64.dtype),
                (instruction.type(name), fields["shift"] if name == "index" else 0),
            )
            for name in ("base", "index")
            if name in fields and instruction.register(name) != regs.ZERO
        ]

    def locate(self, frame: Frame) -> tuple[Array, Pattern, Array | None] | None:
        """A view of the span, each lane's place in it, and the active lanes; None if none is."""
        around, active = frame.around, self._active(frame)
        if active is not None and not active.any():
            return None
        start, pattern = self._pattern(frame, private=False)
        around.strides[self.pc] = pattern.lane_stride
        if not self.local:
            data, start = self._in_memory(frame, start, pattern)
        else:
            register = _tile_at(start)
            if register not in around.tiles:
                message = "the .local address is in none of the block's tiles"
                raise KernelError(message, kind="out-of-bounds")
            if register == around.spill:
                start, pattern = self._pattern(frame, private=True)
            data, start = around.tiles[register], start - tile_base(register)
            if start < 0 or start + pattern.span > data.size:
                self._report_overrun(frame, register, start, pattern.span)
                offsets = start + pattern.indices * pattern.step
                inside = (offsets >= 0) & (offsets + self.size <= data.size)
                active = inside if active is None else inside & active
                if not active.any():
                    return None
                pattern = Pattern.of(offsets, self.size, active)
                start = pattern.low
        count = (pattern.span - self.size) // pattern.step + 1
        return np.ndarray((count,), self.dtype, data, start, (pattern.step,)), pattern, active

    def _active(self, frame: Frame) -> Array | None:
        return None if self.uniform else frame.active

    def _pattern(self, frame: Frame, private: bool) -> tuple[int, Pattern]:
        origin, varying = self.displacement, []
        key: tuple[object, ...] = (self.size, self.lane_scale, self.uniform, private)
        for raw, read, form in self.terms:
            value = raw(frame)
            if value.size == 1:
                origin += read(frame).item() << form[1]
            else:
                key += (id(value), form)
                varying.append((value, read, form[1]))
        pattern = frame.patterns.get(key) if not private else None
        if pattern is None:
            if len(frame.patterns) > _KEPT_PATTERNS:
                frame.patterns.clear()
            pattern = frame.patterns[key] = self._new_pattern(frame, varying, private)
        return origin + pattern.low, pattern

    def _new_pattern(
        self, frame: Frame, varying: list[tuple[Array, Reader, int]], private: bool
    ) -> Pattern:
        """A group's share of the scratch tile is indexed by lane, where other tiles are by lc0."""
        offsets = frame.named[regs.ZERO]
        if private:
            offsets = frame.numbers * frame.around.spill_size
        if self.lane_scale:
            lane = np.arange(frame.shape[1]) if private else frame.named[regs.COUNTERS[0]]
            offsets = offsets + lane * self.lane_scale
        for _, read, shift in varying:
            offsets = offsets + (read(frame) << shift)
        sources = tuple(value for value, _, _ in varying)
        return Pattern.of(offsets, self.size, self._active(frame), sources)

    def _in_memory(self, frame: Frame, start: int, pattern: Pattern) -> tuple[Bytes, int]:
        around = frame.around
        allocation = around.memory.find(start, start + pattern.span)
        if self.kind != "read":
            allocation.require_writable()
        if around.accesses is not None:
            access = Access(around.memory, self.kind, start, pattern.span)
            if not pattern.dense:
                offsets = pattern.indices.ravel() * pattern.step
                access = access._replace(size=self.size, offsets=offsets)
            around.accesses.append(access)
        return allocation.data, start - allocation.base

    def _report_overrun(self, frame: Frame, register: int, start: int, span: int) -> None:
        """Published kernels do this and still finish on their own simulator, so the run goes on."""
        around = frame.around
        around.overrun = around.overrun or (
            f"the lanes at {self.pc:#x} {self.kind} bytes {start} to {start + span - 1} of tile "
            f"{regs.TILES[register]}, which holds {around.tiles[register].size} bytes"
        )


def load(instruction: LaneInstruction) -> Reader:
    """An element is extended to the width of the result, and never cut."""
    addressing = _Addressing(instruction, "read")
    size = max(addressing.size, instruction.size("dest"))
    dtype = np.dtype(f"{addressing.dtype.kind}{size}")

    def compute(frame: Frame) -> Array:
        if (found := addressing.locate(frame)) is None:
            return frame.named[regs.ZERO]
        view, pattern, _ = found
        if pattern.dense:
            return view.reshape(pattern.indices.shape).astype(dtype)
        return view[pattern.indices].astype(dtype, copy=False)

    return compute


def store(instruction: LaneInstruction) -> Step:
    """Where lanes name the same element, the last lane of the last group wins."""
    addressing = _Addressing(instruction, "write")
    if instruction.size("data") < addressing.size:
        read = operand(instruction, "data", addressing.dtype)
    else:
        read = reader(instruction.register("data"), addressing.dtype)

    def step(frame: Frame) -> None:
        if (found := addressing.locate(frame)) is None:
            return
        view, pattern, active = found
        values, indices = read(frame), pattern.indices
        if active is not None:
            values, indices, active = np.broadcast_arrays(values, indices, active)
            view[indices[active]] = values[active]
        elif values.shape != indices.shape and values.size > 1:
            values, indices = np.broadcast_arrays(values, indices)
            view[indices] = values
        elif pattern.dense:
            view[:] = values.ravel()
        else:
            view[indices] = values

    return step


def atomic(instruction: LaneInstruction) -> Reader:
    """Gives the old values. Lanes go in order, since each may see what an earlier one stored."""
    addressing = _Addressing(instruction, "atomic")
    dtype = np.dtype(f"{integer_type(instruction.type('data')).kind}{addressing.size}")
    function = ARITHMETIC_OPERATIONS[instruction.operation.removeprefix("atomic.")]
    read = operand(instruction, "data", dtype)

    def compute(frame: Frame) -> Array:
        old = np.zeros(frame.shape, dtype)
        if (found := addressing.locate(frame)) is not None:
            view, pattern, active = found
            elements = view.view(dtype)
            lanes = (pattern.indices, read(frame), True if active is None else active)
            indices, values, enabled = (np.broadcast_to(each, frame.shape) for each in lanes)
            for lane in zip(*np.nonzero(enabled), strict=True):
                old[lane] = elements[indices[lane]]
                elements[indices[lane]] = function(old[lane], values[lane])
        return old

    return narrowed(compute, instruction) if "dest" in instruction.fields else compute
