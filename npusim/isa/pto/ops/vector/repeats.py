"""`pto.ub.*`: the vector instructions of A2 and A3, which work from UB to UB (`VPTOUbOps.td`).

Each repeat covers eight 32-byte blocks, and strides count blocks. A mask register picks the same
lanes of every repeat or, in count mode, says how many elements there are in all.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from npusim.core.errors import UnsupportedError
from npusim.core.task import Task
from npusim.core.work import TileWork
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import FORMATS, Array, Format
from npusim.isa.pto.control import Control, Field
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.vector.registers import BLOCK_BYTES, BLOCKS
from npusim.isa.pto.ops.vector.table import mnemonic
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.values import Buffer, element_of, require_aligned, require_route
from npusim.isa.tile.elementwise import elementwise
from npusim.memory.window import Window

ops = OpTable(explicit_sync=True)

_COUNT_MODE = Field(56)
_WORD = Field(0, 64)
_COUNT = Field(0, 32)

_BINARY = ("add", "sub", "mul", "div", "max", "min", "and", "or", "addrelu")
_UNARY = ("not", "abs", "relu", "exp", "sqrt", "rsqrt")
_INSTRUCTIONS = {
    **{f"v{name}": ("binary", name) for name in _BINARY},
    **{f"v{name}": ("unary", name) for name in _UNARY},
    "vln": ("unary", "log"),
    **{f"v{name}s": ("scalar", name) for name in ("add", "mul", "max", "min")},
    **{f"v{name}": ("scalar", name) for name in ("shl", "shr")},
    "vdup": ("fill", "copy"),
}
_OPERANDS = {"binary": (3, 0), "unary": (2, 0), "scalar": (2, 1), "fill": (1, 1)}
"""How many buffers and then scalars come before the repeat count."""


class _MaskRegister:
    def __init__(self, core: AICore) -> None:
        self.bits = -1


class _Patch(NamedTuple):
    """The same lanes of some blocks of some repeats."""

    repeats: range
    blocks: range
    lanes: range

    def window(self, buffer: Buffer, element: Format, block: int, repeat: int) -> Window:
        """The patch in a buffer with these strides."""
        strides = repeat * BLOCK_BYTES, block * BLOCK_BYTES, element.size
        axes = list(zip(self, strides, strict=True))
        start = buffer.pointer.plus(sum(axis.start * stride for axis, stride in axes))
        return start.window(element, *((len(axis), stride) for axis, stride in axes))


def _patches(core: AICore, repeats: int, per_block: int) -> Iterator[_Patch]:
    bits, lanes = core.state(_MaskRegister).bits, BLOCKS * per_block
    if _COUNT_MODE.of(core.state(Control).value):
        whole, rest = divmod(_COUNT.of(bits), lanes)
        yield _Patch(range(whole), range(BLOCKS), range(per_block))
        yield from _masked(range(whole, whole + 1), (1 << rest) - 1, per_block)
    else:
        yield from _masked(range(repeats), bits, per_block)


def _masked(repeats: range, bits: int, per_block: int) -> Iterator[_Patch]:
    """One patch for each run of active lanes, over the neighbouring blocks that share it."""
    for mask, blocks in _runs([Field(b * per_block, per_block).of(bits) for b in range(BLOCKS)]):
        for active, lanes in _runs([mask >> lane & 1 for lane in range(per_block)]):
            if active:
                yield _Patch(repeats, blocks, lanes)


def _runs(values: list[int]) -> Iterator[tuple[int, range]]:
    start = 0
    for value, run in groupby(values):
        stop = start + len(list(run))
        yield value, range(start, stop)
        start = stop


@ops.issue(*(f"pto.ub.{name}" for name in _INSTRUCTIONS))
def repeated(node: Node) -> Step:
    """The buffers, any scalar's bits, the repeats, the block strides, then the repeat strides."""
    pattern, name = _INSTRUCTIONS[mnemonic(node)]
    count, scalars = _OPERANDS[pattern]
    strided = max(count, 2)
    node.require_operands(count + scalars + 1 + 2 * strided)
    require_route(node, *["ub"] * count)
    element = element_of(node, 0)
    if name == "shr":
        element = FORMATS[
            f"u{element.bits}"
        ]  # `ptoas` picks the unsigned instruction for any type.
    function = (lambda value: value) if pattern == "fill" else elementwise(name, element)
    per_block, raw = BLOCK_BYTES // element.size, FORMATS[f"u{element.bits}"]
    lanes = BLOCKS * per_block

    def step(core: AICore, *operands: Any) -> Task:
        buffers, (repeats, *strides) = operands[:count], operands[count + scalars :]
        numbers = [constant(n, raw).view(element.dtype) for n in operands[count : count + scalars]]
        patches = [patch for patch in _patches(core, repeats, per_block) if patch.repeats]
        rows = max((patch.repeats.stop for patch in patches), default=0)
        if rows > 1 and not strides[strided]:
            raise UnsupportedError("repeats that all write the same blocks are not supported")
        for buffer in buffers:
            require_aligned(buffer.pointer)
        results, *sources = (
            [patch.window(buffer, element, block, repeat) for patch in patches]
            for buffer, block, repeat in zip(buffers, strides, strides[strided:], strict=False)
        )

        def compute(*arrays: Array) -> Any:
            values = [function(*arrays[i :: len(patches)], *numbers) for i in range(len(patches))]
            return values[0] if len(values) == 1 else values

        work = TileWork(pattern, name, element.name, element.bits, rows, lanes, lanes)
        return Task(node.site, "V", work, compute, [w for each in sources for w in each], results)

    return step


@ops.value("pto.ub.set_mask")
def set_mask(node: Node) -> Step:
    def step(core: AICore, low: int, high: int) -> None:
        core.state(_MaskRegister).bits = _WORD.of(high) << _WORD.width | _WORD.of(low)

    return step


@ops.value("pto.ub.set_mask_count", "pto.ub.set_mask_norm")
def set_mask_mode(node: Node) -> Step:
    counts = node.name.endswith("count")

    def step(core: AICore) -> None:
        control = core.state(Control)
        control.value = _COUNT_MODE.set(control.value, counts)

    return step
