"""The value of a constant op."""

from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith import arrays
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import VectorType

CONSTANTS = (
    "arith.constant",
    "llvm.mlir.constant",
    "llvm.mlir.undef",
    "llvm.mlir.zero",
    "llvm.mlir.poison",
    "ub.poison",
)


def constant_value(node: Node) -> Any:
    """What an `arith.constant` holds: a Python number, or a stored array for a `vector<...>`."""
    type, written = node.results[0].type, node.attribute("value", next(iter(node.literals), 0))
    if isinstance(type, Format) and type.dtype == object:
        least, count = type.integer_range[0], 1 << type.bits
        return (_integer(written, type) - least) % count + least
    format = arrays.format_of(type)
    if not isinstance(type, VectorType):
        return arrays.as_scalar(_element(written, format), format)
    if not isinstance(written, list):
        return np.full(type.lanes, _element(written, format))
    if len(written) != type.lanes:
        raise InputError(f"this constant lists {len(written)} elements for {type.lanes}")
    return np.array([_element(each, format) for each in written])


def _element(written: Any, format: Format) -> Any:
    if format.is_float and isinstance(written, int | float):
        with np.errstate(all="ignore"):
            return arrays.as_lanes(written, format)
    return arrays.as_lanes(_integer(written, format), format)


def _integer(written: Any, format: Format) -> int:
    if not isinstance(written, int) or not -(1 << format.bits - 1) <= written < 1 << format.bits:
        raise InputError(f"{str(written)[:40]} is not a value of type {format}")
    return written
