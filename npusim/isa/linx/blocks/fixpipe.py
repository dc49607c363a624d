"""What a B.FPATR does to a matrix product: activation, quantisation, and row and group maxima."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.special import canonical, converted
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.generation import Generation
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import BF16, F16, F32, FORMATS, I8, I16, I32, U64, Array, Format
from npusim.isa.numerics.rounding import Rounding, round_to_integral

Parameter = Literal["scalar", "vector"]


class Mode(NamedTuple):
    """A PreQuantMode says how sums become the result's type."""

    source: Format
    target: Format
    parameter: Parameter | None = None
    offset_bits: int = 0
    """The scaled value is rounded and clamped to this width before the offset is added."""
    rounding: Rounding | None = None
    """The rounding, where the mode fixes it."""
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
_RAW_PARTIAL_SUM = 1
"""The low bit of the padding field. The high one only hints that C is still in the cube."""
_POST_PROCESSING = ("quant", "relu", "row_max", "group_max")
_SLOPES: Mapping[int, Parameter] = {2: "scalar", 3: "vector"}
_GROUPS = (0, 8, 16, 32, 48, 64, 80, 96, 112, 128)
_FP19_SHIFT, _SHIFT_FIELD, _OFFSET_FIELD = 13, 32, 37
_UNIT_SCALE = np.array([0x3F80_0000], np.uint64)


def finish(call: Call, product: Array, format: Format, local: Iterator[Tile], layout: str) -> None:
    """Make the results. `local` gives the source tiles that the product has not used."""
    options, product = call.header.fixpipe, canonical(product, format)
    is_late = call.since(Generation.LATE)

    def give(matrix: Array, format: Format) -> None:
        call.write(matrix, format, None, layout, np.zeros((), matrix.dtype) if is_late else None)

    if not options:
        give(product, format)
        return
    if options["relu"] > max(_SLOPES) or options["group"] >= len(_GROUPS):
        raise call.unknown("has a reserved ReluMode or GroupNCode in its B.FPATR")
    mode = MODES.get(options["quant"]) if options["quant"] else Mode(format, format)
    if mode is None or mode.source is not format:
        message = f"PreQuantMode {options['quant']} does not apply to a {format} product"
        raise call.pe.unknown(message, call.header)
    is_raw = is_late and call.header.controls.pad & _RAW_PARTIAL_SUM
    if is_raw and any(options[name] for name in _POST_PROCESSING):
        raise call.unknown("cannot both give a raw partial sum and process it")
    earlier = next(local) if options["row_max"] and options["row_max_init"] else None
    result = _quantised(call, product, mode, options["relu"], local)
    give(result, mode.target)
    measured, kind = (result, mode.target) if is_late else (product, format)
    for maxima in _maxima(options, measured, kind, earlier):
        give(maxima, kind)


def _maxima(
    options: Mapping[str, int], stored: Array, format: Format, earlier: Tile | None
) -> Iterator[Array]:
    """Give the maxima of rows and of groups: of the result in late code, and else of the sums."""
    measure = np.abs if options["max_abs"] else np.asarray
    if options["row_max"]:
        rows = np.fmax.reduce(measure(decode(stored, format)), axis=1, keepdims=True)
        if earlier is not None:
            rows = np.fmax(rows, measure(decode(earlier.read(format, rows.shape), format)))
        yield encode(rows, format)
    if options["group_max"]:
        if not options["group"]:
            raise KernelError("GroupMaxEn needs a GroupNCode")
        values = measure(decode(stored, format))
        starts = np.arange(0, values.shape[1], _GROUPS[options["group"]])
        yield encode(np.fmax.reduceat(values, starts, axis=1), format)


def _fp19(bits: Array) -> Array:
    """FP19 is the top 19 bits of an f32."""
    return (bits.astype(np.uint32) << _FP19_SHIFT).view(np.float32).astype(np.float64)


def _quantised(call: Call, product: Array, mode: Mode, relu: int, local: Iterator[Tile]) -> Array:
    """A mode's parameter holds its FP19 scale, its shift and its offset."""
    registers = count()

    def parameter(kind: Parameter) -> Array:
        if kind == "scalar":
            return call.element(next(registers), U64)
        return next(local).read(U64, (1, product.shape[1]))

    if mode.parameter is None and mode.source is mode.target and relu == _NO_RELU:
        return product
    word = parameter(mode.parameter) if mode.parameter else _UNIT_SCALE
    if mode.shifts:
        shift = ((word >> _SHIFT_FIELD) & 0xF).astype(np.int32) + 1
        return encode(product >> shift, mode.target, saturate=True)

    scale = _fp19(word >> _FP19_SHIFT)
    if relu != _NO_RELU:  # the slope replaces the scale
        slope = 0.0 if relu == _RELU else _fp19(parameter(_SLOPES[relu]))
        scale = np.where(product < 0, slope, scale)
    values = np.where((scale == 0) & (product < np.inf), 0.0, product * scale)
    rounding = mode.rounding or call.rounding()
    if mode.offset_bits:
        half = 1 << (mode.offset_bits - 1)
        offset = ((word >> _OFFSET_FIELD).astype(np.int64) + half) % (2 * half) - half
        whole = round_to_integral(values, rounding).clip(-half, half - 1)
        values = np.where(np.isfinite(values), whole + offset, values)
    return converted(values, mode.target, rounding, call.saturates)
