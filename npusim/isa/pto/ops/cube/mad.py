"""`mad`: the matrix product as a micro-instruction, in wrapper and raw form."""

from typing import Any, NamedTuple

from npusim.base.errors import InputError, KernelError
from npusim.core.task import Operand, Task
from npusim.core.work.aicore import Matmul
from npusim.isa.numerics.formats import FORMATS, U8
from npusim.isa.pto.hardware.ctrl import HIF8, NO_SATURATION, TF32, TF32_ROUNDS_AWAY, Control, Field
from npusim.isa.pto.hardware.layout_records import flat_write
from npusim.isa.pto.hardware.scales import scale_pointer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.unit_flags import CHECK, CHECK_AND_FLIP, OFF
from npusim.isa.pto.hardware.values import Buffer, Pointer, element_of, require_route
from npusim.isa.pto.ir.clauses import Clauses
from npusim.isa.pto.ir.kinds import INTEGER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import pointers
from npusim.isa.pto.ops.cube import micro_rules as rules
from npusim.isa.pto.ops.cube.layout_checks import check_depths
from npusim.isa.pto.ops.cube.operands import operand_layout, require_fits
from npusim.isa.pto.ops.cube.product import Product
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.tile.matmul import MX_GROUP
from npusim.memory.layout import (
    ACCUMULATOR_COLS,
    FRACTAL_BYTES,
    FRACTAL_ROWS,
    blocks,
    nz,
    plain,
    round_up,
    scales,
)

ops = OpTable(explicit_sync=True, pipe="M", rules=(pointers(3), rules.mad_types, rules.mad_flags))

_SIZE_BITS = 12
_UNIT_FLAGS = {None: OFF, "check_only": CHECK, "check_and_set": CHECK_AND_FLIP}
_TF32_MODES = {None: (0, 0), "round_even": (1, 0), "round_away": (1, 1)}
_CLAUSES = ("unit_flag", "disable_gemv", "sat", "nosat", "tf32_mode", "n_dir")
_FLAG_OPERANDS = {
    "unit_flag_value": "unit_flag",
    "acc_init": "from_zero",
    "disable_gemv_value": "disable_gemv",
    "bias_init": "from_bias",
}
"""The clauses that give a control as a value, and the control that each overrides."""


class MadControls(NamedTuple):
    """The fields of a raw `mad`'s last operand."""

    m: int
    k: int
    n: int
    unit_flag: int
    disable_gemv: int
    from_bias: int
    from_zero: int


_FIELDS = {
    "m": Field(0, _SIZE_BITS),
    "k": Field(12, _SIZE_BITS),
    "n": Field(24, _SIZE_BITS),
    "unit_flag": Field(55, 2),
    "disable_gemv": Field(61),
    "from_bias": Field(62),
    "from_zero": Field(63),
}


class Mad:
    """What a static `mad` knows from its name and its pointers' types."""

    def __init__(self, node: Node) -> None:
        words = node.name.split("_")
        self.biased, self.accumulates = "bias" in words, "acc" in words
        self.spaces = ("l0a", "l0b", "l0c", "bt") if self.biased else ("l0a", "l0b", "l0c")
        require_route(node, *self.spaces)
        self.product = Product(node.site, element_of(node, 0), element_of(node, 1), "mx" in words)
        self.result = element_of(node, 2)
        self.product.require_result(self.result)

    def task(
        self, core: AICore, buffers: list[Buffer], controls: MadControls, control: int
    ) -> Task:
        """Make the op. Its operands are dense, so their strides follow from M, K and N alone."""
        left, right, accumulator, *bias = (buffer.pointer for buffer in buffers)
        m, k, n = controls.m, controls.k, controls.n
        product, size = self.product, self.result.size
        if HIF8.of(control) and product.left.name == "e4m3":
            product = product._replace(left=FORMATS["hif8"], right=FORMATS["hif8"])
        flat = m == 1 and not controls.disable_gemv
        sources = self._operands(core, left, right, controls, flat)
        layout = nz(round_up(m, FRACTAL_ROWS), ACCUMULATOR_COLS, size)
        result = accumulator.matrix(self.result, layout, (m, n), ACCUMULATOR_COLS * size)
        if controls.from_bias and not controls.from_zero:
            if not bias:
                raise KernelError("the controls ask for a bias, but the op names none")
            sources.append(bias[0].matrix(self.result, plain(0, size), (1, n)))
        elif not controls.from_zero:
            sources.append(result)
        check_depths(core, product, left, right)
        work = Matmul(m, k, n, product.left.name, not (controls.from_zero or controls.from_bias))
        task = product.task(core, work, sources, result, control, controls.unit_flag)
        task.describe = lambda: f"m={m} k={k} n={n}"
        return flat_write(core, task)

    def _operands(
        self, core: AICore, left: Pointer, right: Pointer, controls: MadControls, flat: bool
    ) -> list[Operand]:
        m, k, n = controls.m, controls.k, controls.n
        a, b = self.product.left, self.product.right
        depth, groups = blocks(k, a.packed), blocks(k, MX_GROUP)
        by_row = operand_layout(core, "l0a", round_up(m, FRACTAL_ROWS), depth, a)
        by_column = operand_layout(core, "l0b", round_up(n, FRACTAL_ROWS), depth, b).transposed
        operands: list[Operand] = [
            left.matrix(a, plain(0, a.size) if flat else by_row, (m, depth), FRACTAL_BYTES),
            right.matrix(b, by_column, (depth, n), FRACTAL_BYTES),
        ]
        if self.product.scaled:
            fragments = scales(FRACTAL_ROWS, groups)
            operands += [
                scale_pointer(core, left).matrix(
                    U8, plain(0, 1) if flat else fragments, (m, groups)
                ),
                scale_pointer(core, right).matrix(U8, fragments.transposed, (groups, n)),
            ]
        return operands


@ops.issue(
    "pto.mad", "pto.mad_acc", "pto.mad_bias", "pto.mad_mx", "pto.mad_mx_acc", "pto.mad_mx_bias"
)
def mad(node: Node) -> Step:
    """`acc = left @ right`, plus the old `acc` or a bias if the name says so."""
    static = Mad(node)
    clauses = Clauses(node, *_CLAUSES, *_FLAG_OPERANDS)
    fixed = len(static.spaces) + 3
    given = {word: node.span(word).start for word in _FLAG_OPERANDS if word in clauses}
    node.require_operands(fixed + len(given))
    if any(len(clauses.values(word)) != 1 for word in given):
        raise InputError(f"{node.name} takes one value in each of {', '.join(given)}")
    for value in node.operands[len(static.spaces) :]:
        node.require(value, INTEGER)
    unit_flag = node.choose("unit flag", clauses.word("unit_flag"), _UNIT_FLAGS)
    tf32, away = node.choose("TF32 mode", clauses.word("tf32_mode"), _TF32_MODES)
    settings = {TF32: tf32, TF32_ROUNDS_AWAY: away, HIF8: 0}
    if "sat" in clauses or "nosat" in clauses:
        settings[NO_SATURATION] = int("nosat" in clauses)
    from_zero = not (static.biased or static.accumulates)
    flags = unit_flag, "disable_gemv" in clauses, static.biased, from_zero

    def step(core: AICore, *operands: Any) -> Task:
        *buffers, m, n, k = operands[:fixed]
        for name, size in (("m", m), ("n", n), ("k", k)):
            require_fits(name, size, _SIZE_BITS)
        control = core.state(Control).changed(settings)
        controls = MadControls(m, k, n, *flags)
        for word, position in given.items():
            name = _FLAG_OPERANDS[word]
            bits = Field(0, _FIELDS[name].width).of(operands[position])
            controls = controls._replace(**{name: bits})
        return static.task(core, buffers, controls, control)

    return step


@ops.issue("pto.mad_raw", "pto.mad_bias_raw", "pto.mad_mx_raw", "pto.mad_mx_bias_raw")
def mad_raw(node: Node) -> Step:
    static = Mad(node)
    node.require_operands(len(static.spaces) + 1)

    def step(core: AICore, *operands: Any) -> Task:
        *buffers, word = operands
        controls = MadControls(**{name: field.of(word) for name, field in _FIELDS.items()})
        return static.task(core, buffers, controls, core.state(Control).value)

    return step
