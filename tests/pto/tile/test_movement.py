"""Masks, fills and fixed rearrangements."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from npusim.isa.tile.philox import philox
from tests.pto.tile.kernels import TILELIB, UNTOUCHED, Out, like, random, run
from tests.support import Builder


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


def test_a_sequence_fills_only_the_first_row():
    assert run("tci", [np.int32(5)], Out((2, 2), np.int32)).tolist() == [[5, 6], [UNTOUCHED] * 2]


def test_padding_an_empty_result_does_nothing():
    kernel = Builder()
    kernel.load("ones", np.ones((8, 8), np.float32))
    kernel.tile("empty", (8, 8), np.float32, extra="valid=0x0, pad=1", address=0)
    kernel.op("tfillpad", ["empty"], ["empty"])
    result = kernel.store("ones", (8, 8), np.float32)
    kernel.run()
    assert (result == 1).all()


@pytest.mark.parametrize(
    "line",
    [
        "pto.tadd ins(%large, %small : {large}, {small}) outs(%large : {large})",
        "pto.trowsum ins(%large : {large}) outs(%small : {small})",
        "%part = pto.subview %large[%six, %six] sizes [4, 8] : {large} -> {small}",
    ],
)
def test_reaching_past_a_tile_into_its_neighbour_is_a_fault(line):
    kernel = Builder()
    kernel.tile("small", (4, 8), np.float32)
    kernel.tile("large", (8, 16), np.float32)
    kernel.scalar("six", 6, "index")
    kernel.line(line)
    (finding,) = [each for each in kernel.run(check=False).findings if each.severity == "error"]
    assert (finding.kind, finding.locations[0].text[:12]) == ("out-of-bounds", line[:12])
