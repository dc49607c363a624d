"""Gives a name to on-chip bytes."""

from npusim.isa.pto.emit import Emitter
from npusim.isa.pto.node import Node
from npusim.isa.pto.registry import OpTable
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.values import Tile, layout_of

ops = OpTable()


@ops.inline("pto.alloc_tile")
def alloc_tile(out: Emitter, node: Node) -> None:
    type, name = node.result_type(TileType), node.results[0].name
    layout = layout_of(type)

    def operand(keyword: str, otherwise: int | None) -> str:
        given = node.group(keyword).values
        return out.name(given[0]) if given else out.bind(otherwise)

    def allocate(core: AICore, address: int, rows: int, cols: int) -> Tile:
        return Tile(type, core.space(type.space), address, (rows, cols), name, layout)

    address = operand("addr", None)
    rows = operand("valid_row", type.rows if type.valid_rows is None else type.valid_rows)
    cols = operand("valid_col", type.cols if type.valid_cols is None else type.valid_cols)
    out.assign(node.results, f"{out.bind(allocate)}(core, {address}, {rows}, {cols})")
