"""How a rectangle gets from one on-chip tile to another: by which pipe, and at what cost."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from npusim.base.cache import BoundedCache
from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.core.access import Access, AccessKind
from npusim.core.task import Adapter, Operand, Task, copy
from npusim.core.work.aicore import Placement, TileWork, Transfer, Work
from npusim.isa.numerics.convert import convert, repack_nibbles
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.fixpipe import halved
from npusim.isa.pto.hardware.fixpipe_options import Epilogue, Quant
from npusim.isa.pto.hardware.flags import hidden_flag
from npusim.isa.pto.hardware.layout_records import flat_write
from npusim.isa.pto.hardware.move_limits import Move
from npusim.isa.pto.hardware.overlap import overlaps
from npusim.isa.pto.hardware.packing import check_packing, note_packing
from npusim.isa.pto.hardware.scales import is_bound, scale_buffer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import (
    Tile,
    holds_scales,
    in_elements,
    is_nz,
    layout_of,
    packed_axis,
    vector_buffer,
)
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import TileType
from npusim.memory.layout import FRACTAL_ROW_BYTES, Pair, blocks
from npusim.memory.matrix import Joined, ends_of_copy

_SHAPES_KEPT = 64
PIPES = {
    ("ub", "ub"): "V",
    ("ub", "l1"): "MTE3",
    **{("l1", target): "MTE1" for target in ("l0a", "l0b", "bt", "ub")},
    ("l1", "fb"): "FIX",
    **{("l0c", target): "FIX" for target in ("l1", "ub")},
}
"""The pipe between each pair of buffers. MX scales that are named in FB go by MTE1."""
_SCALAR_FLAGS = (("V", "S", 0), ("S", "V", 0))
"""The flags around the scalar copy by which pto-isa extracts or inserts one element in UB."""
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
        unit = PIPES.get((source.space, target.space))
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
        if self._to_scales:  # The move may place its target, which later ops then see.
            node.facts = node.facts._replace(repeatable=False)
        self._unit = "MTE1" if self._to_scales else unit
        loads_factors = source.space == "l1" and self._unit == "FIX"
        self._manual_says_mte1 = loads_factors and node.name == "pto.tmov"
        self._epilogue = Epilogue(node, source, target.element, count - first - 1)
        self._compute = copy if self.from_accumulator else _element_function(node, source, target)
        self._work = lru_cache(_SHAPES_KEPT)(self._cost)
        verb = next(verb for verb in ("mov", "extract", "insert") if verb in node.name)
        self._move = (
            None if follows_tilelib(node) else Move(verb, source, target, node.machine.is_a5)
        )
        self._node, self._position = node, position
        smaller = source if verb == "insert" else target
        is_scalar = verb != "mov" and (smaller.valid_rows, smaller.valid_cols) == (1, 1)
        self._flags = _SCALAR_FLAGS if is_scalar and self._move else ()
        self._overlaps = BoundedCache[object, list[Finding]](_SHAPES_KEPT)
        self._on_card = lru_cache(_SHAPES_KEPT)(self._plan)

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
        whole, finding = self._on_card(shape, start, end, source.shape[0], target.type.compact)
        if finding:
            core.device.report(finding)
        if quant and isinstance(quant[0], Tile):
            whole = whole[0], shape[1]  # Further columns may have no factors.
        if whole != shape:
            read = _WithMargin(source.region(*whole, *start), read)
        work = self._work(whole if self.to_operand else shape)
        if self.from_accumulator:
            check_packing(core, self._site, source, (start[0] + shape[0], start[1] + shape[1]))
            conversion = self._epilogue(core, whole[1], quant, start[1])
            written = self._fixpipe_target(core, target, whole, end)
            return flat_write(core, conversion.task(self._site, work, read, written))
        if self._to_scales and not is_bound(target):
            target.rebind(scale_buffer(core, self.target), target.address)
        written = target.region(*whole, *end)
        if self._unit == "V":
            self._check_in_ub(core, source, target, (shape, start, end))
        if self._compute is copy and not core.listeners:  # They want elements, and not lines.
            read, written = ends_of_copy(read, written)
        task = Task(self._site, self._unit, work, self._compute, [read], [written])
        if self._manual_says_mte1:
            task.documented_unit = "MTE1"
        if self.to_operand:
            return note_packing(core, task, target, whole)
        return task if self._unit == "V" else flat_write(core, task)

    def _check_in_ub(
        self, core: AICore, source: Tile, target: Tile, rectangle: tuple[Pair, Pair, Pair]
    ) -> None:
        """Report a target that lies on its source, and library flags that the kernel is using."""
        node, (shape, start, end) = self._node, rectangle
        key = source.address, target.address, rectangle
        if (findings := self._overlaps.get(key)) is None:
            ends = [source.region(*shape, *start)], [target.region(*shape, *end)]
            task = Task(node.site, self._unit, self._work(shape), copy, *ends)
            tiles = [{0: source, self._position: target}.get(n) for n in range(len(node.operands))]
            layouts = {(tile.type.blayout, tile.type.slayout) for tile in (source, target)}
            rule = "never" if len(layouts) > 1 and 1 not in shape else node.facts.overlap
            findings = list(overlaps(node, tiles, task, rule or "any"))
            self._overlaps[key] = findings
        for finding in findings:
            core.device.report(finding)
        for flag in self._flags:
            hidden_flag(core, node.site, *flag)

    def _plan(
        self, shape: Pair, start: Pair, end: Pair, valid_rows: int, compact: str
    ) -> tuple[Pair, Finding | None]:
        """Find the rectangle that the card writes, and what it would get wrong.

        A load into L0 fills a tile that is not compact as far as the source reaches.
        """
        source, target, move = self.source, self.target, self._move
        if 0 in shape:
            return shape, None
        whole, finding = shape, None
        if self.to_operand and compact != "normal":
            whole = target.rows, target.cols
        elif move and self.split_axis is None and not self._to_scales:
            whole = move.written(shape)
        if move and (fault := next(move.faults(shape, max(start, end), valid_rows), None)):
            message = f"on the card, {self._node.name} gives other values: {fault.effect}"
            finding = self._node.finding("device", fault.severity, message, fault.hint)
        rows = min(whole[0], source.rows - start[0], target.rows - end[0])
        cols = min(whole[1], source.cols - start[1], target.cols - end[1])
        return (max(rows, shape[0]), max(cols, shape[1])), finding

    def _fixpipe_target(self, core: AICore, target: Tile, shape: Pair, corner: Pair) -> Operand:
        """Find where the fixpipe writes. In a dual mode, each vector core gets half."""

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
        work = TileWork(
            "unary", "copy", element.name, element.bits, rows, cols, pitch, chain=("copy",)
        )
        if is_nz(self.target) and not is_nz(source):  # Each block of a row goes to another strip.
            strip = layout_of(self.target)[1].outer // FRACTAL_ROW_BYTES
            return work._replace(placement=(Placement(0, 0, strip),))
        return work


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
