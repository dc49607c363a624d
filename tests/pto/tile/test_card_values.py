"""Where the card's elementwise ops, reductions and masks differ from their formulas."""

import numpy as np
import pytest

from tests.pto.tile.kernels import TILELIB, Out, build, like, random, run
from tests.pto.tile.placed import COLUMN, findings, kernel, kinds
from tests.support import Builder

f16, f32 = np.float16, np.float32
A3, A5, LIB = {"target": "a3"}, {"target": "a5"}, {"builder": TILELIB}


def row(dtype, *values):
    return np.array([values], dtype)


@pytest.mark.parametrize("library", [A3, A5, LIB])
@pytest.mark.parametrize("op", ["trem", "tfmod"])
def test_float_remainders_round_every_step(op, library):
    a, b = row(f32, 1, 1e8, 7.5), row(f32, 0.1, 3, 2)
    assert run(op, [a, b], like(a), **library).tolist() == [[0, 0, 1.5]]
    assert run(f"{op}s", [a, f32(3)], like(a), **library).tolist() == [[1, 0, 1.5]]


def test_a5_has_exact_remainders_in_high_precision():
    a, precise = row(f32, 1e8), "{precisionType = #pto<rem_precision high_precision>}"
    assert run("trem", [a, row(f32, 3)], like(a), precise).tolist() == [[1]]


def test_the_libraries_differ_on_the_signs_of_remainders():
    for op, dtype, pto_isa, tilelib in (("tfmod", f32, -1, 2), ("trem", np.int32, 2, -1)):
        a, b = row(dtype, -7), row(dtype, 3)
        assert run(op, [a, b], like(a)).item() == pto_isa
        assert run(op, [a, b], like(a), **LIB).item() == tilelib


def test_i32_remainders_go_through_f32_in_their_sources_on_a3():
    a, b = row(np.int32, 16777217, 100000007, -7), row(np.int32, 10, 10, 10)
    k, (rest,) = build("trem", [a, b], [like(a)], target="a3")
    left = [k.store(name, a.shape, np.int32) for name in ("in0", "in1")]
    k.run()
    assert rest.tolist() == [[6, 8, 3]]
    assert left[0].tolist() == [[16777216, 100000008, -7]]
    assert left[1].view(f32).tolist() == [[10, 10, 10]]
    assert run("trems", [a, np.int32(10)], like(a), **A3).tolist() == [[6, 8, 3]]
    assert run("trem", [a, b], like(a), **A5).tolist() == [[7, 7, 3]]


def test_a3_negates_an_i32_scalar_as_a_float():
    a, scalar = row(np.int32, 16777217), np.int32(16777217)
    assert [run("tsubs", [a, scalar], like(a), **each).item() for each in (A3, A5)] == [1, 0]


def test_a3_divides_in_place_by_multiplying():
    a, k = np.arange(64, dtype=f32)[None], Builder("a3")
    k.load("a", a)
    k.scalar("three", 3.0, "f32")
    k.op("tdivs", ["a", "three"], ["a"])
    result = k.store("a", a.shape, f32)
    k.run()
    assert (result == a * (f32(1) / f32(3))).all()
    assert (result != a / f32(3)).any()


@pytest.mark.parametrize("op", ["tpartargmax", "tpartargmin"])
def test_a_tie_goes_to_the_first_source_and_nan_differs(op):
    ins = [row(f32, 1, np.nan), row(f32, 1, 1), row(np.int32, 10, 10), row(np.int32, 20, 20)]
    outs = [like(ins[0]), like(ins[2])]
    assert run(op, ins, outs, **A3)[1].tolist() == [[10, 20]]
    assert run(op, ins, outs, **A5)[1].tolist() == [[10, 10]]


def by_pairs(values, odd_joins):
    while len(values) > 1:
        pairs = [values[at] + values[at + 1] for at in range(0, len(values) - 1, 2)]
        if len(values) % 2:
            pairs[odd_joins] = pairs[odd_joins] + values[-1]
        values = pairs
    return values[0]


def in_turn(values):
    return sum(values[1:], values[0])


def two_at_a_time(values):
    return in_turn([values[0], *(in_turn(values[at : at + 2]) for at in range(1, len(values), 2))])


@pytest.mark.parametrize(
    ("library", "binary", "order"),
    [
        (A3, False, in_turn),
        (A3, True, lambda values: by_pairs(values, 0)),
        (A5, False, two_at_a_time),
        (A5, True, lambda values: by_pairs(values, -1)),
        (LIB, False, in_turn),
    ],
)
def test_columns_are_summed_in_their_own_type_in_the_order_of_the_library(library, binary, order):
    a = random((22, 16), f16, 0, 100)
    ins, attributes = ([a, a], "{isBinary = true}") if binary else ([a], "")
    total = run("tcolsum", ins, Out((1, 16), f16), attributes, **library)
    assert total.tolist() == [order(list(a)).tolist()]


def test_f16_rows_are_rounded_after_each_register():
    a = np.zeros((1, 640), f16)
    a[0, ::128] = 2048, 1, 1, 1, 1
    out = Out((1, 1), f16)
    assert run("trowsum", [a], out, **A5).item() == 2048  # each 1 is lost in turn
    assert run("trowsum", [a], out, **A3).item() == 2050  # the third and fourth pair up first


def test_f16_products_overflow_where_the_library_pairs_large_factors():
    def product(first, second, library):
        a = np.ones((1, 128), f16)
        a[0, [0, first, second]] = 512, 512, 1 / 512
        return run("trowprod", [a], Out((1, 1), f16), **library).item()

    assert [product(16, 64, each) for each in (A3, A5)] == [np.inf, 512]
    assert [product(64, 16, each) for each in (A3, A5)] == [512, np.inf]


def mask_after(target, mode, values, scalar, valid):
    k = Builder(target)
    k.load("whole", values)
    k.tile("src", values.shape, values.dtype, extra=f"valid=1x{valid}", address=0)
    k.load("mask", np.full((1, 32), 85, np.uint8))
    k.scalar("scalar", scalar, {"f": "f", "i": "i"}[values.dtype.kind] + str(values.itemsize * 8))
    k.op("tcmps", ["src", "scalar"], ["mask"], f"{{cmpMode = #pto<cmp {mode}>}}")
    mask = k.store("mask", (1, 32), np.uint8)
    return [(each.kind, each.severity) for each in findings(k)], mask[0].tolist()


def test_a3_has_no_ordered_comparison_of_integers():
    counting = np.arange(64, dtype=np.int32)[None]
    found, mask = mask_after("a3", "lt", counting, 3, 64)
    assert (found, mask[0]) == ([("device", "error")], 0b1000)
    found, mask = mask_after("a5", "lt", counting, 3, 64)
    assert (found, mask[0]) == ([], 0b111)
    found, mask = mask_after("a3", "ne", counting, 3, 64)
    assert (found, mask[0]) == ([], 0b11110111)
    found, mask = mask_after("a3", "lt", np.resize(row("i2", -5, -20000, 1, 7), (1, 128)), 0, 128)
    assert (found, mask[0]) == ([("device", "warning")], 0b00100010)


def test_masks_are_written_past_their_valid_bits():
    ones = np.ones((1, 64), f32)
    assert mask_after("a3", "gt", ones, 0.0, 8)[1] == [255] * 8 + [85] * 24
    assert mask_after("a3", "ne", ones, 1.0, 8)[1] == [0] * 8 + [170] * 24
    assert mask_after("a5", "gt", ones, 0.0, 8)[1] == [255] + [0] * 15 + [85] * 16


@pytest.mark.parametrize(
    ("target", "op", "sources", "valid", "copied"),
    [
        ("a3", "tpartadd", ["2x4", "1x4"], "2x4", [0, 12]),
        ("a3", "tpartadd", ["2x2", "2x4"], "2x4", [12, 12]),
        ("a3", "tcolmax", ["2x4"], "1x4", [4, 0]),
        ("a5", "tpartadd", ["2x4", "1x4"], "2x4", [0, 0]),
    ],
)
def test_a3_copies_padding_along(target, op, sources, valid, copied):
    k, names = Builder(target), [f"src{index}" for index in range(len(sources))]
    for at, (name, shape) in enumerate(zip(["dst", *names], [valid, *sources], strict=True)):
        k.load(f"all_{name}", np.full((2, 16), name != "dst", f32))
        k.tile(name, (2, 16), f32, extra=f"valid={shape}", address=1024 * at)
    k.op(op, names, ["dst"])
    result = k.store("all_dst", (2, 16), f32)
    k.run()
    assert result[:, 4:].sum(axis=1).tolist() == copied


@pytest.mark.parametrize(
    ("target", "operands", "words"),
    [
        ("a3", ("tcolexpandadd", "264x8xf32", "1x8xf32", "264x8xf32"), "only 8 of its 264 rows"),
        ("a3", ("tcolexpandmul", "2x2056xf32", "1x2056xf32", "2x2056xf32"), "steps 32 bytes"),
        ("a3", ("tadds", "4x64xf32", "f32", "4x64xf32, valid=2x64"), "does nothing"),
        ("a3", ("tpartadd", *["4x8xf32, valid=2x8"] * 2, "4x8xf32"), "does nothing"),
        ("a3", ("tcolargmax", "2064x16xf16", "1x16xi32@0"), "rounds row numbers"),
        ("a3", ("trowexpandmul", "8x64xf32", "8x8xf32, valid=8x1", "8x64xf32"), "repeats all 8"),
        ("a5", ("trowexpandmul", "8x64xf32", "8x16xf32, valid=8x8", "8x64xf32"), "end to end"),
        (
            "a5",
            ("trowexpandmul", "8x64xf32, valid=8x16", f"8x1xf32, {COLUMN}", "8x16xf32"),
            "64 bytes apart",
        ),
    ],
)
def test_shapes_that_the_library_gets_wrong_are_reported(target, operands, words):
    (message,) = [f.message for f in findings(kernel(target, *operands)) if f.kind == "device"]
    assert words in message


def test_the_neighbours_of_those_shapes_are_quiet():
    assert kinds(kernel("a3", "tcolexpandadd", "248x8xf32", "1x8xf32", "248x8xf32")) == []
    assert kinds(kernel("a5", "tcolexpandadd", "264x8xf32", "1x8xf32", "264x8xf32")) == []
    narrow = "8x64xf32", "8x8xf32, valid=8x1", "8x64xf32"
    assert kinds(kernel("a5", "trowexpandmul", *narrow, builder=TILELIB)) == []
