"""The mask patterns by which `tgather` and `tscatter` pick every second or fourth element."""

from npusim.base.errors import KernelError
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import differ, spelt, tiles
from npusim.isa.pto.ops.tile.base import tile_element

_EVERY = slice(0, None, 1)
MASK_PATTERNS = {
    "P0101": slice(0, None, 2),
    "P1010": slice(1, None, 2),
    "P0001": slice(0, None, 4),
    "P0010": slice(1, None, 4),
    "P0100": slice(2, None, 4),
    "P1000": slice(3, None, 4),
    "P1111": _EVERY,
}


def _axis(node: Node) -> object:
    words = [item for item in node.group("ins").items if isinstance(item, str)]
    return node.attribute("axis", words[0] if words else None)


def picks_rows(node: Node) -> bool:
    """Whether a pattern runs down the columns, and so picks whole rows."""
    return node.choose("axis", _axis(node) or "row", {"row": False, "col": True})


def pattern(node: Node) -> tuple[slice, slice]:
    """Give the rows and the columns that an op's mask pattern picks."""
    node.require_operands(2)
    if tile_element(node, 0).size != tile_element(node, 1).size:
        raise KernelError(f"{node.name} needs elements of one size on both sides")
    picked = node.choice("maskPattern", MASK_PATTERNS)
    return (picked, _EVERY) if picks_rows(node) else (_EVERY, picked)


def axis_with_pattern(node: Node) -> str | None:
    """Ask for an axis in the form with a mask pattern, and for none in any other."""
    if (_axis(node) is None) == (node.attribute("maskPattern") is None):
        return None
    return 'takes a maskPattern and an axis, "row" or "col", only together'


def spread_shape(dense: int, sparse: int) -> Rule:
    """Ask that one tile's valid shape is another's, multiplied by the pattern's period."""

    def rule(node: Node) -> str | None:
        small, large = tiles(node, (dense, sparse))
        sizes = zip(small.valid, pattern(node), strict=True)
        wanted = [size and size * part.step for size, part in sizes]
        if not any(map(differ, wanted, large.valid)):
            return None
        return (
            f"needs {spelt(wanted)} valid elements in {large.name} for the "
            f"{spelt(small.valid)} of {small.name}, and it has {spelt(large.valid)}"
        )

    return rule
