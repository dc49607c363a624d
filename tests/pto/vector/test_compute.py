"""Register instructions against NumPy and Python's own arithmetic."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.pto.vector.kernels import apply, padded, random, run

X, Y, Z = (random(64, seed=seed) for seed in range(3))
A, B = (random(64, np.int32, seed) for seed in range(2))
ACTIVE = 37
HALF = "%s = arith.constant 0.5 : f32\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("vabs %x", np.abs(X)),
        ("vneg %x", -X),
        ("vexp %x", np.exp(X)),
        ("vrelu %x", np.where(X > 0, X, 0)),
        ("vadd %x, %y", X + Y),
        ("vsub %x, %y", X - Y),
        ("vmul %x, %y", X * Y),
        ("vdiv %x, %y", X / Y),
        ("vmax %x, %y", np.where(X > Y, X, Y)),
        ("vmin %x, %y", np.where(X < Y, X, Y)),
        ("vprelu %x, %y", np.where(X >= 0, X, X * Y)),
        ("vadds %x, %s", X + 0.5),
        ("vmuls %x, %s", X / 2),
        ("vmaxs %x, %s", X.clip(min=0.5)),
        ("vmins %x, %s", X.clip(max=0.5)),
        ("vlrelu %x, %s", np.where(X >= 0, X, X / 2)),
        ("vmadd %x, %y, %z", X.astype(float) * Y + Z),
        ("vmula %x, %y, %z", X + Y.astype(float) * Z),
        ("vaxpy %x, %y, %s", X / 2 + Y),
    ],
)
def test_float_arithmetic_zeroes_inactive_lanes(line, expected):
    result = apply(f"{HALF}%r = pto.{line}, %m", np.float32, X, Y, Z, active=ACTIVE)
    assert_allclose(result, padded(expected[:ACTIVE], 64), rtol=1e-6)


def test_multiply_add_rounds_once():
    x = np.full(64, 1 + 2**-12, np.float32)
    exact = Fraction(float(x[0])) ** 2 - 1
    assert apply("%r = pto.vmadd %x, %x, %y, %m", np.float32, x, -np.ones_like(x))[0] == exact


@pytest.mark.parametrize(
    ("line", "function"),
    [
        ("vand %x, %y", lambda a, b: a & b),
        ("vor %x, %y", lambda a, b: a | b),
        ("vxor %x, %y", lambda a, b: a ^ b),
        ("vnot %x", lambda a, b: ~a),
        ("vmul %x, %y", lambda a, b: a * b),
        ("vdiv %x, %y", lambda a, b: int(Fraction(a, b))),
        ("vshl %x, %y", lambda a, b: a << b),
        ("vshr %x, %y", lambda a, b: a >> b),
        ("vshrs %x, %c3_i16", lambda a, b: a >> 3),
    ],
)
@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_integers_wrap(line, function, dtype):
    x, y = random(128, dtype), random(128, np.int16, 1, 1, 16)
    expected = [function(a, b) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    assert_array_equal(apply(f"%r = pto.{line}, %m", dtype, x, y), np.array(expected).astype(dtype))


@pytest.mark.parametrize(("name", "sign"), [("add", 1), ("sub", -1)])
def test_carries_chain_into_64_bit_arithmetic(name, sign):
    x, y = random(64, np.uint32), random(64, np.uint32, 1)
    lines = f"""%low, %carry = pto.v{name}c %x, %y, %m : !ui32, !b32
    %r, %last = pto.v{name}cs %y, %x, %carry, %m : !ui32, !b32"""
    pairs = zip(x.tolist(), y.tolist(), strict=True)
    expected = [((b << 32 | a) + sign * (a << 32 | b)) >> 32 & 0xFFFF_FFFF for a, b in pairs]
    assert apply(lines, np.uint32, x, y).tolist() == expected


def test_widening_multiply():
    high = apply("%low, %r = pto.vmull %x, %y, %m : !i32, !i32", np.int32, A, B)
    assert high.tolist() == [a * b >> 32 for a, b in zip(A.tolist(), B.tolist(), strict=True)]


def test_compare_and_select_under_a_seed():
    lines = '%less = pto.vcmp %x, %y, %m, "lt" : !b32\n%r = pto.vsel %x, %z, %less'
    chosen = (X < Y) & (np.arange(64) < ACTIVE)
    assert_array_equal(apply(lines, np.float32, X, Y, Z, active=ACTIVE), np.where(chosen, X, Z))


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("R", [2, -2, 1, -1]),
        ("A", [3, -3, 1, -1]),
        ("F", [2, -3, 1, -2]),
        ("C", [3, -2, 2, -1]),
        ("Z", [2, -2, 1, -1]),
    ],
)
def test_rounding_modes(rounding, expected):
    x = np.resize(np.float32([2.5, -2.5, 1.25, -1.25]), 64)
    converted = apply(f'%r = pto.vcvt %x, %m {{rnd = "{rounding}", sat = "SAT"}}', np.int32, x)
    whole = apply(f'%r = pto.vtrc %x, %m, "{rounding}"', np.float32, x)
    assert converted[:4].tolist() == whole[:4].tolist() == expected


@pytest.mark.parametrize(("part", "start"), [("EVEN", 0), ("ODD", 1)])
def test_parts_place_the_narrow_lanes(part, start):
    expected = np.zeros(128, np.float16)
    expected[start::2] = X
    assert_array_equal(apply(f'%r = pto.vcvt %x, %m {{part = "{part}"}}', np.float16, X), expected)
    scaled = apply(f'{HALF}%r = pto.vmulscvt %x, %s, %m, "R", "{part}"', np.float16, X * 2)
    assert_array_equal(scaled, expected)
    x, y = random(128, np.float16), random(128, np.float16, 1)
    assert_array_equal(
        apply(f'%r = pto.vcvt %x, %m {{part = "{part}"}}', np.float32, x), x[start::2]
    )
    result = apply(f'%r = pto.vexpdif %x, %y, %m, "{part}"', np.float32, x, y)
    assert_allclose(result, np.exp(x.astype(float) - y)[start::2], rtol=1e-6)


@pytest.mark.parametrize(("saturation", "expected"), [("SAT", A.clip(0, 255)), ("NOSAT", A & 255)])
def test_saturation_into_a_quarter(saturation, expected):
    result = apply(f'%r = pto.vcvt %x, %m {{sat = "{saturation}", part = "P2"}}', np.uint8, A)
    assert_array_equal(result.reshape(64, 4), np.outer(expected, [0, 0, 1, 0]))


def test_fp4_holds_two_values_in_a_byte():
    x = random(128).astype(ml_dtypes.bfloat16)
    lines = """%q = pto.vcvt %x, %m {rnd = "R", part = "P1"} : !pto.vreg<256x!pto.f4E2M1x2>
    %bytes = pto.pset_b8 "PAT_ALL" : !b8
    %r = pto.vcvt %q, %bytes {part = "P1"}"""
    assert_array_equal(apply(lines, x.dtype, x), x.astype(ml_dtypes.float4_e2m1fn).astype(x.dtype))


LIVE = np.where(np.arange(64) < ACTIVE, X, np.nan).astype(float)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vcadd", [np.nansum(LIVE)]),
        ("vcgadd", np.nansum(LIVE.reshape(8, 8), 1)),
        ("vcpadd", np.nansum(LIVE.reshape(32, 2), 1)),
        ("vcgmax", np.nan_to_num(LIVE, nan=-np.inf).reshape(8, 8).max(1)),
        ("vcgmin", np.nan_to_num(LIVE, nan=np.inf).reshape(8, 8).min(1)),
        ("vsqz", X[:ACTIVE]),
    ],
)
def test_reductions_fill_the_low_lanes(name, expected):
    result = apply(f"%r = pto.{name} %x, %m", np.float32, X, active=ACTIVE)
    assert_allclose(result, padded(expected, 64), atol=1e-5)


def test_a_narrow_sum_widens():
    x = np.full(128, 30000, np.int16)
    assert apply("%r = pto.vcadd %x, %m", np.int32, x)[0] == 128 * 30000


@pytest.mark.parametrize(("dtype", "wide"), [(np.int16, np.int32), (np.uint16, np.uint32)])
def test_block_sums_of_16_bit_integers_have_32_bits(dtype, wide):
    x = random(128, dtype)
    sums = apply("%r = pto.vcgadd %x, %m", dtype, x).view(wide)
    assert_array_equal(sums, padded(x.reshape(8, 16).sum(1, wide), 64))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("name", "negative"), [("max", False), ("min", True)])
def test_positive_zero_is_the_greater(name, negative, dtype):
    x = np.full((8, 32 // np.dtype(dtype).itemsize), 0.0 if negative else -0.0, dtype)
    x[range(8), range(8)] *= -1
    found = apply(f"%r = pto.vcg{name} %x, %m", dtype, x.ravel())
    assert np.signbit(found[:8]).tolist() == [negative] * 8


@pytest.mark.parametrize(("part", "start"), [("EVEN", 0), ("ODD", 1)])
def test_a_widening_conversion_reads_its_mask_as_wide_lanes(part, start):
    x = random(128, np.float16)
    line = f"""%wide = pto.pset_b32 "PAT_VL5" : !b32
    %narrow = pto.pbitcast %wide : !b16
    %r = pto.vcvt %x, %narrow {{part = "{part}"}}"""
    assert_array_equal(apply(line, np.float32, x), padded(x[start:10:2], 64))


def test_extremes_come_with_their_place():
    x = np.resize(np.int32([3, 9, -4, 9, 50]), 64)
    assert apply("%r = pto.vcmax %x, %m", np.int32, x, active=4)[:3].tolist() == [9, 1, 0]
    assert apply("%r = pto.vcmin %x, %m", np.int32, x, active=4)[:3].tolist() == [-4, 2, 0]
    lines = "%top, %at = pto.vcbmax %x, %m : !i32, !b32\n%r = pto.vdup %c1_i32, %at"
    assert np.flatnonzero(apply(lines, np.int32, x, active=4)).tolist() == [1, 3]


@pytest.mark.parametrize("half", [0, 1])
def test_histograms(half):
    x, bins = random(256, np.uint8), random(128, np.uint16, high=100)
    counts = np.bincount(x[:200], minlength=256)
    for name, expected in (("dhistv2", counts), ("chistv2", counts.cumsum())):
        result = apply(f"%r = pto.{name} %y, %x, %m, %c{half}_i32", np.uint16, x, bins, active=200)
        assert_array_equal(result, bins + expected.reshape(2, 128)[half])


ZIPPED = np.ravel([A, B], "F")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%r, %h = pto.vintlv %x, %y : !i32, !i32", ZIPPED[:64]),
        ('%r = pto.vintlvv2 %x, %y, "HIGHER"', ZIPPED[64:]),
        ("%l, %r = pto.vdintlv %x, %y : !i32, !i32", np.r_[A[1::2], B[1::2]]),
        ("%r = pto.vselr %x, %y", A[B % 64]),
        ("%r = pto.vusqz %x, %m", np.arange(64).clip(max=ACTIVE)),
        ('%r = pto.vci %c5_i32 {order = "DESC"}', 5 - np.arange(64)),
        ("%r = pto.vbr %c5_i32", np.full(64, 5)),
        ('%r = pto.vdup %x, %m {position = "HIGHEST"}', padded([A[-1]] * ACTIVE, 64)),
    ],
)
def test_rearrangement(line, expected):
    assert_array_equal(apply(line, np.int32, A, B, active=ACTIVE), expected)


def test_pack_and_unpack():
    packed = apply('%r = pto.vpack %x, "HIGHER"', np.uint16, A)
    assert_array_equal(packed, np.r_[np.zeros(64), A & 0xFFFF])
    assert_array_equal(apply("%r = pto.vzunpack %x, %c1", np.int32, packed), A & 0xFFFF)
    assert_array_equal(apply("%r = pto.vsunpack %x, %c1", np.int32, packed), A << 16 >> 16)


BIT = np.arange(256)
P, Q = BIT % 3 == 0, BIT < 100


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('%r = pto.pset_b16 "PAT_H" : !b16', (BIT % 2 == 0) & (BIT < 128)),
        ('%r = pto.pge_b32 "PAT_VL3" : !b32', np.isin(BIT, [0, 4, 8])),
        ("%n, %k = pto.plt_b32 %c66_i32 : !b32, i32\n%r, %j = pto.plt_b8 %k : !b8, i32", BIT < 2),
        ("%r = pto.pltm_b8 %c2_i16, %c600_i32 : !b8", BIT < 88),
        ("%r = pto.pand %p, %q, %q : !b8", P & Q),
        ("%r = pto.pxor %p, %q, %p : !b8", P & ~Q),
        ("%r = pto.pnot %p, %q : !b8", ~P & Q),
        ("%r = pto.psel %p, %q, %p : !b8", P | Q),
        ('%r = pto.ppack %q, "HIGHER" : !b8', (BIT >= 128) & (BIT < 178)),
        ('%r = pto.punpack %q, "LOWER" : !b8', (BIT % 2 == 0) & (BIT < 200)),
        ("%r, %h = pto.pintlv_b8 %p, %q : !b8, !b8", np.ravel([P, Q], "F")[:256]),
        ("%l, %r = pto.pdintlv_b16 %p, %q : !b16, !b16", np.r_[P, Q].reshape(-1, 4)[:, 2:].ravel()),
    ],
)
def test_masks(line, expected):
    out = np.zeros(32, np.uint8)
    masks = '%p = pto.pset_b8 "PAT_M3" : !b8\n%q = pto.pset_b8 "PAT_VL100" : !b8'
    run(f'{masks}\n{line}\npto.psts %r, %out[%c0], "NORM"', out=out)
    assert_array_equal(np.unpackbits(out, bitorder="little"), expected)


@pytest.mark.parametrize(
    ("op", "source", "target", "reference"),
    [
        ("vaddreluconv", np.float32, np.float16, lambda x, y: np.maximum(x + y, 0)),
        ("vaddreluconv", np.float16, np.int8, lambda x, y: np.rint(x + y).clip(0, 127)),
        ("vmulconv", np.float16, np.int8, lambda x, y: np.rint(x * y).clip(-128, 127)),
        ("vmulconv", np.float16, np.uint8, lambda x, y: np.rint(x * y).clip(0, 255)),
    ],
)
def test_fused_conversions_fill_the_first_lanes(op, source, target, reference):
    lanes = 256 // np.dtype(source).itemsize
    x, y = random(lanes, source, low=-150, high=150), random(lanes, source, seed=1)
    expected = padded(reference(x, y).astype(target), 2 * lanes)
    assert_array_equal(apply(f"%r = pto.{op} %x, %y", target, x, y), expected)
