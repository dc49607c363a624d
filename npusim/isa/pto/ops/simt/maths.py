"""The SIMT unit's own arithmetic and conversion, as functions of arrays."""

import numpy as np

from npusim.isa.numerics.convert import convert, decode, encode
from npusim.isa.numerics.formats import FORMATS, I64, Array, Format
from npusim.isa.numerics.rounding import Rounding, round_to_integral
from npusim.isa.pto.arith.arrays import Function, element_shape, format_of
from npusim.isa.pto.ir.kinds import INTEGER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import (
    numbers,
    one_of,
    spelling,
)
from npusim.isa.pto.ops.simt.rules import (
    same_types,
    sign_needed,
    signedness,
)
from npusim.isa.pto.syntax.types import Type
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.tile.elementwise import elementwise

ops = OpTable()

_ON_VALUES: dict[str, Function] = {
    "pto.sin": np.sin,
    "pto.cos": np.cos,
    "pto.ceil": np.ceil,
    "pto.floor": np.floor,
    "pto.rint": np.rint,
    "pto.round": lambda values: round_to_integral(values, "round"),
}
_ROUNDINGS: dict[str, Rounding] = {
    "r": "rint",
    "a": "round",
    "f": "floor",
    "c": "ceil",
    "z": "trunc",
    "o": "odd",
    "h": "hybrid",
}
_DIRECTED = "r a f c z"
_CONVERSIONS = {
    (source, target): roundings
    for sources, targets, roundings in (
        ("i32", "f16 bf16 f32", _DIRECTED),
        ("i64", "f32", _DIRECTED),
        ("f32", "i32 i64 bf16 f32", _DIRECTED),
        ("f32", "f16", f"{_DIRECTED} o"),
        ("f16 bf16", "i32 f16 bf16 f32", _DIRECTED),
        ("2xf32", "2xf16", f"{_DIRECTED} o"),
        ("2xf32", "2xbf16", _DIRECTED),
        ("2xf32", "2xe4m3 2xe5m2", "r"),
        ("2xf32 2xf16", "hif8x2", "a h"),
        ("2xf16 2xbf16", "2xf32", _DIRECTED),
        ("2xe4m3 2xe5m2 hif8x2", "2xf32 2xf16", _DIRECTED),
        ("2xbf16", "e2m1x2 e1m2x2", _DIRECTED),
        ("e2m1x2 e1m2x2", "2xbf16", _DIRECTED),
    )
    for source in sources.split()
    for target in targets.split()
}
"""The roundings of each conversion that the unit has."""


def interpreted(node: Node, type: Type) -> Format:
    """The format that an op's `signed` or `unsigned` gives a value of this type."""
    format = format_of(type)
    unsigned = signedness(node) == "unsigned"
    return FORMATS[f"u{format.bits}"] if unsigned and not format.is_float else format


@ops.arrays("pto.fmin", "pto.fmax", rules=(numbers("f16 bf16 f32 2xf16 2xbf16"), same_types()))
def _extreme(node: Node) -> Function:
    node.require_operands(2)
    return elementwise(node.name.removeprefix("pto."), format_of(node.results[0].type))


@ops.arrays("pto.sin", "pto.cos", rules=(numbers("f32"), same_types()))
@ops.arrays(
    "pto.ceil", "pto.floor", "pto.rint", "pto.round", rules=(numbers("f16 bf16 f32"), same_types())
)
def _on_values(node: Node) -> Function:
    node.require_operands(1)
    function, format = _ON_VALUES[node.name], format_of(node.results[0].type)
    return lambda stored: encode(np.asarray(function(decode(stored, format))), format)


@ops.arrays("pto.prmt", rules=(numbers("i32"), same_types()))
def _permute(node: Node) -> Function:
    """Pick one of the eight bytes of `high:low` with each nibble of the selector."""
    node.takes(INTEGER, INTEGER, INTEGER)
    shifts = np.arange(4)

    def compute(high: Array, low: Array, selector: Array) -> Array:
        source = high.astype(np.int64) << 32 | low.view(np.uint32)
        picks = selector[..., None] >> 4 * shifts & 7
        return ((source[..., None] >> 8 * picks & 0xFF) << 8 * shifts).sum(-1).astype(np.int32)

    return compute


@ops.arrays("pto.mulhi", rules=(numbers("i32 i64"), same_types(), sign_needed))
@ops.arrays("pto.mul_i32toi64", rules=(numbers("i32", "i32", "i64"), sign_needed))
def _wide_product(node: Node) -> Function:
    """Give the upper half of a product, or all of it. Only Python's integers hold 128 bits."""
    node.takes(INTEGER, INTEGER)
    source, target = interpreted(node, node.operands[0].type), node.result_type(Format)
    shift = source.bits if node.name == "pto.mulhi" else 0
    wide = object if source.bits == I64.bits else I64.dtype

    def compute(a: Array, b: Array) -> Array:
        exact = a.view(source.dtype).astype(wide) * b.view(source.dtype).astype(wide) >> shift
        if wide is object:
            exact = np.asarray(exact % (1 << target.bits), target.raw)
        return np.asarray(exact).astype(target.dtype)

    return compute


def _rounding(node: Node) -> object:
    return node.attribute("rounding", next(iter(node.group("round").items), None))


def _saturates(node: Node) -> bool:
    return "sat" in (*node.literals, node.attribute("saturation"))


def _known_conversion(node: Node) -> str | None:
    source, target = spelling(node.operands[0].type), spelling(node.results[0].type)
    roundings = _CONVERSIONS.get((source, target), "").split()
    if not roundings:
        return f"cannot convert {source} to {target}"
    if _rounding(node) not in roundings:
        return f"rounds {source} to {target} with {one_of(roundings)}, not {_rounding(node)}"
    if target in ("i32", "i64") and not _saturates(node):
        return f"needs `sat` from {source} to {target}"
    return None


@ops.arrays("pto.convert", flow="convert", rules=(_known_conversion, sign_needed))
def _convert(node: Node) -> Function:
    node.require_operands(1)
    before, after = node.operands[0].type, node.results[0].type
    source, target = interpreted(node, before), interpreted(node, after)
    rounding, saturate = node.choose("rounding", _rounding(node), _ROUNDINGS), _saturates(node)

    def compute(stored: Array) -> Array:
        elements = stored if element_shape(before) else stored[..., None]
        result = convert(elements.view(source.dtype), source, target, rounding, saturate)
        return (result if element_shape(after) else result[..., 0]).view(format_of(after).dtype)

    return compute
