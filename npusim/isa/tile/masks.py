"""Comparisons, and masks packed one bit to an element with the first in the lowest bit."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import Array, Format

COMPARISONS: Mapping[str, Callable[[Array, Array], Array]] = MappingProxyType(
    {
        "eq": np.equal,
        "ne": np.not_equal,
        "lt": np.less,
        "le": np.less_equal,
        "gt": np.greater,
        "ge": np.greater_equal,
    }
)


def compare(name: str, first: Array, second: Array, format: Format) -> Array:
    """Compare stored arrays, giving booleans. NaN satisfies only `ne`."""
    return COMPARISONS[name](decode(first, format), decode(second, format))


def pack_mask(mask: Array) -> Array:
    """Pack booleans into bytes along the last axis, padding with zeros."""
    return np.packbits(mask, axis=-1, bitorder="little")


def unpack_mask(packed: Array, count: int) -> Array:
    """Unpack the first `count` bits along the last axis of an array of any type into booleans."""
    octets = np.ascontiguousarray(packed).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=count, bitorder="little").view(np.bool_)
