"""The shared tile maths against plain Python."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.isa.numerics.convert import constant, decode, encode
from npusim.isa.numerics.formats import BF16, F16, F32, FORMATS, I8, I16, I32, U8
from npusim.isa.tile import sort
from npusim.isa.tile.elementwise import elementwise, partial
from npusim.isa.tile.indexing import scatter
from npusim.isa.tile.masks import compare, pack_mask, unpack_mask
from npusim.isa.tile.matmul import matmul, mx_matmul
from npusim.isa.tile.philox import philox
from npusim.isa.tile.quantize import mx_quantize, quantize
from npusim.isa.tile.reduce import arg_reduce, reduce

INTEGER_OPS = {
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: math.trunc(Fraction(a, b)) if b else 0,
    "rem": lambda a, b: a % b if b else 0,
    "fmod": lambda a, b: int(math.fmod(a, b)) if b else 0,
    "pow": lambda a, b: math.trunc(Fraction(a) ** b) if a or b >= 0 else 0,
    "shl": lambda a, b: a << b if b >= 0 else 0,
    "shr": lambda a, b: a >> (b if b >= 0 else 8),
    "absdif": lambda a, b: abs(a - b),
}


@pytest.mark.parametrize("format", [I8, U8])
@pytest.mark.parametrize("name", INTEGER_OPS)
def test_integer_arithmetic_wraps(name, format):
    samples = np.array([0, 1, 2, 3, 7, 8, 100, 127, 128, 129, 249, 254, 255]).astype(format.dtype)
    result = elementwise(name, format)(samples[:, None], samples)
    expected = [[INTEGER_OPS[name](a, b) % 256 for b in samples.tolist()] for a in samples.tolist()]
    assert result.dtype == format.dtype
    assert result.view(np.uint8).tolist() == expected


@pytest.mark.parametrize("format", [F16, BF16])
def test_narrow_floats_round_once_and_take_scalars(format):
    a = np.random.default_rng(0).normal(size=(64, 64)).astype(format.dtype)
    result = elementwise("mul", format)(a, constant(3.0, format))
    np.testing.assert_array_equal(result, (a.astype(np.float64) * 3).astype(format.dtype))


def test_fma_keeps_the_whole_product():
    a, c = np.array([1 + 2**-12], np.float32), np.array([-1], np.float32)
    assert elementwise("fma", F32)(a, a, c) == 2**-11 + 2**-24
    assert elementwise("muladd", F32)(a, a, c) == 2**-11


def test_partial_copies_what_does_not_overlap():
    result = partial(np.add, np.full((2, 2), 1), np.full((1, 2), 10))
    assert result.tolist() == [[11, 11], [1, 1]]


@given(st.lists(st.booleans(), min_size=1, max_size=40))
def test_masks_pack_from_the_lowest_bit(bits):
    packed = pack_mask(np.array(bits))
    assert int.from_bytes(packed, "little") == sum(bit << at for at, bit in enumerate(bits))
    assert unpack_mask(packed, len(bits)).tolist() == bits


def test_nan_is_only_unequal():
    nan = np.array([np.nan], np.float16)
    assert [name for name in ("eq", "ne", "le", "ge") if compare(name, nan, nan, F16)] == ["ne"]


def test_reductions():
    assert reduce("sum", np.ones((1, 4096), np.float16), F16, 1).tolist() == [[4096]]
    assert reduce("sum", np.full((2, 1), 30000, np.int16), I16, 0).tolist() == [[-5536]]
    assert reduce("max", np.empty((1, 0), np.float32), F32, 1).tolist() == [[-math.inf]]
    assert arg_reduce("max", np.array([[1, 5, 5]], np.int32), I32, 1).tolist() == [[1]]


@given(st.lists(st.integers(-4, 4), min_size=1, max_size=20), st.sampled_from([F16, F32]))
def test_groups_sort_downwards_and_stably(scores, format):
    records = sort.make_records(np.array(scores, format.dtype), np.arange(len(scores)), format)
    expected = sorted(range(len(scores)), key=lambda at: (at // 8, -scores[at]))
    assert (sort.sort_groups(records, format, 8) >> 32).tolist() == expected


def test_a_merge_can_stop_when_a_list_runs_out():
    lists = [np.array(scores, np.float32) for scores in ([9, 5], [8, 7, 2, 1])]
    lists = [sort.make_records(scores, scores, F32) for scores in lists]
    merged, taken = sort.merge(lists, F32, until_exhausted=True)
    assert ((merged >> 32).tolist(), taken) == ([9, 8, 7, 5], [2, 2])


def test_a_scatter_can_combine_equal_indices():
    table = np.zeros(2, np.int32)
    scatter(table, np.array([1, 1]), np.array([3, 4], np.int32), "add")
    assert table.tolist() == [0, 7]


@pytest.mark.parametrize(("format", "depth"), [(I8, 1024), (I8, 5000), (I16, 64), (I32, 64)])
def test_integer_matmul_is_exact(format, depth):
    top = np.iinfo(format.dtype).max
    a, b = np.random.default_rng(0).integers(top - 9, top, (2, 3, depth), format.dtype)
    expected = (a.astype(object) @ b.T.astype(object)) % 2**32
    assert matmul(a, b.T, format, format).view(np.uint32).tolist() == expected.tolist()


def test_mx_matmul_scales_each_group():
    rng, fp4 = np.random.default_rng(0), FORMATS["e2m1x2"]
    a, b = rng.choice([0.5, -1, 3, 6], (2, 4, 64))
    scale_a, scale_b = rng.integers(125, 130, (2, 4, 2), np.uint8)
    result = mx_matmul(encode(a, fp4), encode(b, fp4).T, fp4, fp4, scale_a, scale_b.T)
    a, b = (x * np.repeat(2.0 ** (s - 127.0), 32, 1) for x, s in ((a, scale_a), (b, scale_b)))
    np.testing.assert_array_equal(result, a @ b.T)


@pytest.mark.parametrize(("rule", "exponent"), [("ocp", 0), ("nv", 1)])
def test_mx_scale_rules_differ_just_above_the_largest_element(rule, exponent):
    values = np.zeros((2, 32), np.float32)
    values[0] = np.linspace(-500, 3, 32)
    result = mx_quantize(values, F32, FORMATS["e4m3"], rule=rule)
    assert result.exponents.tolist() == [[127 + exponent], [0]]
    expected = np.clip(values / 2**exponent, -448, 448).astype(ml_dtypes.float8_e4m3fn)
    np.testing.assert_array_equal(decode(result.elements, FORMATS["e4m3"]), expected.astype("f4"))


def test_integer_quantisation_saturates():
    values = np.array([-9, 0.25, 1.25, 200], np.float32)
    assert quantize(values, np.float32(2), 10, U8).tolist() == [0, 10, 12, 255]


def test_philox_gives_the_published_answers_and_carries_between_words():
    ones = 0xFFFFFFFF
    result = philox([ones] * 2, [ones - 1, ones, ones, ones], np.array([1]), 10)
    assert result.tolist() == [[0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]]
    wrapped = philox([0, 0], [-1] * 4, np.array([1]), 10)
    assert wrapped.tolist() == [[0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]]
