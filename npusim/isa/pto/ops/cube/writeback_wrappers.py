"""`mte_l0c_*`: each sets the registers and fields that ptoas would, and then writes back."""

from collections.abc import Sequence
from typing import Any

from npusim.base.errors import InputError, KernelError
from npusim.core.task import Task
from npusim.isa.numerics.formats import F16, F32, Format
from npusim.isa.pto.hardware.ctrl import (
    ATOMIC_OPERATION,
    ATOMIC_OPERATIONS,
    ATOMIC_TYPE,
    ATOMIC_TYPES,
    KEEP_NAN,
    NO_SATURATION,
    Control,
    Field,
    bit_pattern,
)
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.unit_flags import CHECK, CHECK_AND_FLIP, OFF
from npusim.isa.pto.ir.clauses import Clauses
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import pointers
from npusim.isa.pto.ops.cube import micro_rules as rules
from npusim.isa.pto.ops.cube.operands import require_fits
from npusim.isa.pto.ops.cube.registers import Registers
from npusim.isa.pto.ops.cube.writeback import (
    LOOP3_FIELDS,
    M_FIELD,
    N_FIELD,
    QUANT_MODES,
    QUANT_WORDS,
    RELU_MODES,
    ROW_STEP,
    SLOPES,
    Writeback,
    WritebackControls,
)
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(explicit_sync=True, pipe="FIX")
_RULES = pointers(2), rules.quantiser, rules.activation, rules.writeback_layout

_CLAUSES = (
    "unit_flag",
    "pre_quant",
    "pre_relu",
    "nz2nd",
    "nz2dn",
    "nz2nz",
    "loop3",
    "sat",
    "nosat",
)
_MORE_CLAUSES = {"gm": ("atomic",), "ub": ("dst_mode",), "l1": ()}
_UNIT_FLAGS = {None: OFF, "off": OFF, "check_only": CHECK, "check_and_clear": CHECK_AND_FLIP}
_SPLIT_AXES = {None: None, "split_m": 0, "split_n": 1}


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


def _mode(node: Node, clauses: Clauses, keyword: str, modes: Sequence[str]) -> str:
    word = clauses.word(keyword, "mode") or modes[0]
    if word.lower() == "pwl":  # The dialect has the word, and no target has the mode.
        raise KernelError(f"{node.name} has no piecewise-linear ReLU", kind="illegal")
    mode = node.choose(f"{keyword} mode", word, {each: each for each in modes})
    if ("vec" in mode or "scalar" in mode) and not clauses.values(keyword):
        raise InputError(f"the {keyword} mode {word} needs a payload")
    return mode


def _payload(value: Value, operand: Any) -> int:
    """A scalar as a register holds it: a float as the bits of an f32."""
    is_float = isinstance(value.type, Format) and value.type.is_float
    return bit_pattern(operand, F32) if is_float else operand


def _set_registers(
    registers: Registers, clauses: Clauses, controls: WritebackControls, operands: Sequence[Any]
) -> None:
    registers["loop3_para"] = 0
    loop3 = clauses.operands("loop3", operands) or (1, 0, 0)
    for field, value in zip(LOOP3_FIELDS, loop3, strict=True):
        require_fits("an operand of loop3", value, field.width)
        registers["loop3_para"] |= value << field.low
    (row_step,) = clauses.operands("nz2dn", operands) or (1,)
    registers["channel_para"] = ROW_STEP.set(0, row_step)
    quant, relu = clauses.operands("pre_quant", operands), clauses.operands("pre_relu", operands)
    if "vec" in controls.quant:
        QUANT_WORDS.select(registers, quant[0].pointer.address)
    elif "scalar" in controls.quant:
        registers["quant_pre"] = _payload(clauses.values("pre_quant")[0], quant[0])
    if controls.relu == "vector_relu":
        SLOPES.select(registers, relu[0].pointer.address)
    elif controls.relu == "scalar_relu":
        registers["relu_alpha"] = _payload(clauses.values("pre_relu")[0], relu[0])
    if controls.clips:
        limit = relu[-1]
        registers["fix_clip_relu"] = bit_pattern(limit, F16) if isinstance(limit, float) else limit


@ops.issue("pto.mte_l0c_gm", "pto.mte_l0c_l1", rules=_RULES)
@ops.issue("pto.mte_l0c_ub", rules=(*_RULES, rules.vector_cores))
def mte_l0c(node: Node) -> Step:
    static = Writeback(node)
    clauses = Clauses(node, *_CLAUSES, *_MORE_CLAUSES[static.space])
    layout = next((word for word in ("nz2dn", "nz2nz") if word in clauses), "nz2nd")
    quant = _mode(node, clauses, "pre_quant", QUANT_MODES)
    relu = _mode(node, clauses, "pre_relu", RELU_MODES)
    clips = len(clauses.values("pre_relu", "clip"))
    unit_flag = node.choose("unit flag", clauses.word("unit_flag"), _UNIT_FLAGS)
    split_axis = node.choose("dst_mode", clauses.word("dst_mode"), _SPLIT_AXES)
    settings = _control_settings(node, clauses)

    def step(core: AICore, *operands: Any) -> Task:
        source, target, m, n, source_stride, target_stride = operands[:6]
        require_fits("m", m, M_FIELD.width)
        require_fits("n", n, N_FIELD.width)
        (channel_split,) = clauses.operands("nz2nz", operands) or (0,)
        (sub_block,) = clauses.operands("dst_mode", operands) or (0,)
        controls = WritebackControls(
            m=m,
            n=n,
            source_stride=source_stride,
            target_stride=target_stride,
            layout=layout,
            channel_split=channel_split,
            quant=quant,
            relu=relu,
            clips=clips,
            unit_flag=unit_flag,
            split_axis=split_axis,
            sub_block=sub_block,
        )
        _set_registers(core.state(Registers), clauses, controls, operands)
        control = core.state(Control).changed(settings)
        return static.task(core, source.pointer, target.pointer, controls, control)

    return step
