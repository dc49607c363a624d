"""What the fixpipe does to an accumulator on its way into a pipe."""

from dataclasses import dataclass, replace
from typing import Any

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import F32, FORMATS, Format
from npusim.isa.pto.hardware.ctrl import bit_pattern
from npusim.isa.pto.hardware.fixpipe import Conversion
from npusim.isa.pto.hardware.fixpipe_options import conversion
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import TileType

_SIGNED = 1 << 46
"""The bit of a quantisation word that asks for signed bytes."""
_LAYOUTS: dict[str, dict[str, Any]] = {
    "nz2nd": {"blayout": "row_major", "slayout": "none_box"},
    "nz2dn": {"blayout": "col_major", "slayout": "none_box"},
    "nz2nz": {"blayout": "col_major", "slayout": "row_major", "fractal": 512},
}
_SCALED = {
    "req8": "i8",
    "deqf16": "f16",
    "qf322b8_pre": "i8",
    "qf322f16_pre": "f16",
    "qf322bf16_pre": "bf16",
    "qs322bf16_pre": "bf16",
    "qf322hif8_pre": "hif8",
    "qf322fp8_pre": "e4m3",
}
_QUANTS: dict[str, tuple[Format | None, bool]] = {
    "no_convert": (None, False),
    "f32_f16": (FORMATS["f16"], False),
    "f32_bf16": (FORMATS["bf16"], False),
    **{
        f"{mode}_{source}": (FORMATS[target], True)
        for mode, target in _SCALED.items()
        for source in ("scalar", "vec")
    },
}
"""The result's format, and whether the mode takes a scale."""


@dataclass
class Epilogue:
    """A pipe's `acc_push_epilogue`, and the scale that the kernel has set for it."""

    layout: str = "nz2nd"
    target: Format | None = None
    scaled: bool = False
    relu: bool = False
    scale: float | Tile | None = None

    def entry_type(self, pushed: TileType) -> TileType:
        """The type of a pushed tile once it is in its slot."""
        if pushed.space != "l0c":
            return pushed
        return replace(pushed, element=self.target or pushed.element, **_LAYOUTS[self.layout])

    def conversion(self, core: AICore, pushed: TileType, left: int, cols: int) -> Conversion:
        """How some columns of an accumulator are converted."""
        scale, target = self.scale, self.target or pushed.element
        if not self.scaled:
            return conversion(core, target, cols, relu=self.relu)
        if scale is None:
            hint = "call pto.set_quant_scalar or pto.set_quant_vector first"
            raise KernelError("this pipe quantises, and has no scale", hint=hint)
        if isinstance(scale, Tile):
            whole = conversion(core, target, cols, scale, relu=self.relu)
            return whole._replace(quant=scale.region(1, cols, 0, left))
        return conversion(core, target, cols, bit_pattern(scale, F32) | _SIGNED, relu=self.relu)


def read_epilogue(node: Node) -> Epilogue:
    """The epilogue of an op that initialises a pipe."""
    given = node.attribute("acc_push_epilogue", {})
    layout = node.choose("layout", given.get("layout", "nz2nd"), {name: name for name in _LAYOUTS})
    target, scaled = node.choose("quant mode", given.get("quant", "no_convert"), _QUANTS)
    relu = node.choose(
        "relu", given.get("relu", "no_relu"), {"no_relu": False, "normal_relu": True}
    )
    return Epilogue(layout, target, scaled, relu)
