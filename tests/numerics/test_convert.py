"""Conversions against exact rational arithmetic, and against ml_dtypes where it has the format."""

import math
from bisect import bisect_left
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.isa.numerics.convert import constant, convert, decode, encode, extremes
from npusim.isa.numerics.formats import BF16, F16, F32, F64, FORMATS, I8, I32, I64, U8, U64

MODES = ["rint", "round", "half_up", "floor", "ceil", "trunc", "odd"]
BYTES = np.arange(256, dtype=np.uint8)
E4M3, E5M2, HIF8 = FORMATS["e4m3"], FORMATS["e5m2"], FORMATS["hif8"]


def choose(exact, low, high, low_is_even, mode):
    """Round a number that lies between two neighbours."""
    if exact in (low, high):
        return exact
    inner, outer = (low, high) if exact > 0 else (high, low)
    even, odd = (low, high) if low_is_even else (high, low)
    nearest = None if exact - low == high - exact else min(low, high, key=lambda x: abs(x - exact))
    tie = {"rint": even, "round": outer, "half_up": high}
    if mode in tie:
        return tie[mode] if nearest is None else nearest
    return {"floor": low, "ceil": high, "trunc": inner, "odd": odd}[mode]


def to_bits(exact, bits, mode):
    """Round an integer to so many significant bits."""
    step = 1 << max(abs(exact).bit_length() - bits, 0)
    low = exact // step
    return choose(exact, low * step, (low + 1) * step, low % 2 == 0, mode)


@pytest.mark.parametrize("name", ["e4m3", "e5m2", "e8m0"])
def test_every_fp8_code_matches_ml_dtypes(name):
    stored = BYTES.view(FORMATS[name].dtype)
    np.testing.assert_array_equal(decode(stored, FORMATS[name]), stored.astype(np.float32))


@pytest.mark.parametrize(
    "name", ["e4m3", "e5m2", "e8m0", "hif8", "e2m1x2", "e1m2x2", "i4x2", "u4x2"]
)
def test_every_code_survives_a_round_trip(name):
    format = FORMATS[name]
    values = decode(BYTES.view(format.dtype), format)
    again = encode(values, format)
    np.testing.assert_array_equal(decode(again, format), values)
    if name != "e5m2":  # which has several NaNs
        assert (again.view(np.uint8) != BYTES).sum() <= 1


def test_packed_formats_put_the_even_value_in_the_low_nibble():
    byte = np.array([0xD3], np.uint8)
    assert decode(byte, FORMATS["e2m1x2"]).tolist() == [1.5, -3]
    assert decode(byte, FORMATS["e1m2x2"]).tolist() == [0.75, -1.25]
    assert decode(byte, FORMATS["i4x2"]).tolist() == [3, -3]
    pair = encode(np.array([1.0, -2.0]), FORMATS["bf16x2"])
    assert (pair.tolist(), decode(pair, FORMATS["bf16x2"]).tolist()) == ([0xC000_3F80], [1, -2])
    clamped = encode(np.array([-20.0, 9.0, 2.0]), FORMATS["i4x2"], saturate=True)
    assert clamped.tolist() == [0x78, 0x02]


def test_hif8_landmarks():
    codes = np.array([0x01, 0x07, 0x08, 0x10, 0x18, 0x20, 0x40, 0x60, 0x6E, 0x7E, 0xEF, 0x80], "u1")
    expected = [2**-22, 2**-16, 1, 2, 0.5, 4, 16, 256, 2**15, 2**-15, -math.inf, math.nan]
    np.testing.assert_array_equal(decode(codes, HIF8), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["f16", "bf16", "e4m3", "e5m2", "hif8", "e2m1x2", "e1m2x2"])
def test_narrowing_picks_the_right_neighbour(name, mode):
    format = FORMATS[name]
    everything = decode(np.arange(1 << format.bits).astype(format.raw).view(format.dtype), format)
    grid = np.unique(everything[np.isfinite(everything)]).astype(np.float64)
    lows = np.random.default_rng(0).permutation(len(grid) - 1)[:128]
    fractions = np.array([0, 0.25, 0.5 - 2**-40, 0.5, 0.5 + 2**-40, 0.75])
    inputs = (grid[lows, None] + np.diff(grid)[lows, None] * fractions).ravel()
    points = grid.tolist()

    def reference(x):
        above = max(bisect_left(points, x), 1)
        low, high = points[above - 1], points[above]
        return choose(x, low, high, low / (high - low) % 2 == 0, mode)

    result = decode(convert(inputs, F64, format, mode), format)
    assert result.tolist() == [reference(x) for x in inputs.tolist()]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("e4m3", "float8_e4m3fn"),
        ("e5m2", "float8_e5m2"),
        ("e2m1x2", "float4_e2m1fn"),
        ("e3m2", "float6_e3m2fn"),
        ("e2m3", "float6_e2m3fn"),
    ],
)
def test_every_f16_narrows_as_in_ml_dtypes(name, dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    expected = halves.astype(np.float32).astype(getattr(ml_dtypes, dtype)).astype(np.float32)
    result = decode(convert(halves, F16, FORMATS[name]), FORMATS[name])
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("rint", [math.inf, -math.inf]),
        ("floor", [65504, -math.inf]),
        ("ceil", [math.inf, -65504]),
        ("trunc", [65504, -65504]),
        ("odd", [65504, -65504]),
    ],
)
def test_overflow_follows_the_direction_of_rounding(mode, expected):
    inputs = np.array([1e6, -1e6, np.inf], np.float32)
    assert convert(inputs, F32, F16, mode).tolist() == [*expected, math.inf]


@pytest.mark.parametrize(
    ("target", "largest"), [(F16, 65504), (E4M3, 448), (E5M2, 57344), (HIF8, 32768)]
)
def test_saturation_clamps_and_zeroes_nan(target, largest):
    inputs = np.array([1e9, -np.inf, np.nan], np.float32)
    result = convert(inputs, F32, target, saturate=True)
    assert decode(result, target).tolist() == [largest, -largest, 0]


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 62), st.sampled_from(MODES), st.booleans())
def test_wide_integers_are_rounded_once(number, cleared, mode, unsigned):
    number = (number >> cleared << cleared) | number % 2
    number, source = (number % 2**64, U64) if unsigned else (number, I64)
    for target, bits in ((F64, 53), (F32, 24), (FORMATS["tf32"], 11), (BF16, 8)):
        result = decode(convert(np.array([number], source.dtype), source, target, mode), target)
        assert int(result[0]) == to_bits(number, bits, mode)


@given(
    st.floats(width=32, allow_nan=False, allow_infinity=False)
    | st.integers(-600, 600).map(lambda n: n / 2),
    st.sampled_from(MODES),
    st.sampled_from([I8, U8, I32, I64, U64]),
)
def test_floats_to_integers_wrap_or_clamp(number, mode, target):
    low = math.floor(number)
    whole = int(choose(Fraction(number), low, low + 1, low % 2 == 0, mode))
    limits = np.iinfo(target.dtype)
    stored = np.array([number], np.float32)
    wrapped = (whole - limits.min) % 2**target.bits + limits.min
    assert convert(stored, F32, target, mode).tolist() == [wrapped]
    clamped = min(max(whole, limits.min), limits.max)
    assert convert(stored, F32, target, mode, saturate=True).tolist() == [clamped]


def test_nan_and_infinity_to_integers():
    stored = np.array([np.nan, np.inf, -np.inf], np.float32)
    assert convert(stored, F32, I8).tolist() == [0, 0, 0]
    assert convert(stored, F32, I8, saturate=True).tolist() == [0, 127, -128]


def test_integers_to_integers():
    stored = np.array([-300, -1, 200, 70000], np.int32)
    assert convert(stored, I32, U8).tolist() == [212, 255, 200, 112]
    assert convert(stored, I32, U8, saturate=True).tolist() == [0, 0, 200, 255]
    assert convert(stored, I32, U64, saturate=True).tolist() == [0, 0, 200, 70000]
    assert not np.shares_memory(convert(stored, I32, I32), stored)


def test_hybrid_rounding_is_nearest_near_one_and_unbiased_far_from_it():
    near = np.array([1.0625, 1.06], np.float32)
    assert decode(convert(near, F32, HIF8, "hybrid"), HIF8).tolist() == [1.125, 1]
    far = np.random.default_rng(0).uniform(1120, 1184, 20000).astype(np.float32)
    rounded = decode(convert(far, F32, HIF8, "hybrid"), HIF8)
    assert set(rounded.tolist()) == {1024, 1536}
    assert rounded.mean() == pytest.approx(far.mean(), rel=0.01)


def test_hybrid_rounding_always_overflows_from_half_a_step_past_the_largest_value():
    beyond = np.random.default_rng(0).uniform(40960, 49152, 200).astype(np.float32)
    assert np.isinf(decode(convert(beyond, F32, HIF8, "hybrid"), HIF8)).all()


def test_constants_and_extremes():
    assert constant(-1, U8) == 255
    assert constant(2**31, I32) == -(2**31)
    assert constant(0.1, F16) == np.float16(0.1)
    assert constant(1.5, E4M3).view(np.uint8) == 0x3C
    assert constant(6, FORMATS["e2m1x2"]) == 0x77
    assert extremes(E4M3) == (-448, 448)
    assert extremes(BF16) == (-math.inf, math.inf)
