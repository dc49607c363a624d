"""Floating-point instructions and converts."""

from collections.abc import Mapping

import numpy as np

from npusim.base.errors import UnsupportedError
from npusim.isa.linx.dtypes import format_of, rounding_of
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.encoding import simt_rows
from npusim.isa.linx.simt.frame import Frame, Reader, reader
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.linx.simt.integers import Function, applied
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import BF16, F16, F32, F64, Array, Format
from npusim.isa.numerics.rounding import fused_multiply_add
from npusim.isa.tile.elementwise import ARITHMETIC, elementwise
from npusim.isa.tile.masks import compare

_FORMATS = {"fd": F64, "fs": F32, "fh": F16, "bf": BF16}

OPERATIONS: Mapping[str, str] = {
    "fadd": "add",
    "fsub": "sub",
    "fmul": "mul",
    "fdiv": "div",
    "fmax": "fmax",
    "fmin": "fmin",
    "fabs": "abs",
    "fsqrt": "sqrt",
    "frecip": "recip",
    "fexp": "exp",
    "fmadd": "fma",
    "fmsub": "fma",
    "fnmadd": "fma",
    "fnmsub": "fma",
}
"""The tile maths of each instruction."""

_NEGATED = {"fmsub": ("third",), "fnmadd": ("left", "third"), "fnmsub": ("left",)}
"""The sources whose sign is flipped before a fused multiply-add."""

TESTS = {f"f{name}{signals}": name for name in ("eq", "ne", "lt", "ge") for signals in ("", "s")}

CONVERTS = ("fcvt", "fcvti", "icvt", "icvtf")
_NIBBLES = ("e2m1x2", "e1m2x2", "hif4x2", "u4x2", "s4x2")
"""The pairs that are formats of their own. Any other is two elements side by side."""


def float_format(instruction: LaneInstruction) -> Format:
    """Give the one format of an instruction's sources."""
    types = {regs.FLOAT_TYPES[instruction.type(name)] for name in instruction.sources}
    if len(types) > 1 or not types <= _FORMATS.keys():
        listed = " and ".join(f".{name}" for name in sorted(types))
        raise UnsupportedError(f"{instruction.mnemonic} on {listed} is not supported")
    return _FORMATS[types.pop()]


def _operand(instruction: LaneInstruction, name: str, format: Format) -> Reader:
    read = reader(instruction.register(name), format.dtype)
    if name in _NEGATED.get(instruction.operation, ()):
        return lambda frame: -read(frame)
    return read


def arithmetic(instruction: LaneInstruction) -> Reader:
    """Compute a result in the format of the sources."""
    format, name = float_format(instruction), OPERATIONS[instruction.operation]
    rounding = rounding_of(instruction.fields.get("rounding", 0))
    saturate = bool(instruction.fields.get("saturate"))
    if instruction.size("dest") != format.size:
        raise UnsupportedError(f"{instruction.mnemonic} with a result of another width")
    if format is F64 and rounding != "rint":
        raise UnsupportedError(f"{instruction.mnemonic} on .fd with a directed rounding mode")

    def by_way_of_f64(*operands: Array) -> Array:
        values = [operand.astype(np.float64) for operand in operands]
        function = fused_multiply_add if name == "fma" and format is not F64 else ARITHMETIC[name]
        return encode(function(*values), format, rounding, saturate)

    usual = rounding == "rint" and not saturate
    function: Function = elementwise(name, format) if usual else by_way_of_f64
    return applied(function, [_operand(instruction, each, format) for each in instruction.sources])


def test(instruction: LaneInstruction) -> Reader:
    """Compute the flags of a compare."""
    format, name = float_format(instruction), TESTS[instruction.operation]
    left, right = (_operand(instruction, each, format) for each in instruction.sources)
    return lambda frame: compare(name, left(frame), right(frame), format)


def convert_formats(instruction: LaneInstruction) -> tuple[Format, Format]:
    """Give the formats that a convert takes and makes."""
    floats = simt_rows.FLOAT_DTYPES | simt_rows.FLOAT_PAIRS
    integers = simt_rows.INTEGER_DTYPES | simt_rows.INTEGER_PAIRS
    sources = floats if instruction.operation in ("fcvt", "fcvti") else integers
    targets = floats if instruction.operation in ("fcvt", "icvtf") else integers
    source, target = sources[instruction.fields["source"]], targets[instruction.fields["target"]]
    return format_of(source), format_of(target if target in _NIBBLES else target.removesuffix("x2"))


def convert(instruction: LaneInstruction) -> Reader:
    """Convert each lane. With two sources, the left one gives the low half of the result."""
    source, target = convert_formats(instruction)
    rounding = rounding_of(instruction.fields["rounding"], instruction.operation == "fcvti")
    saturate = bool(instruction.fields["saturate"])
    readers = [reader(instruction.register(name), source.dtype) for name in instruction.sources]

    def wrapped(frame: Frame) -> Array:
        return readers[0](frame).astype(target.dtype)

    def single(frame: Frame) -> Array:
        return encode(decode(readers[0](frame), source), target, rounding, saturate)

    def pair(frame: Frame) -> Array:
        both = np.stack(np.broadcast_arrays(*[read(frame) for read in readers]), axis=-1)
        stored = encode(decode(both, source), target, rounding, saturate)
        return stored.view(f"u{stored.shape[-1] * target.size}")[..., 0]

    if len(readers) > 1:
        return pair
    return wrapped if instruction.operation == "icvt" and not saturate else single
