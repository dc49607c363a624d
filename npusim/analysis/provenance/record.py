"""Copies of instructions and their values, which outlast the moment that they were reported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.core.executed import Array, Indices, Instruction, Variable

Mask = NDArray[np.bool_]


class Values:
    """What a variable held. Its elements are named by their flat index."""

    __slots__ = ("_decoded", "active", "format", "is_address", "name", "stored")

    def __init__(self, variable: Variable) -> None:
        self.name = variable.name
        self.format = variable.format
        self.is_address = variable.is_address
        self.stored = stored = np.array(variable.load(), order="C")
        active = variable.active()
        self.active = None if active is None else np.broadcast_to(active, stored.shape).flatten()
        self._decoded = None
        if stored.dtype.kind == "u" and (numbers := variable.numbers()).dtype != stored.dtype:
            self._decoded = _largest_parts(numbers, stored.size)

    @property
    def is_float(self) -> bool:
        """Whether the elements are floating-point numbers."""
        return (self.stored if self._decoded is None else self._decoded).dtype.kind in "fV"

    @property
    def is_data(self) -> bool:
        """Whether the elements are computed with, rather than addresses or a mask's bits."""
        return not self.is_address and self.format != "i1"

    def non_finite(self, indices: Indices | slice = slice(None)) -> Mask:
        """Mark the NaNs and infinities among some or all of the elements."""
        numbers = self.numbers(indices)
        return ~np.isfinite(numbers) if self.is_float else np.zeros(numbers.shape, bool)

    def is_broadcast(self, index: int) -> bool:
        """Whether an element is repeated all along one of the variable's axes."""
        position: Any = np.unravel_index(index, self.stored.shape)
        lines = (
            self.stored[(*position[:n], ..., *position[n + 1 :])] for n in range(len(position))
        )
        return any(line.size > 2 and (line == line[0]).all() for line in lines)

    def numbers(self, indices: Indices | slice = slice(None)) -> Array:
        """Give some or all of the elements as numbers, in a type that NumPy computes in."""
        chosen = (self.stored.reshape(-1) if self._decoded is None else self._decoded)[indices]
        return chosen.astype(np.float32) if self.is_float and chosen.itemsize < 4 else chosen

    def number(self, index: int) -> int | float:
        """Give one element as a Python number."""
        value = self.numbers(slice(index, index + 1)).item()
        return float(value) if self.is_float else int(value)

    def among_active(self, chosen: Mask) -> Indices:
        """List the elements that a flat mask picks and that were really accessed."""
        return np.flatnonzero(chosen if self.active is None else chosen & self.active)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in which the variable is shown. A register of one element is a scalar."""
        return () if self.stored.shape == (1,) else self.stored.shape

    def position(self, index: int) -> tuple[int, ...]:
        """Turn a flat index into one for each axis."""
        return tuple(map(int, np.unravel_index(index, self.shape)))


def _largest_parts(numbers: Array, count: int) -> Array:
    """Let the value of most magnitude stand for each element that packs several."""
    parts = numbers.reshape(count, numbers.size // max(count, 1))
    return parts[np.arange(count), np.abs(parts).argmax(1)] if count else numbers.reshape(-1)


class Record:
    """One execution of an instruction, with what it read and wrote."""

    def __init__(
        self, instruction: Instruction, sources: Sequence[Values], results: Sequence[Values]
    ) -> None:
        self.site = instruction.site
        self.core = instruction.core
        self.trip = instruction.trip
        self.is_implicit = instruction.is_implicit
        self.is_move = instruction.is_move or instruction.is_implicit
        self.evaluate = instruction.evaluate
        self.depends = instruction.depends
        self.sources = sources
        self.results = results


def distinct(indices: Indices) -> Indices:
    """Sort indices and drop the repeats. Most lists are like that already."""
    return indices if indices.size < 2 or (indices[1:] > indices[:-1]).all() else np.unique(indices)
