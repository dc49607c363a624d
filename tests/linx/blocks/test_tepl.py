"""TEPL blocks against NumPy."""

import numpy as np
import pytest

import npusim
from npusim.isa.linx.blocks.plan import OPERATIONS
from npusim.isa.linx.encoding.names import FUNCTIONS, functions
from npusim.isa.linx.generation import Generation
from tests.linx.blocks.kernels import DTYPES, bind, bits, block, dims, load, random, run, store

X, Y, Z = (random((6, 16), seed=seed) for seed in range(3))
POSITIVE = np.abs(X) + 1
M, N = random((6, 16), "int16", -999, 999), random((6, 16), "int16", 1, 40, seed=1)


def check(name, inputs, want, rtol=0, **options):
    out = np.zeros(want.shape, want.dtype)
    block(f"TEPL {name}, {DTYPES[(inputs or [want])[0].dtype.name]}", inputs, out, **options)
    np.testing.assert_allclose(out, want, rtol=rtol)


def test_every_function_that_decodes_has_an_operation():
    tables = [functions(kind, generation) for kind in FUNCTIONS for generation in Generation]
    assert {name for names in tables for name in names.values()} == set(OPERATIONS)


BINARY = [
    ("TADD", X, Y, np.add),
    ("TSUB", X, Y, np.subtract),
    ("TMUL", M, M, np.multiply),
    ("TDIV", X, Y, np.divide),
    ("TDIV", M, N, lambda a, b: (a / b).astype(a.dtype)),
    ("TREM", M, N, np.mod),
    ("TAND", M, N, np.bitwise_and),
    ("TOR", M, N, np.bitwise_or),
    ("TXOR", M, N, np.bitwise_xor),
    ("TSHL", M, N, lambda a, b: a << b % 16),
    ("TSHR", M, N, lambda a, b: a >> b % 16),
    ("TMAX", np.where(X > 3, np.nan, X), Y, np.fmax),
    ("TMIN", M, N, np.minimum),
]


@pytest.mark.parametrize(("name", "a", "b", "reference"), BINARY)
def test_binary_with_a_tile_and_with_a_scalar(name, a, b, reference):
    check(name, [a, b], reference(a, b))
    check(name + "S", [a], reference(a, b[0, 0]), scalars=[bits(b[0, 0], b.dtype)])


@pytest.mark.parametrize(
    ("name", "inputs", "want"),
    [
        ("TABS", [X], np.abs(X)),
        ("TNOT", [M], ~M),
        ("TNEG", [M], -M),
        ("TRELU", [X], X.clip(0)),
        ("TEXP", [X], np.exp(X)),
        ("TLOG", [POSITIVE], np.log(POSITIVE)),
        ("TRECIP", [X], 1 / X),
        ("TSQRT", [POSITIVE], POSITIVE**0.5),
        ("TRSQRT", [POSITIVE], POSITIVE**-0.5),
        ("TFMA", [X, Y, Z], (X.astype("f8") * Y + Z).astype("f4")),
    ],
)
def test_other_elementwise(name, inputs, want):
    check(name, inputs, want, rtol=1e-6)


@pytest.mark.parametrize(("axis_name", "axis"), [("ROW", 1), ("COL", 0)])
def test_reductions_and_expansions(axis_name, axis):
    for name, reference in {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min}.items():
        check(f"T{axis_name}{name}", [POSITIVE], reference(POSITIVE, axis, keepdims=True), 1e-5)
    for name, reference in {"ARGMAX": np.argmax, "ARGMIN": np.argmin}.items():
        check(f"T{axis_name}{name}", [N], reference(N, axis, keepdims=True).astype("u4"))
    line = Y.take([0], axis)
    check(f"T{axis_name}EXPAND", [line], line + 0 * X, shape=[16, 6])
    for name, want in {"SUB": X - line, "DIV": X / line, "EXPDIF": np.exp(X - line)}.items():
        check(f"T{axis_name}EXPAND{name}", [X, line], want, 1e-6)


def test_a_sum_rounds_at_every_step():
    check("TROWSUM", [np.array([[2048, 1, 1, 1, 1]], "f2")], np.array([[2048]], "f2"))


@pytest.mark.parametrize(("mode", "reference"), [("LT", np.less), ("GE", np.greater_equal)])
def test_compare_then_select(mode, reference):
    out = np.zeros_like(X)
    text = f"""
        {load("a0", X)} {load("a1", Y)}
        BSTART.TEPL TCMP, FP32
        B.DATR NORM.normal, Null, {mode}
        {dims(16, 6)}
        {bind(["t#2", "t#1"], ["m<128B>"])}
        BSTART.TEPL TSEL, FP32
        {dims(16, 6)}
        {bind(["m#1", "t#2", "t#1"], ["t<512B>"])}
        {store("a2", out)}
    """
    run(text, X, Y, out)
    np.testing.assert_array_equal(out, np.where(reference(X, Y), X, Y))


def test_converts_and_quantisation():
    check("TCVT", [X], X.astype("f2"), header="B.DATR NORM.normal, FP16, Null")
    check("TCVT", [X], X.astype("i4"), header="B.DATR NORM.normal, S32, Null")
    floored = np.floor(X * 50).clip(-128, 127).astype("i1")
    check("TCVT", [X * 50], floored, header="B.DATR NORM.normal, S8, Null, RTM, sat")
    quantised, scalars = np.rint(X * 64 + 3).clip(0, 255).astype("u1"), [bits(64, "f4"), 3]
    check("TQUANT", [X], quantised, header="B.DATR NORM.normal, U8, Zero, sat", scalars=scalars)
    restored = (quantised.astype("f4") - 3) * 64
    check(
        "TDEQUANT", [quantised], restored, header="B.DATR NORM.normal, FP32, Zero", scalars=scalars
    )


def test_generators():
    check("TEXPANDS", [], np.full((3, 8), 2.5, "f2"), scalars=[bits(2.5, "f2")])
    check("TCI", [], np.arange(5, -11, -1, dtype="i4")[None], scalars=[5, 1])
    check("TTRI", [], np.tri(6, 8, -1, "f4"), scalars=[-1, 0])
    check("TTRI", [], np.triu(np.ones((6, 8), "i2"), 2), scalars=[2, 1])


def test_rearrangements():
    check("TTRANS", [X], X.T)
    check("TCONCAT", [X, Y], np.hstack((X, Y)), shape=[32, 6])
    check("TEXTRACT", [X], X[2:5, 4:12], shape=[8, 3], scalars=[2, 4])
    inserted, part = X.copy(), Y[:2, :4].copy()
    inserted[1:3, 8:12] = part
    check("TINSERT", [X, part], inserted, scalars=[1, 8])
    padded = np.pad(part, ((0, 2), (0, 4)), constant_values=9)
    check("TFILLPAD", [part], padded, shape=[8, 4], scalars=[bits(9, "f4")])
    check("TPARTADD", [X, part], X + np.pad(part, ((0, 4), (0, 12))))
    rows = Y.argsort(axis=0).astype("u2")
    check("TGATHER", [X, rows], np.take_along_axis(X, rows, 0))
    check("TSCATTER", [np.take_along_axis(X, rows, 0), rows], X)


def test_sorting_is_stable_with_nans_last():
    x = np.array([[1, np.nan, 3, 1, 5, 7]], "f4")
    values, places = np.zeros_like(x), np.zeros(x.shape, "u4")
    block("TEPL TSORT, FP32", [x], values, places, shape=[4], scalars=[1])
    np.testing.assert_array_equal(values, [[3, 1, 1, np.nan, 7, 5]])
    assert places.tolist() == [[2, 0, 3, 1, 1, 0]]
    check("TMRGSORT", [np.sort(X[:1]), np.sort(Y[:1])], np.sort([[*X[0], *Y[0]]]), shape=[])


def test_histogram_of_the_low_byte():
    x, prefix = random((2, 64), "uint16", 0, 768), np.array([[1], [2]], "u1")
    kept = [row[row >> 8 == high] % 256 for row, high in zip(x, prefix, strict=True)]
    want = np.array([np.bincount(row, minlength=256).cumsum() for row in kept], "u4")
    check("THISTOGRAM", [x, prefix], want, shape=[], header="B.DATR NORM.normal, U32, Zero")


@pytest.mark.parametrize(
    ("name", "inputs", "options", "complaint"),
    [
        ("TADD", [X], {}, "needs 2 source tiles"),
        ("TABS", [X], {"shape": [16, 600]}, "do not fit in a tile of 8192 bytes"),
        ("TABS", [X], {"shape": [16, 6, 8]}, "do not fit in a pitch of 8"),
        ("TABS", [X], {"shape": []}, "needs a B.DIM"),
        ("TDIVS", [M], {"scalars": [0]}, "divided by zero"),
        ("TEXTRACT", [X], {"scalars": [1, 0]}, "outside a tile of 6 x 16"),
        ("TGATHER", [M, N], {}, "outside a tile of 6 rows"),
        ("TIMG2COL", [X], {}, "feature-map descriptor"),
    ],
)
def test_an_illegal_block_is_explained(name, inputs, options, complaint):
    with pytest.raises(npusim.Error, match=complaint):
        check(name, inputs, inputs[0], **options)
