"""What an operation is: a function of a call, and the operands that it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from npusim.core.work.linx import BlockWork
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.masks import predicate_words
from npusim.isa.linx.dtypes import format_of
from npusim.isa.linx.encoding.names import ZERO
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import DataAttributes, TileHeader

Run = Callable[[Call], BlockWork | None]
"""Computes a block's results. One that returns no work is a plain sweep over its tiles."""

Control = Literal["compare", "rounding", "saturate", "atomic"]
_CONTROLS: tuple[Control, ...] = ("compare", "rounding", "saturate", "atomic")
_DEFAULTS = DataAttributes()

Flow = Literal["elements", "product", "move", "transpose", "scatter", "fold", "expansion"]
"""Which elements of its sources an element of a result comes from: see `tracing/flows.py`."""


@dataclass(frozen=True, slots=True)
class Operation:
    """An operation says what it takes. Whatever is left over is a mask, or is not understood."""

    run: Run
    tiles: int | None
    """How many source tiles it takes, unless it counts them itself."""
    registers: int = 0
    controls: tuple[Control, ...] = ()
    """The fields of the B.DATR that it reads, besides the type, the layout and the padding."""
    maskable: bool = True
    shares: bool = False
    """Whether its source or its result may be a shared tile."""
    takes_pairs: bool = False
    """Whether it is defined on 4-bit types."""
    mask_words: int | None = None
    """The most registers that its mask takes, where its type does not say."""
    flow: Flow | None = None
    """Without a flow, an analysis finds out by experiment what each element depends on."""
    axis: int = 0
    """The axis that a fold removes, or an expansion restores."""
    selectors: tuple[int, ...] = ()
    """The source tiles that only say which elements are moved, as a gather's offsets do."""
    converts: bool = False

    def is_masked(self, header: TileHeader) -> bool:
        """Tell whether a block has an execution mask: in registers, or as one source more."""
        if not (self.maskable and header.generation.since(Generation.LATE)):
            return False
        return header.mask_in_registers or len(header.sources) - 1 == self.tiles

    def mask_registers(self, header: TileHeader) -> range:
        """Say which of a block's registers hold its mask."""
        if not header.mask_in_registers:
            return range(0)
        words = self.mask_words or predicate_words(format_of(header.dtype or "U8"))
        return range(self.registers, self.registers + words)

    def surplus(self, header: TileHeader) -> str | None:
        """Name an operand that the block has and this operation has no use for."""
        masked, controls = self.is_masked(header), header.controls
        if header.mask_in_registers and not masked:
            return "an execution mask"
        if (controls.inverts_mask or controls.zeroes_idle) and not masked:
            return "a mask's controls and no mask"
        if header.shared and not self.shares:
            return "a shared tile"
        count = len(header.sources)
        if self.tiles is not None and count > self.tiles + (
            masked and not header.mask_in_registers
        ):
            return f"{count} source tiles"
        used = max(self.registers, self.mask_registers(header).stop)
        if any(register != ZERO for register in header.registers[used:]):
            return f"more than {used} registers"
        if header.generation.since(Generation.LATE):
            for name in _CONTROLS:
                if name not in self.controls and getattr(controls, name) != getattr(
                    _DEFAULTS, name
                ):
                    return f"the B.DATR's {name} field"
        return None


Choice = Callable[[TileHeader], Operation]
"""Picks the form of an operation that a block's words call for."""
