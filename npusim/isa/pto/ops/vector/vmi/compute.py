"""VMI's comparisons, selections and casts, and the arithmetic that is not elementwise."""

import numpy as np

from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.kinds import MASK, VECTOR
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import arithmetic, convert
from npusim.isa.pto.ops.vector.rules import (
    FLOATS,
    INTEGERS,
    MASKABLE,
    WORDS,
    element_name,
    holds,
    one_type,
    vectors_of,
)
from npusim.isa.pto.ops.vector.vmi.layouts import layout_of
from npusim.isa.pto.ops.vector.vmi.rules import (
    LANEWISE,
    lanes_of,
    masks_govern,
    one_layout,
    one_mask_type,
    scalar_is_element,
    vmi,
)
from npusim.isa.pto.ops.vector.vmi.signs import (
    read_as,
)
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import (
    VectorInstruction,
    keyword,
    word,
)
from npusim.isa.pto.vecscope.registers import (
    require_lanes,
    same_type,
    vector_type,
)
from npusim.isa.tile.masks import COMPARISONS, compare

ops = OpTable(rules=vmi())


def _whole_registers(node: Node) -> str | None:
    lanes = lanes_of(node.operands[0])
    if element_name(node.operands[0]) == "si32":
        return "takes i32 or ui32, not si32"
    return None if lanes in (64, 128, 256) else f"takes 64, 128 or 256 lanes, not {lanes}"


def _keeps_layout(node: Node) -> str | None:
    source, result = vectors_of(node)
    return (
        f"must keep the layout of {source.name}" if layout_of(source) != layout_of(result) else None
    )


def _plain_predicate(node: Node) -> str | None:
    """Require a predicate that leaves the sign to the type. Those of floats may say `o`."""
    written, is_float = node.attribute("cmp"), vector_type(node.operands[0]).element.is_float
    if written is None or _PREDICATES.get(written, "?")[0] in ("", "o" * is_float):
        return None
    return f"has no predicate {written} for {element_name(node.operands[0])}"


_COMPARISON = (*LANEWISE, scalar_is_element, _plain_predicate)
_COMPARISONS = {
    "pto.vmi.vcmp": Facts(types=MASKABLE),
    "pto.vmi.vcmps": Facts(types=MASKABLE),
    "pto.vmi.cmpf": Facts(types=FLOATS),
    "pto.vmi.cmpi": Facts(types=INTEGERS),
}

ops.instruction(
    "pto.vmi.vaddc",
    "pto.vmi.vaddcs",
    "pto.vmi.vsubc",
    "pto.vmi.vsubcs",
    price="add",
    types=WORDS,
    rules=(*LANEWISE, one_mask_type),
)(arithmetic.with_carry)
ops.instruction(
    "pto.vmi.vmull", price="multiply", types=WORDS, rules=(*LANEWISE, _whole_registers)
)(arithmetic.vmull)
ops.instruction(
    "pto.vmi.vinterpret_cast", "pto.vmi.bitcast", price="simple", rules=vmi(_keeps_layout)
)(convert.vbitcast)

_PREDICATES = {prefix + name: (prefix, name) for name in COMPARISONS for prefix in ("", *"osu")}


@ops.instruction(
    "pto.vmi.vexpdif", price="exp", types="f16 f32", rules=vmi(holds(-1, "f32"), masks_govern(0))
)
def vexpdif(node: Node) -> VectorInstruction:
    """Compute `exp(x - max)`, always in f32."""
    source = same_type(*node.operands[:2])
    require_lanes(node.results[0], source.lanes)
    element = source.element
    return arithmetic.governed(
        node, 2, lambda x, m: np.exp(decode(x, element) - decode(m, element))
    )


@ops.instruction(_COMPARISONS, price="simple", rules=_COMPARISON)
def vcmp(node: Node) -> VectorInstruction:
    """Compare lanes, by a predicate that may be ordered (`o`), signed (`s`) or unsigned (`u`)."""
    written = node.attribute("cmp") or word(node, "predicate")
    prefix, name = keyword(node, "comparison", written, _PREDICATES)
    element = read_as(node.operands[0], {"s": "i", "u": "u"}.get(prefix))

    def test(lhs: Array, rhs: Array) -> Array:
        holds = compare(name, lhs, rhs, element)
        if prefix not in ("o", "u") or not element.is_float:
            return holds
        unordered = np.isnan(decode(lhs, element)) | np.isnan(decode(rhs, element))
        return np.where(unordered, prefix == "u", holds)

    return arithmetic.comparison(node, test, element)


@ops.instruction(
    "pto.vmi.vsel",
    "pto.vmi.select",
    flow="move",
    price="simple",
    rules=vmi(one_type, one_layout, masks_govern(0), merges=True),
)
def vsel(node: Node) -> VectorInstruction:
    """Choose between two vectors by a mask, which is VMI's first operand."""
    arithmetic.accept_pmode(node, masked=False)
    node.takes(MASK, VECTOR, VECTOR)
    physical = arithmetic.selection(node)
    return physical._replace(step=lambda unit, mask, a, b: physical.step(unit, a, b, mask))
