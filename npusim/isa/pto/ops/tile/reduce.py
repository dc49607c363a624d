"""Reductions of the source's valid region along its rows or its columns."""

from functools import partial

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Facts, Price, Scratch
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import (
    TileOp,
    TileTask,
    shared_element,
    tile_element,
    with_scratch,
)
from npusim.isa.pto.ops.tile.device import TileOps
from npusim.isa.pto.translate.registry import Step
from npusim.isa.tile.reduce import HISTOGRAM_BINS, arg_reduce, cumulative_histogram, reduce

ops = TileOps(pipe="V")

_COMPARE_AND_SELECT: Price = ("simple", "simple")
OF_ROWS = {
    "pto.trowsum": Facts("sum", price="add"),
    "pto.trowprod": Facts("prod", price="multiply"),
    "pto.trowmax": Facts("max", price="simple"),
    "pto.trowmin": Facts("min", price="simple"),
    "pto.trowargmax": Facts("argmax", price=_COMPARE_AND_SELECT),
    "pto.trowargmin": Facts("argmin", price=_COMPARE_AND_SELECT),
}
OF_COLUMNS = {
    "pto.tcolsum": Facts("sum", price="add", scratch=Scratch(1, on_a5=True)),
    "pto.tcolprod": Facts("prod", price="multiply"),
    "pto.tcolmax": Facts("max", price="simple"),
    "pto.tcolmin": Facts("min", price="simple"),
    "pto.tcolargmax": Facts("argmax", price=_COMPARE_AND_SELECT),
    "pto.tcolargmin": Facts("argmin", price=_COMPARE_AND_SELECT),
}


@ops.issue(OF_ROWS, OF_COLUMNS, scratch=Scratch(1))
def reduction(node: Node) -> Step:
    """`dst[i, 0] = f(src[i, :])` for a row op, and `dst[0, j] = f(src[:, j])` for a column op."""
    node.require_operands(2, 3)
    name, axis = node.facts.operation, int(node.name in OF_ROWS)
    if not node.attribute("isBinary"):  # Only a sum by pairs needs its scratch tile on A5.
        node.facts = node.facts._replace(scratch=Scratch(1))
    finds_index = name.startswith("arg")
    element = tile_element(node, 0) if finds_index else shared_element(node, 0, -1)
    function = arg_reduce if finds_index else reduce
    compute = partial(function, name.removeprefix("arg"), format=element, axis=axis)
    op = TileOp(node, "row_reduce" if axis else "column_reduce", name, element)

    def step(core: AICore, src: Tile, dst: Tile) -> TileTask:
        rows, cols = src.shape
        result = dst.region(rows, 1) if axis else dst.region(1, cols)
        return op.task(src, compute, [src.valid], [result])

    return with_scratch(node, step, 2)


@ops.issue("pto.thistogram", price="simple")
def thistogram(node: Node) -> Step:
    """Each row's running count of one byte, over the elements whose higher bytes match `idx`."""
    node.require_operands(3)
    element = tile_element(node, 0)
    byte = int(node.attribute("byte", node.attribute("isMSB", 1)))
    if element.is_float or not 0 <= byte < element.size:
        raise KernelError(f"{node.name} cannot count byte {byte} of {element} elements")
    higher_bytes = element.size - 1 - byte
    one_filter_a_row = element.size == 2
    op = TileOp(node, "row_reduce", "histogram", element)

    def compute(src: Array, filters: Array) -> Array:
        octets = src[..., np.newaxis].copy().view(np.uint8)
        wanted = filters if one_filter_a_row else filters.T[:, ::-1]
        counted = (octets[..., byte + 1 :] == wanted.view(np.uint8)[:, np.newaxis]).all(axis=-1)
        return cumulative_histogram(octets[..., byte], counted)

    def step(core: AICore, src: Tile, idx: Tile, dst: Tile) -> TileTask:
        rows = src.shape[0]
        filters = (
            idx.region(rows, higher_bytes) if one_filter_a_row else idx.region(higher_bytes, 1)
        )
        return op.task(src, compute, [src.valid, filters], [dst.region(rows, HISTOGRAM_BINS)])

    return step
