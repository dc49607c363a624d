"""`arith`, `math`, `llvm` and `vector` ops as functions of arrays.

SIMT threads run an op for many lanes at once, and the scalar unit runs it for one. Operands and
results are stored arrays of their type's format, and broadcast against each other. A `vector<NxT>`
has its N elements on the last axis.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import InputError, KernelError, UnsupportedError
from npusim.isa.numerics.convert import constant, convert, decode, encode, scalar
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.numerics.rounding import Rounding
from npusim.isa.pto.arith import floating, integer
from npusim.isa.pto.ir.kinds import described
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import Type, VectorType
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.tile.elementwise import elementwise

Function = Callable[..., Any]
ops = OpTable()

_ROUNDINGS: dict[str, Rounding] = {
    "to_nearest_even": "rint",
    "downward": "floor",
    "upward": "ceil",
    "toward_zero": "trunc",
    "to_nearest_away": "round",
}


def lanewise(node: Node) -> Function:
    """Build one of this module's ops as a function of arrays.

    A lane that divides by zero gets an arbitrary result, because it may be a masked one.
    """
    node.ignore("fastmath", "fastmathFlags")
    for value in node.operands + node.results:
        format_of(value.type)  # which refuses what no array can hold
    return ops.definitions["arrays", node.name].build(node)


def as_lanes(value: Any, type: Type) -> Array:
    """Turn an SSA value into a stored array. A Python number gives one with no axes."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    format = format_of(type)
    if format.bits == 1:
        return np.array(bool(value))
    if format.packed > 1:
        return np.array(value, format.raw).view(format.dtype)
    return constant(value, format)


def as_scalar(stored: Array, format: Format) -> Any:
    """Turn a stored element into a Python number. A format of packed values gives its bits."""
    return stored.view(format.raw).item() if format.packed > 1 else scalar(stored, format)


def format_of(type: Type) -> Format:
    """The format of a scalar, or of a short vector's elements."""
    if isinstance(type, VectorType) and type.name == "vector":
        return type.element
    if not isinstance(type, Format):
        raise InputError(f"this op works on numbers and on vector<...>, not on {described(type)}")
    if type.dtype == object:
        raise UnsupportedError(f"only the scalar unit's integer arithmetic works on {type}")
    return type


class Element(NamedTuple):
    """Turns the values of a scalar or `vector<...>` type into rows of bytes, and back."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, type: Type) -> "Element":
        """The element that holds one value of a type."""
        return cls(format_of(type).dtype, element_shape(type))

    @property
    def size(self) -> int:
        """The bytes of one value."""
        return self.dtype.itemsize * prod(self.shape)

    def octets(self, value: Array, lanes: int) -> Array:
        """Turn a value into a row of bytes for each lane."""
        rows = np.ascontiguousarray(np.broadcast_to(value, (lanes, *self.shape)))
        return rows.reshape(lanes, -1).view(np.uint8)

    def values(self, octets: Array) -> Array:
        """Turn each row of bytes into a value."""
        return octets.view(self.dtype).reshape(-1, *self.shape)


def element_shape(type: Type) -> tuple[int, ...]:
    """The axes of one lane's value."""
    return (type.lanes,) if isinstance(type, VectorType) else ()


def integer_format(value: Value) -> Format:
    """The format of a value that has to hold integers."""
    format = value.type if isinstance(value.type, Format) else format_of(value.type)
    if format.is_float:
        raise InputError(f"{value.name} is of type {format}, and this op needs an integer")
    return format


def _as_integers(stored: Array, format: Format, sign: str | None) -> Array:
    """Read the bits of stored integers as signed or as unsigned."""
    if format.bits == 1:
        return -stored.astype(np.int8) if sign == "signed" else stored.astype(np.uint8)
    kind = "i" if (sign or format.kind) == "signed" else "u"
    return stored.astype(f"{kind}{format.size}", copy=False)


def _wrapped(values: Any, format: Format) -> Array:
    values = np.asarray(values)
    return np.asarray(values & 1 if format.bits == 1 else values).astype(format.dtype, copy=False)


@ops.arrays(*integer.NAMES)
def _integer(node: Node) -> Function:
    rule = integer.rule_of(node)
    source, target = integer_format(node.operands[0]), integer_format(node.results[0])

    def compute(*operands: Array) -> Array:
        read = [_as_integers(operand, source, rule.sign) for operand in operands]
        return _wrapped(rule.function(*read), target)

    return compute


def _integer_power(bits: int, a: int, b: int) -> int:
    """Raise an integer to a power. A negative power is truncated towards zero."""
    return pow(a, abs(b), 1 << bits) if b >= 0 or abs(a) == 1 else 0


_UNBOUNDED: dict[str, tuple[str, Callable[..., Any]]] = {
    "arith.addui_extended": ("unsigned", lambda bits, a, b: (a + b, a + b >> bits)),
    "arith.mului_extended": ("unsigned", lambda bits, a, b: (a * b, a * b >> bits)),
    "arith.mulsi_extended": ("signed", lambda bits, a, b: (a * b, a * b >> bits)),
    "math.ctlz": ("unsigned", lambda bits, a: bits - a.bit_length()),
    "math.cttz": ("unsigned", lambda bits, a: (a & -a).bit_length() - 1 if a else bits),
    "math.ctpop": ("unsigned", lambda bits, a: a.bit_count()),
    "math.ipowi": ("signed", _integer_power),
}
"""Rare ops that need more than 64 bits or a method of `int`, and so go lane by lane."""


@ops.arrays(*_UNBOUNDED)
def _unbounded(node: Node) -> Function:
    sign, function = _UNBOUNDED[node.name]
    node.require_operands(function.__code__.co_argcount - 1)
    source, targets = integer_format(node.operands[0]), [integer_format(r) for r in node.results]
    each_lane = np.frompyfunc(function, len(node.operands) + 1, len(targets))

    def store(values: Any, format: Format) -> Array:
        return _wrapped(np.asarray(values % (1 << format.bits), np.uint64), format)

    def compute(*operands: Array) -> Any:
        exact = each_lane(source.bits, *[_as_integers(each, source, sign) for each in operands])
        return store(exact, targets[0]) if len(targets) == 1 else tuple(map(store, exact, targets))

    return compute


@ops.arrays(*floating.FUNCTIONS, "arith.cmpf")
def _floating(node: Node) -> Function:
    if node.name == "arith.cmpf":
        function, arity = node.choice("predicate", floating.PREDICATES), 2
    else:
        function, arity = floating.FUNCTIONS[node.name]
    node.require_operands(arity)
    sources, target = [format_of(v.type) for v in node.operands], format_of(node.results[0].type)
    _require_floats(node, node.operands[:1] if node.name == "math.fpowi" else node.operands)

    def compute(*operands: Array) -> Array:
        values = [np.asarray(each, np.float64) for each in map(decode, operands, sources)]
        return np.asarray(encode(np.asarray(function(*values)), target))

    return compute


@ops.arrays("math.fma")
def _fma(node: Node) -> Function:
    node.require_operands(3)
    _require_floats(node, node.operands)
    fma = elementwise("fma", format_of(node.results[0].type))
    return lambda *operands: np.asarray(fma(*operands))


def _require_floats(node: Node, operands: Sequence[Value]) -> None:
    for operand in operands:
        if not format_of(operand.type).is_float:
            raise InputError(f"{node.name} needs floats, and {operand.name} is an integer")


@ops.arrays("arith.truncf", flow="convert")
def _truncate(node: Node) -> Function:
    node.require_operands(1)
    source, target = format_of(node.operands[0].type), format_of(node.results[0].type)
    word = next((word for word in node.literals if word != "fastmath"), None)
    word = node.attribute("roundingmode", word if word in _ROUNDINGS else 0)
    rounding = node.choose("rounding", word, _ROUNDINGS | dict(enumerate(_ROUNDINGS.values())))
    return lambda stored: np.asarray(convert(stored, source, target, rounding))


@ops.arrays("arith.sitofp", "arith.uitofp", flow="convert")
def _to_float(node: Node) -> Function:
    node.require_operands(1)
    source, target = integer_format(node.operands[0]), format_of(node.results[0].type)
    sign = "signed" if node.name == "arith.sitofp" else "unsigned"
    return lambda stored: np.asarray(encode(_as_integers(stored, source, sign), target))


@ops.arrays("arith.fptosi", "arith.fptoui", flow="convert")
def _to_integer(node: Node) -> Function:
    """Truncate a float. Out of range, which MLIR leaves undefined, it wraps; NaN gives 0."""
    node.require_operands(1)
    source, target = format_of(node.operands[0].type), integer_format(node.results[0])
    return lambda stored: np.asarray(convert(stored, source, target, "trunc"))


@ops.arrays("arith.select", flow="move")
def _select(node: Node) -> Function:
    node.require_operands(3)
    condition, chosen = node.operands[0].type, node.results[0].type
    if isinstance(chosen, VectorType) and not isinstance(condition, VectorType):
        return lambda mask, a, b: np.where(mask[..., None], a, b)
    return np.where


@ops.arrays("arith.bitcast", "llvm.bitcast", "vector.bitcast")
def _bitcast(node: Node) -> Function:
    node.require_operands(1)
    source, target = node.operands[0].type, node.results[0].type
    if _bits(source) != _bits(target):
        raise InputError(f"{node.name} cannot turn {_bits(source)} bits into {_bits(target)}")
    dtype = format_of(target).dtype

    def compute(stored: Array) -> Array:
        elements = stored if isinstance(source, VectorType) else stored[..., None]
        viewed = np.ascontiguousarray(elements).view(dtype)
        return viewed if isinstance(target, VectorType) else viewed[..., 0]

    return compute


def _bits(type: Type) -> int:
    return format_of(type).bits * (type.lanes if isinstance(type, VectorType) else 1)


@ops.arrays("builtin.unrealized_conversion_cast")
def _conversion(node: Node) -> Function:
    """Change the sign or the width of an integer. Any other number keeps its bits."""
    node.require_operands(1)
    source, target = format_of(node.operands[0].type), format_of(node.results[0].type)
    if source.is_float or target.is_float:
        return _bitcast(node)
    return lambda stored: _wrapped(stored, target)


@ops.arrays("vector.broadcast", "vector.splat")
def _broadcast(node: Node) -> Function:
    node.require_operands(1)
    node.operand_type(0, Format)
    lanes = node.result_type(VectorType).lanes
    return lambda stored: np.repeat(stored[..., None], lanes, axis=-1)


@ops.arrays("vector.from_elements")
def _from_elements(node: Node) -> Function:
    node.require_operands(node.result_type(VectorType).lanes)
    return lambda *elements: np.stack(np.broadcast_arrays(*elements), axis=-1)


def _position(node: Node, lanes: int) -> Callable[..., Array]:
    """Build the function that turns an op's position, literal or not, into a mask of elements."""
    literal = node.attribute("static_position", node.literals)[:1]

    def mask(*dynamic: Array) -> Array:
        position = np.asarray((*dynamic, *literal)[0])
        if position.ndim == 0 and not 0 <= position < lanes:
            raise KernelError(
                f"a vector of {lanes} has no element {position}", kind="out-of-bounds"
            )
        return np.arange(lanes) == position[..., None]

    return mask


@ops.arrays("vector.extract", "vector.extractelement", "llvm.extractelement")
def _extract(node: Node) -> Function:
    mask = _position(node, node.operand_type(0, VectorType).lanes)

    def compute(vector: Array, *position: Array) -> Array:
        vector, chosen = np.broadcast_arrays(vector, mask(*position))
        return np.take_along_axis(vector, chosen.argmax(-1, keepdims=True), -1)[..., 0]

    return compute


@ops.arrays("vector.insert", "vector.insertelement", "llvm.insertelement")
def _insert(node: Node) -> Function:
    mask = _position(node, node.result_type(VectorType).lanes)
    vector_first = isinstance(node.operands[0].type, VectorType)

    def compute(first: Array, second: Array, *position: Array) -> Array:
        vector, element = (first, second) if vector_first else (second, first)
        return np.where(mask(*position), element[..., None], vector)

    return compute
