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

_RELU = {"no_relu": False, "normal_relu": True}

Quant = int | Tile
"""A quantisation word, or a tile with a word or a factor for each column."""


def pick(operands: tuple[Any, ...], index: int) -> tuple[Any, tuple[Quant, ...]]:
    """An op's target, and the operands on either side of it, which say how to quantise."""
    return operands[index], operands[:index] + operands[index + 1 :]


def conversion(
    core: AICore, target: Format, cols: int, quant: Quant | None = None, *, relu: bool = False
) -> Conversion:
    """How `cols` columns leave the accumulator, given a quantisation word or a tile of them."""
    control = core.state(Control).value
    if not isinstance(quant, Tile):
        return Conversion(target, control, quant, relu=relu)
    element = quant.type.element
    factors = element if element.is_float else None
    return Conversion(target, control, quant.region(1, cols), factors, relu)


class Epilogue:
    """What one static op asks of the fixpipe."""

    def __init__(self, node: Node, space: str, extra_operands: int) -> None:
        self.relu = node.choice("reluPreMode", _RELU, "no_relu")
        if space != "l0c" and (self.relu or extra_operands):
            raise InputError(f"{node.name} can only quantise or apply ReLU to an accumulator")
        if extra_operands > 1:
            raise InputError(f"{node.name} takes a scaling tile or a scalar, but not both")

    def __call__(
        self, core: AICore, target: Format, cols: int, quant: Sequence[Quant]
    ) -> Conversion:
        return conversion(core, target, cols, *quant, relu=self.relu)
