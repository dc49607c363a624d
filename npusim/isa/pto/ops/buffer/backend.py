"""Where the cube's tile ops depend on the library that `ptoas` expands them with.

Only TileLib can expand a kernel that also has micro-instructions, and only such a kernel can see
the bytes in L0. So these differences apply to it alone, unless `tile.library` names a library.
"""

from dataclasses import replace
from functools import lru_cache

from npusim.isa.pto.node import Node
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.syntax.types import TileType

_CUBE_MICRO_OPS = ("pto.mte_", "pto.mad", "pto.load_cbuf", "pto.copy_")


def expands_with_tilelib(node: Node) -> bool:
    """Whether a cube op behaves as its TileLib template does."""
    library = node.machine["tile.library"]
    return _has_micro_ops(node.function) if library == "auto" else library == "tilelib"


def as_expanded(node: Node, type: TileType) -> TileType:
    """A new tile's type. TileLib lays tiles out in L0 by their valid shape, as compact ones are."""
    if type.space.startswith("l0") and expands_with_tilelib(node):
        return replace(type, compact="normal")
    return type


@lru_cache(maxsize=4)
def _has_micro_ops(function: Operation) -> bool:
    return any(op.name.startswith(_CUBE_MICRO_OPS) for op in function.walk())
