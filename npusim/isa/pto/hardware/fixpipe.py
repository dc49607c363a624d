"""What the fixpipe does to accumulator values: scale, ReLU, clip and convert.

The fields of a quantisation word are those of pto-isa's and PTOAS's reference generators.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.op import Site
from npusim.core.task import Operand, Task, flows
from npusim.core.work.aicore import Work
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import F16, F32, FORMATS, Array, Format
from npusim.isa.numerics.rounding import Rounding, round_hybrid
from npusim.isa.pto.hardware.ctrl import KEEP_NAN, NO_SATURATION, Field
from npusim.memory.layout import Pair

_FACTOR_BITS = 0xFFFF_E000
"""A factor is an f32 of which the hardware keeps 10 fraction bits."""
_OFFSET = Field(37, 9)
_SIGNED = Field(46)

Parameter = int | Operand | None
"""One word for every column, or a row with an entry for each column, or nothing."""


class Conversion(NamedTuple):
    """The steps from accumulator values to stored elements."""

    target: Format
    control: int
    """The core's CTRL register."""
    quant: Parameter = None
    quant_format: Format | None = None
    """The format of a row that holds plain factors rather than 64-bit words."""
    relu: bool = False
    slope: Parameter = None
    """What ReLU multiplies negative values by, rather than zero."""
    clip: float | None = None
    through_f16: bool = False
    rounding: Rounding = "rint"

    def task(self, site: Site, work: Work, source: Operand, target: Operand) -> Task:
        """The op that writes an accumulator back."""
        rows = [each for each in (self.quant, self.slope) if not isinstance(each, int | None)]
        return Task(site, "FIX", work, self.apply, [source, *rows], [target])

    @flows("convert")
    def apply(self, values: Array, *rows: Array) -> Array:
        """Convert values, given the contents of the parameters that are rows."""
        quant, slope = _resolve((self.quant, self.slope), rows)
        if self.through_f16:
            values = decode(encode(values, F16), F16)
        if quant is not None:
            factors = decode(quant, self.quant_format) if self.quant_format else _factors(quant)
            values = values * factors
        if self.relu:
            values = np.where(values < 0, 0 if slope is None else values * _factors(slope), values)
        if self.clip is not None:
            values = np.minimum(values, self.clip)
        if self.target.is_float:
            return self._to_float(values)
        if quant is None or self.quant_format:
            return encode(values, self.target, saturate=True)
        return self._to_integer(values, quant)

    def _to_float(self, values: Array) -> Array:
        if self.rounding == "hybrid":
            values = round_hybrid(values.astype(np.float64), F32)
        if self.target is F32 or NO_SATURATION.of(self.control):
            return encode(values, self.target)
        saturated = encode(values, self.target, saturate=True)
        if KEEP_NAN.of(self.control):
            return np.where(np.isnan(values), encode(values, self.target), saturated)
        return saturated

    def _to_integer(self, values: Array, words: Array) -> Array:
        """Round values, add each word's offset, and clamp a byte with the sign that it chooses."""
        fields = words.astype(np.int64)
        sign = 1 << (_OFFSET.width - 1)
        values = np.rint(values) + ((_OFFSET.of(fields) ^ sign) - sign)
        if self.target.size > 1 or self.target.packed > 1:
            return encode(values, self.target, saturate=True)
        unsigned, signed = (
            encode(values, FORMATS[name], saturate=True).view(self.target.dtype)
            for name in ("u8", "i8")
        )
        return np.where(_SIGNED.of(fields), signed, unsigned)


def halved(shape: Pair, axis: int) -> Pair:
    """The part of a matrix that each vector core gets when the two share it along an axis."""
    rows, cols = shape
    if shape[axis] % 2:
        raise KernelError(f"{rows}x{cols} cannot be split between two cores")
    return (rows, cols // 2) if axis else (rows // 2, cols)


def _resolve(parameters: Sequence[Parameter], rows: Sequence[Array]) -> list[Array | None]:
    remaining = iter(rows)
    resolved: list[Array | None] = []
    for parameter in parameters:
        if isinstance(parameter, int):
            resolved.append(np.array([parameter % (1 << 64)], np.uint64))
        else:
            resolved.append(None if parameter is None else next(remaining))
    return resolved


def _factors(words: Array) -> Array:
    return (words.astype(np.uint32) & _FACTOR_BITS).view(np.float32)
