"""Reductions of stored arrays along one axis, which is kept with length one.

Narrow floats accumulate in f32 and are rounded once. Integers wrap.
"""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from npusim.isa.numerics.convert import constant, decode, encode, extremes
from npusim.isa.numerics.formats import Array, Format

HISTOGRAM_BINS = 256

REDUCTIONS: Mapping[str, np.ufunc] = MappingProxyType(
    {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
)


def identity(name: str, format: Format) -> float:
    """The value that leaves the reduction `name` unchanged."""
    least, greatest = extremes(format)
    return {"sum": 0, "prod": 1, "max": least, "min": greatest}[name]


def reduce(name: str, stored: Array, format: Format, axis: int) -> Array:
    """The `sum`, `prod`, `max` or `min` along an axis."""
    values = decode(stored, format)
    start = identity(name, format)
    reduced = REDUCTIONS[name].reduce(values, axis, values.dtype, keepdims=True, initial=start)
    return encode(reduced, format)


def with_zero_sign(name: str, result: Array, among: Array, format: Format, axis: int) -> Array:
    """Put right the maximum or minimum along an axis of `among`, so that +0 is greater than -0."""
    if not format.is_float or not (zeros := decode(result, format) == 0).any():
        return result
    winner = constant(0.0 if name.endswith("max") else -0.0, format)
    present = (among.view(format.raw) == winner.view(format.raw)).any(axis)
    return np.where(zeros & present.reshape(result.shape), winner, result)


def arg_reduce(name: str, stored: Array, format: Format, axis: int) -> Array:
    """Where the first `max` or `min` lies along an axis."""
    find = {"max": np.argmax, "min": np.argmin}[name]
    return find(decode(stored, format), axis=axis, keepdims=True)


def cumulative_histogram(octets: Array, counted: Array) -> Array:
    """For each row and each of the 256 byte values, how many counted bytes are no greater."""
    rows = len(octets)
    bins = octets + HISTOGRAM_BINS * np.arange(rows)[:, np.newaxis]
    counts = np.bincount(bins[counted], minlength=rows * HISTOGRAM_BINS)
    return counts.reshape(rows, HISTOGRAM_BINS).cumsum(axis=1)
