"""Fills the part of a tile that a source's valid region leaves, after `TFillPad.hpp`."""

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.work.aicore import BLOCK_BYTES, Duration, Work
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import V_TO_S, by_target
from npusim.isa.pto.ir.library import follows_tilelib, pad_value
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    each,
    spelt,
    tiles,
)
from npusim.isa.pto.ops.tile.base import TileOp, TileTask, refine
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.ops.tile.element_types import FP4, FP8, UP_TO_32_BITS
from npusim.isa.pto.ops.tile.fill import l1_fill, note_disputed_pipe
from npusim.isa.pto.ops.tile.spills import in_place
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.indexing import padded
from npusim.memory.layout import Pair, round_up

ops = TileOps(pipe="V")

_MASKED_ROWS = 2 * 255
"""How many rows' partial blocks A2 and A3 can pad: two instructions, with 8-bit repeat counts."""


def _fits(node: Node) -> str | None:
    src, dst = tiles(node)
    shapes = f"{src.name} is {spelt(src.shape)} and {dst.name} is {spelt(dst.shape)}"
    if src.type.rows > dst.type.rows or src.type.cols > dst.type.cols:
        return f"needs a result at least as large as its source, but {shapes}"
    if src.shape != dst.shape and not src.type.space == dst.type.space == "ub":
        return f"enlarges only tiles in UB, but {shapes}"
    if src.type.space == dst.type.space == "l1" and src.type != dst.type:
        return f"needs {src.name} and {dst.name} to have the very same type in L1"
    return None


def _pad_attribute(node: Node) -> str | None:
    word, dst = node.attribute("padValue"), tiles(node)[1]
    if word is None or (dst.type.space == "l1" and str(word).lower() == dst.type.pad):
        return None
    return f"takes a padValue only in L1, where it must repeat the pad in the type of {dst.name}"


def _only_zeros_in_place(node: Node, src: Tile, dst: Tile) -> Finding | None:
    if src.address != dst.address:
        message = f"in L1 {node.name} only pads {dst.name}; the card copies nothing from {src.name}"
        return node.finding("device", "error", message, f"pad {src.name} in place")
    if dst.type.pad not in ("null", "zero"):
        message = f"in L1 the device library pads only with zeros, not with {dst.type.pad}"
        return node.finding("device", "warning", message, f"give {dst.name} the pad zero")
    return None


def _too_many_rows(node: Node, src: Tile, dst: Tile) -> Finding | None:
    (rows, cols), size = src.shape, src.type.element.size
    if rows <= _MASKED_ROWS or size == 1 or cols * size % BLOCK_BYTES == 0:
        return None
    message = (
        f"on A2 and A3 {node.name} pads the last, partial block of at most {_MASKED_ROWS} rows, "
        f"and {src.name} has {rows}"
    )
    return node.finding("device", "warning", message, "split the op into tiles of fewer rows")


def _fewer_rows(node: Node, src: Tile, dst: Tile) -> Finding | None:
    if dst.shape[0] >= src.shape[0] or follows_tilelib(node):
        return None
    message = (
        f"{dst.name} has fewer valid rows than {src.name}, so on A5 the count of rows that "
        f"{node.name} pads wraps, and it writes far past the tile"
    )
    return node.finding("device", "error", message, f"give {dst.name} {src.shape[0]} valid rows")


@ops.issue(
    "pto.tfillpad",
    "pto.tfillpad_inplace",
    "pto.tfillpad_expand",
    flow="move",
    price="copy",
    overlap="exact",
    flags_after=by_target(a3=(V_TO_S,), a5=()),  # where S pads partial blocks of bytes
    pitfalls=by_target(a3=(_too_many_rows,), a5=(_fewer_rows,)),
    types=f"{UP_TO_32_BITS} {FP8} {FP4} e8m0",
    rules=(_fits, _pad_attribute, each(lambda type: type.pad != "null", "to have a pad", 1)),
)
def tfillpad(node: Node) -> Step:
    """Copy the valid region of `src`, and fill the rest of the valid rows of `dst` with its pad.

    If both types have the same pad, A2 and A3 trust that a load has padded each row's last block,
    and copy it whole. In L1 the whole tile is padded.
    """
    node.require_operands(2)
    source, type = node.operand_type(0, TileType), node.operand_type(1, TileType)
    word = node.attribute("padValue", type.pad)
    if word == "null":
        raise KernelError(f"{node.name} needs a pad value in the type of {node.operands[1].name}")
    if source.element.size != type.element.size:
        raise KernelError(f"{node.name} cannot copy {source.element} to {type.element}")
    padding, in_l1 = pad_value(node, word, type.element), type.space == "l1"
    trusts_load = source.pad == type.pad and not (node.machine.is_a5 or in_l1)
    copied_unit = BLOCK_BYTES // type.element.size if trusts_load else 1
    pads_whole_rows = not follows_tilelib(node)
    if in_l1 or trusts_load or type.element.size > 1:
        refine(node, flags_after=())
    work: Work
    if in_l1:
        refine(node, pipe="MTE2", pitfalls=(_only_zeros_in_place,))
        note_disputed_pipe(node, node.pipe, "MTE1")
        work = l1_fill(type)
    else:
        work = TileOp(node, "unary", "copy", type.element).work(type.rows, type.cols, type.cols)
    unit = node.pipe

    def compute(src: Array, shape: Pair) -> Array:
        return padded(src.view(padding.dtype), shape, padding)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        if 0 in dst.shape:
            return TileTask(node.site, unit, Duration(0, 0), tuple, (), ())
        rows = min(src.shape[0], type.rows)
        cols = min(round_up(src.shape[1], copied_unit), source.cols, type.cols)
        height = type.rows if in_l1 else max(rows, dst.shape[0])
        shape = height, type.cols if in_l1 or pads_whole_rows else max(cols, dst.shape[1])
        kept, result = src.region(rows, cols), dst.region(*shape)
        task = TileTask(node.site, unit, work, compute, [kept], [result], [shape])
        task.overlap = in_place(dst, src)
        return task

    return step
