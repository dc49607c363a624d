"""Masks, fills, gathers, scatters and sorts."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import npusim
from npusim.isa.tile.philox import philox
from tests.support import Builder, both_modes
from tests.tile_ops.kernels import TILELIB, UNTOUCHED, Out, like, random, run


def bits_of(mask):
    return [[byte >> bit & 1 for byte in row for bit in range(8)] for row in mask.tolist()]


@pytest.mark.parametrize("mode", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparisons_give_a_bit_for_each_element(mode):
    a, b = random((3, 24), np.int32, 0, 3), random((3, 24), np.int32, 0, 3, seed=1)
    holds, attributes = getattr(operator, mode), f"{{cmpMode = #pto<cmp {mode}>}}"
    assert_array_equal(bits_of(run("tcmp", [a, b], Out((3, 3), np.uint8), attributes)), holds(a, b))
    assert_array_equal(
        bits_of(run("tcmps", [a, np.int32(1)], Out((3, 3), np.uint8), attributes)), holds(a, 1)
    )


def test_tilelib_lays_the_bits_of_a_scalar_comparison_end_to_end():
    a = random((2, 64), np.int32, 0, 2)
    mask = run("tcmps", [a, np.int32(1)], Out((2, 16), np.uint8), builder=TILELIB)
    assert bits_of(mask)[0] == a.ravel().tolist()


@pytest.mark.parametrize("scratch", [[], [np.zeros((1, 8), np.float32)]])
def test_selections(scratch):
    a, b, mask = (
        random((3, 21), np.float32),
        random((3, 21), np.float32, seed=1),
        random((3, 3), np.int8, -128, 128),
    )
    chosen = np.array(bits_of(mask))[:, :21]
    assert_array_equal(run("tsel", [mask, a, b, *scratch], like(a)), np.where(chosen, a, b))
    assert_array_equal(
        run("tsels", [mask, a, *scratch, np.float32(9)], like(a)), np.where(chosen, a, 9)
    )


def test_broadcasts_transposes_and_concatenation():
    a, b = random((3, 5), np.float16), random((3, 7), np.float16, seed=1)
    assert_array_equal(run("texpands", [np.float16(1.5)], like(a)), np.full_like(a, 1.5))
    assert_array_equal(run("trowexpand", [a], like(b)), np.repeat(a[:, :1], 7, axis=1))
    assert_array_equal(run("tcolexpand", [a], like(a)), np.repeat(a[:1], 3, axis=0))
    assert_array_equal(run("ttrans", [a], like(a.T)), a.T)
    assert_array_equal(run("tconcat", [a, b], Out((3, 12), np.float16)), np.hstack([a, b]))


def test_concatenation_with_lengths_for_each_row():
    a = np.array([[1, 2, 3], [4, 5, 6]], np.int32)
    lengths = np.array([[4], [12]], np.int32), np.array([[8], [12]], np.int32)
    result = run("tconcatidx", [a, -a, *lengths], Out((2, 4), np.int32))
    assert result.tolist() == [[1, -1, -2, UNTOUCHED], [4, 5, 6, -4]]


@pytest.mark.parametrize(
    ("dtype", "pad", "builder", "value"),
    [
        (np.float32, 1, None, 0),
        (np.float32, 3, None, -np.inf),
        (np.float16, 2, TILELIB, 65504),
        (np.int16, 3, None, -32768),
    ],
)
def test_padding_fills_all_the_rest(dtype, pad, builder, value):
    src, expected = random((2, 5), dtype), np.full((4, 32), value, dtype)
    expected[:2, :5] = src
    assert_array_equal(
        run("tfillpad", [src], Out((4, 32), dtype, f"pad={pad}"), builder=builder), expected
    )


def test_sequences_and_triangles():
    assert run("tci", [np.int16(5)], Out((1, 3), np.int16)).tolist() == [[5, 6, 7]]
    assert run("tci", [np.int32(1)], Out((1, 3), np.int32), "{descending = true}").tolist() == [
        [1, 0, -1]
    ]
    ones = np.ones((4, 6), np.float16)
    assert_array_equal(run("ttri", [np.int32(-1)], like(ones)), np.tril(ones, -1))
    assert_array_equal(
        run("ttri", [np.int32(2)], like(ones), "{upperOrLower = 1 : i32}"), np.triu(ones, 2)
    )


def test_random_rows_take_consecutive_counters():
    result = run("trandom", [np.int32(n) for n in (1, -2, 3, 4, 5, 6)], Out((2, 256), np.uint32))
    assert_array_equal(result.ravel(), philox([1, -2], [3, 4, 5, 6], np.arange(128), 10).ravel())


def test_indexed_gather_and_scatter_count_from_the_start_of_the_tile():
    src = random((2, 32), np.float32)
    indices = np.random.default_rng(0).permutation(64).astype(np.int32).reshape(2, 32)
    gathered = run("tgather", [src, indices], like(src))
    assert_array_equal(gathered, src.ravel()[indices])
    for target in ("a3", "a5"):
        restored = run("tscatter", [gathered[:1], indices[:1]], like(src), target=target)
        assert_array_equal(restored, src * np.isin(np.arange(64), indices[0]).reshape(2, 32))


def test_a_gather_reads_only_what_it_picks():
    src = random((2, 5), np.float32)  # the rest of each row of its tile is never written
    assert run("tgather", [src, np.array([[33]], np.int32)], Out((1, 1), np.float32)) == src[1, 1]


@pytest.mark.parametrize("index", [-1, 32])
def test_an_index_outside_the_tile_is_a_fault(index):
    with pytest.raises(npusim.KernelError, match=f"index {index} is outside %in0") as error:
        run(
            "tgather",
            [np.ones((1, 32), np.float32), np.array([[index]], np.int32)],
            Out((1, 1), np.float32),
        )
    assert error.value.findings[0].kind == "out-of-bounds"


@pytest.mark.parametrize("axis", ["row", "col"])
@pytest.mark.parametrize("pattern", ["P0101", "P1010", "P0001", "P0100", "P1111"])
def test_mask_patterns(pattern, axis):
    src, attributes = (
        random((8, 8), np.int16),
        f'{{maskPattern = #pto.mask_pattern<{pattern}>, axis = "{axis}"}}',
    )
    picked = np.array([digit == "1" for digit in pattern[:0:-1] * 2])
    expected = src[:, picked] if axis == "row" else src[picked]
    assert_array_equal(run("tgather", [src], like(expected), attributes), expected)
    kept = picked if axis == "row" else picked[:, None]
    assert_array_equal(run("tscatter", [expected], like(src), attributes), src * kept)


def test_gathering_the_positions_that_pass_a_comparison():
    src = np.array([[1, 5, 7], [9, 0, 0]], np.float32)
    outs = [Out((2, 3), np.int32), Out((1, 2), np.int32)]
    positions, counts = run(
        "tgather", [src, np.float32(4)], outs, "{cmpMode = #pto<cmp gt>, offset = 10 : i32}"
    )
    assert positions.tolist() == [[11, 12, UNTOUCHED], [13, UNTOUCHED, UNTOUCHED]]
    assert counts.tolist() == [[2, 1]]


def test_gathering_blocks():
    src = random((1, 32), np.float32)
    result = run("tgatherb", [src, np.array([[96, 0]], np.uint32)], Out((1, 16), np.float32))
    assert_array_equal(result, np.hstack([src[:, 24:], src[:, :8]]))


@both_modes
@pytest.mark.parametrize("coalesce", ["row", "elem"])
@pytest.mark.parametrize("policy", ["clamp", "wrap", "zero"])
def test_gathers_from_gm(policy, coalesce, mode):
    table = random((5, 8), np.float32)
    entries = table if coalesce == "row" else table.ravel()
    indices = random((1, 8) if coalesce == "row" else (8, 8), np.int32, 0, 2 * len(entries))
    kernel = Builder()
    kernel.view("table", table)
    kernel.load("indices", indices)
    kernel.tile("dst", (8, 8), np.float32)
    kernel.op(
        "mgather",
        ["table", "indices"],
        ["dst"],
        f"{{coalesce = #pto<coalesce {coalesce}>, gatherOob = #pto<gather_oob {policy}>}}",
    )
    result = kernel.store("dst", (8, 8), np.float32)
    kernel.run(**mode)
    if policy == "zero":
        entries = np.concatenate([entries, np.zeros_like(entries)])
    expected = entries.take(indices.ravel(), axis=0, mode="wrap" if policy == "wrap" else "clip")
    assert_array_equal(result, expected.reshape(8, 8))


@both_modes
@pytest.mark.parametrize(
    ("atomic", "combine"), [("none", lambda a, b: b), ("add", np.add), ("max", np.maximum)]
)
def test_scatters_to_gm(atomic, combine, mode):
    src, table = random((8, 8), np.int32), random((4, 8), np.int32, seed=1)
    indices, expected = np.array([[2, 0, 2, 9, 0, 2, -1, 1]], np.int32), table.copy()
    kernel = Builder("a3")
    kernel.load("src", src)
    kernel.load("indices", indices)
    kernel.view("table", table)
    kernel.op(
        "mscatter",
        ["src", "indices"],
        ["table"],
        f"{{scatterAtomicOp = #pto<scatter_atomic_op {atomic}>, scatterOob = #pto<scatter_oob skip>}}",
    )
    kernel.run(**mode)
    for row, index in zip(src, indices[0], strict=True):
        if 0 <= index < 4:
            expected[index] = combine(expected[index], row)
    assert_array_equal(table, expected)


def records(scores, dtype):
    """Scores with their positions, as the elements of a one-row tile."""
    layout = {"names": ["score", "index"], "formats": [dtype, "u4"], "offsets": [0, 4]}
    pairs = np.zeros(len(scores), layout)
    pairs["index"], pairs["score"] = np.array(scores).T
    return pairs.view(dtype)[None]


def descending(pairs):
    return sorted(pairs, key=lambda pair: -pair[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_sorting_runs_of_32_and_merging_them(dtype):
    scores = random((1, 140), np.int32).astype(dtype)
    pairs = list(enumerate(scores[0].tolist()))
    runs = records(
        [pair for at in range(0, 140, 32) for pair in descending(pairs[at : at + 32])], dtype
    )
    indices = np.arange(140, dtype=np.uint32)[None]
    assert run("tsort32", [scores, indices], like(runs)).tobytes() == runs.tobytes()
    merged = records(descending(pairs[:128]), dtype)
    block = np.int32(merged.size // 4)
    assert run("tmrgsort", [runs, block], like(merged)).tobytes() == merged.tobytes()


@pytest.mark.parametrize(("exhausted", "kept"), [("false", 8), ("true", 5)])
def test_merging_tiles(exhausted, kept):
    first, second = [(0, 9), (1, 8), (2, 7), (3, 5)], [(4, 6), (5, 4), (6, 2), (7, 1)]
    kernel = Builder()
    kernel.load("first", records(first, np.float32))
    kernel.load("second", records(second, np.float32))
    for name in ("scratch", "dst", "again"):
        kernel.tile(name, (1, 16), np.float32)
    kernel.scalar("counts", "dense<0>", "vector<4xi16>")
    kernel.op(
        "tmrgsort",
        ["first", "second", "scratch"],
        ["dst", "counts"],
        f"{{exhausted = {exhausted}}}",
    )
    kernel.line(
        f"pto.tmrgsort ins(%first, %second no_tmp {{exhausted = {exhausted}}} : {{first}}, {{second}}) "
        "outs(%again, %counts : {again}, {counts})"
    )
    result, again = (kernel.store(name, (1, 16), np.float32) for name in ("dst", "again"))
    kernel.run()
    expected = descending(first + second)[:kept] + [(0, 0)] * (8 - kept)
    assert result.tobytes() == again.tobytes() == records(expected, np.float32).tobytes()
