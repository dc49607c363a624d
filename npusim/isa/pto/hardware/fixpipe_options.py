"""The fixpipe's options as tile ops spell them."""

from collections.abc import Sequence
from typing import Any

from npusim.base.errors import InputError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.ctrl import Control
from npusim.isa.pto.hardware.fixpipe import Conversion
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import TileType

_RELU = {"no_relu": False, "normal_relu": True}
_TABLE_STEP = 128
"""The register that points at a scaling tile counts this many bytes (`SetFPC` in pto-isa)."""

Quant = int | Tile
"""A quantisation word, or a tile with a word or a factor for each column."""


def pick(operands: tuple[Any, ...], index: int) -> tuple[Any, tuple[Quant, ...]]:
    """An op's target, and the operands on either side of it, which say how to quantise."""
    return operands[index], operands[:index] + operands[index + 1 :]


def conversion(
    core: AICore,
    target: Format,
    cols: int,
    quant: Quant | None = None,
    *,
    relu: bool = False,
    first_col: int = 0,
) -> Conversion:
    """How `cols` columns leave the accumulator, given a quantisation word or a tile of them."""
    control = core.state(Control).value
    if not isinstance(quant, Tile):
        return Conversion(target, control, quant, relu=relu)
    element = quant.type.element
    factors = element if element.is_float else None
    return Conversion(target, control, quant.region(1, cols, 0, first_col), factors, relu)


class Epilogue:
    """What one static op asks of the fixpipe."""

    def __init__(self, node: Node, source: TileType, target: Format, extra_operands: int) -> None:
        self.relu = node.choice("reluPreMode", _RELU, "no_relu")
        if source.space != "l0c" and (self.relu or extra_operands):
            raise InputError(f"{node.name} can only quantise or apply ReLU to an accumulator")
        if extra_operands > 1:
            raise InputError(f"{node.name} takes a scaling tile or a scalar, but not both")
        old = source.element
        casts = old.is_float == target.is_float and (old.is_float or old.size == target.size)
        if source.space == "l0c" and not extra_operands and not casts:
            message = f"the fixpipe does not convert {old} to {target}, but writes the {old} bits"
            node.report("device", "warning", message, "give it a quantisation scalar or tile")
        self._node, self._target = node, target

    def __call__(
        self, core: AICore, cols: int, quant: Sequence[Quant], first_col: int = 0
    ) -> Conversion:
        """Find how some columns leave the accumulator. Each has its own entry of a scaling tile."""
        factors = quant[0] if quant else None
        if isinstance(factors, Tile):
            start = factors.address + first_col * factors.type.element.size
            if start % _TABLE_STEP:
                message = (
                    f"the factors in {factors.name} start at byte {start} of FB, and the card "
                    f"takes them from byte {start - start % _TABLE_STEP}"
                )
                hint = f"start them at a multiple of {_TABLE_STEP} bytes"
                core.device.report(self._node.finding("device", "error", message, hint))
        return conversion(core, self._target, cols, factors, relu=self.relu, first_col=first_col)
