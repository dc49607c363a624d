"""The registers that a kernel sets before a raw copy: loops, padding, atomics and CTRL."""

from collections.abc import Sequence

from npusim.base.errors import InputError
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import I64, Format
from npusim.isa.pto.hardware.bursts import Repeat
from npusim.isa.pto.hardware.ctrl import (
    ATOMIC_OPERATION,
    ATOMIC_OPERATIONS,
    ATOMIC_TYPE,
    ATOMIC_TYPES,
    Control,
    Field,
    bit_pattern,
)
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()

_PAD_TYPES = ("i8", "i16", "i32", "f16", "bf16", "f32")
_PACKED_COUNTS = Field(21, 21), Field(0, 21)
_PACKED_STRIDES = Field(0, 40), Field(40, 24)


class Path:
    """The two hardware loops and the pad value of one direction, as `core.state(Path, name)`."""

    def __init__(self, core: AICore, name: str) -> None:
        self.counts = (1, 1)
        """Loop 2, then loop 1, as ptoas passes them; its legacy manual says the reverse."""
        self.strides = {1: (0, 0), 2: (0, 0)}
        self.pad_value = 0

    def around(self, repeats: Sequence[Repeat]) -> Sequence[Repeat]:
        """The loops of a copy. A wrapper with loops of its own resets the registers' counts."""
        if len(repeats) > 1:
            self.counts = (1, 1)
        outer, inner = self.counts
        if outer == inner == 1:
            return repeats
        return [*repeats, Repeat(inner, *self.strides[1]), Repeat(outer, *self.strides[2])]

    def pad_bytes(self, size: int) -> bytes:
        """The pad value as one element."""
        return Field(0, 8 * size).of(self.pad_value).to_bytes(size, "little")


def _pair(words: Sequence[int], packed: tuple[Field, Field]) -> tuple[int, int]:
    first, second = [field.of(words[0]) for field in packed] if len(words) == 1 else words
    return first, second


@ops.value("pto.set_loop_size_outtoub", "pto.set_loop_size_ubtoout", "pto.set_loop_size_outtol1")
def set_loop_size(node: Node) -> Step:
    path = node.name.rpartition("_")[2]

    def step(core: AICore, *counts: int) -> None:
        core.state(Path, path).counts = _pair(counts, _PACKED_COUNTS)

    return step


@ops.value(
    "pto.set_loop1_stride_outtoub",
    "pto.set_loop1_stride_ubtoout",
    "pto.set_loop1_stride_outtol1",
    "pto.set_loop2_stride_outtoub",
    "pto.set_loop2_stride_ubtoout",
    "pto.set_loop2_stride_outtol1",
)
def set_loop_stride(node: Node) -> Step:
    loop, path = 1 if "loop1" in node.name else 2, node.name.rpartition("_")[2]

    def step(core: AICore, *strides: int) -> None:
        core.state(Path, path).strides[loop] = _pair(strides, _PACKED_STRIDES)

    return step


def pad_type(value: Value) -> str | None:
    """Say so if `ptoas` would refuse a value as what a copy pads with."""
    fits = getattr(value.type, "name", None) in _PAD_TYPES
    return None if fits else f"pads with {', '.join(_PAD_TYPES)}, and {value.name} is {value.type}"


@ops.value("pto.set_mov_pad_val", rules=(lambda node: pad_type(node.operands[0]),))
@ops.value("pto.set_pad_val_outtol1")
def set_pad_value(node: Node) -> Step:
    format = node.operand_type(0, Format)
    path = "outtol1" if node.name.endswith("l1") else "outtoub"

    def step(core: AICore, value: float) -> None:
        core.state(Path, path).pad_value = bit_pattern(value, format)

    return step


@ops.value("pto.get_ctrl")
def get_ctrl(node: Node) -> Step:
    return lambda core: constant(core.state(Control).value, I64).item()


@ops.value("pto.set_ctrl", sets_mode=True)
def set_ctrl(node: Node) -> Step:
    def step(core: AICore, value: int) -> None:
        core.state(Control).replace(value, node.site)

    return step


@ops.inline("pto.ctrl_state_guard")
def ctrl_state_guard(out: Emitter, node: Node) -> None:
    """Run a region with CTRL's `controlled_bits` as in `required_bits`, and then restore CTRL."""
    names = "controlled_bits", "required_bits"
    node.ignore(*names)
    node.require_operands(0)
    controlled, required = map(node.operation.option, names)
    if type(controlled) is not int or type(required) is not int or len(node.operation.regions) != 1:
        raise InputError(f"{node.name} needs controlled_bits(N), required_bits(N) and a region")

    def enter(core: AICore) -> int:
        control = core.state(Control)
        saved = control.value
        control.replace(saved & ~controlled | required & controlled, node.site)
        return saved

    def leave(core: AICore, saved: int) -> None:
        core.state(Control).replace(saved, node.site)

    saved = out.fresh()
    out.line(f"{saved} = {out.bind(enter)}(core)")
    out.region(node.operation.regions[0])
    out.line(f"{out.bind(leave)}(core, {saved})")


@ops.value(
    "pto.set_atomic_none",
    "pto.set_atomic_f32",
    "pto.set_atomic_f16",
    "pto.set_atomic_s16",
    "pto.set_atomic_s32",
    "pto.set_atomic_s8",
    "pto.set_atomic_bf16",
    sets_mode=True,
)
@ops.value("pto.set_atomic_add", "pto.set_atomic_max", "pto.set_atomic_min")
def set_atomic(node: Node) -> Step:
    word = node.name.rpartition("_")[2]
    if word in ATOMIC_TYPES:
        field, code = ATOMIC_TYPE, ATOMIC_TYPES.index(word)
    else:
        field, code = ATOMIC_OPERATION, ATOMIC_OPERATIONS.index(word)

    def step(core: AICore) -> None:
        core.state(Control).set(field, code, node.site)

    return step


@ops.value("pto.set_store_atomic_cfg")
def set_store_atomic_cfg(node: Node) -> Step:
    """Accept the setting of the scalar unit's `st_atomic`, to which no op of the dialect lowers."""
    return lambda core, config: None
