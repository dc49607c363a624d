"""Floating-point arithmetic on arrays of f64. Callers round each result to its format."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.isa.numerics.formats import Array
from npusim.isa.numerics.rounding import fused_multiply_add, round_to_integral
from npusim.isa.pto.arith.integer import ORDERINGS

Function = Callable[..., Any]


def _maximum(a: Array, b: Array) -> Array:
    """NaN wins, and +0 is above -0."""
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def _minimum(a: Array, b: Array) -> Array:
    return -_maximum(-a, -b)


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
    **{
        f"math.{name}": getattr(np, name)
        for names in (
            ("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
            ("sin", "cos", "tan", "sinh", "cosh", "tanh"),
            ("asin", "acos", "atan", "asinh", "acosh", "atanh"),
            ("ceil", "floor", "trunc", "isnan", "isinf", "isfinite"),
        )
        for name in names
    },
}

_BINARY: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": _maximum,
    "arith.minimumf": _minimum,
    "arith.maxf": _maximum,
    "arith.minf": _minimum,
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
    "math.fma": (fused_multiply_add, 3),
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
