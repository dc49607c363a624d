"""What a B.FPATR does to a matrix product: activation, quantisation, and row and group maxima."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from npusim.core.errors import KernelError
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.special import canonical, converted
from npusim.isa.numerics.convert import encode
from npusim.isa.numerics.formats import BF16, F16, F32, FORMATS, I8, I16, I32, U64, Array, Format
from npusim.isa.numerics.rounding import Rounding, round_to_integral

Parameter = Literal["scalar", "vector"]


class Mode(NamedTuple):
    """One PreQuantMode."""

    source: Format
    target: Format
    parameter: Parameter | None = None
    offset_bits: int = 0
    """The scaled value is rounded and clamped to this width before the offset is added."""
    rounding: Rounding | None = None
    """Where the mode fixes it."""
    shifts: bool = False


def _both(vector: int, scalar: int, mode: Mode) -> dict[int, Mode]:
    return {vector: mode._replace(parameter="vector"), scalar: mode._replace(parameter="scalar")}


MODES: Mapping[int, Mode] = {
    1: Mode(F32, F16),
    16: Mode(F32, BF16),
    **_both(2, 3, Mode(I32, I8, offset_bits=9)),
    **_both(4, 5, Mode(I32, F16)),
    **_both(12, 13, Mode(I32, I16, shifts=True)),
    **_both(18, 17, Mode(I32, FORMATS["i4x2"], offset_bits=5)),
    **_both(20, 19, Mode(I32, I16, offset_bits=17)),
    **_both(39, 35, Mode(I32, BF16)),
    **_both(23, 24, Mode(F32, I8, offset_bits=9)),
    **_both(28, 25, Mode(F32, FORMATS["hif8"], rounding="half_up")),
    **_both(37, 26, Mode(F32, FORMATS["e4m3"])),
    **_both(38, 27, Mode(F32, F32)),
    **_both(33, 32, Mode(F32, F16)),
    **_both(36, 34, Mode(F32, BF16)),
}

_NO_RELU, _RELU = 0, 1
_SLOPES: Mapping[int, Parameter] = {2: "scalar", 3: "vector"}
_GROUPS = (0, 8, 16, 32, 48, 64, 80, 96, 112, 128)
_FP19_SHIFT, _SHIFT_FIELD, _OFFSET_FIELD = 13, 32, 37


def finish(call: Call, product: Array, format: Format, local: Iterator[int]) -> None:
    """Make the results. `local` numbers the source tiles that the product has not used."""
    options, product = call.header.fixpipe, canonical(product, format)
    if not options:
        call.write(product, format, None, "ND")
        return
    if options["relu"] > max(_SLOPES) or options["group"] >= len(_GROUPS):
        raise KernelError("the B.FPATR has a reserved ReluMode or GroupNCode")
    magnitudes = np.abs(product) if options["max_abs"] else product
    row_maxima = np.fmax.reduce(magnitudes, axis=1, keepdims=True) if options["row_max"] else None
    if row_maxima is not None and options["row_max_init"]:
        earlier = call.source(next(local))
        maxima = earlier.matrix(earlier.seen_as(format, (len(product), 1)))
        row_maxima = np.fmax(row_maxima, np.abs(maxima) if options["max_abs"] else maxima)

    mode = MODES.get(options["quant"]) if options["quant"] else Mode(format, format)
    if mode is None or mode.source is not format:
        raise KernelError(f"PreQuantMode {options['quant']} does not apply to a {format} product")
    call.write(_activated(call, product, mode, options["relu"], local), mode.target, None, "ND")
    if row_maxima is not None:
        call.write(row_maxima, format, None, "ND")
    if options["group_max"]:
        if not options["group"]:
            raise KernelError("GroupMaxEn needs a GroupNCode")
        starts = np.arange(0, product.shape[1], _GROUPS[options["group"]])
        call.write(np.fmax.reduceat(magnitudes, starts, axis=1), format, None, "ND")


def _fp19(bits: Array) -> Array:
    """FP19 is the top 19 bits of an f32."""
    return (bits.astype(np.uint32) << _FP19_SHIFT).view(np.float32).astype(np.float64)


def _activated(call: Call, product: Array, mode: Mode, relu: int, local: Iterator[int]) -> Array:
    scalars = iter(range(2))

    def parameter(kind: Parameter) -> Array:
        if kind == "scalar":
            return call.element(next(scalars), U64)
        tile = call.source(next(local))
        return tile.matrix(tile.seen_as(U64, (1, product.shape[1])))

    if mode.parameter is None and mode.source is mode.target and relu == _NO_RELU:
        return product
    word = parameter(mode.parameter) if mode.parameter else None
    if mode.shifts and word is not None:
        shift = (word >> _SHIFT_FIELD & 0xF).astype(np.int32) + 1
        return encode(product >> shift, mode.target, saturate=True)

    scale = np.ones(1) if word is None else _fp19(word >> _FP19_SHIFT)
    if relu != _NO_RELU:  # the slope replaces the scale
        slope = 0.0 if relu == _RELU else _fp19(parameter(_SLOPES[relu]))
        scale = np.where(product < 0, slope, scale)
    values = np.where((scale == 0) & (product < np.inf), 0.0, product * scale)
    rounding = mode.rounding or call.rounding()
    if mode.offset_bits and word is not None:
        half = 1 << mode.offset_bits - 1
        offset = ((word >> _OFFSET_FIELD).astype(np.int64) + half) % (2 * half) - half
        whole = round_to_integral(values, rounding).clip(-half, half - 1)
        values = np.where(np.isfinite(values), whole + offset, values)
    return converted(values, mode.target, rounding, call.saturates)
