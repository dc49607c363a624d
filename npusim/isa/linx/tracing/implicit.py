"""Instructions that stand for no word of the program, and only hand values on."""

from collections.abc import Sequence

import numpy as np

from npusim.core.executed import Indices, Instruction, Variable
from npusim.core.op import Site
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.tracing.homes import TileVariable, everything
from npusim.isa.numerics.formats import Array


class Implicit(Instruction):
    """Gives its results values that depend on all its sources, if it has any."""

    is_implicit = True

    def __init__(
        self,
        site: Site,
        results: Sequence[Variable],
        sources: Sequence[Variable] = (),
        origin: str | None = None,
    ) -> None:
        self.site, self.sources, self.results, self.origin = site, sources, results, origin


class Copy(Implicit):
    """Copies each element of one variable to the same index of another."""

    is_move = True

    def __init__(self, site: Site, source: Variable, result: Variable) -> None:
        super().__init__(site, [result], [source])
        self.evaluate, self.depends = list, same_indices


def same_indices(_result: int, indices: Indices) -> list[Indices]:
    """Say what the elements of a copy depend on."""
    return [indices]


class ChangeOfForm(Implicit):
    """Takes a tile from the form in which it was written to that in which it is read."""

    def __init__(self, site: Site, read: TileVariable) -> None:
        self._size, self._result = read.tile.data.size, read.whole()
        written = everything(read.home.form, self._size)
        self._source = TileVariable(read.name, read.tile, written, read.home)
        super().__init__(site, [self._result], [self._source])
        self.evaluate, self.depends = self._evaluate, self._depends

    def _changed(self, matrix: Array, before: TileVariable, after: TileVariable) -> Array:
        return Tile.of(matrix, before.descriptor, self._size).matrix(after.descriptor)

    def _evaluate(self, values: Sequence[Array]) -> list[Array]:
        return [self._changed(values[0], self._source, self._result)]

    def _depends(self, _result: int, indices: Indices) -> list[Indices]:
        format = self._result.element
        marked = np.zeros(self._result.descriptor.valid, format.raw)
        marked.flat[indices] = (1 << format.bits) - 1
        found = self._changed(marked.view(format.dtype), self._result, self._source)
        return [np.flatnonzero(found.view(self._source.element.raw))]
