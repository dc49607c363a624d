"""The scalar unit's access to single elements of a tile."""

from typing import Any

from npusim.base.errors import KernelError
from npusim.core.task import ScalarStore
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.convert import constant
from npusim.isa.pto.arith.scalars import TypedLoad
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.kinds import INTEGER, NUMBER, TILE
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    signless_scalars,
)
from npusim.isa.pto.ops.tile.base import (
    element_count,
    require_vec_tiles,
    tile_element,
)
from npusim.isa.pto.ops.tile.element_types import FP8, INT64, UP_TO_32_BITS
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.window import Window

ops = OpTable(pipe="S", types=f"{UP_TO_32_BITS} {INT64} {FP8}")


def _result_like_elements(node: Node) -> str | None:
    element = tile_element(node, 0)
    wrong = (value for value in node.results if value.type is not element)
    return next((f"gives {element}, which is not the type of {each.name}" for each in wrong), None)


@ops.issue("pto.tgetval", loads=True, rules=(_result_like_elements,))
def tgetval(node: Node) -> Step:
    """Read the element at an offset from the start of a tile."""
    node.takes(TILE, INTEGER)
    require_vec_tiles(node)
    return lambda core, src, offset: TypedLoad(
        node.site, _element_at(src, offset), src.type.element
    )


@ops.issue("pto.tsetval", rules=(signless_scalars,))
def tsetval(node: Node) -> Step:
    """Set the element at an offset from the start of a tile."""
    node.takes(INTEGER, NUMBER, TILE)
    require_vec_tiles(node)
    element = tile_element(node, -1)

    def step(core: AICore, offset: int, number: Any, dst: Tile) -> ScalarStore:
        value = number if number is UNKNOWN else constant(number, element)
        return ScalarStore(node.site, _element_at(dst, offset), value)

    return step


def _element_at(tile: Tile, offset: int) -> Window:
    if not 0 <= offset < element_count(tile):
        raise KernelError(
            f"offset {offset} is outside the {element_count(tile)} elements of {tile.name}",
            kind="out-of-bounds",
        )
    element = tile.type.element
    return tile.pointer.plus(offset * element.size).window(element)
