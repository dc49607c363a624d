"""Instructions that look across the lanes of a group: reductions, shuffles and `psel`."""

from collections.abc import Callable, Mapping

import numpy as np

from npusim.isa.linx.simt.floats import float_format
from npusim.isa.linx.simt.frame import Frame, Reader, constant, reader, uniform
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.linx.simt.integers import integer_type, narrowed, operand, right_operand
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import I64, U64, Array

INTEGER_REDUCTIONS: Mapping[str, tuple[np.ufunc, Callable[[np.iinfo], int]]] = {
    "rdadd": (np.add, lambda limits: 0),
    "rdor": (np.bitwise_or, lambda limits: 0),
    "rdxor": (np.bitwise_xor, lambda limits: 0),
    "rdand": (np.bitwise_and, lambda limits: limits.min | limits.max),
    "rdmax": (np.maximum, lambda limits: limits.min),
    "rdmin": (np.minimum, lambda limits: limits.max),
}
"""Each reduction comes with what it gives when no lane is active."""

FLOAT_REDUCTIONS: Mapping[str, tuple[np.ufunc, float]] = {
    "rdfadd": (np.add, 0.0),
    "rdfmax": (np.fmax, -np.inf),
    "rdfmin": (np.fmin, np.inf),
}

SHUFFLES: Mapping[str, Callable[[Array, Array, Array], Array]] = {
    "shuffle.up": lambda lane, amount, width: lane - amount % width,
    "shuffle.down": lambda lane, amount, width: lane + amount % width,
    "shuffle.bfly": lambda lane, amount, width: lane ^ amount,
    "shuffle.idx": lambda lane, amount, width: lane - lane % width + amount % width,
}
"""Each shuffle gives the lane that a lane reads."""


def _fold(function: np.ufunc, start: float, values: Array, frame: Frame) -> Array:
    lanes = np.broadcast_to(values, frame.shape)
    where = True if frame.active is None else frame.active
    return function.reduce(lanes, 1, values.dtype, keepdims=True, initial=start, where=where)


def integer_reduction(instruction: LaneInstruction) -> Reader:
    """Reduce to one value the active lanes of each group."""
    function, start = INTEGER_REDUCTIONS[instruction.operation]
    own = integer_type(instruction.type("left"))
    read, limits = operand(instruction, "left", np.dtype(f"{own.kind}8")), np.iinfo(own)
    return narrowed(lambda frame: _fold(function, start(limits), read(frame), frame), instruction)


def float_reduction(instruction: LaneInstruction) -> Reader:
    """Reduce each group's floats. The result has the source's format, in the low bits."""
    function, start = FLOAT_REDUCTIONS[instruction.operation]
    format = float_format(instruction)
    read = reader(instruction.register("left"), format.dtype)
    return lambda frame: encode(_fold(function, start, decode(read(frame), format), frame), format)


def shuffle(instruction: LaneInstruction) -> Reader:
    """Shuffle within segments of `right` lanes. A lane that would leave its own keeps its value."""
    fields, choose = instruction.fields, SHUFFLES[instruction.operation]
    read = operand(instruction, "left", np.dtype(f"i{instruction.size('dest')}"))

    def number(name: str, otherwise: int) -> Reader:
        if name in fields:
            return operand(instruction, name, I64.dtype)
        return constant(uniform(otherwise))

    amount, segment = number("third", fields.get("imm", 0)), number("right", 0)

    def compute(frame: Frame) -> Array:
        lanes = frame.shape[1]
        lane, width = np.arange(lanes), np.where(segment(frame) > 0, segment(frame), lanes)
        other = choose(lane, amount(frame), width)
        source = np.where((other // width == lane // width) & (other < lanes), other, lane)
        values, source = (np.broadcast_to(each, frame.shape) for each in (read(frame), source))
        return np.take_along_axis(values, source, axis=1)

    return compute


def select_by_mask(instruction: LaneInstruction) -> Reader:
    """Join two divergent paths: each lane takes `left` if its bit of `third` is set."""
    dtype = np.dtype(f"i{instruction.size('dest')}")
    left, right = operand(instruction, "left", dtype), right_operand(instruction, dtype)
    bits = operand(instruction, "third", U64.dtype)

    def compute(frame: Frame) -> Array:
        return np.where(frame.flags(bits(frame)[:, :1]), left(frame), right(frame))

    return compute
