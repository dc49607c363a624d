"""Type conversion and quantisation."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pto.tile.kernels import TILELIB, In, Out, random, run
from tests.support import Builder

HALVES = np.array([[-2.5, -1.5, -0.25, 0.5, 1.5, 2.25]], np.float32)
SYMMETRIC = "{quant_type = #pto<quant_type INT8_SYM>}"


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("RINT", [-2, -2, 0, 0, 2, 2]),
        ("ROUND", [-3, -2, 0, 1, 2, 2]),
        ("FLOOR", [-3, -2, -1, 0, 1, 2]),
        ("CEIL", [-2, -1, 0, 1, 2, 3]),
        ("TRUNC", [-2, -1, 0, 0, 1, 2]),
    ],
)
def test_rounding_to_whole_numbers(mode, expected, dtype):
    result = run("tcvt", [HALVES], Out((1, 6), dtype), f"{{rmode = #pto<round_mode {mode}>}}")
    assert result.tolist() == [expected]


@pytest.mark.parametrize("mode", ["NONE", "ODD"])
def test_a_mode_that_a_pair_lacks_truncates_to_integers_but_in_tilelib(mode):
    attributes, out = f"{{rmode = #pto<round_mode {mode}>}}", Out((1, 6), np.int32)
    for target in ("a3", "a5"):
        assert_array_equal(run("tcvt", [HALVES], out, attributes, target=target), np.trunc(HALVES))
    if mode == "NONE":
        assert_array_equal(run("tcvt", [HALVES], out, attributes, builder=TILELIB), np.rint(HALVES))


def test_rounding_to_odd_halves():
    src = np.array([[1 + 2**-12, 1]], np.float32)
    result = run("tcvt", [src], Out((1, 2), np.float16), "{rmode = #pto<round_mode ODD>}")
    assert result.tolist() == [[1 + 2**-10, 1]]


def test_older_cores_saturate_every_pair_but_six_unless_given_a_scratch_tile():
    src, out = np.array([[3e9, -np.inf]], np.float32), Out((1, 2), np.int32)
    assert run("tcvt", [src], out, target="a3").tolist() == [[2**31 - 1, -(2**31)]]
    assert run("tcvt", [src, src], out, target="a3").tolist() == [[3 * 10**9 - 2**32, 0]]


@pytest.mark.parametrize(("target", "huge"), [("a3", -1), ("a5", 0)])
def test_a_float_wraps_to_a_short_integer_by_way_of_i32(target, huge):
    src = np.array([[40000, np.inf, -np.inf, np.nan, 2**32]], np.float32)
    result = run("tcvt", [src], Out((1, 5), np.int16), target=target)
    assert result.tolist() == [[40000 - 2**16, -1, 0, 0, huge]]


def test_saturation_is_off_unless_asked_for_or_the_default_of_tilelib():
    src, out = np.array([[300, -1]], np.int32), Out((1, 2), np.uint8)
    assert run("tcvt", [src], out).tolist() == [[44, 255]]
    assert run("tcvt", [src], out, "{satmode = #pto<saturation_mode ON>}").tolist() == [[255, 0]]
    assert run("tcvt", [src], out, builder=TILELIB).tolist() == [[255, 0]]


def test_widening_keeps_infinities_even_with_saturation():
    src = np.array([[np.inf, 1]], np.float16)
    assert run("tcvt", [src], Out((1, 2), np.float32), builder=TILELIB).tolist() == [[np.inf, 1]]


def through(element, cols, src, dtype):
    """Convert to a type that NumPy lacks, and on to one that it has."""
    kernel = Builder(**TILELIB)
    kernel.load("src", src)
    kernel.tile("dst", src.shape, dtype)
    kernel.types["small"] = f"!pto.tile_buf<vec, {len(src)}x{cols}x{element}>"
    kernel.line(f"%small = pto.alloc_tile addr = {kernel.const(8192, 'i64')} : {{small}}")
    kernel.op("tcvt", ["src"], ["small"])
    kernel.op("tcvt", ["small"], ["dst"])
    result = kernel.store("dst", src.shape, dtype)
    kernel.run()
    return result


def test_fp4_takes_half_the_columns_and_comes_back():
    src = random((2, 64), np.float32, -6, 6).astype(ml_dtypes.bfloat16)
    result = through("!pto.f4E2M1x2", 32, src, src.dtype)
    assert_array_equal(result, src.astype(ml_dtypes.float4_e2m1fn).astype(src.dtype))


def test_integer_quantisation_has_a_scale_for_each_row():
    src, scale = random((4, 20), np.float32), random((4, 1), np.float32, 5, 30)
    scales, offsets = (
        In(scale, "blayout=col_major"),
        In(np.full_like(scale, 100), "blayout=col_major"),
    )
    signed = run("tquant", [src, scales], Out(src.shape, np.int8), SYMMETRIC)
    assert_array_equal(signed, np.clip(np.rint(src * scale), -128, 127))
    asymmetric = "{quant_type = #pto<quant_type INT8_ASYM>}"
    unsigned = run("tquant", [src, scales, offsets], Out(src.shape, np.uint8), asymmetric)
    assert_array_equal(unsigned, np.clip(np.rint(src * scale + 100), 0, 255))
    restored = run("tdequant", [signed, scales, offsets], Out(src.shape, np.float32))
    assert_array_equal(restored, (signed.astype(np.float32) - 100) * scale)


def test_a_row_of_scales_still_holds_one_for_each_row():
    src, scales = np.ones((8, 8), np.float32), np.arange(8, dtype=np.float32)[None]
    assert_array_equal(
        run("tquant", [src, scales], Out((8, 8), np.int8), SYMMETRIC), src * scales.T
    )


@pytest.mark.parametrize(("target", "found"), [("a3", ["race"]), ("a5", [])])
def test_older_cores_quantise_in_place(target, found):
    kernel = Builder(target)
    kernel.load("src", np.ones((8, 32), np.float32))
    kernel.load("scales", np.ones((8, 1), np.float32), extra="blayout=col_major")
    kernel.tile("dst", (8, 32), np.int8)
    kernel.flag("MTE2", "V")
    kernel.flag("MTE2", "MTE3")
    kernel.op("tquant", ["src", "scales"], ["dst"], SYMMETRIC)
    kernel.store("src", (8, 32), np.float32)
    assert [finding.kind for finding in kernel.run(sanitize=True, check=False).findings] == found


@pytest.mark.parametrize("form", ["axis0", "interleaved", "axis1"])
def test_mx_quantisation(form):
    src = random((64, 32), np.float32) * 2 ** random((64, 32), np.float32, seed=1)
    axis = int(form == "axis1")
    maxima = np.abs(src).reshape((64, 1, 32) if axis else (2, 32, 32)).max(axis=axis + 1)
    power = np.floor(np.log2(maxima.astype(float))) - 8
    groups = (1, 64) if axis else (2, 32)
    outs = [Out(src.shape, np.uint8), Out(groups if form == "axis0" else (1, 64), np.uint8)]
    interleave = str(form == "interleaved").lower()
    attributes = f"{{quant_type = #pto<quant_type MXFP8>, grpAxis = #pto<mx_group_axis axis{axis}>, interleave = {interleave}}}"
    # The library stores each multiplier of a large f32 tile twice, if exponents are in one row.
    outs += [Out(groups, np.float32), Out((1, 128) if axis else groups, np.float32)]
    warns = [] if form == "axis0" else ["illegal"]
    elements, exponents, greatest, scaling = run("tquant.mx", [src], outs, attributes, warns)
    scaled = np.clip(src / np.repeat(2**power, 32, axis), -448, 448)
    assert_array_equal(elements, scaled.astype(ml_dtypes.float8_e4m3fn).view(np.uint8))
    assert_array_equal(
        exponents.ravel(), (power.T if form == "interleaved" else power).ravel() + 127
    )
    assert_array_equal(greatest.ravel(), maxima.ravel())
    assert_array_equal(scaling.ravel(), np.repeat(2 ** -power.ravel(), 1 + axis))


def test_mx_quantisation_of_halves_gives_bf16_multipliers_and_clears_the_padding():
    kernel = Builder()
    kernel.load("whole", np.full((32, 32), 3, np.float16))
    kernel.tile("src", (32, 32), np.float16, extra="valid=32x16", address=0)
    kernel.tile("dst", (32, 32), np.uint8, extra="valid=32x16")
    for name, dtype in (("exp", np.uint8), ("max", np.float16), ("scaling", np.float16)):
        kernel.tile(name, (1, 32), dtype, extra="valid=1x16")
    attributes = "{quant_type = #pto<quant_type MXFP8>, grpAxis = #pto<mx_group_axis axis0>}"
    kernel.op("tquant.mx", ["src"], ["dst", "exp", "max", "scaling"], attributes)
    scaling = kernel.store("scaling", (1, 16), np.float16)
    whole = kernel.store("whole", (32, 32), np.float16)
    kernel.run()
    assert_array_equal(scaling.view(ml_dtypes.bfloat16).astype(float), 2.0 ** (8 - 1))
    assert whole.tolist() == [[3] * 16 + [0] * 16] * 32


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_hif8_keeps_nan_and_infinity_and_rounds_ties_away(dtype):
    src = np.resize(np.array([np.nan, -np.inf, 1.0625, -3], dtype), (1, 32))
    result = through("!pto.hif8", 32, src, np.float32)
    assert_array_equal(result[0, :4], [np.nan, -np.inf, 1.125, -3])
