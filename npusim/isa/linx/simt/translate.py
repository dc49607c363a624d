"""Turns each instruction of a body into a function of the frame."""

from collections.abc import Callable, Mapping

import numpy as np

from npusim.base.errors import UnsupportedError
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.encoding import simt_rows
from npusim.isa.linx.simt import access, across, floats, integers
from npusim.isa.linx.simt.frame import Frame, Reader, Step, constant, result_queue, to_bits, writer
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.numerics.formats import Array

Translator = Callable[[LaneInstruction], Reader]

_VALUES: Mapping[str, Translator] = {
    **dict.fromkeys(integers.ARITHMETIC_OPERATIONS, integers.arithmetic),
    **dict.fromkeys([*integers.FIELD_READS, *integers.FIELD_WRITES], integers.bit_field),
    **dict.fromkeys(floats.OPERATIONS, floats.arithmetic),
    **dict.fromkeys(floats.CONVERTS, floats.convert),
    **dict.fromkeys(across.INTEGER_REDUCTIONS, across.integer_reduction),
    **dict.fromkeys(across.FLOAT_REDUCTIONS, across.float_reduction),
    **dict.fromkeys(across.SHUFFLES, across.shuffle),
    "psel": across.select_by_mask,
    "load": access.load,
    **{f"atomic.{name}": access.atomic for name in simt_rows.ATOMICS.values()},
}

_FLAGS: Mapping[str, Translator] = {
    **{f"cmp.{name}": integers.test for name in integers.TESTS},
    **dict.fromkeys(floats.TESTS, floats.test),
}

_BRANCHES: Mapping[str, Translator] = {
    **{f"b.{name}": integers.test for name in integers.TESTS},
    "b.z": lambda _: lambda frame: frame.named[regs.MASK] == 0,
    "b.nz": lambda _: lambda frame: frame.named[regs.MASK] != 0,
    "j": lambda _: constant(np.ones((1, 1), np.bool_)),
}

IGNORE_THE_MASK = ("mov", "psel")
"""These carry the values of disabled lanes to where the paths join."""


def branch(instruction: LaneInstruction) -> Reader | None:
    """Make the test of whether each group takes a branch, or give None if it is no branch."""
    translator = _BRANCHES.get(instruction.operation)
    return translator(instruction) if translator else None


def step(instruction: LaneInstruction, zeroes: bool) -> Step:
    """Make the step of an instruction that is no branch. With `zeroes`, disabled lanes get zero."""
    operation, fields = instruction.operation, instruction.fields
    scalar_access = "width" in fields
    if scalar_access or operation not in (*_FLAGS, *_VALUES, "store"):
        raise UnsupportedError(f"{instruction.mnemonic} is not supported inside a SIMT body")
    if operation == "store":
        return access.store(instruction)
    if operation in _FLAGS:
        compute = _flag_result(instruction, _FLAGS[operation](instruction))
    else:
        compute = _VALUES[operation](instruction)
    result = instruction.register("dest") if "dest" in fields else regs.ZERO
    masked, queue = zeroes and operation not in IGNORE_THE_MASK, result_queue(result)
    if queue is not None and not (masked and result in regs.VECTOR_RESULTS):
        return lambda frame: frame.queues[queue].appendleft(compute(frame))
    write = writer(result, masked)
    return lambda frame: write(frame, compute(frame))


def _flag_result(instruction: LaneInstruction, flags: Reader) -> Reader:
    """Turn flags into ones and zeros, or into the bits of `p`. A disabled lane clears its bit."""
    if instruction.register("dest") != regs.MASK:
        return integers.narrowed(flags, instruction)

    def bits(frame: Frame) -> Array:
        return to_bits(flags(frame) & (frame.present if frame.active is None else frame.active))

    return bits
