"""The TEPL operations that came after release 0.58.3, and those that changed."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import npusim
from tests.linx.blocks.kernels import DTYPES, random
from tests.linx.blocks.late import EARLY, Kernel, compute, flags, masking, words

LAYOUTS = pytest.mark.parametrize(("layout", "rows", "width"), [("M32", 32, 4), ("M16", 16, 8)])
X = random((16, 12), "float32")


@pytest.mark.parametrize("layout", ["M32", "M16"])
def test_reductions_and_expansions(layout):
    x = X.round()
    got = compute("TEPL TROWSUM, FP32", [x], x[:, :1], layout=layout, shape=x.shape)
    np.testing.assert_array_equal(got[:, 0], x.sum(1))
    got = compute("TEPL TCOLMAX, FP32", [x], x[:1], layout=layout, shape=x.shape)
    np.testing.assert_array_equal(got[0], x.max(0))
    got = compute("TEPL TCOLEXPANDSUB, FP32", [x, x[3:4]], x, layout=layout)
    np.testing.assert_array_equal(got, x - x[3])


@pytest.mark.parametrize(
    ("layout", "dtype", "field", "column"),
    [("M32", "int16", "RTZ", 1), ("M32", "int8", "RTM", 3), ("M16", "int32", "RTP", 1)],
)
def test_a_row_expansion_broadcasts_from_a_byte_offset(layout, dtype, field, column):
    x, more = random(X.shape, dtype), {"layout": layout, "controls": f", Null, {field}"}
    got = compute(f"TEPL TROWEXPANDMUL, {DTYPES[dtype]}", [x, x], x, **more)
    np.testing.assert_array_equal(got, x * x[:, [column]])


def test_a_broadcast_from_inside_an_element():
    with pytest.raises(npusim.UnsupportedError, match="no f32 at byte 2"):
        compute("TEPL TROWEXPAND, FP32", [X], X, controls=", Null, RTZ")


@pytest.mark.parametrize(("down", "across"), [(1, 0), (-1, 1), (0, 0), (0, -1)])
@pytest.mark.parametrize("dtype", ["uint16", "int64"])
def test_counting_in_two_directions(down, across, dtype):
    steps = (down << 32) + across % (1 << 32)
    expected = np.array([[3 + r * down + c * across for c in range(5)] for r in range(20)])
    like = expected.astype(dtype)
    got = compute(f"TEPL TCI, {DTYPES[dtype]}", [], like, scalars=[3, steps])
    np.testing.assert_array_equal(got, like)


@pytest.mark.parametrize(("dtype", "wide"), [("int32", "int64"), ("uint32", "uint64")])
@pytest.mark.parametrize("bits", [8, 16, 64])
def test_indices_widen_before_they_scale(dtype, wide, bits):
    x = np.array([[0, 1], [-2, (1 << 31) - 1]]).astype(dtype)
    got = compute(f"TEPL TLEA, {DTYPES[dtype]}", [x], x.astype(wide), scalars=[bits])
    assert got.tolist() == [[value * bits // 8 for value in row] for row in x.tolist()]


def test_the_exponential_of_a_difference():
    x, y = X.astype(np.float16), X[::-1].astype(np.float16)
    got = compute("TEPL TEXPDIF, FP16", [x, y], X, controls=", FP32, Null")
    np.testing.assert_allclose(got, np.exp(x.astype(float) - y), rtol=1e-6)


HALVES = np.array([[-2.5, -0.25, 0.5, 1.5, 2.75, 3e9, np.inf]], np.float32)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("RNE", [-2, -0.0, 0, 2, 3]),
        ("RTZ", [-2, -0.0, 0, 1, 2]),
        ("RTM", [-3, -1, 0, 1, 2]),
        ("RTP", [-2, -0.0, 1, 2, 3]),
        ("RNA", [-3, -0.0, 1, 2, 3]),
        ("RNONE", HALVES[0, :5]),
    ],
)
def test_a_convert_to_the_same_type_rounds_to_integers(mode, expected):
    got = compute(
        "TEPL TCVT, FP32",
        [HALVES],
        HALVES,
        datr=f"NORM, FP32, Null, {mode}, sat" if mode != "RNONE" else "",
    )
    assert got.tobytes() == np.array([*expected, 3e9, np.inf], np.float32).tobytes()


def test_early_code_converts_to_the_same_type_without_rounding():
    out, kernel = np.zeros_like(HALVES), Kernel(EARLY).load(HALVES)
    kernel.block("TEPL TCVT, FP32", out.shape, ["t#1"], ["t<1KB>"], datr="NORM, FP32, Null, RTZ")
    kernel.store(out).run()
    np.testing.assert_array_equal(out, HALVES)


E6M2 = [Fraction(4 + code % 4, 4) * Fraction(2) ** (code // 4 - 48) for code in range(255)]
BF16 = ml_dtypes.bfloat16


@pytest.mark.parametrize(("dtype", "power"), [("e6m2", 1), ("rcpe6m2", -1)])
def test_scale_bases_and_their_reciprocals(dtype, power):
    codes = np.arange(256, dtype=np.uint8).reshape(32, 8)
    got = compute(f"TEPL TCVT, {dtype}", [codes], codes.astype(BF16), datr="BF16, byte0, Null")
    expected = np.array([float(value**power) for value in E6M2] + [math.nan]).astype(BF16)
    assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("saturate", [False, True])
def test_making_scale_bases(saturate):
    x = np.array([[1, 1.125, 1.375, 1.3, 7.9, 0, 1e-20, 49152, 5e4, -1, np.nan]]).astype(BF16)

    def nearest(value):
        if not value >= 0 or (value > E6M2[-1] and not saturate):
            return 255
        return min(range(255), key=lambda code: (abs(E6M2[code] - Fraction(value)), code % 2))

    datr = f"NORM, e6m2, Null{', sat' * saturate}"
    got = compute("TEPL TCVT, BF16", [x], np.zeros(x.shape, np.uint8), datr=datr)
    assert got[0].tolist() == [nearest(float(value)) for value in x[0]]


def raw(rows, count, seed):
    return random((rows, count), "uint8", 0, 256, seed)


@LAYOUTS
def test_permuting_bytes_within_cells(layout, rows, width):
    first, second, picks = raw(rows, 16, 0), raw(rows, 16, 1), raw(rows, 16, 2) % (2 * width)
    expected = np.zeros_like(first)
    for (row, byte), pick in np.ndenumerate(picks):
        expected[row, byte] = (first, second)[pick // width][
            row, byte // width * width + pick % width
        ]
    inputs = [first.view(np.uint16), second.view(np.uint16), picks]
    got = compute("TEPL TPERMUTE, U16", inputs, inputs[0], layout=layout)
    np.testing.assert_array_equal(got.view(np.uint8), expected)
    with pytest.raises(npusim.KernelError, match=f"outside two rows of {width} bytes"):
        compute("TEPL TPERMUTE, U16", [*inputs[:2], picks + 1], inputs[0], layout=layout)


@LAYOUTS
@pytest.mark.parametrize("mode", range(4))
@pytest.mark.parametrize(("segment", "zero"), [(1, 0), (3, 1)])
def test_shuffling_words_between_rows(layout, rows, width, mode, segment, zero):
    x, size = random((rows - 3, 3), "uint32", 1, 1000), 2 << segment
    amounts = random(x.shape, "uint32", 0, size + 2, seed=1)
    expected = np.zeros_like(x)
    for (row, column), by in np.ndenumerate(amounts):
        lane, by = row % size, int(by)
        other = [lane - by, lane + by, lane ^ by, by % size][mode]
        if 0 <= other < size and row - lane + other < len(x):
            expected[row, column] = x[row - lane + other, column]
        elif not zero:
            expected[row, column] = x[row, column]
    control = mode | segment << 8 | zero << 16
    got = compute("TEPL TSHUF, U32", [x, amounts + 32], x, layout=layout, scalars=[control])
    np.testing.assert_array_equal(got, expected)


@LAYOUTS
@pytest.mark.parametrize("dtype", ["uint8", "uint32"])
def test_packing_and_unpacking_bytes_of_words(layout, rows, width, dtype):
    first, second = (raw(rows, 12, seed).reshape(rows, 3, 4) for seed in (0, 1))
    inputs = [first.reshape(rows, -1).view(np.float16), second.reshape(rows, -1).view(np.int32)]
    zero, like = np.zeros((rows, 3, 1), np.uint8), first.reshape(rows, -1).view(dtype)
    got = compute(f"TEPL TPACK, {DTYPES[dtype]}", inputs, like, layout=layout, scalars=[0x0201])
    assert got.tobytes() == np.dstack([first[..., :1], second[..., :2], zero]).tobytes()
    got = compute(
        f"TEPL TUNPACK, {DTYPES[dtype]}", inputs[:1], like, layout=layout, scalars=[0x0301]
    )
    assert got.tobytes() == np.dstack([first[..., 1:], zero]).tobytes()


def test_the_mask_of_an_unpack_counts_words():
    x, mask = random((32, 4), "uint32", 0, 1 << 32), flags((32, 4))
    more = {"datr": masking(zero=1), "masked": True, "scalars": [0x0102, *words(mask, count=2)]}
    got = compute("TEPL TUNPACK, U64", [x], x.view(np.uint64), **more)
    np.testing.assert_array_equal(got.view(np.uint32), (x >> 16 & 0xFF) * mask)


def test_an_omitted_dimension_is_one():
    column, kernel = np.zeros((16, 1), np.float32), Kernel().set("s0", X).set("s1", X.strides[0])
    kernel.add("BSTART.TLSU TLOAD, FP32", "B.DATR ND2M32, Zero", "C.B.DIMI 16, ->lb1")
    kernel.add("B.IOT mask=1111, last, ->t<128B>", "B.IOR [s0,s1],[]").store(column).run()
    np.testing.assert_array_equal(column, X[:, :1])


def add_then_read(sources, again):
    out, kernel = np.zeros_like(X), Kernel().load(X).load(-X / 2)
    kernel.block("TEPL TADD, FP32", X.shape, sources, ["u<2KB>"]).store(out, again).run()
    return out


@pytest.mark.parametrize(
    ("sources", "kept", "freed"),
    [
        (["t#2.last", "t#1"], ["t#1"], ["t#2"]),
        (["t#2", "t#1.last"], ["t#2"], ["t#1"]),
        (["t#2.last", "t#1.last"], [], ["t#1", "t#2"]),
        (["t#1.last", "t#1"], ["t#1", "t#2"], []),
    ],
)
def test_a_last_use_frees_a_tile_and_keeps_its_place(sources, kept, freed):
    for name in kept:
        np.testing.assert_array_equal(add_then_read(sources, name), X if name == "t#2" else -X / 2)
    for name in freed:
        with pytest.raises(npusim.KernelError, match=f"reads {name}, which the TADD at .* freed"):
            add_then_read(sources, name)
