"""Floating-point arithmetic on arrays of f64. Callers round each result to its format."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.isa.numerics.formats import F64, Array
from npusim.isa.numerics.rounding import round_to_integral
from npusim.isa.pto.arith.integer import ORDERINGS
from npusim.isa.tile.elementwise import elementwise
from npusim.isa.tile.reduce import with_zero_sign

Function = Callable[..., Any]


def _extreme(name: str) -> Function:
    """IEEE 754's `maximum` or `minimum`: NaN wins, and +0 is greater than -0."""
    function = elementwise(name, F64)
    return lambda a, b: with_zero_sign(
        name, function(a, b), np.stack(np.broadcast_arrays(a, b)), F64, 0
    )


def _unordered(a: Array, b: Array) -> Array:
    return np.isnan(a) | np.isnan(b)


def _or_unordered(compare: Function) -> Function:
    return lambda a, b: compare(a, b) | _unordered(a, b)


_UNARY: dict[str, Function] = {
    "arith.negf": np.negative,
    "arith.extf": np.positive,
    "math.absf": np.abs,
    "math.rsqrt": lambda a: 1 / np.sqrt(a),
    "math.round": lambda a: round_to_integral(a, "round"),
    "math.roundeven": np.rint,
    "math.erf": np.vectorize(math.erf, otypes="d"),
    "math.erfc": np.vectorize(math.erfc, otypes="d"),
    "math.sqrt": np.sqrt,
    "math.cbrt": np.cbrt,
    "math.exp": np.exp,
    "math.exp2": np.exp2,
    "math.expm1": np.expm1,
    "math.log": np.log,
    "math.log2": np.log2,
    "math.log10": np.log10,
    "math.log1p": np.log1p,
    "math.sin": np.sin,
    "math.cos": np.cos,
    "math.tan": np.tan,
    "math.sinh": np.sinh,
    "math.cosh": np.cosh,
    "math.tanh": np.tanh,
    "math.asin": np.asin,
    "math.acos": np.acos,
    "math.atan": np.atan,
    "math.asinh": np.asinh,
    "math.acosh": np.acosh,
    "math.atanh": np.atanh,
    "math.ceil": np.ceil,
    "math.floor": np.floor,
    "math.trunc": np.trunc,
    "math.isnan": np.isnan,
    "math.isinf": np.isinf,
    "math.isfinite": np.isfinite,
}

_BINARY: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": _extreme("max"),
    "arith.minimumf": _extreme("min"),
    "arith.maxf": _extreme("max"),
    "arith.minf": _extreme("min"),
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.atan2": np.arctan2,
    "math.copysign": np.copysign,
    "math.powf": np.power,
    "math.fpowi": np.power,
}

FUNCTIONS: dict[str, tuple[Function, int]] = {
    **{name: (function, 1) for name, function in _UNARY.items()},
    **{name: (function, 2) for name, function in _BINARY.items()},
    "math.clampf": (np.clip, 3),
}
"""Each op's function, and how many operands it takes."""

_ORDERED: dict[str, Function] = {**ORDERINGS, "eq": np.equal, "ne": lambda a, b: (a < b) | (a > b)}
PREDICATES: dict[str, Function] = {
    **{f"o{name}": function for name, function in _ORDERED.items()},
    **{f"u{name}": _or_unordered(function) for name, function in _ORDERED.items()},
    "ord": lambda a, b: ~_unordered(a, b),
    "uno": _unordered,
    "true": lambda a, b: np.ones_like(a + b, bool),
    "false": lambda a, b: np.zeros_like(a + b, bool),
}
