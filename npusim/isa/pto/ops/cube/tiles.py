"""`tmatmul` and `tgemv`, plain or with MX scales, onto zero, an accumulator or a bias."""

from npusim.base.errors import InputError, KernelError
from npusim.base.finding import Finding
from npusim.core.task import Operand, Task
from npusim.core.work.aicore import Matmul
from npusim.isa.pto.hardware.ctrl import Control
from npusim.isa.pto.hardware.layout_records import layout_records
from npusim.isa.pto.hardware.packing import check_packing, note_packing
from npusim.isa.pto.hardware.scales import is_bound, scale_pointer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.unit_flags import unit_flag_mode
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Facts, by_target
from npusim.isa.pto.ir.library import follows_tilelib
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.cube import product_rules as rules
from npusim.isa.pto.ops.cube.layout_checks import other_accumulator, outside_l0, unpacked
from npusim.isa.pto.ops.cube.product import MAX_SIZE, Product
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import blocks

ops = OpTable(repeatable=True)

_TYPES = "i8 u8 f16 bf16 f32"
_RULES = rules.operands_in_l0, rules.shapes_agree, rules.addend_fits
_PLAIN = Facts(types=by_target(a3=_TYPES, a5=f"{_TYPES} e4m3 e5m2 hif8"), rules=_RULES)
_VECTOR = Facts(types=_TYPES, rules=_RULES)
_SCALED = Facts(
    types=by_target(a3="", a5="e4m3 e5m2 e2m1x2 e1m2x2"),
    rules=(*_RULES, rules.finite_fp8, rules.scales_fit),
)
_PRODUCTS = {
    "pto.tmatmul": _PLAIN,
    "pto.tmatmul.acc": _PLAIN._replace(typed_operand=1),
    "pto.tmatmul.bias": _PLAIN,
    "pto.tmatmul.mx": _SCALED,
    "pto.tmatmul.mx.acc": _SCALED._replace(typed_operand=1),
    "pto.tmatmul.mx.bias": _SCALED,
    "pto.tgemv": _VECTOR,
    "pto.tgemv.acc": _VECTOR._replace(typed_operand=1),
    "pto.tgemv.bias": _VECTOR,
    "pto.tgemv.mx": _SCALED,
    "pto.tgemv.mx.acc": _SCALED._replace(typed_operand=1),
    "pto.tgemv.mx.bias": _SCALED,
}
_SPACES = {"left": "l0a", "right": "l0b", "addend": "l0c", "result": "l0c", "bias": "bt"}


@ops.issue(_PRODUCTS, pipe="M")
def tmatmul(node: Node) -> Step:
    """M is the left tile's valid rows, N the right's valid columns, and K the left's columns.

    `tgemv` has one row, and takes K from the right tile.
    """
    at = rules.POSITIONS[node.name]
    node.require_operands(len(at))
    types = {role: node.operand_type(index, TileType) for role, index in at.items()}
    misplaced = _check_spaces(node, types)
    gemv, scaled, accumulates = "tgemv" in node.name, "left_scales" in at, "addend" in at
    product = Product(node.site, types["left"].element, types["right"].element, scaled)
    product.require_result(types["result"].element)
    phase = unit_flag_mode(node, "accPhase")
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
        task = product.task(core, work, sources, result.region(m, n), control, phase)
        if layout_records(core):
            check_packing(core, node.site, left, (m, k))
            check_packing(core, node.site, right, (k, n))
            if accumulates:
                check_packing(core, node.site, result, (m, n))
            note_packing(core, task, result, (m, n))
        return task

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
    if max(m, k, n) > MAX_SIZE:
        message = f"the cube has 12 bits for each of M, K and N, which are {m}, {k} and {n} here"
        return [node.finding("device", "error", message, "split the product")]
    if "tgemv" in node.name and _is_boxed_row(node, left, k):
        message = f"the card reads the K values of {left.name} end to end, and not as its first row"
        return [node.finding("layout", "warning", message, "give the left tile's type one row")]
    parts = (left, (m, k)), (right, (k, n)), (result, (m, n))
    return [finding for tile, shape in parts if (finding := unpacked(node.site, tile, shape))]


def _is_boxed_row(node: Node, left: Tile, k: int) -> bool:
    """Whether a vector's values lie in several fractals. TileLib allows for that."""
    return k > left.current_layout.cols.box > 1 and not follows_tilelib(node)


def _scales(core: AICore, scales: Tile, operand: Tile, rows: int, cols: int) -> Operand:
    """Find an operand's scales. If no op has placed them, they are where the cube looks."""
    if not is_bound(scales):
        start = scale_pointer(core, operand.pointer)
        scales = scales.twin(start.space, start.address)
    return scales.region(rows, cols)
