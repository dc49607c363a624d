"""The rules that `ptoas` has for the tiles of many ops, to be listed among an op's facts:

    rules=(in_space("ub"), row_major(0, -1), same_valid_shape(0, 1, -1))

A rule is given the positions of the operands that it is about; a negative one counts from the end.
With none, it is about every tile but the op's scratch tile. An operand that is no tile passes, and
so does a valid size that is not in the type.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import TileType

LAYOUTS = {
    "nd": ("row_major", "none_box"),
    "dn": ("col_major", "none_box"),
    "nz": ("col_major", "row_major"),
    "zn": ("row_major", "col_major"),
    "zz": ("row_major", "row_major"),
    "nn": ("col_major", "col_major"),
}
"""The `blayout` and `slayout` that each short name stands for."""


class Named(NamedTuple):
    """A tile operand as a rule sees it."""

    name: str
    type: TileType

    @property
    def shape(self) -> tuple[int, int]:
        """The tile's rows and columns."""
        return self.type.rows, self.type.cols

    @property
    def valid(self) -> tuple[int | None, int | None]:
        """The tile's valid rows and columns, with None for one that only a run knows."""
        return self.type.valid_rows, self.type.valid_cols

    @property
    def row_size(self) -> int:
        """The bytes in one of the tile's rows."""
        return self.type.cols * self.type.element.size

    @property
    def size(self) -> int:
        """The bytes in all of the tile's rows."""
        return self.type.rows * self.row_size


def tiles(node: Node, positions: Sequence[int] = ()) -> list[Named]:
    """List the tiles at some positions among an op's operands, or all but its scratch tile."""
    count = len(node.operands)
    if not positions:
        positions = [index for index in range(count) if index != node.scratch_at]
    values = [node.operands[index] for index in positions if -count <= index < count]
    return [Named(value.name, value.type) for value in values if isinstance(value.type, TileType)]


def scratch_tile(node: Node) -> Named | None:
    """Find the scratch tile that an op was given, if it was."""
    return None if node.scratch_at is None else tiles(node, [node.scratch_at])[0]


def differ(first: int | None, second: int | None) -> bool:
    """Whether two sizes are both known, and not equal."""
    return None not in (first, second) and first != second


def spelt(shape: Sequence[object]) -> str:
    """Write a shape as a type does, such as `16x?`."""
    return "x".join("?" if size is None else str(size) for size in shape)


def each(holds: Callable[[TileType], bool], wanted: str, *positions: int) -> Rule:
    """Ask the same of several tiles. `wanted` follows "needs %tile", as in `to be row-major`."""

    def rule(node: Node) -> str | None:
        wrong = (tile for tile in tiles(node, positions) if not holds(tile.type))
        return next((f"needs {tile.name} {wanted} on {target_name(node)}" for tile in wrong), None)

    return rule


def on_scratch(*rules: Callable[[int], Rule]) -> Rule:
    """Apply rules to the scratch tile if there is one. Each is made from the tile's position."""

    def rule(node: Node) -> str | None:
        at = node.scratch_at
        return None if at is None else next(filter(None, (make(at)(node) for make in rules)), None)

    return rule


def in_space(spaces: str, *positions: int) -> Rule:
    """Ask for tiles in one of some buffers, such as `ub l1`."""
    names = spaces.split()
    return each(
        lambda type: type.space in names, f"in {' or '.join(map(str.upper, names))}", *positions
    )


def row_major(*positions: int) -> Rule:
    """Ask for tiles whose `blayout` is `row_major`."""
    return each(lambda type: type.blayout == "row_major", "to be row-major", *positions)


def col_major(*positions: int) -> Rule:
    """Ask for tiles whose `blayout` is `col_major`."""
    return each(lambda type: type.blayout == "col_major", "to be column-major", *positions)


def unboxed(*positions: int) -> Rule:
    """Ask for tiles whose `slayout` is `none_box`."""
    return each(lambda type: type.slayout == "none_box", "without fractal boxes", *positions)


def laid_out(layouts: str, *positions: int) -> Rule:
    """Ask for tiles in one of some layouts, such as `nd nz`."""
    pairs = [LAYOUTS[name] for name in layouts.split()]
    wanted = " or ".join(f"blayout={outer}, slayout={inner}" for outer, inner in pairs)
    return each(lambda type: (type.blayout, type.slayout) in pairs, f"to have {wanted}", *positions)


def first_broken(node: Node, *rules: Rule) -> str | None:
    """Apply rules in turn, and give the first reason that any of them has."""
    return next(filter(None, (rule(node) for rule in rules)), None)


def holds(types: str, *positions: int) -> Rule:
    """Ask for tiles of some element types, such as `i32 u32`."""
    names = types.split()
    return each(lambda type: type.element.name in names, f"to hold {', '.join(names)}", *positions)


def not_empty(*positions: int) -> Rule:
    """Ask for tiles with at least one valid row and column."""
    wanted = "to have valid rows and columns"
    return each(lambda type: 0 not in (type.valid_rows, type.valid_cols), wanted, *positions)


def _agree(what: str, of: Callable[[Named], Sequence[object]], positions: Sequence[int]) -> Rule:
    def rule(node: Node) -> str | None:
        found = tiles(node, positions)
        for other in found[1:]:
            both = of(found[0]), of(other)
            if any(None not in pair and pair[0] != pair[1] for pair in zip(*both, strict=True)):
                ours, theirs = map(spelt, both)
                return f"needs {what}, but {found[0].name} has {ours} and {other.name} has {theirs}"
        return None

    return rule


def same_element(*positions: int) -> Rule:
    """Ask for tiles with the element type of the first of them."""
    return _agree("one element type", lambda tile: [tile.type.element], positions)


def same_shape(*positions: int) -> Rule:
    """Ask for tiles with the rows and columns of the first of them."""
    return _agree("one shape", lambda tile: tile.shape, positions)


def same_valid_shape(*positions: int) -> Rule:
    """Ask for tiles with the valid shape of the first of them."""
    return _agree("one valid shape", lambda tile: tile.valid, positions)


def same_valid_rows(*positions: int) -> Rule:
    """Ask for tiles with as many valid rows as the first of them."""
    return _agree("one number of valid rows", lambda tile: tile.valid[:1], positions)


def same_valid_cols(*positions: int) -> Rule:
    """Ask for tiles with as many valid columns as the first of them."""
    return _agree("one number of valid columns", lambda tile: tile.valid[1:], positions)


def ordinary_tiles(node: Node) -> str | None:
    """Ask that every tile has room for its valid shape, and holds no low-precision floats."""
    for tile in tiles(node, range(len(node.operands))):
        element = tile.type.element
        if element.is_float and (element.bits == 8 or element.packed > 1):
            return f"does not take {element}, which {tile.name} holds"
        if any(map(exceeds, tile.valid, tile.shape)):
            valid, shape = spelt(tile.valid), spelt(tile.shape)
            return f"needs the valid shape of {tile.name}, {valid}, to fit in its {shape}"
    return None


def exceeds(first: int | None, second: int | None) -> bool:
    """Whether two sizes are both known, and the first is the greater."""
    return first is not None and second is not None and first > second


def distinct(node: Node) -> str | None:
    """Ask that no value is given as two of an op's tiles."""
    names = [tile.name for tile in tiles(node, range(len(node.operands)))]
    twice = (name for name in names if names.count(name) > 1)
    return next((f"needs different tiles, and is given {name} twice" for name in twice), None)


def signless_scalars(node: Node) -> str | None:
    """Ask that no scalar operand is of an unsigned type, such as `ui16`."""
    for value in node.operands:
        if isinstance(value.type, Format) and value.type.kind == "unsigned" and value.type.bits > 1:
            return f"needs {value.name} to be i{value.type.bits}, whatever the tile's sign"
    return None


def scalar_of_element_type(node: Node) -> str | None:
    """Ask that the second operand is a scalar of the type that the first holds."""
    (src,), scalar = tiles(node, [0]), node.operands[1]
    if scalar.type is src.type.element:
        return None
    return f"needs {scalar.name} to be {src.type.element}, as the elements of {src.name} are"


def precise_only_with_scratch(node: Node) -> str | None:
    """Ask for a scratch tile where high precision is wanted."""
    if node.scratch_at is None and is_precise(node):
        return "needs a scratch tile for high precision"
    return None


def is_precise(node: Node) -> bool:
    """Whether an op asks for its high-precision form."""
    word = node.attribute("precisionType", node.attribute("precision_mode", "default"))
    return node.choose("precisionType", word, {"default": False, "high_precision": True})


def scratch_of_same_element(node: Node) -> str | None:
    """Ask that a scratch tile has the element type of the op's first operand."""
    return None if node.scratch_at is None else same_element(0, node.scratch_at)(node)


def scratch_of_same_valid_shape(node: Node) -> str | None:
    """Ask that a scratch tile has the valid shape of the op's last operand."""
    return None if node.scratch_at is None else same_valid_shape(-1, node.scratch_at)(node)


def scratch_bytes(least: Callable[..., int]) -> Rule:
    """Ask that a scratch tile has as many bytes as a function of the op's other tiles gives."""

    def rule(node: Node) -> str | None:
        tile = scratch_tile(node)
        if tile is None or tile.size >= (wanted := least(*tiles(node))):
            return None
        return f"needs {wanted} bytes in {tile.name} on {target_name(node)}, which has {tile.size}"

    return rule


def scratch_valid(least: Callable[..., tuple[int | None, int | None]]) -> Rule:
    """Ask that a scratch tile has at least the valid shape that a function of the others gives."""

    def rule(node: Node) -> str | None:
        tile = scratch_tile(node)
        if tile is None or not any(map(exceeds, wanted := least(*tiles(node)), tile.valid)):
            return None
        return f"needs a valid shape of at least {spelt(wanted)} in {tile.name}"

    return rule


def unless_result_is_empty(*rules: Rule) -> Rule:
    """Waive some rules for a result of 0x0, which marks a core that has no share of the work."""
    return lambda node: None if tiles(node)[-1].valid == (0, 0) else first_broken(node, *rules)
