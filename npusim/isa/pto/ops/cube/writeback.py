"""The fixpipe's raw micro-instructions, steered by two packed operands and by registers."""

from typing import NamedTuple

import numpy as np

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.task import Operand, Task
from npusim.core.work.aicore import BLOCK_BYTES, Transfer
from npusim.isa.numerics.formats import F32, U32, U64, Format
from npusim.isa.pto.hardware.atomic import atomic, atomic_mode
from npusim.isa.pto.hardware.ctrl import Control, Field
from npusim.isa.pto.hardware.fixpipe import Conversion, Parameter, halved
from npusim.isa.pto.hardware.layout_records import flat_write
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.unit_flags import CHECK, obey_unit_flags
from npusim.isa.pto.hardware.values import Buffer, Pointer, element_of, require_route, vector_buffer
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.cube.registers import SLOPE_TABLE, Registers, parameter_table
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.layout import ACCUMULATOR_COLS, Axis, Layout, Pair, blocks, plain
from npusim.memory.matrix import Joined

ops = OpTable(explicit_sync=True, pipe="FIX")


def _both(*families: str) -> list[str]:
    return [f"{family}_{payload}" for family in families for payload in ("vec", "scalar")]


QUANT_MODES = (
    *("no_convert", "f32_f16"),
    *_both("qf322hif8_pre", "qf322hif8_pre_hybrid", "deqs32_int", "req8", "deqf16"),
    *_both("qf322fp8_pre", "qf322f32_pre"),
    "f32_bf16",
    *_both("qf162b8_pre", "qf162s4_pre", "req4", "qf322b8_pre", "qf322s4_pre", "deqs16"),
    *_both("qf162s16_pre", "qf322f16_pre", "qf322bf16_pre", "qs322bf16_pre"),
)
"""The quantisation modes, in the order of their codes."""
RELU_MODES = ("no_relu", "normal_relu", "scalar_relu", "vector_relu")
_SPLIT_AXES = (None, 0, 1)
_ROW_BYTES = ACCUMULATOR_COLS * F32.size
"""Strides in L0C count the rows of a fractal."""
M_FIELD, N_FIELD, _TARGET_STRIDE = Field(16, 16), Field(4, 12), Field(32, 32)
"""The first packed operand, as VPTOExpandWrapperOps.cpp packs it."""
_XT = {
    "source_stride": Field(0, 16),
    "dual_mode": Field(16, 2),
    "sub_block": Field(18),
    "quant_high": Field(29),
    "clips": Field(30, 2),
    "unit_flag": Field(32, 2),
    "quant_low": Field(34, 5),
    "relu": Field(39, 3),
    "channel_split": Field(42),
    "nz2nd": Field(43),
    "nz2dn": Field(62),
}
"""The fields of the second packed operand."""
LOOP3_FIELDS = Field(0, 16), Field(16, 16), Field(32, 32)
"""The count, and the steps in L0C and in the target, in the register `loop3_para`."""
ROW_STEP = Field(48, 16)
"""In `channel_para`: the rows of L0C from one that NZ to DN reads to the next."""


class ParameterTable(NamedTuple):
    """A table in FB, with an entry for each column. The register `fpc` says where it starts."""

    base: int
    field: Field
    step: int
    """The bytes that one in that field stands for."""
    entry: Format

    def row(self, core: AICore, cols: int) -> Operand:
        """The entries that a writeback reads."""
        address = self.base + self.field.of(core.state(Registers)["fpc"]) * self.step
        return parameter_table(core, address).window(self.entry, (cols, self.entry.size))

    def select(self, registers: Registers, address: int) -> None:
        """Make the table start at an address in FB."""
        registers["fpc"] = self.field.set(registers["fpc"], address % SLOPE_TABLE // self.step)


QUANT_WORDS = ParameterTable(0, Field(8, 8), 128, U64)
SLOPES = ParameterTable(SLOPE_TABLE, Field(0, 8), 64, U32)


class WritebackControls(NamedTuple):
    """The fields of a raw writeback's two packed operands."""

    m: int
    n: int
    source_stride: int
    target_stride: int
    layout: str
    channel_split: int
    quant: str
    relu: str
    clips: int
    unit_flag: int
    split_axis: int | None
    """The axis along which the two vector cores share the matrix, if they do."""
    sub_block: int

    @classmethod
    def decode(cls, xm: int, xt: int, to_ub: bool) -> "WritebackControls":
        """Unpack the two operands. Only a writeback to UB has a choice of vector core."""
        given = {name: field.of(xt) for name, field in _XT.items()}
        quant = given["quant_high"] << _XT["quant_low"].width | given["quant_low"]
        relu, dual_mode = given["relu"], given["dual_mode"] if to_ub else 0
        if quant >= len(QUANT_MODES) or relu >= len(RELU_MODES):
            raise UnsupportedError(f"quantisation mode {quant} with ReLU mode {relu} is unknown")
        if dual_mode >= len(_SPLIT_AXES):
            raise UnsupportedError(f"the dual-destination mode {dual_mode} is unknown")
        return cls(
            m=M_FIELD.of(xm),
            n=N_FIELD.of(xm),
            source_stride=given["source_stride"],
            target_stride=_TARGET_STRIDE.of(xm),
            layout="nz2nd" if given["nz2nd"] else "nz2dn" if given["nz2dn"] else "nz2nz",
            channel_split=given["channel_split"],
            quant=QUANT_MODES[quant],
            relu=RELU_MODES[relu],
            clips=given["clips"],
            unit_flag=given["unit_flag"],
            split_axis=_SPLIT_AXES[dual_mode],
            sub_block=given["sub_block"] if to_ub else 0,
        )


class Writeback:
    """What a static writeback knows from its pointers' types."""

    def __init__(self, node: Node) -> None:
        self.site = node.site
        self.space = node.name.rpartition("_")[2].replace("cbuf", "l1")
        require_route(node, "l0c", self.space)
        self.source, self.target = element_of(node, 0), element_of(node, 1)

    def task(
        self,
        core: AICore,
        source: Pointer,
        target: Pointer,
        controls: WritebackControls,
        control: int,
    ) -> Task:
        """Make the op. `loop3` repeats it, with the matrices stacked here as further rows."""
        registers, size = core.state(Registers), self.target.size
        count, source_step, target_step = (f.of(registers["loop3_para"]) for f in LOOP3_FIELDS)
        count = 1 if controls.layout == "nz2nz" else count
        if count == 0:
            count, controls = 1, controls._replace(m=0)
        m, n = controls.m, controls.n
        row_step = ROW_STEP.of(registers["channel_para"]) if controls.layout == "nz2dn" else 1
        strips = Axis(ACCUMULATOR_COLS, controls.source_stride * _ROW_BYTES, self.source.size)
        layout = Layout(Axis(1, row_step * _ROW_BYTES), strips)
        sources = [source.plus(index * source_step * _ROW_BYTES) for index in range(count)]
        targets = [target.plus(index * target_step * size) for index in range(count)]
        read = Joined([each.matrix(self.source, layout, (m, n)) for each in sources], 0)
        written: Operand = Joined([self._written(core, each, controls) for each in targets], 0)
        if self.space == "gm" and (mode := atomic_mode(control)):
            if mode[0].size != size:
                raise KernelError(f"an atomic {mode[0]} store cannot write {self.target}")
            written = atomic(written, *mode)
        bursts = count * _bursts(controls)
        moved = count * m * blocks(n, self.target.packed) * size
        work = Transfer("l0c", self.space, moved, bursts, controls.layout != "nz2nz")
        task = self._conversion(core, controls, control).task(self.site, work, read, written)
        task.describe = lambda: f"m={m} n={n} {controls.layout} {controls.quant} {controls.relu}"
        if controls.unit_flag >= CHECK:
            obey_unit_flags(core, task, read, controls.unit_flag)
        return flat_write(core, task)

    def _written(self, core: AICore, start: Pointer, controls: WritebackControls) -> Operand:
        element, size = self.target, self.target.size
        stride = controls.target_stride * size
        if controls.layout == "nz2nz":
            split = controls.channel_split or size < F32.size
            width = BLOCK_BYTES // size if split else ACCUMULATOR_COLS
            layout = Layout(Axis(1, width * size), Axis(width, stride, size))
        else:
            layout = plain(stride, size) if controls.layout == "nz2nd" else plain(size, stride)
        shape = controls.m, blocks(controls.n, element.packed)
        if self.space != "ub":
            return start.matrix(element, layout, shape, BLOCK_BYTES if start.space.on_chip else 1)

        def in_ub(sub_block: int, part: Pair) -> Operand:
            pointer = start._replace(space=vector_buffer(core, sub_block))
            return pointer.matrix(element, layout, part, BLOCK_BYTES)

        if controls.split_axis is None:
            return in_ub(controls.sub_block, shape)
        half = halved(shape, controls.split_axis)
        return Joined([in_ub(0, half), in_ub(1, half)], controls.split_axis)

    def _conversion(self, core: AICore, controls: WritebackControls, control: int) -> Conversion:
        registers, mode = core.state(Registers), controls.quant
        quant: Parameter = registers["quant_pre"] if mode.endswith("scalar") else None
        if mode.endswith("vec"):
            quant = QUANT_WORDS.row(core, controls.n)
        slope: Parameter = registers["relu_alpha"] if controls.relu == "scalar_relu" else None
        if controls.relu == "vector_relu":
            slope = SLOPES.row(core, controls.n)
        return Conversion(
            self.target,
            control,
            quant,
            relu=controls.relu != "no_relu",
            slope=slope,
            clip=self._clip(registers["fix_clip_relu"]) if controls.clips else None,
            through_f16=mode.startswith("qf16"),
            rounding="hybrid" if "hybrid" in mode else "rint",
        )

    def _clip(self, word: int) -> float:
        bits = np.array(Field(0, 16).of(word), np.uint16)
        kinds = {"float": np.float16, "signed": np.int16, "unsigned": np.uint16}
        return float(bits.view(kinds[self.target.kind]))


def _bursts(controls: WritebackControls) -> int:
    m, n = controls.m, controls.n
    if controls.layout == "nz2nz":
        return blocks(n, ACCUMULATOR_COLS)
    count, length = (m, n) if controls.layout == "nz2nd" else (n, m)
    return 1 if length == controls.target_stride else count


@ops.issue("pto.copy_matrix_cc_to_gm", "pto.copy_matrix_cc_to_cbuf", "pto.copy_matrix_cc_to_ub")
def copy_matrix(node: Node) -> Step:
    static = Writeback(node)

    def step(core: AICore, source: Buffer, target: Buffer, xm: int, xt: int) -> Task:
        controls = WritebackControls.decode(xm, xt, static.space == "ub")
        control = core.state(Control).value
        return static.task(core, source.pointer, target.pointer, controls, control)

    return step
