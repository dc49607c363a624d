"""Gathers and scatters on flat arrays. Callers check bounds, since they know whom to blame."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from npusim.isa.numerics.formats import Array

COMBINERS: Mapping[str, np.ufunc] = MappingProxyType(
    {"add": np.add, "max": np.maximum, "min": np.minimum}
)


def gather_bytes(memory: Array, offsets: Array, size: int) -> Array:
    """The `size` bytes at each byte offset, on a new last axis."""
    return memory[offsets.astype(np.int64)[..., np.newaxis] + np.arange(size)]


def scatter(
    table: Array, indices: Array | tuple[Array, ...], values: Array, combine: str | None = None
) -> None:
    """Set `table[indices]` in place. Of equal indices the last wins, unless they `combine`."""
    if combine is None:
        table[indices] = values
    else:
        COMBINERS[combine].at(table, indices, values)
