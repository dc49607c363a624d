"""What `ptoas` asks of `tmatmul` and `tgemv`."""

from collections.abc import Sequence

from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import FP4_TYPES
from npusim.isa.pto.ir.tile_rules import (
    Named,
    differ,
    each,
    first_broken,
    holds,
    in_space,
    laid_out,
    row_major,
    same_element,
    same_valid_shape,
    spelt,
    tiles,
)
from npusim.isa.pto.ops.cube.controls import FRAGMENT_DEPTH
from npusim.isa.pto.ops.cube.product import MAX_SIZE
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import FRAGMENT_BYTES, blocks

_FORMS = {
    ("pto.tmatmul", "pto.tgemv"): "left right result",
    ("pto.tmatmul.acc", "pto.tgemv.acc"): "addend left right result",
    ("pto.tmatmul.bias", "pto.tgemv.bias"): "left right bias result",
    ("pto.tmatmul.mx", "pto.tgemv.mx"): "left left_scales right right_scales result",
    ("pto.tmatmul.mx.acc", "pto.tgemv.mx.acc"): "addend left left_scales right right_scales result",
    ("pto.tmatmul.mx.bias", "pto.tgemv.mx.bias"): "left left_scales right right_scales bias result",
}
POSITIONS = {
    name: {role: index for index, role in enumerate(roles.split())}
    for names, roles in _FORMS.items()
    for name in names
}
"""Where each of an op's operands stands, by its role."""
_PARTNERS = ("i8 u8", "f16", "bf16", "f32", "hif8", "e4m3 e5m2", " ".join(FP4_TYPES))
"""The sets of element types that may be multiplied with each other."""


def _roles(node: Node, roles: str) -> list[Named]:
    return tiles(node, [POSITIONS[node.name][role] for role in roles.split()])


def _misfit(tile: Named, what: str, found: Sequence[int | None], *wanted: int | None) -> str | None:
    if not any(map(differ, found, wanted)):
        return None
    return f"needs {tile.name} to have the {what} {spelt(wanted)}, not {spelt(found)}"


def operands_in_l0(node: Node) -> str | None:
    """Ask for operands in L0A and L0B, whose element types go together."""
    at, (left,) = POSITIONS[node.name], _roles(node, "left")
    partners = next((each for each in _PARTNERS if left.type.element.name in each.split()), "")
    rules = [in_space("l0a", at["left"]), in_space("l0b", at["right"])]
    # On A2 and A3, ptoas leaves the types of an accumulating product unchecked.
    if node.machine.is_a5 or "addend" not in at:
        rules.append(holds(partners, at["right"]))
    if node.machine.is_a5:
        rules += [laid_out("nz zz", at["left"]), laid_out("zn", at["right"]), laid_out("nz", -1)]
    return first_broken(node, *rules)


def shapes_agree(node: Node) -> str | None:
    """Ask for M by K and K by N operands and an M by N result, by valid size where it is known."""
    left, right, result = _roles(node, "left right result")
    if "tgemv" in node.name:
        reason = _misfit(left, "valid shape", left.valid, 1, right.valid[0])
        reason = reason or _misfit(result, "valid shape", result.valid, 1, right.valid[1])
        if reason or not node.machine.is_a5:
            return reason
    (m, k), (depth, n), found = (
        [size if valid is None else valid for size, valid in zip(t.shape, t.valid, strict=True)]
        for t in (left, right, result)
    )
    if k != depth or found != [m, n]:
        return f"cannot multiply {m}x{k} by {depth}x{n} into {spelt(found)}"
    least = int(".mx" in node.name)
    for size in (*left.valid, right.valid[1]):
        if size is not None and not least <= size <= MAX_SIZE:
            return f"needs M, K and N to be from {least} to {MAX_SIZE}, not {size}"
    return None


def addend_fits(node: Node) -> str | None:
    """Ask for a bias of one row in the result's type, or for an MX addend like the result."""
    at, scaled = POSITIONS[node.name], ".mx" in node.name
    if "addend" in at and scaled:
        return first_broken(node, same_element(0, -1), same_valid_shape(0, -1))
    if "bias" not in at:
        return None
    bias, result = _roles(node, "bias result")
    rules = [each(lambda type: type.rows == 1, "to have one row", -2), same_element(-2, -1)]
    rules += [row_major(-2)] if node.machine.is_a5 else []
    if scaled and "tgemv" in node.name:
        rules.append(same_valid_shape(-2, -1))
        if reason := _misfit(bias, "shape", bias.shape, 1, result.type.cols):
            return reason
    return first_broken(node, *rules)


def finite_fp8(node: Node) -> str | None:
    """Ask for MX operands in the E4M3 format that has no infinities."""
    at, wanted = POSITIONS[node.name], "to hold f8E4M3FN rather than f8E4M3"
    return each(lambda type: type.spelling != "f8E4M3", wanted, at["left"], at["right"])(node)


def scales_fit(node: Node) -> str | None:
    """Ask for scale tiles in FB, with an entry for each 32 values along K."""
    at, gemv = POSITIONS[node.name], "tgemv" in node.name
    left, ours, right, theirs = _roles(node, "left left_scales right right_scales")
    both = at["left_scales"], at["right_scales"]
    (m, k), n = left.valid, right.valid[1]
    groups = None if k is None else blocks(k, MX_GROUP)
    room = (m, groups) if gemv else (left.type.rows, blocks(left.type.cols, MX_GROUP))
    reason = (
        in_space("fb", *both)(node)
        or _misfit(ours, "shape", ours.shape, *room)
        or _misfit(theirs, "shape", theirs.shape, room[1], right.type.cols)
        or _misfit(ours, "valid shape", ours.valid, m, groups)
        or _misfit(theirs, "valid shape", theirs.valid, groups, n)
    )
    if reason or gemv:
        return reason
    if left.type.cols % FRAGMENT_DEPTH or right.type.rows % FRAGMENT_DEPTH:
        return f"needs the K in its operands' types to be a multiple of {FRAGMENT_DEPTH}"
    fragments = each(lambda type: type.fractal == FRAGMENT_BYTES, "to have fractal=32", *both)
    return first_broken(node, laid_out("zz", both[0]), laid_out("nn", both[1]), fragments)
