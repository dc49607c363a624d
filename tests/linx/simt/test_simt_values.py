"""Each SIMT instruction against Python's integers or NumPy's floats."""

import ml_dtypes
import numpy as np
import pytest

from tests.linx.blocks.kernels import random, simt

WIDTHS = {1: "b", 2: "h", 4: "w", 8: "d"}


def lanewise(code, result_dtype, *inputs):
    """Run `code` with the inputs in vu#1, vm#1 and vn#1, and give what it leaves in vt#1."""

    def address(n, size):
        return f"[ri{n}.sd, lc0{f'<<{size.bit_length() - 1}' if size > 1 else ''}, 0]"

    out = np.zeros(len(inputs[0]), result_dtype)
    lines = [
        f"v.l{WIDTHS[x.itemsize]}i {address(n, x.itemsize)}, ->{hand}.{WIDTHS[x.itemsize]}"
        for n, (x, hand) in enumerate(zip(inputs, ("vu", "vm", "vn"), strict=False))
    ]
    width = WIDTHS[out.itemsize]
    lines += [code, f"v.s{width}i vt#1.s{width}, {address(len(inputs), out.itemsize)}"]
    simt("\n".join(lines), *inputs, out, shape=[len(out)])
    return out


def quotient(a, b):
    return int(a / b) if b else 0


def unsigned(a):
    return a % 2**32


A, B = (random(70, "int32", -(2**31), 2**31, seed) for seed in (1, 2))
B[:6], A[6] = [0, 1, -1, 7, -7, 33], B[6]


@pytest.mark.parametrize(
    ("code", "reference"),
    [
        ("v.add vu#1.sw, vm#1.sw.neg<<2, ->vt.w", lambda a, b: a - 4 * b),
        ("v.add vu#1.sw, vm#1.sw, ->vt.w, sat", lambda a, b: min(max(a + b, -(2**31)), 2**31 - 1)),
        ("v.sub vu#1.sh, vm#1.ub, ->vt.w", lambda a, b: (a + 2**15) % 2**16 - 2**15 - b % 256),
        ("v.and vu#1.sw, vm#1.sw.not, ->vt.w", lambda a, b: a & ~b),
        ("v.xori vu#1.sw, -5, ->vt.w", lambda a, b: a ^ -5),
        ("v.madd vu#1.sw, vm#1.sw, vu#1.sw, ->vt.w", lambda a, b: a * b + a),
        ("v.div vu#1.sw, vm#1.sw, ->vt.w", quotient),
        ("v.div vu#1.uw, vm#1.uw, ->vt.w", lambda a, b: b and unsigned(a) // unsigned(b)),
        ("v.rem vu#1.sw, vm#1.sw, ->vt.w", lambda a, b: a - quotient(a, b) * b),
        ("v.max vu#1.sw, vm#1.sw, ->vt.w", max),
        ("v.min vu#1.uw, vm#1.uw, ->vt.w", lambda a, b: min(unsigned(a), unsigned(b))),
        ("v.srl vu#1.sw, vm#1.sw, ->vt.w", lambda a, b: unsigned(a) >> b % 32),
        ("v.srai vu#1.sw, 9, ->vt.w", lambda a, b: a >> 9),
        ("v.slli vu#1.sw, 9, ->vt.w", lambda a, b: a << 9),
        ("v.cmp.lt vu#1.sw, vm#1.sw, ->vt.w", lambda a, b: a < b),
        ("v.cmp.geu vu#1.sw, vm#1.sw, ->vt.w", lambda a, b: unsigned(a) >= unsigned(b)),
        ("v.cmp.andi vu#1.sw, 6, ->vt.w", lambda a, b: a & 6 != 0),
        ("v.csel vm#1.sw, vu#1.sw, vu#1.sw.neg, ->vt.w", lambda a, b: a if b else -a),
        ("v.bxu vu#1.sw, 4, 6, ->vt.w", lambda a, b: a >> 4 & 63),
        ("v.bxs vu#1.sw, 4, 6, ->vt.w", lambda a, b: ((a >> 4) + 32) % 64 - 32),
        ("v.bic vu#1.sw, 4, 6, ->vt.w", lambda a, b: a & ~(63 << 4)),
        ("v.bcnt vu#1.sw, 0, 32, ->vt.w", lambda a, b: unsigned(a).bit_count()),
        ("v.rev vu#1.sw, 8, 16, ->vt.w", lambda a, b: a & 0xFF00 | a >> 16 & 0xFF),
        ("v.clz vm#1.sw, 0, 32, ->vt.w", lambda a, b: 32 - unsigned(b).bit_length()),
        ("v.ctz vm#1.sw, 0, 32, ->vt.w", lambda a, b: (b & -b).bit_length() - 1 if b else 32),
        ("lui 3, ->t\naddi t#1, 5, ->u\nv.add vu#1.sw, u#1.sw, ->vt.w", lambda a, b: a + 0x3005),
    ],
)
def test_integers(code, reference):
    want = [unsigned(int(reference(int(a), int(b)))) for a, b in zip(A, B, strict=True)]
    assert lanewise(code, "uint32", A, B).tolist() == want


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("fsub", lambda a, b: a - b),
        ("fdiv", lambda a, b: a / b),
        ("fmax", np.maximum),
        ("fmsub", lambda a, b, c: a * b - c),
        ("fnmadd", lambda a, b, c: -(a * b + c)),
        ("fnmsub", lambda a, b, c: c - a * b),
        ("fexp", np.exp),
        ("frecip", np.reciprocal),
    ],
)
@pytest.mark.parametrize(("dtype", "suffix"), [("float32", "fs"), ("float16", "fh")])
def test_floats(name, reference, dtype, suffix):
    count = getattr(reference, "nin", None) or reference.__code__.co_argcount
    inputs = [random(64, dtype, seed=seed) for seed in range(count)]
    sources = ", ".join(f"{hand}#1.{suffix}" for hand in ("vu", "vm", "vn")[:count])
    got = lanewise(f"v.{name} {sources}, ->vt.{WIDTHS[inputs[0].itemsize]}", dtype, *inputs)
    want = reference(*(x.astype(np.float64) for x in inputs))
    np.testing.assert_allclose(got, want, rtol=2 * np.finfo(dtype).eps)


def test_directed_rounding_of_a_sum():
    one, tiny = np.ones(2, np.float32), np.array([1e-10, -1e-10], np.float32)
    got = lanewise("v.fadd vu#1.fs, vm#1.fs, ->vt.w, RTP", "float32", one, tiny)
    assert got.tolist() == [np.nextafter(one[0], 2), 1]


X = np.array([-300.7, -2.5, 0.3, 1.5, 2.5, 1000.9], np.float32)


@pytest.mark.parametrize(
    ("code", "want"),
    [
        ("v.fcvt.fp322bf16 vu#1.fs, ->vt.h", X.astype(ml_dtypes.bfloat16)),
        ("v.fcvti.fp322s32 vu#1.fs, ->vt.w", X.astype(np.int32)),
        ("v.fcvti.fp322s8 vu#1.fs, ->vt.b, RNE, sat", np.rint(X).clip(-128, 127).astype(np.int8)),
        ("v.icvtf.s322fp64 vu#1.sw, ->vt.d", X.view(np.int32).astype(np.float64)),
        ("v.icvt.s162s64 vu#1.sh, ->vt.d", X.view(np.int16)[::2].astype(np.int64)),
        ("v.fcvt.fp322fp16x2 vu#1.fs, zero.fs, ->vt.w", X.astype("f2").view("u2").astype("u4")),
        (
            "v.fcvt.fp322e2m1x2 zero.fs, vu#1.fs, ->vt.b, RNE, sat",
            np.uint8([15, 12, 1, 3, 4, 7]) << 4,
        ),
    ],
)
def test_converts(code, want):
    assert lanewise(code, want.dtype, X).tobytes() == want.tobytes()


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("rdadd", np.add),
        ("rdmax", np.maximum),
        ("rdand", np.bitwise_and),
        ("rdxor", np.bitwise_xor),
    ],
)
def test_a_reduction_covers_the_lanes_of_one_group(name, reference):
    got = lanewise(f"v.{name} vu#1.sw, ->t.w\nv.mov t#1.uw, ->vt.w", "int32", A)
    want = reference.reduceat(A, [0, 64], dtype=np.int32).repeat([64, 6])
    np.testing.assert_array_equal(got, want)


def test_a_float_reduction_leaves_out_disabled_lanes():
    x = random(64)
    code = """
        l.addi p, 0, ->u.d
        v.flt vu#1.fs, zero.fs, ->p
        v.rdfmax vu#1.fs, ->t.d
        l.addi u#1.ud, 0, ->p
        v.mov t#1.uw, ->vt.w
    """
    assert set(lanewise(code, "float32", x)) == {x[x < 0].max()}


@pytest.mark.parametrize(
    ("code", "source"),
    [
        ("v.shfli.bfly vu#1.sw, 5, ->vt.w", lambda lane: lane ^ 5),
        ("v.shfli.up vu#1.sw, zero.sd, 3, ->vt.w", lambda lane: lane - 3 if lane >= 3 else lane),
        (
            "addi zero, 8, ->t\nv.shfli.down vu#1.sw, t#1.sd, 2, ->vt.w",
            lambda n: n + 2 * (n % 8 < 6),
        ),
        (
            "v.xori lc0.uh, 63, ->vt.w\nv.shfv.idx vu#1.sw, zero.sd, vt#1.sw, ->vt.w",
            lambda n: 63 - n,
        ),
    ],
)
def test_shuffles(code, source):
    assert lanewise(code, "int32", A[:64]).tolist() == [A[source(lane)] for lane in range(64)]
