"""`arith`, `math` and their kin on the scalar unit.

Integer ops become Python expressions. The others call their function in `lanes` for one lane.
"""

from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith import arrays, integer
from npusim.isa.pto.arith.constants import CONSTANTS, constant_value
from npusim.isa.pto.arith.scalars import one_lane
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ops.scalar.pointers import reinterpretation
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.syntax.value_ops import is_number
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(pure=True)
_SPECIAL = ("arith.select", "builtin.unrealized_conversion_cast", *integer.NAMES)


@ops.inline(*CONSTANTS)
def constant_(out: Emitter, node: Node) -> None:
    value = constant_value(node)
    if isinstance(value, np.ndarray):
        out.assign(node.results, f"{out.bind(value)}.copy()")
    else:
        out.alias(node.results[0], out.bind(value))


@ops.inline(*integer.NAMES)
def integer_op(out: Emitter, node: Node) -> None:
    if isinstance(node.results[0].type, VectorType):
        _through_lanes(out, node)
        return
    rule = integer.rule_of(node)
    operands = [_read(out, operand, rule.sign) for operand in node.operands]
    if rule.divides and not constant(node.operands[1]):
        operands[1] = f"{out.bind(_divisor)}({operands[1]})"
    if rule.function in integer.SPELLINGS:
        expression = integer.SPELLINGS[rule.function].format(*operands)
    else:
        expression = f"{out.bind(rule.function)}({out.pack(operands)})"
    if node.name != "arith.cmpi":
        target = arrays.integer_format(node.results[0])
        expression = _wrap(expression, target.bits, target.kind)
    out.count()
    out.assign(node.results, expression)


def _read(out: Emitter, value: Value, sign: str | None) -> str:
    format = arrays.integer_format(value)
    if sign is None or sign == format.kind:
        return out.name(value)
    return _wrap(out.name(value), format.bits, sign)


def _wrap(expression: str, bits: int, sign: str) -> str:
    mask, half = (1 << bits) - 1, 1 << bits - 1
    if sign == "signed":
        return f"((({expression}) + {half} & {mask}) - {half})"
    return f"(({expression}) & {mask})"


def _divisor(value: Any) -> Any:
    if value is not UNKNOWN and value == 0:
        raise KernelError("this integer division is by zero")
    return value


@ops.inline("arith.select")
def select(out: Emitter, node: Node) -> None:
    node.require_operands(3)
    if isinstance(node.operands[0].type, VectorType):
        _through_lanes(out, node)
        return
    condition, chosen, other = out.names(node.operands)
    expression = f"{chosen} if {condition} else {other}"
    if isinstance(node.results[0].type, Format):
        expression = f"{condition} if {condition} is {out.bind(UNKNOWN)} else {expression}"
    out.count()
    out.assign(node.results, expression)


@ops.value("builtin.unrealized_conversion_cast")
def conversion_cast(node: Node) -> Step:
    node.require_operands(1)
    source, target = node.operands[0].type, node.results[0].type
    if is_number(source) and is_number(target):
        return one_lane(node)
    return reinterpretation(node)


ops.value(*(name for name in arrays.ops.names("arrays") if name not in _SPECIAL))(one_lane)


def _through_lanes(out: Emitter, node: Node) -> None:
    out.count()
    out.assign(node.results, out.call(node, one_lane(node)))
