"""Matrix products and their fixpipe, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from tests.linx.blocks.kernels import JUNE, bind, bits, block, dims, load, random, run, store

M, N, K = 12, 16, 64
PLAIN = "B.FPATR 0, 0, 0, 0, 0, 0, 0, 0, 0"
A, B = random((M, K), "int8", seed=1), random((K, N), "int8", seed=2)
PRODUCT = A.astype(np.int32) @ B
HALVES = [A.astype("f2"), B.astype("f2")]
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def product(start, inputs, dtype, header=PLAIN, **options):
    out = np.zeros((M, N), dtype)
    block(f"CUBE {start}", inputs, out, shape=[M, N, K], header=header, **options)
    return out


def pairs(codes):
    return (codes[..., 0::2] | codes[..., 1::2] << 4).astype(np.uint8)


@pytest.mark.parametrize("layout", ["NZ2ND", "NZ2DN"])
def test_june_accumulates_fractal_operands_and_drains_them(layout):
    a, b = random((20, 32), "float16"), random((32, 48), "float16", seed=1)
    out = np.zeros((20, 48) if layout == "NZ2ND" else (48, 20), np.float32)
    operands = f"{bind(['t#1.reuse', 'u#1.reuse'], ['acc<8KB>'], JUNE)}\n{dims(20, 48, 32)}"
    text = f"""
        {load("a0", a, "t<2KB>", JUNE, layout="ND2NZ")}
        {load("a1", b, "u<4KB>", JUNE, layout="ND2ZN", pitch=64)}
        BSTART.CUBE TMATMUL, FP16
        {operands}
        BSTART.CUBE TMATMUL.ACC, FP16
        {operands}
        BSTART.CUBE ACCCVT, FP32
        B.DATR {layout}.canon, FP32, Null
        {bind([], ["t<4KB>"], JUNE)}
        {dims(20, 48)}
        {store("a2", out, generation=JUNE)}
    """
    run(text, a, b, out, generation=JUNE)
    want = 2 * a.astype("f8") @ b.astype("f8")
    np.testing.assert_allclose(out, want if layout == "NZ2ND" else want.T, atol=1e-4)


def test_accumulator_and_bias_sources():
    addend = random((M, N), "int32", -99, 99)
    np.testing.assert_array_equal(product("TMATMUL, S8", [A, B], "i4"), PRODUCT)
    np.testing.assert_array_equal(
        product("TMATMUL.ACC, S8", [addend, A, B], "i4"), PRODUCT + addend
    )
    biased = product("TMATMUL.BIAS, S8", [A, B, addend[:1]], "i4")
    np.testing.assert_array_equal(biased, PRODUCT + addend[0])


def test_matrix_times_vector():
    out = np.zeros((1, N), np.float32)
    block("CUBE TGEMV, FP16", [HALVES[0][:1], HALVES[1]], out, shape=[1, N, K], header=PLAIN)
    np.testing.assert_array_equal(out, PRODUCT[:1])


def test_mx_scales_groups_of_32():
    codes = random((K, N), "uint8", 0, 16)
    left, right = random((M, 2), "uint8", 125, 130), random((2, N), "uint8", 125, 130, seed=1)
    inputs = [A.astype(ml_dtypes.float8_e4m3fn), left, pairs(codes), right]
    header = f"B.DATR NORM.normal, e2m1x2, Zero\n{PLAIN}"
    got = product(
        "TMATMULMX, e4m3", inputs, "f4", header, loads={2: {"dtype": "e2m1x2", "packed": 2}}
    )
    a, b = (
        A * np.exp2(left - 127.0).repeat(32, 1),
        E2M1[codes] * np.exp2(right - 127.0).repeat(32, 0),
    )
    np.testing.assert_array_equal(got, a @ b)


def test_hif4_scales_in_three_levels_and_is_noted_as_unverified():
    ones, out = np.full((1, 32), 0x44, np.uint8), np.zeros((1, 2), np.float32)
    left = np.array([[48 << 2 | 2 | 1 << 8 | 1 << 16]], np.uint32)
    right = np.array([[48 << 2, 47 << 2]], np.uint32)
    packed = {"dtype": "HiF4x2", "packed": 2}
    inputs = [ones, left, np.full((64, 1), 0x44, np.uint8), right]
    result = block(
        "CUBE TMATMULMX, HiF4x2", inputs, out, shape=[1, 2, 64], loads={0: packed, 2: packed}
    )
    total = 1.5 * (4 * 4 + 4 * 2 + 56)
    assert out.tolist() == [[total, total / 2]]
    assert [(f.kind, f.severity) for f in result.findings] == [("unverified", "note")]


def fixpipe(quant, relu=0, rest="0, 0, 0, 0, 0"):
    return f"B.FPATR {quant}, {relu}, {rest}, 0, 0"


def test_relu_and_conversion():
    got = product("TMATMUL, FP16", HALVES, "f2", fixpipe(1, relu=1))
    np.testing.assert_array_equal(got, PRODUCT.clip(0))
    leaky = product("TMATMUL, FP16", HALVES, "f4", fixpipe(0, 2), scalars=[bits(0.25, "f4") >> 13])
    np.testing.assert_array_equal(leaky, np.where(PRODUCT < 0, PRODUCT / 4, PRODUCT))


def test_requantisation():
    header = f"B.DATR NORM.normal, S8, Zero, sat\n{fixpipe(3)}"
    got = product("TMATMUL, S8", [A, B], "i1", header, scalars=[bits(1.5, "f4") | -5 % 512 << 37])
    np.testing.assert_array_equal(got, (np.rint(PRODUCT * 1.5) - 5).clip(-128, 127))
    scales = np.exp2(np.arange(N, dtype="f4") % 3)[None]
    got = product("TMATMUL, S8", [A, B, scales.view("u4").astype("u8")], "f2", fixpipe(4))
    np.testing.assert_array_equal(got, PRODUCT * scales)
    got = product("TMATMUL, S8", [A, B], "i2", fixpipe(13), scalars=[2 << 32])
    np.testing.assert_array_equal(got, PRODUCT >> 3)


def test_row_and_group_maxima_of_magnitudes():
    earlier = random((M, 1), "int32", 0, 200)
    outputs = [np.zeros((M, columns), np.int32) for columns in (N, 1, 2)]
    header = fixpipe(0, rest="1, 1, 1, 1, 1")
    block("CUBE TMATMUL, S8", [A, B, earlier], *outputs, shape=[M, N, K], header=header)
    groups = np.abs(PRODUCT).reshape(M, 2, 8).max(axis=2)
    np.testing.assert_array_equal(outputs[2], groups)
    np.testing.assert_array_equal(outputs[1][:, 0], np.hstack((groups, earlier)).max(axis=1))


def test_a_mode_for_another_accumulator_is_refused():
    with pytest.raises(npusim.KernelError, match="PreQuantMode 3 does not apply to a f32"):
        product("TMATMUL, FP16", HALVES, "i1", fixpipe(3))
