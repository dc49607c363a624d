"""What the definitions of tile ops share: type checks, scratch operands and the work done."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.access import Access, AccessKind
from npusim.core.task import Adapter, Operand, Task
from npusim.core.work.aicore import TileWork
from npusim.core.work.vector import PriceClass
from npusim.isa.numerics.formats import U8, Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, require_aligned
from npusim.isa.pto.ir.facts import Overlap
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import is_precise
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import Step
from npusim.memory.matrix import Matrix
from npusim.memory.window import Window


@cache
def _all_ones(dtype: np.dtype[Any]) -> Array:
    return np.frombuffer(b"\xff" * dtype.itemsize, dtype).reshape(())


class TileTask(Task):
    """A task that may also overwrite scratch bytes, with values that no manual defines."""

    scratch: tuple[Matrix, ...] = ()
    """What it overwrites besides its results. Every bit there is set, so floats read as NaN."""
    overlap: Overlap | tuple[Overlap, ...] | None = None
    """A rule in place of that in the op's facts, where the valid shapes decide it."""
    takes_flags = True
    """Whether the library takes the flags in the op's facts, where the valid shapes decide it."""

    def publish(self, staged: list[Array]) -> None:
        for operand in self.scratch:
            operand.store(_all_ones(operand.dtype))
        super().publish(staged)

    def apply(self) -> None:
        if self.scratch:
            self.publish(self.read())
        else:
            super().apply()

    def footprint(self) -> list[Access]:
        if not self.scratch:
            return super().footprint()
        clobbered = [access for operand in self.scratch for access in operand.accesses("write")]
        return [access._replace(scratch=True) for access in clobbered] + super().footprint()


class Unseen(Adapter[Operand]):
    """An operand that no check sees: bytes that an op reads in passing, or puts back as it goes."""

    def accesses(self, kind: AccessKind) -> list[Access]:
        return []


class TileOp:
    """One static op, which makes a task each time that it runs."""

    def __init__(
        self,
        node: Node,
        pattern: str,
        operation: str,
        element: Format,
        *,
        result_bits: int = 0,
        price: PriceClass | None = None,
    ) -> None:
        """Read an op's facts. `price` is for a form that does not cost what they state."""
        self.site = node.site
        self.unit = node.pipe
        self._chain = (price,) if price else node.price
        self._kind = pattern, operation, element.name, element.bits
        self._result_bits = result_bits
        # Precision changes only the price here: the hardware's approximations are unpublished.
        self._precise = is_precise(node)
        require_vec_tiles(node)

    def work(self, rows: int, cols: int, pitch: int) -> TileWork:
        """Describe the work of running over this many rows and columns."""
        return TileWork(
            *self._kind, rows, cols, pitch, self._result_bits, self._precise, self._chain
        )

    def task(
        self,
        over: Tile,
        compute: Callable[..., Any],
        sources: Sequence[Operand],
        results: Sequence[Operand],
        scalars: Sequence[Any] = (),
    ) -> TileTask:
        """Make `results = compute(*sources, *scalars)`, priced by `over`'s valid shape."""
        rows, cols = over.shape
        pitch = over.layout.rows.outer
        if over.type.blayout == "col_major":
            rows, cols, pitch = cols, rows, over.layout.cols.outer
        work = self.work(rows, cols, pitch // over.type.element.size)
        if rows == 0 or cols == 0:
            return TileTask(self.site, self.unit, work, tuple, (), ())
        return TileTask(self.site, self.unit, work, compute, sources, results, scalars)


def tile_element(node: Node, index: int) -> Format:
    """The element type of the tile at this place among the operands."""
    return node.operand_type(index, TileType).element


def shared_element(node: Node, *indices: int) -> Format:
    """The element type of several tiles, which must agree."""
    element = tile_element(node, indices[0])
    for index in indices[1:]:
        if (other := tile_element(node, index)) is not element:
            first, second = node.operands[indices[0]].name, node.operands[index].name
            raise KernelError(
                f"{node.name} needs one element type, but {first} holds {element} "
                f"and {second} holds {other}"
            )
    return element


def require_vec_tiles(node: Node) -> None:
    """Refuse tiles outside UB, which is all that the vector and scalar units can reach."""
    for value in node.operands:
        if isinstance(value.type, TileType) and value.type.space != "ub":
            space = value.type.space.upper()
            raise KernelError(f"{node.name} works on vec tiles, and {value.name} is in {space}")


def operand_counts(node: Node, count: int) -> tuple[int, ...]:
    """How many operands an op may have: `count`, or one more if it can take a scratch tile."""
    return (count, count + 1) if node.facts.scratch else (count,)


def with_scratch(node: Node, step: Step, count: int) -> Step:
    """Let a step of `count` operands also be given the scratch tile that the op's facts state."""
    scratch = node.facts.scratch
    if node.require_operands(*operand_counts(node, count)) == count or scratch is None:
        return step
    node.operand_type(scratch.at, TileType)
    at = node.scratch_at = scratch.at % (count + 1)

    def step_with_scratch(core: AICore, *operands: Any) -> TileTask:
        return step(core, *operands[:at], *operands[at + 1 :])

    return step_with_scratch


def element_count(tile: Tile) -> int:
    """How many elements lie from a tile's first to its last."""
    rows, cols = tile.layout
    last = rows.offset(tile.type.rows - 1) + cols.offset(tile.type.cols - 1)
    return last // tile.type.element.size + 1


def flat(tile: Tile, *shape: int) -> Window:
    """A tile's first elements, end to end whatever its row pitch, as an array of this shape."""
    require_aligned(tile.pointer)
    dims: list[tuple[int, int]] = []
    stride = tile.type.element.size
    for count in reversed(shape):
        dims.insert(0, (count, stride))
        stride *= count
    return tile.pointer.window(tile.type.element, *dims)


def row_bytes(tile: Tile, rows: int, size: int, pitch: int | None = None) -> Window:
    """The first `size` bytes of each row of a tile, whatever its element type."""
    require_aligned(tile.pointer)
    return tile.pointer.window(U8, (rows, pitch or tile.layout.rows.outer), (size, 1))


def valid_row_size(tile: Tile) -> int:
    """Count the bytes in the valid part of one of a tile's rows."""
    return tile.shape[1] * tile.type.element.size


def row_pitch(tile: Tile) -> int:
    """Count the bytes from row to row as the device library does, which goes by the columns."""
    if tile.type.blayout == "row_major" and not tile.layout.boxed:
        return tile.layout.rows.outer
    return tile.type.cols * tile.type.element.size


def lies_on(first: Tile, second: Tile) -> bool:
    """Whether two tiles keep their elements at the same addresses."""
    return first.address == second.address and first.layout == second.layout


def refine(node: Node, **facts: Any) -> None:
    """Replace some of an op's facts, where its types or attributes choose another form of it."""
    node.facts = node.facts._replace(**facts)
