"""Where a ring's slots lie, and the copies that put an entry there.

On A5 they usually lie in the consumer's own buffer. Otherwise they lie in GM, and the consumer has
slots of its own to load entries into.
"""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from npusim.base.errors import KernelError
from npusim.core.sync import SLOT
from npusim.core.work.aicore import Transfer
from npusim.isa.pto.hardware.route import transfer
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, AICore
from npusim.isa.pto.hardware.values import Pointer, Tile, View
from npusim.isa.pto.ops.sync.shares import Share, Split, is_plain_rows
from npusim.isa.pto.syntax.types import TileType, ViewType
from npusim.memory.matrix import Matrix
from npusim.memory.space import Space

_NZ: dict[str, Any] = {"blayout": "col_major", "slayout": "row_major"}


class Move(NamedTuple):
    """One copy of a push."""

    source: Matrix
    left: int
    """The source's first column in its tile."""
    target: Matrix
    work: Transfer


@dataclass(kw_only=True)
class Slots:
    """The slots of one direction of a pipe, as one core sees them."""

    core: AICore
    producer: str
    """The kind of core that pushes."""
    name: str
    count: int
    size: int
    local_count: int
    local: int
    """Where the consumer's slots start in its buffer."""
    gm: Pointer | View | None
    gm_offset: int = 0
    """Where a ring of tiles starts in the GM buffer."""

    def consumer_space(self, part: int) -> Space:
        """The buffer that holds the local slots, for one of the vector cores."""
        cluster = self.core.cluster
        if self.producer == "vector":
            return cluster.cube.space("l1")
        return cluster.vectors[part].space("ub")

    def stride(self, type: TileType) -> int:
        """The bytes between local slots. A5 packs tiles that it loads from GM by their own size."""
        is_packed = self.gm is not None and self.core.device.machine.is_a5
        return tile_bytes(type) if is_packed else self.size

    def written(self, pushed: Share) -> Share:
        """Describe a push as its slot holds it. On chip, plain rows stay plain rows."""
        type, shape, split, part = pushed
        if self.gm is not None:
            return pushed
        if self.producer == "cube":
            half = replace(split.resized(type, 1 / VECTORS_PER_BLOCK), space="ub", compact="null")
            return Share(half, split.scaled(shape, 1 / VECTORS_PER_BLOCK), split, part)
        whole = replace(split.resized(type, VECTORS_PER_BLOCK), space="l1", compact="null")
        return pushed._replace(type=whole if is_plain_rows(type) else replace(whole, **_NZ))

    def moves(self, tile: Tile, written: Share, slot: int) -> list[Move]:
        """List the copies that put a tile into a slot."""
        type, shape, split, part = written
        self.require_fit(tile.name, written)
        if self.gm is not None:
            work = gm_work(type.space, "gm", written)
            return [Move(tile.valid, 0, self.in_gm(written, slot), work)]
        address, name = self.local + slot * self.size, SLOT + self.name
        work, moves = transfer(tile.type, type, shape), []
        if self.producer == "vector":
            entry = Tile(type, self.consumer_space(0), address, shape, name)
            top, left, _ = split.place(shape, part)
            return [Move(tile.valid, 0, entry.region(*shape, top, left), work)]
        for index in range(1 if split.axis is None else VECTORS_PER_BLOCK):
            entry = Tile(type, self.consumer_space(index), address, shape, name)
            top, left, _ = split.place(shape, index)
            moves.append(Move(tile.region(*shape, top, left), left, entry.valid, work))
        return moves

    def require_fit(self, name: str, share: Share) -> None:
        """Fault on a tile whose valid region is larger than a slot."""
        size = prod(share.shape) * share.type.element.size
        if size > self.size:
            message = f"{name} needs {size} bytes of a slot, which holds {self.size}"
            raise KernelError(message, kind="out-of-bounds", hint="raise the pipe's slot_size")

    def in_gm(self, share: Share, slot: int) -> Matrix:
        """Where a tile's valid region lies in a GM slot, which holds an entry's rows end to end."""
        assert self.gm is not None
        split = share.split if self.core.kind == "vector" else Split(None)
        (rows, cols), element = share.shape, share.type.element
        top, left, width = split.place(share.shape, share.part)
        offset = self.gm_offset + slot * self.size + (top * width + left) * element.size
        start = self.gm.pointer.plus(offset)._replace(name=SLOT + self.name)
        return start.window(element, (rows, width * element.size), (cols, element.size))

    def view(self, split: Split, type: ViewType, slot: int) -> View:
        """Give this core's part of a slot in GM as a view."""
        if self.gm is None:
            raise KernelError(f"{self.name} has no slots in GM to give a view of")
        view = self.gm if isinstance(self.gm, View) else dense_view(self.gm, type)
        rows, cols = (1, *view.shape)[-2:]
        offset = 0
        if self.core.kind == "vector" and split.axis is not None:
            offset = self.core.index * (cols if split.axis else rows * cols) * view.element.size
        start = view.base.plus(slot * self.size + offset)
        return view._replace(base=start._replace(name=SLOT + self.name))


def tile_bytes(type: TileType) -> int:
    """The size of a tile with its padding."""
    return type.rows * type.cols * type.element.size


def dense_view(base: Pointer, type: ViewType) -> View:
    """Make a row-major view of a type's static shape."""
    shape = tuple(n or 1 for n in type.shape)
    strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return View(base, type.element, shape, strides)


def gm_work(source: str, target: str, share: Share) -> Transfer:
    """Describe the copy of a tile to or from a slot in GM."""
    size = prod(share.shape) * share.type.element.size
    reshapes = share.type.slayout != "none_box" or source == "l0c"
    return Transfer(source, target, size, reshapes=reshapes)
