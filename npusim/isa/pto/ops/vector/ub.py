"""`pto.ub.*`: the vector instructions of A2 and A3, which work from UB to UB (`VPTOUbOps.td`).

Each repeat covers eight 32-byte blocks, and strides count blocks. A mask register picks the same
lanes of every repeat or, in count mode, says how many elements there are in all.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from npusim.base.errors import UnsupportedError
from npusim.core.task import Task
from npusim.core.work.aicore import BLOCK_BYTES, Placement, TileWork
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import FORMATS, Array, Format
from npusim.isa.pto.arith.elementwise import function_of
from npusim.isa.pto.hardware.ctrl import COUNT_MODE, Control, Field
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, element_of, require_aligned, require_route
from npusim.isa.pto.ir.facts import Facts, by_target
from npusim.isa.pto.ir.kinds import BUFFER, INTEGER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers, pointer_in
from npusim.isa.pto.translate.registry import (
    OpTable,
    Step,
)
from npusim.isa.pto.vecscope.registers import BLOCKS
from npusim.memory.window import Window

RULES = (pointer_in("ub"), numbers(*["i64"] * 7))
ops = OpTable(explicit_sync=True, rules=RULES)

_WORD = Field(0, 64)
_COUNT = Field(0, 32)
_FIELD_VALUES = 1 << 8
"""The range of a repeat count or a stride, as `VPTOLLVMEmitter.cpp` packs them."""


class _Form(NamedTuple):
    """An op's operands: buffers, scalars' bits, the repeats, block strides and repeat strides."""

    name: str
    buffers: int
    scalars: int
    strides: int
    """The number of strides of each kind. `vdup` has some for a source that it lacks."""


_BINARY = {
    "pto.ub.vadd": Facts("add", price="add"),
    "pto.ub.vsub": Facts("sub", price="add"),
    "pto.ub.vmul": Facts("mul", price="multiply"),
    "pto.ub.vdiv": Facts("div", price="divide"),
    "pto.ub.vmax": Facts("max", price="simple"),
    "pto.ub.vmin": Facts("min", price="simple"),
    "pto.ub.vand": Facts("and", price="simple"),
    "pto.ub.vor": Facts("or", price="simple"),
    "pto.ub.vaddrelu": Facts("addrelu", price=("add", "simple")),
}
_UNARY = {
    "pto.ub.vnot": Facts("not", price="simple"),
    "pto.ub.vabs": Facts("abs", price="simple"),
    "pto.ub.vrelu": Facts("relu", price="simple"),
    "pto.ub.vexp": Facts("exp", price="exp"),
    "pto.ub.vsqrt": Facts("sqrt", price="sqrt"),
    "pto.ub.vrsqrt": Facts("rsqrt", price=by_target(a3="simple", a5=("sqrt", "divide"))),
    "pto.ub.vln": Facts("log", price="log"),
}
_WITH_SCALAR = {
    "pto.ub.vadds": Facts("add", price="add"),
    "pto.ub.vmuls": Facts("mul", price="multiply"),
    "pto.ub.vmaxs": Facts("max", price="simple"),
    "pto.ub.vmins": Facts("min", price="simple"),
    "pto.ub.vshl": Facts("shl", price="simple"),
    "pto.ub.vshr": Facts("shr", price="simple"),
}
_FILL = {"pto.ub.vdup": Facts("copy", price="copy")}
_FORMS = {
    **dict.fromkeys(_BINARY, _Form("binary", buffers=3, scalars=0, strides=3)),
    **dict.fromkeys(_UNARY, _Form("unary", buffers=2, scalars=0, strides=2)),
    **dict.fromkeys(_WITH_SCALAR, _Form("scalar", buffers=2, scalars=1, strides=2)),
    **dict.fromkeys(_FILL, _Form("fill", buffers=1, scalars=1, strides=2)),
}


class _MaskRegister:
    def __init__(self, core: AICore) -> None:
        self.bits = -1


class Patch(NamedTuple):
    """A box of active elements: a range of lanes, in a range of blocks, in a range of repeats."""

    repeats: range
    blocks: range
    lanes: range

    def window(self, buffer: Buffer, element: Format, block: int, repeat: int) -> Window:
        """Locate the patch in a buffer with these strides."""
        strides = repeat * BLOCK_BYTES, block * BLOCK_BYTES, element.size
        axes = list(zip(self, strides, strict=True))
        start = buffer.pointer.plus(sum(axis.start * stride for axis, stride in axes))
        return start.window(element, *((len(axis), stride) for axis, stride in axes))


def active_patches(core: AICore, repeats: int, per_block: int) -> Iterator[Patch]:
    """Yield the elements that the mask register leaves active in some repeats."""
    bits, lanes = core.state(_MaskRegister).bits, BLOCKS * per_block
    if COUNT_MODE.of(core.state(Control).value):
        whole, rest = divmod(_COUNT.of(bits), lanes)
        yield Patch(range(whole), range(BLOCKS), range(per_block))
        yield from _masked(range(whole, whole + 1), (1 << rest) - 1, per_block)
    else:
        yield from _masked(range(repeats), bits, per_block)


def encoded(core: AICore, node: Node, fields: Sequence[int]) -> Sequence[int]:
    """Give the values that an op's last operands have in the instruction, which keeps 8 bits."""
    if 0 <= min(fields) <= max(fields) < _FIELD_VALUES:
        return fields
    for operand, value in zip(node.operands[-len(fields) :], fields, strict=True):
        if value != (kept := value % _FIELD_VALUES):
            message = f"{node.name} has 8 bits for {operand.name}, so its {value} acts as {kept}"
            hint = "keep repeats and strides below 256, by splitting the op"
            core.device.report(node.finding("device", "error", message, hint))
    return [value % _FIELD_VALUES for value in fields]


def require_moving(repeats: int, stride: int) -> None:
    """Refuse a destination whose repeats would overwrite one another."""
    if repeats > 1 and not stride:
        raise UnsupportedError("repeats that all write the same blocks are not supported")


def _masked(repeats: range, bits: int, per_block: int) -> Iterator[Patch]:
    """Yield a patch for each run of active lanes, over the neighbouring blocks that share it."""
    for mask, blocks in _runs([Field(b * per_block, per_block).of(bits) for b in range(BLOCKS)]):
        for active, lanes in _runs([mask >> lane & 1 for lane in range(per_block)]):
            if active:
                yield Patch(repeats, blocks, lanes)


def _runs(values: list[int]) -> Iterator[tuple[int, range]]:
    start = 0
    for value, run in groupby(values):
        stop = start + len(list(run))
        yield value, range(start, stop)
        start = stop


@ops.issue(_BINARY, _UNARY, _WITH_SCALAR, _FILL, pipe="V")
def repeated(node: Node) -> Step:
    """Compute the first buffer from the others. `ptoas` makes every right shift a logical one."""
    form, name = _FORMS[node.name], node.facts.operation
    node.takes(*[BUFFER] * form.buffers, *[INTEGER] * (form.scalars + 1 + 2 * form.strides))
    require_route(node, *["ub"] * form.buffers)
    unsigned = FORMATS[f"u{element_of(node, 0).bits}"]
    element = unsigned if name == "shr" else element_of(node, 0)
    function = (lambda value: value) if node.name in _FILL else function_of(node, element)
    per_block = BLOCK_BYTES // element.size
    lanes, chain = BLOCKS * per_block, node.price

    def step(core: AICore, *operands: Any) -> Task:
        buffers, integers = operands[: form.buffers], operands[form.buffers :]
        scalars = [
            constant(bits, unsigned).view(element.dtype) for bits in integers[: form.scalars]
        ]
        repeats, *strides = encoded(core, node, integers[form.scalars :])
        block_strides, repeat_strides = strides[: form.strides], strides[form.strides :]
        patches = [patch for patch in active_patches(core, repeats, per_block) if patch.repeats]
        rows = max((patch.repeats.stop for patch in patches), default=0)
        require_moving(rows, repeat_strides[0])
        windows: list[Window] = []
        placement: list[Placement] = []
        for buffer, block, repeat in zip(buffers, block_strides, repeat_strides, strict=False):
            require_aligned(buffer.pointer)
            windows += [patch.window(buffer, element, block, repeat) for patch in patches]
            placement.append(Placement.of(buffer.pointer.address, repeat * BLOCK_BYTES, block))
        count = len(patches)

        def compute(*sources: Array) -> Any:
            values = [function(*sources[patch::count], *scalars) for patch in range(count)]
            return values[0] if count == 1 else values

        kind = form.name, name, element.name, element.bits
        work = TileWork(*kind, rows, lanes, lanes, chain=chain, placement=tuple(placement))
        return Task(node.site, node.pipe, work, compute, windows[count:], windows[:count])

    return step


@ops.value("pto.ub.set_mask")
def set_mask(node: Node) -> Step:
    def step(core: AICore, low: int, high: int) -> None:
        core.state(_MaskRegister).bits = _WORD.of(high) << _WORD.width | _WORD.of(low)

    return step


@ops.value("pto.ub.set_mask_count", "pto.ub.set_mask_norm", sets_mode=True)
def set_mask_mode(node: Node) -> Step:
    counts = node.name.endswith("count")

    def step(core: AICore) -> None:
        core.state(Control).set(COUNT_MODE, counts, node.site)

    return step
