"""Scalar floats, which use Python's numbers, against the array routines that tiles use."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.isa.linx.scalar.floating import FloatUnit, round_away
from npusim.isa.numerics.convert import encode
from npusim.isa.numerics.formats import F16, F32, F64, FORMATS
from npusim.isa.numerics.rounding import add_rounded, fused_multiply_add
from tests.linx.programs import MASK, Snippet, build, error_of

FLOATS = (F64, F32, F16)
INTEGERS = [FORMATS[f"{sign}{bits}"] for sign in "ui" for bits in (64, 32, 16, 8)]
MODES = ("rint", "floor", "ceil", "trunc")
TO_WHOLE = {
    "rint": round,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": int,
    "round": round_away,
}
FINITE = {"allow_nan": False, "allow_infinity": False}
QUICKLY = settings(max_examples=200, derandomize=True, deadline=None)
ANY_MODE, ANY_FLOAT = st.integers(0, 3), st.integers(0, 2)


@pytest.fixture(autouse=True, scope="module")
def _overflow_quietly():
    with np.errstate(all="ignore"):
        yield


def unit(mode=0, **options):
    fpu = FloatUnit(**options)
    fpu.configure(mode << 37)
    return fpu


def bits(array):
    return int.from_bytes(array.tobytes(), "little")


@QUICKLY
@given(st.floats(allow_nan=False) | st.floats(-7e4, 7e4), ANY_FLOAT, ANY_MODE)
def test_narrowing(value, kind, mode):
    want = encode(np.array([value]), FLOATS[kind], MODES[mode])
    assert unit(mode).convert(value, kind) == bits(want)


@QUICKLY
@given(st.integers(-(2**63), 2**63 - 1), ANY_FLOAT, ANY_MODE)
def test_integers_to_floats(value, kind, mode):
    want = encode(np.array([value], np.int64), FLOATS[kind], MODES[mode])
    assert unit(mode).rounded(value, kind) == bits(want)


@QUICKLY
@given(st.floats(**FINITE) | st.floats(-300, 300), st.sampled_from([*TO_WHOLE]), st.integers(0, 7))
def test_floats_to_integers(value, rounding, kind):
    for wraps in (False, True):
        (want,) = encode(np.array([value]), INTEGERS[kind], rounding, saturate=not wraps)
        assert unit(wraps=wraps).to_integer(value, TO_WHOLE[rounding], kind) == int(want) & MASK


@QUICKLY
@given(st.lists(st.floats(width=32, **FINITE), min_size=3, max_size=3), ANY_MODE)
def test_sums_and_fused_products(values, mode):
    a, b, c = (np.array([value], np.float32) for value in values)
    assert unit(mode).add(*values[:2], 1) == bits(add_rounded(a, b, MODES[mode]))
    assert unit().fused(*values, 1) == bits(fused_multiply_add(a, b, c).astype(np.float32))


def test_later_conversions_take_fb_as_e4m3():
    narrow, widen = (Snippet(f"fcvt.{types} a0, ->a0", "early") for types in ("fs2fb", "fb2fs"))
    for value in (0.0, -0.0, 0.3, -17.0, 0.001, 448.0, 464.0):
        want = np.array([value], np.float32).astype(ml_dtypes.float8_e4m3fn)
        assert narrow(value) == bits(want)
        assert widen(bits(want)) == bits(want.astype(np.float32))
    assert {narrow(value) for value in (465.0, -1e6, math.inf, math.nan)} == {0x7F}
    assert Snippet("scvtf.sw2fb a0, ->t | fcvtz.fb2sw t#1, ->a0", "late")(-27) == -28 & MASK


@pytest.mark.parametrize(("generation", "line"), [("late", "fabs.fb"), ("0.58.3", "fcvt.fb2fs")])
def test_other_uses_of_fb_are_unsupported(generation, line):
    kernel = build(f"C.BSTART.FP | {line} a0, ->a0", generation=generation)
    assert error_of(kernel).kind == "unsupported"


@pytest.mark.parametrize(("generation", "want"), [("0.58.3", 127), ("early", -56), ("late", -56)])
def test_later_conversions_to_integers_wrap(generation, want):
    convert = Snippet("fcvtz.fs2sb a0, ->a0", generation)
    assert [convert(200.5), convert(math.inf), convert(math.nan)] == [want & MASK, 127, 0]
