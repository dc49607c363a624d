"""Integer instructions. Each source is extended as its type says, and results wrap."""

from collections.abc import Callable, Mapping

import numpy as np

from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt.frame import DType, Frame, Reader, constant, reader, uniform
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.numerics.formats import U64, Array
from npusim.isa.tile.elementwise import ARITHMETIC

Function = Callable[..., Array]


def _divide(a: Array, b: Array) -> Array:
    """Divide. As in the scalar ISA, a division by zero gives zero."""
    return a // b if a.dtype.kind == "u" else ARITHMETIC["div"](a, b)


def _remainder(a: Array, b: Array) -> Array:
    return a - _divide(a, b) * b


def _select(a: Array, b: Array, condition: Array) -> Array:
    return np.where(condition, a, b)


def _count(a: Array, count: Array) -> Array:
    return count & (8 * a.itemsize - 1)


ARITHMETIC_OPERATIONS: Mapping[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "mul": np.multiply,
    "madd": lambda a, b, c: a * b + c,
    "div": _divide,
    "rem": _remainder,
    "max": np.maximum,
    "min": np.minimum,
    "sll": lambda a, b: a << _count(a, b),
    "srl": lambda a, b: a >> _count(a, b),
    "sra": lambda a, b: a >> _count(a, b),
    "csel": _select,
    "mov": np.asarray,
}

TESTS: Mapping[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "and": lambda a, b: (a & b) != 0,
    "or": lambda a, b: (a | b) != 0,
    "lt": np.less,
    "ge": np.greater_equal,
    "ltu": np.less,
    "geu": np.greater_equal,
}

_SHIFTS = ("sll", "srl", "sra")
_SIGNEDNESS = {"srl": "u", "sra": "i", "lt": "i", "ge": "i", "ltu": "u", "geu": "u"}
"""The operations that do not take their signedness from the type of the left operand."""


def _bit_length(field: Array) -> Array:
    for distance in (1, 2, 4, 8, 16, 32):
        field = field | field >> distance
    return np.bitwise_count(field)


def _sign_extended(field: Array, ones: int) -> Array:
    sign = (ones + 1) // 2
    return (field ^ sign) - sign


def _bytes_reversed(field: Array, ones: int) -> Array:
    """Reverse a field's bytes. As in the scalar ISA, a field of part bytes gives zero."""
    count = ones.bit_length()
    return np.zeros_like(field) if count % 8 else field.byteswap() >> (64 - count)


FIELD_READS: Mapping[str, Callable[[Array, int], Array]] = {
    "bxu": lambda field, ones: field,
    "bxs": _sign_extended,
    "ctz": lambda field, ones: np.bitwise_count(~field & (field - 1) & ones),
    "clz": lambda field, ones: ones.bit_length() - _bit_length(field),
    "bcnt": lambda field, ones: np.bitwise_count(field),
    "rev": _bytes_reversed,
}
"""Each is a function of a bit field and of the mask of its length."""

FIELD_WRITES: Mapping[str, Function] = {"bic": lambda a, mask: a & ~mask, "bis": np.bitwise_or}


def integer_type(type_code: int) -> DType:
    """Give the array type of `ud`, `sw` and the like."""
    return np.dtype(f"{'i' if type_code >= regs.SD else 'u'}{regs.size_of(type_code)}")


def operand(instruction: LaneInstruction, name: str, dtype: DType) -> Reader:
    """Make a reader that takes a source as its own type, and extends or cuts it to `dtype`."""
    own = integer_type(instruction.type(name))
    if own.itemsize >= dtype.itemsize:
        return reader(instruction.register(name), dtype)
    read = reader(instruction.register(name), own)
    return lambda frame: read(frame).astype(dtype)


def _immediate(instruction: LaneInstruction, dtype: DType) -> Array:
    return uniform(instruction.fields["imm"] << instruction.fields.get("shift", 0)).astype(dtype)


def right_operand(instruction: LaneInstruction, dtype: DType) -> Reader:
    """Read the immediate, or else the right register with its modifier and then its shift."""
    fields = instruction.fields
    if "right" not in fields:
        return constant(_immediate(instruction, dtype))
    read = operand(instruction, "right", dtype)
    if fields.get("modifier"):
        negate = np.invert if instruction.operation in ("and", "or", "xor") else np.negative
        read = applied(negate, [read])
    shift = fields.get("shift")
    return (lambda frame: read(frame) << shift) if shift else read


def _working_type(instruction: LaneInstruction, operation: str, sized_by: list[str]) -> DType:
    first = next(iter(instruction.sources), None)
    own = integer_type(instruction.type(first)).kind if first else "i"
    return np.dtype(f"{_SIGNEDNESS.get(operation, own)}{max(map(instruction.size, sized_by))}")


def _operands(instruction: LaneInstruction, dtype: DType) -> list[Reader]:
    fields, readers = instruction.fields, []
    if "left" in fields:
        readers.append(operand(instruction, "left", dtype))
    if "right" in fields or "imm" in fields:
        readers.append(right_operand(instruction, dtype))
    if "third" in fields:
        readers.append(operand(instruction, "third", dtype))
    return readers


def applied(function: Function, readers: list[Reader]) -> Reader:
    """Apply a function to what each reader gives."""
    if len(readers) == 2:
        first, second = readers
        return lambda frame: function(first(frame), second(frame))
    return lambda frame: function(*[read(frame) for read in readers])


def narrowed(compute: Reader, instruction: LaneInstruction) -> Reader:
    """Cut or extend a result to the width of the destination."""
    dtype = np.dtype(f"i{instruction.size('dest')}")
    return lambda frame: compute(frame).astype(dtype, copy=False)


def arithmetic(instruction: LaneInstruction) -> Reader:
    """Compute at the width of the widest operand; the count of a shift does not widen it."""
    operation = instruction.operation
    sized_by = ["left"] if operation in _SHIFTS else instruction.sources
    dtype = _working_type(instruction, operation, [*sized_by, "dest"])
    if instruction.fields.get("saturate"):
        return _saturated(instruction, dtype)
    readers = _operands(instruction, dtype)
    copies = operation == "mov" or (operation == "or" and instruction.fields.get("imm") == 0)
    function = ARITHMETIC_OPERATIONS[operation]
    if operation in _SHIFTS and "right" not in instruction.fields:
        count = _immediate(instruction, dtype)
        readers[1] = constant(_count(count, count))
        function = np.left_shift if operation == "sll" else np.right_shift
    compute = readers[0] if copies else applied(function, readers)
    return compute if dtype.itemsize == instruction.size("dest") else narrowed(compute, instruction)


def _saturated(instruction: LaneInstruction, dtype: DType) -> Reader:
    left, right = _operands(instruction, np.dtype(f"{dtype.kind}8"))
    function = ARITHMETIC_OPERATIONS[instruction.operation]
    limits = np.iinfo(f"{dtype.kind}{instruction.size('dest')}")

    def compute(frame: Frame) -> Array:
        exact = function(left(frame).astype(object), right(frame).astype(object))
        return exact.clip(limits.min, limits.max).astype(limits.dtype)

    return compute


def test(instruction: LaneInstruction) -> Reader:
    """Compute the flags of a compare or a branch."""
    name = instruction.operation.partition(".")[2]
    dtype = _working_type(instruction, name, instruction.sources)
    return applied(TESTS[name], _operands(instruction, dtype))


def bit_field(instruction: LaneInstruction) -> Reader:
    """Work on `count` bits from bit `first`, which wrap round from bit 63 to bit 0."""
    read, operation = operand(instruction, "left", U64.dtype), instruction.operation
    first, ones = instruction.fields["first"], (1 << instruction.fields["count"]) - 1
    mask = np.uint64((ones << first | ones >> (64 - first)) % (1 << 64))
    low_mask = uniform(ones).view(U64.dtype)

    def compute(frame: Frame) -> Array:
        value = read(frame)
        if operation in FIELD_WRITES:
            return FIELD_WRITES[operation](value, mask)
        if first:
            value = value >> first | value << (64 - first)
        return FIELD_READS[operation](value & low_mask, ones)

    return narrowed(compute, instruction)
