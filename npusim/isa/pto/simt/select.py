"""Merges the values of threads that took different paths."""

from typing import Any

import numpy as np

from npusim.base.errors import UnsupportedError
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.arrays import element_shape
from npusim.isa.pto.arith.locals import Local
from npusim.isa.pto.syntax.tree import Value


def select(result: Value, condition: Array, chosen: Any, other: Any) -> Any:
    """Choose one of two numbers or pointers for each thread."""
    if chosen is other:
        return chosen
    if isinstance(chosen, np.ndarray | np.generic):
        where = condition[..., np.newaxis] if element_shape(result.type) else condition
        return np.where(where, chosen, other)
    place: Any = np.where(condition, place_of(chosen), place_of(other))
    if not isinstance(chosen, Local):
        return chosen.pointer._replace(address=place)
    if chosen.storage is not other.storage:
        raise UnsupportedError(f"the threads disagree on the buffer that {result.name} is in")
    return chosen._replace(offset=place)


def place_of(pointer: Any) -> Any:
    """A pointer's address, or its offset if it points into a local buffer."""
    return pointer.offset if isinstance(pointer, Local) else pointer.pointer.address
