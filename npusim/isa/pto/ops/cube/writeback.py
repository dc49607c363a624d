"""The fixpipe's micro-instructions. A wrapper sets the registers and fields that ptoas would."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from npusim.core.errors import InputError, KernelError, UnsupportedError
from npusim.core.task import Operand, Task
from npusim.core.work import Transfer
from npusim.isa.numerics.formats import F16, F32, U32, U64, Format
from npusim.isa.pto.control import (
    ATOMIC_OPERATION,
    ATOMIC_OPERATIONS,
    ATOMIC_TYPE,
    ATOMIC_TYPES,
    KEEP_NAN,
    NO_SATURATION,
    Control,
    Field,
)
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.buffer.atomic import atomic, atomic_mode
from npusim.isa.pto.ops.buffer.fixpipe import Conversion, Parameter
from npusim.isa.pto.ops.buffer.provenance import flat_write
from npusim.isa.pto.ops.buffer.unit_flags import CHECK, CHECK_AND_FLIP, OFF, obey_unit_flags
from npusim.isa.pto.ops.cube.clauses import Clauses
from npusim.isa.pto.ops.cube.operands import matrix_at, require_fits
from npusim.isa.pto.ops.cube.registers import SLOPE_TABLE, Registers, parameter_table
from npusim.isa.pto.ops.dma.registers import bit_pattern
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.values import (
    ALIGNMENT,
    Buffer,
    Pointer,
    element_of,
    require_route,
    vector_buffer,
)
from npusim.memory.layout import ACCUMULATOR_COLS, Axis, Layout, blocks, plain
from npusim.memory.matrix import Joined

ops = OpTable(explicit_sync=True)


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
"""In the order of their codes."""
RELU_MODES = ("no_relu", "normal_relu", "scalar_relu", "vector_relu")
_UNIT_FLAGS = {None: OFF, "off": OFF, "check_only": CHECK, "check_and_clear": CHECK_AND_FLIP}
_SPLITS = {None: 0, "split_m": 1, "split_n": 2}
_ROW_BYTES = ACCUMULATOR_COLS * F32.size
"""Strides in L0C count the rows of a fractal."""
_M, _N = Field(16, 16), Field(4, 12)
_LOOP3_FIELDS = Field(0, 16), Field(16, 16), Field(32, 32)
_ROW_STEP = Field(48, 16)
_QUANT_ROW, _QUANT_ROW_BYTES = Field(8, 8), 128
_SLOPE_ROW, _SLOPE_ROW_BYTES = Field(0, 8), 64


class Controls(NamedTuple):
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
    split: int
    """0 for one vector core, 1 to halve M between the two, and 2 to halve N."""
    sub_block: int

    @classmethod
    def decode(cls, xm: int, xt: int, to_ub: bool) -> "Controls":
        """The fields as VPTOExpandWrapperOps.cpp packs them."""
        quant, relu = Field(29).of(xt) << 5 | Field(34, 5).of(xt), Field(39, 3).of(xt)
        if quant >= len(QUANT_MODES) or relu >= len(RELU_MODES):
            raise UnsupportedError(f"quantisation mode {quant} with ReLU mode {relu} is unknown")
        return cls(
            m=_M.of(xm),
            n=_N.of(xm),
            source_stride=Field(0, 16).of(xt),
            target_stride=Field(32, 32).of(xm),
            layout="nz2nd" if Field(43).of(xt) else "nz2dn" if Field(62).of(xt) else "nz2nz",
            channel_split=Field(42).of(xt),
            quant=QUANT_MODES[quant],
            relu=RELU_MODES[relu],
            clips=Field(30, 2).of(xt),
            unit_flag=Field(32, 2).of(xt),
            split=Field(16, 2).of(xt) if to_ub else 0,
            sub_block=Field(18).of(xt) if to_ub else 0,
        )


class Writeback:
    """What a static writeback knows from its pointers' types."""

    def __init__(self, node: Node) -> None:
        self.site = node.site
        self.space = node.name.rpartition("_")[2].replace("cbuf", "l1")
        require_route(node, "l0c", self.space)
        self.source, self.target = element_of(node, 0), element_of(node, 1)

    def task(
        self, core: AICore, source: Pointer, target: Pointer, controls: Controls, control: int
    ) -> Task:
        """The op. `loop3` repeats it, with the matrices stacked here as further rows."""
        registers, size = core.state(Registers), self.target.size
        count, source_step, target_step = (f.of(registers["loop3_para"]) for f in _LOOP3_FIELDS)
        count = 1 if controls.layout == "nz2nz" else count
        if count == 0:
            count, controls = 1, controls._replace(m=0)
        m, n = controls[:2]
        row_step = _ROW_STEP.of(registers["channel_para"]) if controls.layout == "nz2dn" else 1
        strips = Axis(ACCUMULATOR_COLS, controls.source_stride * _ROW_BYTES, self.source.size)
        layout = Layout(Axis(1, row_step * _ROW_BYTES), strips)
        sources = [source.plus(index * source_step * _ROW_BYTES) for index in range(count)]
        targets = [target.plus(index * target_step * size) for index in range(count)]
        read = Joined([matrix_at(each, self.source, layout, m, n) for each in sources], 0)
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

    def _written(self, core: AICore, start: Pointer, controls: Controls) -> Operand:
        element, size = self.target, self.target.size
        stride = controls.target_stride * size
        if controls.layout == "nz2nz":
            split = controls.channel_split or size < F32.size
            width = ALIGNMENT // size if split else ACCUMULATOR_COLS
            layout = Layout(Axis(1, width * size), Axis(width, stride, size))
        else:
            layout = plain(stride, size) if controls.layout == "nz2nd" else plain(size, stride)
        shape = [controls.m, blocks(controls.n, element.packed)]
        starts = [start]
        if self.space == "ub":
            cores = (0, 1) if controls.split else (controls.sub_block,)
            starts = [start._replace(space=vector_buffer(core, index)) for index in cores]
        axis = max(controls.split - 1, 0)
        if shape[axis] % len(starts):
            raise KernelError(f"{controls.m}x{controls.n} cannot be split between two cores")
        shape[axis] //= len(starts)
        alignment = ALIGNMENT if start.space.on_chip else 1
        parts = [matrix_at(each, element, layout, shape[0], shape[1], alignment) for each in starts]
        return Joined(parts, axis)

    def _conversion(self, core: AICore, controls: Controls, control: int) -> Conversion:
        registers, mode = core.state(Registers), controls.quant

        def row(address: int, word: Format) -> Operand:
            return parameter_table(core, address).window(word, (controls.n, word.size))

        quant: Parameter = registers["quant_pre"] if mode.endswith("scalar") else None
        if mode.endswith("vec"):
            quant = row(_QUANT_ROW.of(registers["fpc"]) * _QUANT_ROW_BYTES, U64)
        slope: Parameter = registers["relu_alpha"] if controls.relu == "scalar_relu" else None
        if controls.relu == "vector_relu":
            slope = row(SLOPE_TABLE + _SLOPE_ROW.of(registers["fpc"]) * _SLOPE_ROW_BYTES, U32)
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


def _bursts(controls: Controls) -> int:
    m, n = controls[:2]
    if controls.layout == "nz2nz":
        return blocks(n, ACCUMULATOR_COLS)
    count, length = (m, n) if controls.layout == "nz2nd" else (n, m)
    return 1 if length == controls.target_stride else count


@ops.issue("pto.copy_matrix_cc_to_gm", "pto.copy_matrix_cc_to_cbuf", "pto.copy_matrix_cc_to_ub")
def copy_matrix(node: Node) -> Step:
    static = Writeback(node)

    def step(core: AICore, source: Buffer, target: Buffer, xm: int, xt: int) -> Task:
        controls = Controls.decode(xm, xt, static.space == "ub")
        return static.task(
            core, source.pointer, target.pointer, controls, core.state(Control).value
        )

    return step


def _control_settings(node: Node, clauses: Clauses) -> dict[Field, int]:
    """The fields of CTRL that a wrapper changes while it runs."""
    settings = {}
    if "sat" in clauses or "nosat" in clauses:
        settings[NO_SATURATION] = int("nosat" in clauses)
        settings[KEEP_NAN] = node.choose("mode", clauses.word("sat"), {None: 0, "preserve_nan": 1})
    if "atomic" in clauses:
        for field, key, words in (
            (ATOMIC_TYPE, "type", ATOMIC_TYPES),
            (ATOMIC_OPERATION, "op", ATOMIC_OPERATIONS),
        ):
            codes = {word: code for code, word in enumerate(words)}
            settings[field] = node.choose(f"atomic {key}", clauses.word("atomic", key), codes)
    return settings


def _payload(value: Value, operand: Any) -> int:
    """A scalar as a register holds it: a float as the bits of an f32."""
    is_float = isinstance(value.type, Format) and value.type.is_float
    return bit_pattern(operand, F32) if is_float else operand


def _set_registers(
    registers: Registers, clauses: Clauses, controls: Controls, operands: Sequence[Any]
) -> None:
    registers["loop3_para"] = 0
    loop3 = clauses.operands("loop3", operands) or (1, 0, 0)
    for field, value in zip(_LOOP3_FIELDS, loop3, strict=True):
        require_fits("an operand of loop3", value, field.width)
        registers["loop3_para"] |= value << field.low
    (row_step,) = clauses.operands("nz2dn", operands) or (1,)
    registers["channel_para"] = _ROW_STEP.set(0, row_step)
    quant, relu = clauses.operands("pre_quant", operands), clauses.operands("pre_relu", operands)
    for keyword, mode, given, register, field, row_bytes in (
        ("pre_quant", controls.quant, quant, "quant_pre", _QUANT_ROW, _QUANT_ROW_BYTES),
        ("pre_relu", controls.relu, relu, "relu_alpha", _SLOPE_ROW, _SLOPE_ROW_BYTES),
    ):
        if "vec" in mode:
            row = given[0].pointer.address % SLOPE_TABLE // row_bytes
            registers["fpc"] = field.set(registers["fpc"], row)
        elif "scalar" in mode:
            registers[register] = _payload(clauses.values(keyword)[0], given[0])
    if controls.clips:
        limit = relu[-1]
        registers["fix_clip_relu"] = bit_pattern(limit, F16) if isinstance(limit, float) else limit


@ops.issue("pto.mte_l0c_gm", "pto.mte_l0c_l1", "pto.mte_l0c_ub")
def mte_l0c(node: Node) -> Step:
    static = Writeback(node)
    clauses = Clauses(
        node,
        *("unit_flag", "pre_quant", "pre_relu", "nz2nd", "nz2dn", "nz2nz", "loop3", "sat", "nosat"),
        *{"gm": ["atomic"], "ub": ["dst_mode"], "l1": []}[static.space],
    )
    layout = next((word for word in ("nz2dn", "nz2nz") if word in clauses), "nz2nd")
    modes = []
    for keyword, words in (("pre_quant", QUANT_MODES), ("pre_relu", RELU_MODES)):
        word = clauses.word(keyword, "mode") or words[0]
        modes.append(node.choose(f"{keyword} mode", word, {each: each for each in words}))
        if ("vec" in modes[-1] or "scalar" in modes[-1]) and not clauses.values(keyword):
            raise InputError(f"the {keyword} mode {word} needs a payload")
    clips = len(clauses.values("pre_relu", "clip"))
    unit_flag = node.choose("unit flag", clauses.word("unit_flag"), _UNIT_FLAGS)
    split = node.choose("dst_mode", clauses.word("dst_mode"), _SPLITS)
    settings = _control_settings(node, clauses)

    def step(core: AICore, *operands: Any) -> Task:
        source, target, m, n, source_stride, target_stride = operands[:6]
        require_fits("m", m, _M.width)
        require_fits("n", n, _N.width)
        (channel_split,) = clauses.operands("nz2nz", operands) or (0,)
        (sub_block,) = clauses.operands("dst_mode", operands) or (0,)
        controls = Controls(
            *(m, n, source_stride, target_stride, layout, channel_split),
            *(modes[0], modes[1], clips, unit_flag, split, sub_block),
        )
        _set_registers(core.state(Registers), clauses, controls, operands)
        control = core.state(Control).value
        for field, value in settings.items():
            control = field.set(control, value)
        return static.task(core, source.pointer, target.pointer, controls, control)

    return step
