"""What `ptoas` asks of tile loads and stores, and of moves between tiles."""

from collections.abc import Mapping
from math import prod

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.facts import Rule, by_target
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import NARROW_TYPES, PLAIN_TYPES, element, outside
from npusim.isa.pto.ir.tile_rules import (
    Named,
    each,
    first_broken,
    holds,
    in_space,
    laid_out,
    same_element,
    same_shape,
    spelt,
    tiles,
)
from npusim.isa.pto.syntax.types import MemRefType, TileType, ViewType
from npusim.memory.layout import FRACTAL_BYTES

MOVABLE = by_target(a3=PLAIN_TYPES, a5=f"{PLAIN_TYPES} {NARROW_TYPES}")
"""The element types that a tile load, store or move takes."""
CUBE_TYPES = "i8 u8 f16 bf16 f32"
NARROW_CUBE_TYPES = "e4m3 e5m2 hif8 e2m1x2 e1m2x2"

Conversions = Mapping[str, str]
"""The types that the fixpipe can make of each type of accumulator."""
_STORED = dict.fromkeys(("f32", "i32"), "i32 u32 f32 f16 bf16")
_A5_QUANTISED = {"f32": "i8 u8 f16 bf16 f32 hif8 e4m3", "i32": "i8 u8 f16 bf16"}
_A3_MOVED = {"f32": "f16 bf16"}, {"f32": "i8 u8", "i32": "i8 u8 f16 i16 u16"}
_A5_MOVED = (
    {"f32": "f16 bf16 f32", "i32": "i32 u32"},
    _A5_QUANTISED | {"f32": _A5_QUANTISED["f32"] + " e5m2"},
)
"""What `textract` and `tinsert` make of an accumulator, without quantisation and with it."""
_MAX_COLS = 4095


def _target_at(node: Node) -> int:
    """Where the target stands. Without an `outs` clause, it follows the source and any indices."""
    return node.span("outs").start or (3 if "extract" in node.name or "insert" in node.name else 1)


def _ends(node: Node) -> list[Named]:
    return tiles(node, (0, _target_at(node)))


def _quantiser(node: Node) -> int | None:
    """Where the scaling tile or scalar stands, if the op has one."""
    indexed = "extract" in node.name or "insert" in node.name
    others = [at for at in range(1, len(node.operands)) if at != _target_at(node)]
    extra = (others[:-2] if node.name.endswith("_fp") else others[2:]) if indexed else others
    return extra[0] if extra else None


def _converts(node: Node, table: Conversions, old: Format, new: Format) -> str | None:
    allowed = table.get("i32" if old.name == "u32" else old.name, "").split()
    if new.name in allowed:
        return None
    how = "without" if _quantiser(node) is None else "with"
    return f"cannot make {new} of an accumulator of {old} {how} quantisation on {target_name(node)}"


def factors_in_fb(node: Node) -> str | None:
    """Ask for a scaling tile, if there is one, that is in FB."""
    at = _quantiser(node)
    return None if at is None else in_space("fb", at)(node)


def partition(node: Node) -> str | None:
    """Ask a load or store for a view that is not empty, of an element type that can be moved."""
    view = node.operands[_target_at(node) if "store" in node.name else 0]
    assert isinstance(view.type, ViewType | MemRefType)  # The builder has seen to that.
    if 0 in view.type.shape:
        return f"needs {view.name} to have elements"
    if view.type.element.name in NARROW_TYPES.split() and not node.machine.is_a5:
        return f"cannot move {view.type.element} on {target_name(node)}"
    return None


def loadable_on_a5(node: Node) -> str | None:
    """Ask for a layout of UB that A5 can load, and a pad that its 64-bit elements can have."""
    type = node.operand_type(1, TileType)
    if type.element.size == 8 and type.pad not in ("null", "zero"):
        return f"can pad {type.element} only with zeros"
    return laid_out("nd dn nz", 1)(node) if type.space == "ub" else None


def fills_view(node: Node) -> str | None:
    """Ask a store for a view with as many elements as the valid region, if both are known."""
    (tile,), view = tiles(node, (0,)), node.operands[_target_at(node)]
    sizes = getattr(view.type, "shape", (None,))
    if not all((*sizes, *tile.valid)) or _has_factors(node):
        return None
    if prod(size or 0 for size in sizes) == prod(size or 0 for size in tile.valid):
        return None
    return f"stores {spelt(tile.valid)} elements of {tile.name} to a view of {spelt(sizes)}"


def _has_factors(node: Node) -> bool:
    at = _quantiser(node)
    return at is not None and isinstance(node.operands[at].type, TileType)


def storable(node: Node) -> str | None:
    """Ask for a layout that leaves UB, or for a conversion that the fixpipe has."""
    type, is_a5 = node.operand_type(0, TileType), node.machine.is_a5
    if type.space != "l0c":
        is_free = not is_a5 or 1 in (type.rows, type.cols)
        return None if is_free else laid_out("nd dn nz", 0)(node)
    if type.cols > _MAX_COLS and not is_a5:
        return f"takes at most {_MAX_COLS} columns of an accumulator"
    if _has_factors(node):
        if node.operation.attributes.get("stPhase", "unspecified") != "unspecified":
            return "takes no stPhase with a scaling tile"
        return holds("f32 i32 u32", 0)(node)
    quantised = _A5_QUANTISED if is_a5 else {"f32": "i8 u8", "i32": "i8 u8 f16"}
    table = _STORED if _quantiser(node) is None else quantised
    return _converts(node, table, type.element, element(node.operands[_target_at(node)]))


def has_route(node: Node) -> str | None:
    """Ask for a source and a target in buffers that the op's `routes` connect."""
    spaces = [getattr(node.operands[at].type, "space", "gm") for at in (0, _target_at(node))]
    if (spaces[0], spaces[1]) in (node.facts.routes or ()):
        return None
    return f"cannot move from {spaces[0].upper()} to {spaces[1].upper()} on {target_name(node)}"


def vector_mode(node: Node) -> str | None:
    """Ask for `accToVecMode` only from L0C to UB, and for no dual mode in a quantising `tmov`."""
    mode, (source, target) = node.operation.attributes.get("accToVecMode"), _ends(node)
    if mode and (source.type.space, target.type.space) != ("l0c", "ub"):
        return "takes accToVecMode only from L0C to UB"
    if "dual" in str(mode).lower() and "mov" in node.name and _quantiser(node) is not None:
        return "cannot quantise in a dual mode"
    return None


def inside_larger(node: Node) -> str | None:
    """Ask for constant indices that keep the smaller tile inside the larger."""
    source, target = _ends(node)
    room, sizes = (target, source.valid) if "insert" in node.name else (source, target.shape)
    first = 2 if node.name.endswith("_fp") else 1
    axes = zip(("row", "column"), node.operands[first:], room.shape, sizes, strict=False)
    for name, index, limit, size in axes:
        last = None if size is None else limit - size
        if reason := outside(index, f"the first {name}", 0, last):
            return f"{reason}, for {size} of the {limit} that {room.name} has" if size else reason
    return None


def _small_fractal(at: int) -> Rule:
    return each(lambda type: type.fractal == FRACTAL_BYTES, "to have fractal=512", at)


def _from_accumulator(node: Node, layouts_in_ub: str) -> str | None:
    (source, target), at, is_a5 = _ends(node), _target_at(node), node.machine.is_a5
    rules = [laid_out("nz", 0), laid_out("nz" if target.type.space == "l1" else layouts_in_ub, at)]
    table = (_A5_MOVED if is_a5 else _A3_MOVED)[_quantiser(node) is not None]
    return first_broken(node, *rules, *([] if is_a5 else [_small_fractal(at)])) or _converts(
        node, table, source.type.element, target.type.element
    )


def movable(node: Node) -> str | None:
    """Ask `tmov` for equal shapes where its route needs them, and for the fixpipe's layouts."""
    (source, _), at, is_a5 = _ends(node), _target_at(node), node.machine.is_a5
    rules = [same_shape(0, at)] if source.type.space == "l1" or not is_a5 else []
    if "grpAxis" in node.operation.attributes:
        return "takes grpAxis only with a scratch tile"
    if _has_factors(node):
        rules += [holds("f32 i32 u32", 0)] + ([] if is_a5 else [laid_out("nz", at)])
    if _has_factors(node) or node.operation.attributes.get("reluPreMode", "no_relu") != "no_relu":
        rules.append(laid_out("nz", 0))
    if not is_a5:
        rules.append(holds(PLAIN_TYPES, at))
        rules += [_small_fractal(at)] if source.type.space == "l0c" else []
    return first_broken(node, *rules)


def extractable(node: Node) -> str | None:
    """Ask `textract` for the element types and layouts of its route."""
    (source, target), at, is_a5 = _ends(node), _target_at(node), node.machine.is_a5
    types = f"{CUBE_TYPES} {NARROW_CUBE_TYPES}" if is_a5 else CUBE_TYPES
    if reason := holds(types + " i16 u16" * (_has_factors(node) and not is_a5), at)(node):
        return reason
    if source.type.space == "l0c":
        return _from_accumulator(node, "nd")
    rules = [same_element(0, at)]
    if source.type.space == "l1":
        any_rows = not is_a5 or target.type.space == "l0a"
        rules.append(laid_out("nz zn zz nd" if any_rows else "nz zn", 0))
        rules += {"l0a": [laid_out("nz zz", at)], "l0b": [laid_out("zn", at)]}.get(
            target.type.space, []
        )
    elif is_a5 and target.type.space == "ub":
        rules.append(laid_out("nd", 0, at))
    return first_broken(node, *rules)


def insertable(node: Node) -> str | None:
    """Ask `tinsert` for the element types and layouts of its route."""
    (source, target), at = _ends(node), _target_at(node)
    route = source.type.space, target.type.space
    splits = "tinsertMode" in node.operation.attributes
    if splits and route != ("ub", "l1"):
        return "takes tinsertMode only from UB to L1"
    if route[0] == "l0c":
        return _from_accumulator(node, "nd nz")
    if not node.machine.is_a5:
        return first_broken(node, same_element(0, at), holds(CUBE_TYPES, 0))
    alike = "nd" if route[1] == "ub" and source.type.slayout == "none_box" else "nz"
    return first_broken(
        node,
        laid_out("nz" if splits else "nd nz", 0),
        laid_out(alike, at),
        same_element(0, at),
        holds(f"{CUBE_TYPES} i32 u32 {NARROW_CUBE_TYPES}", 0),
    )
