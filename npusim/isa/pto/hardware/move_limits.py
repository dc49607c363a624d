"""Where pto-isa's on-chip moves do more than the op says, or something else.

The facts are those of npu/{a2a3,a5}/T{Mov,Extract,Insert}.hpp and common/arch/memory. `verb` is
`mov`, `extract` or `insert`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.base.finding import Severity
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.pto.hardware.values import holds_scales, in_elements, is_nz, layout_of, packed_axis
from npusim.isa.pto.syntax.types import TileType
from npusim.memory.layout import FRACTAL_BYTES, FRACTAL_ROWS, Axis, Pair, round_up


class Fault(NamedTuple):
    """What the card does in place of a move, and what to change."""

    effect: str
    hint: str
    severity: Severity = "error"


class Move(NamedTuple):
    """A static move, as pto-isa sees it."""

    verb: str
    source: TileType
    target: TileType
    is_a5: bool

    def written(self, shape: Pair) -> Pair:
        """The rows and columns that a move of this shape writes, with its margin."""
        (rows, cols), source, target = shape, self.source, self.target
        boxed, whole_blocks = is_nz(target), round_up(cols, _block(target))
        if source.space == "l0c":
            if self.verb == "extract":
                return rows, whole_blocks
            return (source.rows, whole_blocks) if boxed else shape
        if source.space == "l1":
            return (rows, source.cols) if target.space in ("bt", "fb") and rows == 1 else shape
        if self.is_a5:
            return (rows, whole_blocks) if boxed and is_nz(source) and self.verb != "mov" else shape
        return (rows, whole_blocks) if self.verb == "mov" and packed_axis(target) else shape

    def faults(self, shape: Pair, corner: Pair, valid_rows: int) -> Iterator[Fault]:
        """Yield what goes wrong for a rectangle at a corner of the larger tile.

        `valid_rows` are the source's.
        """
        yield from self._corner(shape, corner)
        if self.source.space == "l0c":
            yield from self._accumulator(shape, corner, valid_rows)
        elif self.source.space == "ub" and shape != (1, 1):
            yield from self._from_ub(shape)

    def _corner(self, shape: Pair, corner: Pair) -> Iterator[Fault]:
        """Check where a rectangle starts, since the DMA's addresses count blocks or fractals."""
        larger = self.target if self.verb == "insert" else self.source
        steps, in_registers = [1, 1], self.is_a5 and larger.slayout == "none_box"
        steps[packed_axis(larger)] = _block(larger)
        if larger.space == "l1" and self.verb == "extract":
            steps[1 - packed_axis(larger)] = FRACTAL_ROWS
            if holds_scales(larger):
                steps[packed_axis(larger)] = 2
            elif larger.rows == 1:
                steps[1] *= FRACTAL_BYTES // BLOCK_BYTES
        elif self.source.space == self.target.space and (shape == (1, 1) or in_registers):
            return
        for name, index, step in zip(("row", "column"), corner, steps, strict=True):
            if index % step:
                effect = f"it can start only at every {step}th {name}, and not at {index}"
                yield Fault(
                    effect, f"move a larger part that starts at {name} {index - index % step}"
                )

    def _accumulator(self, shape: Pair, corner: Pair, valid_rows: int) -> Iterator[Fault]:
        source, target = self.source, self.target
        reach = corner[0] + self.written(shape)[0]
        if self.verb == "insert" and reach > target.rows:
            effect = f"it writes all {source.rows} rows of the accumulator, past the target's end"
            yield Fault(effect, "give the accumulator's type no more rows than fit")
        packed = round_up(valid_rows, FRACTAL_ROWS)
        actual, assumed = packed if source.compact == "normal" else source.rows, source.rows
        if self.is_a5 and not is_nz(target):
            static = self.verb == "mov" and source.valid_rows is not None
            assumed = actual if self.verb == "extract" else source.rows if static else packed
        last = shape[1] + (corner[1] if self.verb == "extract" else 0)
        if source.compact == "normal" and assumed != actual and last > FRACTAL_ROWS:
            effect = f"it takes the compact accumulator's strips for {assumed} rows, not {actual}"
            hint = f"give the accumulator's type {actual} rows, or multiply whole tiles"
            yield Fault(effect, hint, "warning")

    def _from_ub(self, shape: Pair) -> Iterator[Fault]:
        """Check a move out of UB, which but for two cases on A5 copies bytes as they lie."""
        source, target = self.source, self.target
        stored = in_elements(source, *shape)
        pairs = zip(stored, layout_of(source), layout_of(target), strict=True)
        alike = all(_offsets(a, count) == _offsets(b, count) for count, a, b in pairs)
        kinds = {(each.blayout, each.slayout) for each in (source, target)}
        from_rows = (source.blayout, source.slayout) == ("row_major", "none_box")
        has_gaps = shape[0] > 1 and {source.cols, target.cols} != {shape[1]}
        on_vector = self.is_a5 and self.verb == "mov" and target.space == "ub"
        if on_vector and from_rows and target.slayout != "none_box":
            height = round_up(shape[0], FRACTAL_ROWS)
            spare = target.compact == "row_plus_one"
            if is_nz(target) and shape[1] > _block(target) and target.rows - height > spare:
                effect = f"it packs strips for {height} rows, and the target has {target.rows}"
                yield Fault(effect, "make all the target's rows valid")
        elif len(kinds) > 1 and not alike:
            hint = "convert rows to NZ with a pto.tmov in UB first" if target.space == "l1" else ""
            yield Fault(
                "it copies bytes as they lie, into another layout", hint or "use pto.ttrans"
            )
        elif from_rows and target.space == "l1" and self.verb != "insert" and has_gaps:
            yield Fault("it copies rows as one run, whatever their pitch", "use pto.tinsert")


def _block(type: TileType) -> int:
    """How many of a tile's rows or columns lie in one block, or across one strip."""
    box = layout_of(type)[packed_axis(type)].box
    packed = 1 if type.space == "ub" else type.element.packed
    return max(box, BLOCK_BYTES // type.element.size) * packed


def _offsets(axis: Axis, count: int) -> tuple[int, int]:
    """Where the second and the last of some indices lie."""
    return axis.offset(min(count - 1, 1)), axis.offset(count - 1)
