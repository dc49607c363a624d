"""Sorting and merging."""

import numpy as np
import pytest

import npusim
from tests.pto.tile.kernels import like, random, run
from tests.support import Builder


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
    # The tile has no room for the whole group of records that the last 12 scores make.
    result = run("tsort32", [scores, indices], like(runs), warns=["device"])
    assert result.tobytes() == runs.tobytes()
    merged = records(descending(pairs[:128]), dtype)
    block = np.int32(merged.size // 4)
    assert (
        run("tmrgsort", [runs[:, : merged.size], block], like(merged)).tobytes() == merged.tobytes()
    )


FIRST, SECOND = [(0, 9), (1, 8), (2, 7), (3, 5)], [(4, 6), (5, 4), (6, 2), (7, 1)]


def merging(exhausted):
    """A kernel that has merged `%first` and `%second` into `%dst`."""
    kernel = Builder()
    kernel.load("first", records(FIRST, np.float32))
    kernel.load("second", records(SECOND, np.float32))
    for name in ("scratch", "dst"):
        kernel.tile(name, (1, 16), np.float32)
    kernel.scalar("counts", "dense<0>", "vector<4xi16>")
    attributes = f"{{exhausted = {exhausted}}}"
    kernel.op("tmrgsort", ["first", "second", "scratch"], ["dst", "counts"], attributes)
    return kernel


@pytest.mark.parametrize(("exhausted", "kept"), [("false", 8), ("true", 5)])
def test_merging_tiles(exhausted, kept):
    kernel = merging(exhausted)
    kernel.tile("again", (1, 16), np.float32)
    kernel.line(
        f"pto.tmrgsort ins(%first, %second no_tmp {{exhausted = {exhausted}}} : {{first}}, {{second}}) "
        "outs(%again, %counts : {again}, {counts})"
    )
    result, again = (kernel.store(name, (1, 16), np.float32) for name in ("dst", "again"))
    kernel.run()
    expected = descending(FIRST + SECOND)[:kept] + [(0, 0)] * (8 - kept)
    assert result.tobytes() == again.tobytes() == records(expected, np.float32).tobytes()


def test_tilelib_leaves_the_rest_of_a_merge_that_ends_early():
    kernel = merging("true")
    kernel.scalar("seven", "7.0", "f32")
    kernel.op("texpands", ["seven"], ["dst"])
    kernel.op("tmrgsort", ["first", "second", "scratch"], ["dst", "counts"], "{exhausted = true}")
    result = kernel.store("dst", (1, 16), np.float32)
    kernel.run(settings={"tile.library": "tilelib"})
    assert result[:, :10].tobytes() == records(descending(FIRST + SECOND)[:5], np.float32).tobytes()
    assert (result[:, 10:] == 7).all()


def test_a_generic_merge_needs_no_scratch_either():
    kernel = merging("false")
    kernel.tile("again", (1, 16), np.float32)
    kernel.line(
        '"pto.tmrgsort"(%first, %second, %again, %counts) '
        "<{operandSegmentSizes = array<i32: 2, 0, 1, 0, 1>}> "
        ": ({first}, {second}, {again}, {counts}) -> ()"
    )
    result = kernel.store("again", (1, 16), np.float32)
    kernel.run()
    assert result.tobytes() == records(descending(FIRST + SECOND), np.float32).tobytes()


def test_a_register_holds_the_records_taken_from_each_list():
    kernel, taken = merging("true"), np.full(4, -1, np.int16)
    kernel.pointer("taken", taken)
    kernel.line("%n0, %n1, %n2, %n3 = pto.get_vms4_sr : i16, i16, i16, i16")
    for way in range(4):
        kernel.line(f"pto.store_scalar %n{way}, %taken[{kernel.const(way)}] : {{taken}}, i16")
    kernel.run()
    assert taken.tolist() == [4, 1, 0, 0]


def test_reading_the_counts_operand_is_refused_rather_than_wrong():
    kernel = merging("true")
    kernel.line("%n = vector.extract %counts[0] : i16 from vector<4xi16>")
    with pytest.raises(npusim.UnsupportedError, match="reads %counts"):
        kernel.run()
