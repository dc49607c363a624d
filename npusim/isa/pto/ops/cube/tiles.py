"""`tmatmul` and `tgemv`, plain or with MX scales, onto zero, an accumulator or a bias."""

from npusim.base.errors import InputError, KernelError
from npusim.base.finding import Finding
from npusim.core.task import Operand, Task
from npusim.core.work.aicore import Matmul
from npusim.isa.pto.hardware.ctrl import Control
from npusim.isa.pto.hardware.scales import is_bound, scale_pointer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.unit_flags import PHASES
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.cube.layout_checks import other_accumulator, outside_l0, unpacked
from npusim.isa.pto.ops.cube.product import Product
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import blocks

ops = OpTable()

_FORMS = {
    ("pto.tmatmul", "pto.tgemv"): "left right result",
    ("pto.tmatmul.acc", "pto.tgemv.acc"): "addend left right result",
    ("pto.tmatmul.bias", "pto.tgemv.bias"): "left right bias result",
    ("pto.tmatmul.mx", "pto.tgemv.mx"): "left left_scales right right_scales result",
    ("pto.tmatmul.mx.acc", "pto.tgemv.mx.acc"): "addend left left_scales right right_scales result",
    ("pto.tmatmul.mx.bias", "pto.tgemv.mx.bias"): "left left_scales right right_scales bias result",
}
_ROLES = {name: roles.split() for names, roles in _FORMS.items() for name in names}
"""What each op's operands are, in order."""
_SPACES = {"left": "l0a", "right": "l0b", "addend": "l0c", "result": "l0c", "bias": "bt"}


@ops.issue(*_ROLES)
def tmatmul(node: Node) -> Step:
    """M is the left tile's valid rows, N the right's valid columns, and K the left's columns.

    `tgemv` has one row, and takes K from the right tile.
    """
    at = {role: index for index, role in enumerate(_ROLES[node.name])}
    node.require_operands(len(at))
    types = {role: node.operand_type(index, TileType) for role, index in at.items()}
    misplaced = _check_spaces(node, types)
    gemv, scaled, accumulates = "tgemv" in node.name, "left_scales" in at, "addend" in at
    product = Product(node.site, types["left"].element, types["right"].element, scaled)
    product.require_result(types["result"].element)
    phase = node.choice("accPhase", PHASES, "unspecified")
    checked: dict[tuple[object, ...], list[Finding]] = {}

    def step(core: AICore, *tiles: Tile) -> Task:
        left, right, result = tiles[at["left"]], tiles[at["right"]], tiles[-1]
        (m, k), n = (1, right.shape[0]) if gemv else left.shape, right.shape[1]
        shapes = left.shape, right.shape, result.shape
        if shapes not in checked:
            checked[shapes] = misplaced or _check_shapes(node, left, right, result, m, k, n)
        for finding in checked[shapes]:
            core.device.report(finding)
        sources: list[Operand] = [left.region(m, k), right.region(k, n)]
        if scaled:
            groups = blocks(k, MX_GROUP)
            sources.append(_scales(core, tiles[at["left_scales"]], left, m, groups))
            sources.append(_scales(core, tiles[at["right_scales"]], right, groups, n))
        if accumulates:
            addend = tiles[at["addend"]]
            sources.append(addend.region(m, n))
            if addend.address != result.address:
                core.device.report(other_accumulator(node.site, addend, result))
        elif "bias" in at:
            sources.append(tiles[at["bias"]].region(1, n))
        work, control = Matmul(m, k, n, product.left.name, accumulates), core.state(Control).value
        return product.task(core, work, sources, result.region(m, n), control, phase)

    return step


def _check_spaces(node: Node, types: dict[str, TileType]) -> list[Finding]:
    """Refuse a tile in the wrong buffer. Some kernels leave an operand in L1, which only warns."""
    warnings = []
    for value, (role, type) in zip(node.operands, types.items(), strict=True):
        wanted = _SPACES.get(role, type.space)
        if type.space == "l1" and role in ("left", "right"):
            warnings.append(outside_l0(node.site, value.name))
        elif type.space != wanted:
            found = type.space.upper()
            raise InputError(f"{node.name} needs {value.name} in {wanted.upper()}, not {found}")
    return warnings


def _check_shapes(
    node: Node, left: Tile, right: Tile, result: Tile, m: int, k: int, n: int
) -> list[Finding]:
    if m > result.type.rows or k > right.type.rows or n > result.type.cols:
        raise KernelError(
            f"a product of {m}x{k} by {k}x{n} does not fit {right.name} or {result.name}",
            kind="out-of-bounds",
        )
    parts = (left, (m, k)), (right, (k, n)), (result, (m, n))
    return [finding for tile, shape in parts if (finding := unpacked(node.site, tile, shape))]


def _scales(core: AICore, scales: Tile, operand: Tile, rows: int, cols: int) -> Operand:
    """Scales that no tile op has placed are where the hardware looks for them."""
    if not is_bound(scales):
        start = scale_pointer(core, operand.pointer)
        scales = scales.twin(start.space, start.address)
    return scales.region(rows, cols)
