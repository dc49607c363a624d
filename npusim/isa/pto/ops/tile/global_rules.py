"""What `ptoas` asks of `mgather` and `mscatter`, and of the GM views that they index."""

from collections.abc import Iterable
from itertools import accumulate
from operator import mul

from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.pto.hardware.values import is_nz
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.tile_rules import (
    differ,
    each,
    holds,
    in_space,
    row_major,
    spelt,
    tiles,
    unboxed,
)
from npusim.isa.pto.ops.tile.base import tile_element
from npusim.isa.pto.ops.tile.element_types import INT32
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import TileType, ViewType
from npusim.memory.layout import FRACTAL_BYTES, FRACTAL_ROWS

_ATOMIC_TYPES = {"add": f"{INT32} f16 f32", "max": f"{INT32} f32", "min": f"{INT32} f32"}
_DEFAULTS = {"gatherOob": "undefined", "scatterOob": "undefined", "scatterAtomicOp": "none"}


def gather_operands(node: Node) -> str | None:
    """Check `mgather`, whose operands are mem, idx, a scratch view for L1, and dst."""
    table = plain_partition(0, like=-1)
    if node.operand_type(-1, TileType).space == "l1":
        return _first(
            node, (_coalesced, _WHOLE_FRACTALS, table, _indices_in_gm, _staged_by_element)
        )
    if len(node.operands) == 4:
        return "takes a scratch view only for a result in L1"
    return _first(node, (_coalesced, *_in_ub(-1), table))


def scatter_operands(node: Node) -> str | None:
    """Check `mscatter`, whose operands are src, idx and mem."""
    rules = [*_in_ub(0), plain_partition(2, like=0), _scatter_options]
    if types := _ATOMIC_TYPES.get(_word(node, "scatterAtomicOp")):
        rules.append(holds(types, 0))
    return _first(node, rules)


def plain_partition(view: int, *, like: int) -> Rule:
    """Ask for a partition of a row-major view, with the element type of a tile."""

    def rule(node: Node) -> str | None:
        value, element = node.operands[view], tile_element(node, like)
        if not _is_partition(value, element.name):
            return f"needs {value.name} to be a partition view of {element}"
        layout = _layout(value)
        return None if layout == "nd" else f"needs {value.name} to have the layout nd, not {layout}"

    return rule


def _first(node: Node, rules: Iterable[Rule]) -> str | None:
    return next(filter(None, (rule(node) for rule in rules)), None)


def _word(node: Node, attribute: str) -> str:
    return str(node.attribute(attribute, _DEFAULTS.get(attribute, ""))).lower()


def _is_partition(value: Value, types: str) -> bool:
    is_whole = value.owner is not None and value.owner.name == "pto.make_tensor_view"
    return (
        isinstance(value.type, ViewType)
        and value.type.element.name in types.split()
        and not is_whole
    )


def _layout(view: Value) -> str:
    """Find the layout that a view states or that its static strides show; `nd` by default."""
    while view.owner and view.owner.name == "pto.partition_view":
        view = view.owner.operands[0]
    if not (view.owner and view.owner.name == "pto.make_tensor_view"):
        return "nd"
    if stated := view.owner.attributes.get("layout"):
        return str(stated).lower()
    strides = [constant(stride) for stride in view.owner.group("strides").values]
    type = view.type
    if not isinstance(type, ViewType) or None in (*type.shape, *strides):
        return "nd"
    shape = [size or 0 for size in type.shape]
    is_boxed = len(shape) >= 5 and shape[2] == FRACTAL_ROWS and strides[3:5] == [shape[4], 1]
    if is_boxed and shape[2] * shape[3] * type.element.size == FRACTAL_BYTES:
        return "nz"
    by_row = list(accumulate(shape[:0:-1], mul, initial=1))[::-1]
    by_column = list(accumulate(shape[:-1], mul, initial=1))
    return "dn" if strides == by_column != by_row else "nd"


def _coalesced(node: Node) -> str | None:
    return None if _word(node, "coalesce") else "needs a coalesce attribute, row or elem"


def _scatter_options(node: Node) -> str | None:
    if _word(node, "scatterConflict") and not node.machine.is_a5:
        return "takes scatterConflict only on A5"
    options = "scatterOob", "scatterAtomicOp", "scatterConflict"
    is_plain = all(_word(node, name) == _DEFAULTS.get(name, "") for name in options)
    return None if is_plain else _coalesced(node)


def _in_ub(data: int) -> tuple[Rule, ...]:
    """List the rules for a tile in UB, and for the tile of indices that goes with it."""

    def index_shape(node: Node) -> str | None:
        if not tiles(node, [1]):
            return f"needs {node.operands[1].name} to be a tile"
        tile, idx = tiles(node, (data, 1))
        (rows, cols), count, by_row = idx.valid, tile.valid[0], idx.type.blayout == "row_major"
        is_row = rows in (0, 1, None) and not differ(cols, count)
        is_column = cols in (0, 1, None) and not differ(rows, count)
        is_alike = not any(map(differ, idx.valid, tile.valid))
        fits, wanted = {
            "row": (is_row if by_row else is_column, "a row-major row or a column-major column"),
            "elem": (is_alike, "one for each element"),
            "": (is_alike or (by_row and is_column), "one for each element, or a row-major column"),
        }[_word(node, "coalesce")]
        if fits:
            return None
        sizes = f"the {spelt(tile.valid)} of {tile.name}, and {idx.name} has {spelt(idx.valid)}"
        return f"needs indices that are {wanted} for {sizes}"

    return in_space("ub"), unboxed(), row_major(data), holds(INT32, 1), index_shape


def _is_whole_fractals(type: TileType) -> bool:
    is_whole = type.rows % FRACTAL_ROWS == 0 and type.cols * type.element.size % BLOCK_BYTES == 0
    return is_nz(type) and type.fractal == FRACTAL_BYTES and is_whole


_WHOLE_FRACTALS = each(_is_whole_fractals, "to be NZ, in whole fractals of 512 bytes", -1)


def _indices_in_gm(node: Node) -> str | None:
    idx = node.operands[1]
    if _is_partition(idx, INT32):
        return None
    return f"needs {idx.name} to be a partition view of 32-bit integers, for a result in L1"


def _staged_by_element(node: Node) -> str | None:
    is_staged, element = len(node.operands) == 4, tile_element(node, -1)
    if is_staged != (_word(node, "coalesce") == "elem"):
        return "takes a scratch view when it gathers elements into L1, and only then"
    if is_staged and not _is_partition(node.operands[2], element.name):
        return f"needs {node.operands[2].name} to be a partition view of {element}"
    return None
