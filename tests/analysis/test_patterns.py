"""Each fault is planted in a copy of a golden, and must be named, and no other."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.analysis.compare import wrong_elements
from npusim.analysis.patterns import patterns

TYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.int8]


def golden(shape=(37, 100), dtype=np.float32, seed=0):
    values = np.random.default_rng(seed).standard_normal(shape)
    return (values * 12 if dtype is np.int8 else values).astype(dtype)


def named(got, want):
    tolerance = {1: 0, 2: 1e-2, 4: 1e-4}[want.itemsize]
    wrong = wrong_elements(got.astype(want.dtype), want, tolerance, tolerance)
    return patterns(got.astype(want.dtype), want, wrong, tolerance, tolerance)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("part", "words"),
    [
        (np.s_[1:], ["row 0 is right"]),
        (np.s_[21], ["only row 21 is wrong"]),
        (np.s_[32:], ["only rows 32 to 36 are wrong, the ragged tail past a multiple of 32"]),
        (np.s_[:, 96:], ["only columns 96 to 99 are wrong, the ragged tail past a multiple of 32"]),
        (np.s_[8:16, 10:30], ["only rows 8 to 15 are wrong", "only columns 10 to 29 are wrong"]),
        (np.s_[1::2], ["of every 2 rows, only row 1 is wrong"]),
        (np.s_[[3, 4, 20]], ["only rows 3 to 4 and 20 are wrong"]),
        (np.s_[:], []),
        (
            (np.arange(37)[:, None] >= 32) | (np.arange(100) >= 96),
            [
                "only rows 32 to 36 and columns 96 to 99 are wrong, "
                "the ragged tails past multiples of 32 and 32"
            ],
        ),
        (np.tri(37, 100, -1, bool), ["only elements below the diagonal are wrong"]),
        (np.eye(37, 100, dtype=bool), ["only elements on the diagonal are wrong"]),
    ],
)
def test_where_other_values_lie(part, words, dtype):
    want = golden(dtype=dtype)
    got = want.copy()
    got[part] = golden(dtype=dtype, seed=1)[part]
    assert named(got, want) == words


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda want: want * 2, "they are the golden times 2"),
        (lambda want: -want, "they are the golden times -1"),
        (lambda want: want + 3, "they are the golden plus 3"),
        (lambda want: want.T.reshape(want.shape), "they are the golden transposed"),
        (lambda want: want.reshape(100, 37).T, "they are the golden transposed"),
        (lambda want: np.roll(want, 1, 0), "they are the golden shifted down by 1 row"),
        (lambda want: np.roll(want, -8, 1), "they are the golden shifted left by 8 columns"),
        (np.zeros_like, "they are all 0"),
        (
            lambda want: want * np.linspace(1.5, 2.5, 37)[:, None],
            "each wrong row is the golden's times a factor of its own",
        ),
        (
            lambda want: want * np.linspace(1.5, 2.5, 100),
            "each wrong column is the golden's times a factor of its own",
        ),
        (
            lambda want: want + np.arange(100) % 7 + 1,
            "each wrong column is the golden's plus an offset of its own",
        ),
    ],
)
def test_what_they_hold_instead(fault, words, dtype):
    want = golden(dtype=dtype)
    assert named(fault(want), want) == [words]


def test_a_relation_is_not_mistaken_for_its_neighbour():
    ramp, want = np.arange(512, dtype=np.float32).reshape(8, 64), golden()
    assert named(ramp + 1, ramp) == ["they are the golden shifted left by 1 column, or plus 1"]
    got = 2 * want
    got[0, 0] = np.nan
    assert named(got, want) == ["they are the golden times 2"]
    assert named(want * np.inf, want) == ["they are all infinite or NaN"]
    level = (100 + want).astype(np.float16)
    assert named(level + 2.5, level) == ["they are the golden plus 2.5"]
    whole = np.abs(golden(dtype=np.int8))
    assert named(whole // 2, whole) == ["they are the golden times 0.5"]


def test_other_ranks_and_nan():
    want = golden((4, 6, 16))
    got = want.copy()
    got[2] = np.nan
    assert named(got, want) == ["only slice 2 of axis 0 is wrong", "they are all NaN"]
    want = golden(200)
    got = np.concatenate([want[:100], want[96:-4]])
    assert named(got, want) == [
        "only elements 100 to 199 are wrong",
        "they are the golden shifted later by 4 elements",
    ]


def test_small_values_within_the_tolerance_are_no_shift():
    want = np.full((8, 64), 1e-6, np.float32)
    want[:, 5] = 1
    got = np.random.default_rng(0).random((8, 64), np.float32) * 1e-5
    assert named(got, want) == ["only column 5 is wrong"]


@given(st.integers(0, 10_000), st.floats(0.02, 0.9), st.sampled_from(TYPES))
def test_scattered_errors_show_no_relation(seed, share, dtype):
    want = golden(dtype=dtype, seed=seed)
    chosen = np.random.default_rng(seed + 1).random(want.shape) < share
    got = np.where(chosen, golden(dtype=dtype, seed=seed + 2), want)
    assert [words for words in named(got, want) if "golden" in words] == []


@given(st.lists(st.integers(1, 9), max_size=3), st.integers(0, 1000), st.floats(0, 1))
def test_what_is_called_right_is_right(shape, seed, share):
    random = np.random.default_rng(seed)
    want = np.asarray(random.integers(0, 3, shape), np.int8)
    got = np.where(random.random(shape) < share, np.int8(7), want)
    got.flat[0] = 7
    for words in named(got, want):
        if words.startswith(("row ", "column ")):
            noun, index, *_ = words.split()
            assert not (got != want).take(int(index), -2 if noun == "row" else -1).any()
