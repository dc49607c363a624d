"""How a strided access falls on the lines of L2. This is worked out once for each shape."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.core.access import Dims

_PATTERNS_KEPT = 1024


class LinePattern(NamedTuple):
    """The lines under an access, and how well its rows suit them."""

    lines: NDArray[np.int64]
    """The distinct lines, counted from the one in which the access starts."""
    splits: float
    """The requests that unaligned rows add, as a share of those that aligned rows would make."""
    unused: float
    """The share of a line that one row leaves out. It is 0 for rows of a line or more."""


@lru_cache(_PATTERNS_KEPT)
def line_pattern(offset: int, size: int, dims: Dims, line: int, alignment: int) -> LinePattern:
    """Describe rows of `size` bytes, of which the first starts `offset` bytes into a line.

    A row makes one request for each aligned piece of `alignment` bytes that it touches.
    """
    starts = np.array([offset])
    for count, stride in dims:
        starts = (starts[:, None] + stride * np.arange(count)).ravel()
    inside = np.append(np.arange(0, size, line), size - 1)
    requests = (starts % alignment + size - 1) // alignment + 1
    lines = np.sort((starts[:, None] + inside) // line, None)
    return LinePattern(
        lines[np.append(True, lines[1:] > lines[:-1])],  # `np.unique` imports all of `numpy.ma`
        float(requests.mean()) / ((size - 1) // alignment + 1) - 1,
        max(0, 1 - size / line),
    )
