"""Integer arithmetic, written once for Python ints and for NumPy arrays of lanes.

Each function sees its operands as signed or unsigned, as its rule says, and its result is then
wrapped to the result's width. They use operators only, so they also pass `UNKNOWN` along.
"""

import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from npusim.isa.pto.ir.node import Node

_SHIFT_MASK = 127
"""MLIR leaves a shift by the width or more undefined. Here it moves every bit out."""


class Rule(NamedTuple):
    """What an integer op computes."""

    function: Callable[..., Any]
    sign: Literal["signed", "unsigned"] | None = None
    """How it reads its operands; None if as their type says."""
    arity: int = 2
    divides: bool = False


def _same(a: Any) -> Any:
    return a


def _quotient(a: Any, b: Any) -> Any:
    """Divide, rounding towards zero."""
    floor = a // b
    return floor + ((floor < 0) & (a % b != 0))


def _remainder(a: Any, b: Any) -> Any:
    return a - _quotient(a, b) * b


def _ceiling_quotient(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def _minimum(a: Any, b: Any) -> Any:
    return b + (a - b) * (a < b)


def _maximum(a: Any, b: Any) -> Any:
    return b + (a - b) * (a > b)


def _shift_left(a: Any, b: Any) -> Any:
    return a << (b & _SHIFT_MASK)


def _shift_right(a: Any, b: Any) -> Any:
    return a >> (b & _SHIFT_MASK)


RULES = {
    "arith.addi": Rule(operator.add),
    "arith.subi": Rule(operator.sub),
    "arith.muli": Rule(operator.mul),
    "arith.divsi": Rule(_quotient, "signed", divides=True),
    "arith.divui": Rule(operator.floordiv, "unsigned", divides=True),
    "arith.floordivsi": Rule(operator.floordiv, "signed", divides=True),
    "arith.ceildivsi": Rule(_ceiling_quotient, "signed", divides=True),
    "arith.ceildivui": Rule(_ceiling_quotient, "unsigned", divides=True),
    "arith.remsi": Rule(_remainder, "signed", divides=True),
    "arith.remui": Rule(operator.mod, "unsigned", divides=True),
    "arith.minsi": Rule(_minimum, "signed"),
    "arith.minui": Rule(_minimum, "unsigned"),
    "arith.maxsi": Rule(_maximum, "signed"),
    "arith.maxui": Rule(_maximum, "unsigned"),
    "arith.andi": Rule(operator.and_),
    "arith.ori": Rule(operator.or_),
    "arith.xori": Rule(operator.xor),
    "arith.shli": Rule(_shift_left),
    "arith.shrsi": Rule(_shift_right, "signed"),
    "arith.shrui": Rule(_shift_right, "unsigned"),
    "arith.extsi": Rule(_same, "signed", arity=1),
    "arith.extui": Rule(_same, "unsigned", arity=1),
    "arith.trunci": Rule(_same, arity=1),
    "arith.index_cast": Rule(_same, "signed", arity=1),
    "arith.index_castui": Rule(_same, "unsigned", arity=1),
    "pto.negi": Rule(operator.neg, arity=1),
    "math.absi": Rule(abs, "signed", arity=1),
}

ORDERINGS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_PREDICATES = {
    "eq": Rule(operator.eq),
    "ne": Rule(operator.ne),
    **{f"s{name}": Rule(function, "signed") for name, function in ORDERINGS.items()},
    **{f"u{name}": Rule(function, "unsigned") for name, function in ORDERINGS.items()},
}

NAMES = (*RULES, "arith.cmpi")

SPELLINGS: dict[Callable[..., Any], str] = {
    _same: "{}",
    operator.add: "{} + {}",
    operator.sub: "{} - {}",
    operator.mul: "{} * {}",
    operator.floordiv: "{} // {}",
    operator.mod: "{} % {}",
    operator.and_: "{} & {}",
    operator.or_: "{} | {}",
    operator.xor: "{} ^ {}",
    operator.eq: "{} == {}",
    operator.ne: "{} != {}",
    operator.lt: "{} < {}",
    operator.le: "{} <= {}",
    operator.gt: "{} > {}",
    operator.ge: "{} >= {}",
}
"""The functions that translated code can do without a call."""


def rule_of(node: Node) -> Rule:
    """Find the rule of an integer op, and check its operand count."""
    node.ignore("overflowFlags", "isExact")
    rule = node.choice("predicate", _PREDICATES) if node.name == "arith.cmpi" else RULES[node.name]
    node.require_operands(rule.arity)
    return rule
