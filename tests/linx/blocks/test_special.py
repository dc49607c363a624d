"""NaNs, infinities and signed zeros, bit for bit."""

import numpy as np
import pytest

from tests.linx.blocks.kernels import DTYPES, bits, block

NAN, INF = np.nan, np.inf


def result(start, rows, dtype, size=None, **options):
    """The bits that a block makes from one-row tiles."""
    out = np.zeros((1, size or rows[0].size), dtype)
    block(start, [np.atleast_2d(row) for row in rows], out, **options)
    return out.view(f"u{out.itemsize}")[0].tolist()


@pytest.mark.parametrize(
    ("dtype", "want"), [("i1", 0x80), ("i8", 1 << 63), ("u2", 0xFFFF), ("u8", (1 << 64) - 1)]
)
def test_an_integer_from_no_number(dtype, want):
    header = f"B.DATR NORM.normal, {DTYPES[np.dtype(dtype).name]}, Null"
    values = np.float32([NAN, INF, -INF, 5.5])
    assert result("TEPL TCVT, FP32", [values], dtype, header=header) == [want] * 3 + [5]


@pytest.mark.parametrize(
    ("mode", "want"),
    [
        ("", [127, 127, 128, 125, 0, 255, 255, 255, 255, 255]),
        (", RTZ", [127, 127, 127, 126, 0, 255, 255, 255, 255, 255]),
        (", RTP, sat", [127, 128, 128, 126, 0, 0, 254, 255, 255, 255]),
    ],
)
def test_e8m0_rounds_the_exponent(mode, want):
    values = np.float32([1, 1.41, 1.42, 0.3, 2.0**-127, 2.0**-128, INF, 0, -1, NAN])
    header = f"B.DATR NORM.normal, e8m0, Null{mode}"
    assert result("TEPL TCVT, FP32", [values], "u1", header=header) == want


@pytest.mark.parametrize(("dtype", "quiet"), [("float32", 0x7FC0_0000), ("float16", 0x7E00)])
def test_every_nan_is_the_canonical_one(dtype, quiet):
    name, values = DTYPES[dtype], np.array([INF, -NAN], dtype)
    assert result(f"TEPL TSUB, {name}", [values, values], dtype) == [quiet] * 2
    assert result(f"TEPL TROWSUM, {name}", [values], dtype, 1) == [quiet]


@pytest.mark.parametrize(("name", "mixed"), [("MAX", 0), ("MIN", 0x8000_0000)])
def test_positive_zero_is_greater_than_negative_zero(name, mixed):
    left, right = np.float32([0.0, -0.0, -0.0, 0.0]), np.float32([-0.0, 0.0, -0.0, 0.0])
    assert result(f"TEPL T{name}, FP32", [left, right], "f4") == [mixed, mixed, 0x8000_0000, 0]
    for row in (left[:2], right[:2]):
        assert result(f"TEPL TROW{name}, FP32", [row], "f4", 1) == [mixed]


def test_a_sum_starts_at_positive_zero():
    assert result("TEPL TROWSUM, FP32", [np.float32([-0.0] * 4)], "f4", 1) == [0]
    assert result("TEPL TCOLSUM, FP16", [np.float16([-0.0, -1])], "f2") == [0, 0xBC00]


@pytest.mark.parametrize(("name", "row"), [("MAX", [-1, -0.0, 0.0, 0.0]), ("MIN", [1, 0.0, -0.0])])
def test_the_sign_of_zero_decides_where_an_extreme_is(name, row):
    assert result(f"TEPL TROWARG{name}, FP32", [np.float32(row)], "u4", 1) == [2]


@pytest.mark.parametrize(("saturate", "want"), [("", [128, 128, 3]), (", sat", [0, 127, 3])])
def test_a_product_that_is_no_number_is_quantised(saturate, want):
    header = f"B.DATR NORM.normal, FP32, Zero{saturate}\nB.FPATR 24, 0, 0, 0, 0, 0, 0, 0, 0"
    operands, word = [np.float32([1]), np.float32([NAN, INF, 2])], bits(1, "f4") | 1 << 37
    options = {"header": header, "shape": [1, 3, 1], "scalars": [word]}
    assert result("CUBE TMATMUL, FP32", operands, "i1", 3, **options) == want
