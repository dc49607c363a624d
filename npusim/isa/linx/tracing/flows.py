"""Which elements of a tile block's sources the elements of its results come from."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from npusim.core.executed import Indices
from npusim.isa.linx.tracing.blocks import MEMORY, BlockInstruction
from npusim.isa.linx.tracing.calls import MASK, OLD
from npusim.isa.linx.tracing.variables import NOTHING, Typed, sharing_addresses
from npusim.isa.numerics.formats import Array

Positions = list[Indices | None]
"""The rows of some elements, and their columns counted in values. None is all along that axis."""


def dependencies(block: BlockInstruction) -> Callable[[int, Indices], list[Indices]] | None:
    """Give a block's `depends`, if its operation states a flow."""
    if block.call.access == "atomic":
        return _Flows(block).of_atomic
    if block.is_move or not block.sources:
        return _Flows(block).of_move
    if block.flow == "product":
        return _Flows(block).of_product
    return _Flows(block).of_elements if block.flow in ("elements", "fold", "expansion") else None


def _positions(variable: Typed, indices: Indices) -> Positions:
    """Give the positions of some elements. A register stands for all of them."""
    if len(variable.shape) != 2:
        return [None, None] if indices.size else [NOTHING, NOTHING]
    (rows, columns), packed = np.divmod(indices, variable.shape[1]), variable.element.packed
    return [rows.repeat(packed), np.add.outer(columns * packed, np.arange(packed)).ravel()]


def _at(source: Typed, positions: Positions) -> Indices:
    """Give the flat indices of a source's elements at those of some positions that it reaches."""
    rows, columns = positions
    if any(each is not None and not each.size for each in positions):
        return NOTHING
    if len(source.shape) != 2:
        return np.arange(source.size)
    height, width = source.shape
    down = np.arange(height) if rows is None else rows
    across = np.arange(width) if columns is None else columns // source.element.packed
    if rows is None or columns is None:
        down, across = np.unique(down)[:, np.newaxis], np.unique(across)
    return (down * width + across)[(down < height) & (across < width)]


class _Flows:
    """Each public method takes the number of a result and some indices, as `depends` does."""

    def __init__(self, block: BlockInstruction) -> None:
        self._block, self._call = block, block.call
        self._sources = list(zip(block.roles, block.sources, strict=True))

    def of_elements(self, result: int, indices: Indices) -> list[Indices]:
        """An element comes from the same place in each source, but along a fold or an expansion.

        Under a mask, it comes either from the operands or from the old tile.
        """
        operation, variable = self._block.plan.operation, self._block.results[result]
        assert operation is not None
        is_plain = len(variable.shape) == 2 and variable.element.packed == 1
        is_plain &= variable.element.bits > 1  # A predicate of bits ignores the mask.
        active = self._call.active(variable.shape) if is_plain else None
        found = []
        for role, source in self._sources:
            own = indices
            if active is not None and role != MASK:
                own = indices[active.ravel()[indices] != (role == OLD)]
            positions, axis = _positions(variable, own), operation.axis
            if operation.flow == "fold":
                positions[axis] = None
            elif operation.flow == "expansion" and role == 1:
                positions[axis] = np.full(own.size, source.shape[axis] - 1)
            found.append(_at(source, positions))
        return found

    def of_product(self, result: int, indices: Indices) -> list[Indices]:
        """An element comes from a line of each factor. Later results are maxima along rows."""
        rows, columns = _positions(self._block.results[result], indices)
        positions, found = [rows, None if result else columns], []
        for role, source in self._sources:
            if lines := self._call.factors.get(role):
                own = positions[lines.is_right]
                own = None if own is None else own + lines.first
                found.append(_at(source, [own, None] if lines.by_rows else [None, own]))
            else:  # an addend, a bias or a parameter, which may have one row or one column
                sizes = zip(source.shape or (1, 1), positions, strict=True)
                found.append(_at(source, [None if size == 1 else each for size, each in sizes]))
        return found

    def of_atomic(self, result: int, indices: Indices) -> list[Indices]:
        """An element comes from the lanes with its address, and an old value from earlier ones."""
        memory = self._call.memory
        assert memory is not None
        lanes = sharing_addresses(memory, indices)
        earlier = lanes[lanes < indices.max(initial=0)] if result else lanes
        return [
            _at(source, _positions(memory, indices))
            if source.is_address or role == OLD
            else (lanes if role == MEMORY else earlier)
            for role, source in self._sources
        ]

    @cached_property
    def _starts(self) -> Indices:
        """Number the elements that can be moved from 1, and give each source's first number."""
        return np.cumsum([1, *(0 if each.is_address else each.size for _, each in self._sources)])

    @cached_property
    def _origins(self) -> list[Indices]:
        """Run the move on each byte of those numbers, to see where each goes. Padding gives 0."""

        def moved(shift: int) -> list[Array]:
            values = []
            for (_, source), start in zip(self._sources, self._starts, strict=False):
                tags, format = ((start + np.arange(source.size)) >> shift) & 0xFF, source.element
                values.append(tags.astype(format.raw).view(format.dtype).reshape(source.shape))
            results = self._block.run_again(values)
            return [each.view(f"u{each.itemsize}").astype(np.int64) & 0xFF for each in results]

        padding = moved(63)
        origins = [np.zeros_like(each) for each in padding]
        for shift in range(0, int(self._starts[-1]).bit_length(), 8):
            for origin, tags, blank in zip(origins, moved(shift), padding, strict=True):
                origin |= (tags ^ blank) << shift
        return origins

    def of_move(self, result: int, indices: Indices) -> list[Indices]:
        """An element comes from one other, and from the offset or the flag that chose that."""
        origins, starts = self._origins[result].ravel()[indices], self._starts
        found = [
            origins[(start <= origins) & (origins < end)] - start for start, end in pairwise(starts)
        ]
        positions = _positions(self._block.results[result], indices)
        if self._block.flow == "scatter":
            values = self._block.roles.index(0)
            positions = _positions(self._block.sources[values], found[values])
        return [
            _at(source, positions) if source.is_address else moved
            for (_, source), moved in zip(self._sources, found, strict=True)
        ]
