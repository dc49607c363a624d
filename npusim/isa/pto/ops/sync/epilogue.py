"""What the fixpipe does to an accumulator on its way into a pipe."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from npusim.base.errors import InputError, KernelError
from npusim.isa.numerics.formats import F32, FORMATS, I8, U8, Format
from npusim.isa.pto.hardware.ctrl import bit_pattern
from npusim.isa.pto.hardware.fixpipe import Conversion
from npusim.isa.pto.hardware.fixpipe_options import conversion
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.pipes import PipeEnd, other_ends
from npusim.isa.pto.syntax.types import TileType

_SIGNED = 1 << 46
"""The bit of a quantisation word that asks for signed bytes."""
LAYOUTS: dict[str, dict[str, Any]] = {
    "nz2nd": {"blayout": "row_major", "slayout": "none_box"},
    "nz2dn": {"blayout": "col_major", "slayout": "none_box"},
    "nz2nz": {"blayout": "col_major", "slayout": "row_major", "fractal": 512},
}


class Quant(NamedTuple):
    """A quant mode of a pipe."""

    sources: str
    """The element types of the accumulators that it takes."""
    target: str | None = None
    scale: str | None = None
    """Whether it takes one `scalar` scale, a `vec` with one for each column, or none."""
    needs_a5: bool = False
    in_pipes: bool = True
    """Whether `ptoas` offers it for a pipe."""

    @property
    def results(self) -> list[str]:
        """The element types that a consumer may pop."""
        if self.target == I8.name and self.scale == "scalar":
            return [I8.name, U8.name]
        return (self.target or self.sources).split()


QUANTS = {
    "no_convert": Quant("f32 i32"),
    "f32_f16": Quant("f32", "f16"),
    "f32_bf16": Quant("f32", "bf16"),
    "req8_scalar": Quant("i32", "i8", "scalar"),
    "req8_vec": Quant("i32", "i8", "vec"),
    "deqf16_scalar": Quant("i32", "f16", "scalar"),
    "deqf16_vec": Quant("i32", "f16", "vec"),
    "qf322b8_pre_scalar": Quant("f32", "i8", "scalar"),
    "qf322b8_pre_vec": Quant("f32", "i8", "vec"),
    "qf322f16_pre_scalar": Quant("f32", "f16", "scalar"),
    "qf322f16_pre_vec": Quant("f32", "f16", "vec", in_pipes=False),
    "qf322bf16_pre_scalar": Quant("f32", "bf16", "scalar"),
    "qf322bf16_pre_vec": Quant("f32", "bf16", "vec", in_pipes=False),
    "qs322bf16_pre_scalar": Quant("i32", "bf16", "scalar", needs_a5=True),
    "qs322bf16_pre_vec": Quant("i32", "bf16", "vec", needs_a5=True),
    "qf322hif8_pre_scalar": Quant("f32", "hif8", "scalar", needs_a5=True),
    "qf322hif8_pre_vec": Quant("f32", "hif8", "vec", in_pipes=False),
    "qf322fp8_pre_scalar": Quant("f32", "e4m3", "scalar", needs_a5=True),
    "qf322fp8_pre_vec": Quant("f32", "e4m3", "vec", in_pipes=False),
}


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
        return replace(pushed, element=self.target or pushed.element, **LAYOUTS[self.layout])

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
        word = bit_pattern(scale, F32) | (0 if target == U8 else _SIGNED)
        return conversion(core, target, cols, word, relu=self.relu)


def read_epilogue(node: Node, module: Module) -> Epilogue:
    """Read the epilogue of an op that sets up a pipe.

    A scalar scale gives bytes of the sign that the consumer pops (pto-isa's SetQuantScalar.hpp).
    """
    given = node.attribute("acc_push_epilogue", {})
    if not isinstance(given, dict):
        raise InputError(f"{node.name} needs a #pto.acc_push_epilogue<...> as acc_push_epilogue")
    layout = node.choose("layout", given.get("layout", "nz2nd"), {name: name for name in LAYOUTS})
    quant = node.choose("quant mode", given.get("quant", "no_convert"), QUANTS)
    relu = node.choose(
        "relu", given.get("relu", "no_relu"), {"no_relu": False, "normal_relu": True}
    )
    target = FORMATS[quant.target] if quant.target else None
    if U8.name in quant.results and _pops_unsigned(module, PipeEnd(node.operation, node.function)):
        target = U8
    return Epilogue(layout, target, quant.scale is not None, relu)


def _pops_unsigned(module: Module, end: PipeEnd) -> bool:
    types = (entry.type for other in other_ends(module, end) for entry in other.entries("tpop"))
    return any(isinstance(type, TileType) and type.element == U8 for type in types)
