"""The registers and tables that steer the cube's raw loads and writebacks."""

from npusim.base.errors import UnsupportedError
from npusim.isa.pto.hardware.ctrl import Field
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.space import Space

ops = OpTable()

_SETTERS = (
    "pto.set_mte2_nz_para",
    "pto.set_loop3_para",
    "pto.set_channel_para",
    "pto.set_quant_pre",
    "pto.set_relu_alpha",
    "pto.set_fix_clip_relu",
    "pto.set_fpc",
)
_HIGH_PART = 40
"""A register that is set from two operands has the second from this bit on."""
_TABLE, _TABLE_OFFSET = Field(16, 16), Field(0, 16)
SLOPE_TABLE = 1 << _TABLE.low
"""Addresses in FB from here on are the table of ReLU slopes; those below are quantisation words."""


class Registers(dict[str, int]):
    """Each register by the name that follows `set_`, as `core.state(Registers)`."""

    def __init__(self, core: AICore) -> None:
        super().__init__({name.removeprefix("pto.set_"): 0 for name in _SETTERS})


def _slope_table(core: AICore) -> Space:
    return Space.buffer("fb", core.device.machine["buffers.fb"])


def parameter_table(core: AICore, address: int) -> Pointer:
    """The byte that an address in FB names."""
    if address >= 2 * SLOPE_TABLE:
        raise UnsupportedError(f"FB's table {_TABLE.of(address)} is not modelled")
    space = core.state(_slope_table) if address >= SLOPE_TABLE else core.space("fb")
    return Pointer(space, _TABLE_OFFSET.of(address))


@ops.value(*_SETTERS)
def set_register(node: Node) -> Step:
    name = node.name.removeprefix("pto.set_")

    def step(core: AICore, low: int, high: int = 0) -> None:
        core.state(Registers)[name] = low | high << _HIGH_PART

    return step
