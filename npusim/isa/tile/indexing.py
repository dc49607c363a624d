"""Places elements in a larger array. Callers check bounds, since they know whom to blame."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from npusim.core.task import flows
from npusim.isa.numerics.formats import Array

_COMBINERS: Mapping[str, np.ufunc] = MappingProxyType(
    {"add": np.add, "max": np.maximum, "min": np.minimum}
)


@flows("move")
def padded(values: Array, shape: tuple[int, int], filler: Array) -> Array:
    """Put `values` in the top left corner of a matrix of `shape` that is filled with `filler`."""
    result = np.full(shape, filler)
    result[: values.shape[0], : values.shape[1]] = values
    return result


def scatter(
    table: Array, indices: Array | tuple[Array, ...], values: Array, combine: str | None = None
) -> None:
    """Set `table[indices]` in place. Of equal indices the last wins, unless they `combine`."""
    if combine is None:
        table[indices] = values
    else:
        _COMBINERS[combine].at(table, indices, values)
