"""What `ptoas` asks of tile types, and of the ops that name tiles and views."""

from dataclasses import replace

from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.pto.hardware.values import alignment_of, holds_scales
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.operand_rules import FP4_TYPES, NARROW_TYPES, element, not_multiple, outside
from npusim.isa.pto.ir.tile_rules import differ, spelt, tiles
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import MemRefType, MultiTileType, PointerType, TileType, ViewType
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import FRACTAL_BYTES, FRACTAL_ROWS, SCALE_GROUPS, Pair, blocks

_SLOTS = range(2, 17)
_BOXES = {32: (FRACTAL_ROWS, SCALE_GROUPS), 2 * FRACTAL_BYTES: (FRACTAL_ROWS, FRACTAL_ROWS)}
_MAKERS = ("pto.alloc_tile", "pto.declare_tile")
_RENAMERS = ("pto.bitcast", "pto.treshape")


def _made(node: Node) -> TileType:
    type = node.results[0].type
    return type.tile if isinstance(type, MultiTileType) else node.result_type(TileType)


def _box(type: TileType) -> Pair:
    """The rows and columns that a tile's shape must be a multiple of."""
    if type.slayout == "none_box":
        return 1, 1
    box = FRACTAL_ROWS, BLOCK_BYTES // type.element.size
    return _BOXES.get(type.fractal, box if type.slayout == "row_major" else box[::-1])


def known_fractal(node: Node) -> str | None:
    """Ask for a new tile with one of the three sizes of fractal."""
    size = _made(node).fractal
    return (
        None if size in (FRACTAL_BYTES, *_BOXES) else f"needs fractal=32, 512 or 1024, not {size}"
    )


def whole_blocks(node: Node) -> str | None:
    """Ask for a new tile whose lines are whole blocks, or which is made of whole boxes."""
    type = _made(node)
    if type.element.bits < 8:
        return f"cannot make a tile of {type.element}"
    if type.slayout == "none_box":
        line, count = ("row", type.cols) if type.blayout == "row_major" else ("column", type.rows)
        size, block = count * type.element.size, BLOCK_BYTES
        block //= 2 if type.element.name in FP4_TYPES else 1
        if size % block:
            return f"needs each {line} to be a multiple of {block} bytes, and here it has {size}"
        return None
    rows, cols = _box(type)
    any_rows = type.space == "ub" or holds_scales(type) or type.rows == 1
    if type.cols % cols or (type.rows % rows and not any_rows):
        return f"needs whole boxes of {rows}x{cols}, and the tile is {type.rows}x{type.cols}"
    return None


def valid_operands(node: Node) -> str | None:
    """Ask for `valid_row` and `valid_col` exactly where the new tile's type has a `?`."""
    type = _made(node)
    for word, size in (("valid_row", type.valid_rows), ("valid_col", type.valid_cols)):
        if size is None and not node.group(word).values:
            return f"needs a {word}, since its type has a ? there"
        if size is not None and node.group(word).values:
            return f"takes no {word}, since its type already says {size}"
    return None


def aligned_address(node: Node) -> str | None:
    """Ask for a constant address that suits the tile's buffer."""
    for value in node.group("addr").values:
        return _misplaced(value, _made(node))
    return None


def _misplaced(address: Value, type: TileType) -> str | None:
    what = f"an address in {type.space.upper()}"
    return outside(address, what, 0) or not_multiple(address, what, alignment_of(type.space))


def slots(node: Node) -> str | None:
    """Ask for a multi-tile of a supported size and type."""
    type = node.result_type(MultiTileType)
    if type.count not in _SLOTS:
        return f"takes from {_SLOTS[0]} to {_SLOTS[-1]} slots, not {type.count}"
    if type.tile.element.name in NARROW_TYPES.split():
        return f"cannot make slots of {type.tile.element}"
    return "cannot make row_plus_one slots" if type.tile.compact == "row_plus_one" else None


def slot_exists(node: Node) -> str | None:
    """Ask for a constant slot that the multi-tile has."""
    return outside(node.operands[1], "the slot", 0, node.operand_type(0, MultiTileType).count - 1)


def assignable(node: Node) -> str | None:
    """Ask `tassign` for a tile, an aligned address, and a result of the same type."""
    target, address = node.operands
    if not isinstance(target.type, TileType):
        return f"needs {target.name} to be a tile"
    if any(result.type != target.type for result in node.results):
        return f"needs a result of the type of {target.name}"
    return _misplaced(address, target.type)


def part_of_tile(node: Node) -> str | None:
    """Ask for a subview whose type follows from its parent, its sizes and its valid shape."""
    source, part = node.operands[0].type, node.results[0].type
    if not isinstance(source, TileType) or not isinstance(part, TileType):
        return None  # Older kernels cut views with it.
    sizes, corner, valid = node.group("sizes").items, node.operands[1:3], node.operands[3:]
    if sizes != (part.rows, part.cols):
        return f"has the sizes {spelt(sizes)}, and a result of {part.rows}x{part.cols}"
    if _traits(source) != _traits(part):
        return "needs a result with the buffer, element type, layout and pad of its source"
    stated = part.valid_rows, part.valid_cols
    for value, size, typed in zip(valid, (part.rows, part.cols), stated, strict=False):
        if reason := outside(value, "a valid size", 0, size):
            return reason
        if typed != (given := _through_casts(value)):
            return f"needs {spelt([given])} as the valid size in its type, to match {value.name}"
    if not valid and None in stated:
        return "needs a valid clause, since its type has a ? there"
    box = _box(source)
    if part.rows % box[0] or part.cols % box[1]:
        return f"needs whole boxes of {spelt(box)}, and the sizes are {spelt(sizes)}"
    for value, step in zip(corner, box, strict=True):
        if reason := outside(value, "an offset", 0) or not_multiple(value, "an offset", step):
            return reason
    return None


def _through_casts(value: Value) -> int | None:
    casts = ("arith.index_cast", "arith.extsi", "arith.extui", "arith.trunci")
    while value.owner and value.owner.name in casts and value.owner.operands:
        value = value.owner.operands[0]
    number = constant(value)
    return number if isinstance(number, int) else None


def _traits(type: TileType) -> TileType:
    """A tile's type without its sizes. The target, and not the text, orders the boxes of L0A."""
    blayout = "row_major" if type.space == "l0a" else type.blayout
    return replace(type, rows=1, cols=1, valid_rows=1, valid_cols=1, blayout=blayout)


def _renamed(node: Node) -> tuple[TileType, TileType]:
    new = node.result_type(TileType) if node.results else node.operand_type(1, TileType)
    return node.operand_type(0, TileType), new


def same_bytes(node: Node) -> str | None:
    """Ask `treshape` for a result of as many bytes, which is boxed only if the source is."""
    old, new = _renamed(node)
    for type in (old, new):
        if type.element.name in NARROW_TYPES.split():
            return f"cannot reshape {type.element}"
    before, after = (type.rows * type.cols * type.element.size for type in (old, new))
    if before != after:
        return f"cannot make {after} bytes of {before}"
    if (old.slayout == "none_box") != (new.slayout == "none_box"):
        return "cannot add or remove fractal boxes"
    return None


def other_element(node: Node) -> str | None:
    """Ask `bitcast` for a result that differs in its element type alone, which is no wider."""
    old, new = _renamed(node)
    if narrow := {old.element.name, new.element.name}.intersection(NARROW_TYPES.split()):
        return f"cannot take or give {min(narrow)}"
    if new.element.size > old.element.size:
        return f"cannot widen {old.element} to {new.element}"
    sizes = [(type.rows, type.cols, type.valid_rows, type.valid_cols) for type in (old, new)]
    if sizes[0] != sizes[1] or _traits(replace(old, element=new.element)) != _traits(new):
        return "can change only the element type; pto.treshape changes the rest"
    if old.element is new.element and old.element.is_float:  # i32 and si32 are two types to ptoas.
        return "needs another element type for its result"
    return None


def settable(node: Node) -> str | None:
    """Ask `set_validshape` for a tile of this function, with an open valid shape that fits."""
    value, type = node.operands[0], node.operand_type(0, TileType)
    if type.valid_rows is not None and type.valid_cols is not None:
        return f"needs {value.name} to have valid=?x? in its type"
    owner = value.owner
    while owner and owner.name in _RENAMERS and owner.operands:
        owner = owner.operands[0].owner
    if not owner or not owner.name.startswith(_MAKERS):
        return (
            f"needs {value.name} to come from pto.alloc_tile or pto.declare_tile in this function"
        )
    rows, cols = node.operands[1:]
    return outside(rows, "the rows", 0, type.rows) or outside(cols, "the columns", 0, type.cols)


def address_of_same(node: Node) -> str | None:
    """Ask `tile_buf_addr` for a result with the buffer and element type of its tile."""
    source, result = node.operands[0].type, node.results[0].type
    if not isinstance(source, TileType | MemRefType):
        return "needs a tile or a memref"
    if not isinstance(result, PointerType | MemRefType):
        return "gives a pointer or a memref"
    unstated = isinstance(result, MemRefType) and result.space == "gm"
    if result.element is not source.element or (result.space != source.space and not unstated):
        return f"needs a result that points to {source.element} in {source.space.upper()}"
    return None


def scales_of_operand(node: Node) -> str | None:
    """Ask `tget_scale_addr` for a scale tile with one entry for each 32 values along K."""
    operand, scales = tiles(node, (0, 1))
    k = int(operand.type.space == "l0a")
    depth = operand.valid[k]
    groups = None if depth is None else blocks(depth, MX_GROUP)
    for ours, theirs in ((scales.shape, operand.shape), (scales.valid, operand.valid)):
        wanted = (theirs[0], groups) if k else (groups, theirs[1])
        if any(map(differ, ours, wanted)):
            return f"needs {scales.name} to be {spelt(wanted)}, not {spelt(ours)}"
    return None


def view_of_pointer(node: Node) -> str | None:
    """Ask `make_tensor_view` for a pointer to the view's elements, and a size for each axis."""
    base, view = node.operands[0], node.result_type(ViewType)
    if not isinstance(base.type, PointerType) or base.type.element is not view.element:
        return f"needs {base.name} to be a pointer to {view.element}"
    rank = len(node.operands) // 2
    if rank == len(view.shape) or view.shape == (rank,):  # Older types give the rank alone.
        return None
    return f"has {rank} sizes for {len(view.shape)} axes"


def part_of_view(node: Node) -> str | None:
    """Ask for a partition that lies inside its view, and has the sizes that its type says."""
    source, *numbers = node.operands
    whole, part = source.type, node.results[0].type
    if not isinstance(whole, ViewType) or not isinstance(part, ViewType):
        return "takes a tensor view and gives a partition"
    if whole.element is not part.element:
        return f"cannot make a view of {part.element} from one of {element(source)}"
    rank = len(whole.shape)
    if whole.shape == (len(numbers) // 2,) and len(numbers) > 2:
        return None  # An older type, which gives the rank alone.
    if len(numbers) != 2 * rank:
        return f"needs {rank} offsets and {rank} sizes"
    typed = part.shape if len(part.shape) == rank else (None,) * rank
    for offset, size, limit, stated in zip(
        numbers, numbers[rank:], whole.shape, typed, strict=False
    ):
        if reason := outside(offset, "an offset", 0) or outside(size, "a size", 1, limit):
            return reason
        first, count = constant(offset), constant(size)
        if differ(count, stated):
            return f"has the size {count} where its type has {stated}"
        if None not in (first, count, limit) and first + count > limit:
            return f"takes {count} elements from {first} on, of an axis that has {limit}"
    return None
