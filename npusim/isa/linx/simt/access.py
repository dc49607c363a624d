"""Loads, stores and atomics."""

import numpy as np

from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt.address import Addressing
from npusim.isa.linx.simt.frame import Frame, Reader, Step, reader
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.linx.simt.integers import ARITHMETIC_OPERATIONS, integer_type, narrowed, operand
from npusim.isa.numerics.formats import Array


def load(instruction: LaneInstruction) -> Reader:
    """Load an element for each lane, extended to the width of the result and never cut."""
    addressing = Addressing([instruction], "read")
    size = max(addressing.size, instruction.size("dest"))
    dtype = np.dtype(f"{addressing.dtype.kind}{size}")

    def compute(frame: Frame) -> Array:
        if (element := addressing.single(frame)) is not None:
            return element.astype(dtype)
        if (found := addressing.locate(frame)) is None:
            return frame.named[regs.ZERO]
        view, pattern = found
        if pattern.dense:
            return view.reshape(pattern.indices.shape).astype(dtype)
        return view[pattern.indices].astype(dtype, copy=False)

    return compute


def store(instruction: LaneInstruction) -> Step:
    """Store each lane's element. Where several name one, the last lane of the last group wins."""
    addressing = Addressing([instruction], "write")
    if instruction.size("data") < addressing.size:
        read = operand(instruction, "data", addressing.dtype)
    else:
        read = reader(instruction.register("data"), addressing.dtype)

    def step(frame: Frame) -> None:
        if (found := addressing.locate(frame)) is None:
            return
        view, pattern = found
        values, indices, active = read(frame), pattern.indices, pattern.active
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
    """Update memory lane by lane, as each may see an earlier store, and give the old values."""
    addressing = Addressing([instruction], "atomic")
    dtype = np.dtype(f"{integer_type(instruction.type('data')).kind}{addressing.size}")
    function = ARITHMETIC_OPERATIONS[instruction.operation.removeprefix("atomic.")]
    read = operand(instruction, "data", dtype)

    def compute(frame: Frame) -> Array:
        old = np.zeros(frame.shape, dtype)
        if (found := addressing.locate(frame)) is not None:
            view, pattern = found
            elements, active = view.view(dtype), pattern.active
            lanes = (pattern.indices, read(frame), True if active is None else active)
            indices, values, enabled = (np.broadcast_to(each, frame.shape) for each in lanes)
            for lane in zip(*np.nonzero(enabled), strict=True):
                old[lane] = elements[indices[lane]]
                elements[indices[lane]] = function(old[lane], values[lane])
        return old

    return narrowed(compute, instruction) if "dest" in instruction.fields else compute
