"""How a rectangle gets from one on-chip tile to another: by which pipe, and at what cost."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from npusim.base.errors import InputError
from npusim.core.access import Access, AccessKind
from npusim.core.task import Adapter, Operand, Task, copy
from npusim.core.work.aicore import TileWork, Transfer, Work
from npusim.isa.numerics.convert import convert, repack_nibbles
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.fixpipe import halved
from npusim.isa.pto.hardware.fixpipe_options import Epilogue, Quant
from npusim.isa.pto.hardware.layout_records import flat_write
from npusim.isa.pto.hardware.scales import is_bound, scale_buffer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import (
    Tile,
    holds_scales,
    in_elements,
    packed_axis,
    vector_buffer,
)
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import TileType
from npusim.memory.layout import FRACTAL_ROW_BYTES, Pair, blocks
from npusim.memory.matrix import Joined, ends_of_copy

_SHAPES_KEPT = 64
_UNITS = {
    ("ub", "ub"): "V",
    ("ub", "l1"): "MTE3",
    **{("l1", target): "MTE1" for target in ("l0a", "l0b", "bt", "ub")},
    ("l1", "fb"): "FIX",
    **{("l0c", target): "FIX" for target in ("l1", "ub")},
}
_VECTOR_MODES = {
    None: (0, None),
    "single_mode_vec0": (0, None),
    "single_mode_vec1": (1, None),
    "dual_mode_split_m": (0, 0),
    "dual_mode_split_n": (0, 1),
}
"""The vector core that gets an accumulator, or the axis along which the two cores share it."""


class Route:
    """A static move. After its source and `indices` numbers come its target and any `Quant`.

    Those come in either order: a scaling tile is among the `ins`, and a scalar may follow `outs`.
    """

    def __init__(self, node: Node, indices: int) -> None:
        first = 1 + indices
        count = node.require_operands(first + 1, first + 2, first + 3)
        position = node.span("outs").start or first
        source, target = node.operand_type(0, TileType), node.operand_type(position, TileType)
        unit = _UNITS.get((source.space, target.space))
        if unit is None:
            raise InputError(f"no pipe moves {source.space.upper()} to {target.space.upper()}")
        self.source, self.target = source, target
        self.target_index = position - first
        """Where the target stands among the operands that follow the indices."""
        self.to_operand = target.space in ("l0a", "l0b")
        self.from_accumulator = source.space == "l0c"
        self._sub_block, self.split_axis = node.choice("accToVecMode", _VECTOR_MODES)
        self._site = node.site
        self._to_scales = target.space == "fb" and holds_scales(target)
        self._unit = "MTE1" if self._to_scales else unit
        loads_factors = source.space == "l1" and self._unit == "FIX"
        self._manual_says_mte1 = loads_factors and node.name == "pto.tmov"
        self._epilogue = Epilogue(node, source.space, count - first - 1)
        self._compute = copy if self.from_accumulator else _element_function(node, source, target)
        self._work = lru_cache(_SHAPES_KEPT)(self._cost)

    def task(
        self,
        core: AICore,
        source: Tile,
        target: Tile,
        shape: Pair,
        start: Pair,
        end: Pair,
        quant: Sequence[Quant],
    ) -> Task:
        """Move the rectangle of this shape at `start` in the source to `end` in the target."""
        read: Operand = source.region(*shape, *start)
        if self.from_accumulator:
            conversion = self._epilogue(core, self.target.element, shape[1], quant)
            written = self._fixpipe_target(core, target, shape, end)
            return flat_write(core, conversion.task(self._site, self._work(shape), read, written))
        if self._to_scales and not is_bound(target):
            target.rebind(scale_buffer(core, self.target), target.address)
        if self.to_operand and (whole := self._with_margin(target, shape, start)) != shape:
            shape, read = whole, _WithMargin(source.region(*whole, *start), read)
        written = target.region(*shape, *end)
        if self._compute is copy:
            read, written = ends_of_copy(read, written)
        task = Task(self._site, self._unit, self._work(shape), self._compute, [read], [written])
        if self._manual_says_mte1:
            task.documented_unit = "MTE1"
        return task if self._unit == "V" else flat_write(core, task)

    def _with_margin(self, target: Tile, shape: Pair, start: Pair) -> Pair:
        """A load into L0 fills a tile that is not compact as far as the source reaches."""
        rows, cols = self.target.rows, self.target.cols
        if shape == (rows, cols) or target.type.compact == "normal" or 0 in shape:
            return shape
        return min(rows, self.source.rows - start[0]), min(cols, self.source.cols - start[1])

    def _fixpipe_target(self, core: AICore, target: Tile, shape: Pair, corner: Pair) -> Operand:
        """In a dual mode, each vector core gets half of the rectangle at the target's address."""

        def region(sub_block: int, part: Pair) -> Operand:
            elsewhere = sub_block or self.split_axis is not None
            tile = target.twin(vector_buffer(core, sub_block)) if elsewhere else target
            return tile.region(*part, *corner)

        if self.split_axis is None:
            return region(self._sub_block, shape)
        half = halved(shape, self.split_axis)
        return Joined([region(0, half), region(1, half)], self.split_axis)

    def _cost(self, shape: Pair) -> Work:
        source = self.source
        if self._unit != "V":
            return transfer(source, self.target, shape)
        (rows, cols), pitch = in_elements(self.target, *shape), source.cols
        if not packed_axis(source):
            rows, cols, pitch = cols, rows, source.rows
        element = source.element
        return TileWork(
            "unary", "copy", element.name, element.bits, rows, cols, pitch, chain=("copy",)
        )


class _WithMargin(Adapter[Operand]):
    """A source that is read past its valid part, though only that part has to mean anything."""

    def __init__(self, whole: Operand, valid: Operand) -> None:
        super().__init__(whole)
        self._valid = valid

    def accesses(self, kind: AccessKind) -> list[Access]:
        return self._valid.accesses(kind)


def transfer(source: TileType, target: TileType, shape: Pair) -> Transfer:
    """The work of moving a rectangle between buffers. A burst is a row, a column or a strip."""
    stored = in_elements(target, *shape)
    size = stored[0] * stored[1] * (1 if holds_scales(target) else target.element.size)
    axis = packed_axis(target)
    boxed = [type.slayout != "none_box" for type in (source, target)]
    bursts = stored[1 - axis]
    if all(boxed):
        bursts = blocks(stored[axis] * target.element.size, FRACTAL_ROW_BYTES)
    reshapes = packed_axis(source) != axis or boxed[0] != boxed[1]
    return Transfer(source.space, target.space, size, bursts, reshapes)


def _element_function(node: Node, source: TileType, target: TileType) -> Callable[[Array], Array]:
    old, new = source.element, target.element
    if old.packed > 1 and packed_axis(source) != packed_axis(target):
        return partial(repack_nibbles, axis=packed_axis(source))
    if old is new or holds_scales(target):
        return copy
    if old.size == new.size:
        return lambda values: values.view(new.dtype)
    if target.space == "bt":
        return lambda values: convert(values, old, new)
    raise InputError(f"{node.name} cannot convert {old} to {new}", hint="use pto.tcvt")
