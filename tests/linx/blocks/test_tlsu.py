"""Loads, stores, moves, gathers and scatters, and the tile file's names."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.isa.linx.blocks.tiles import Descriptor, Tile
from npusim.isa.numerics.formats import FORMATS
from tests.linx.blocks.kernels import AUGUST, JUNE, LATEST, bind, dims, load, random, run, store

X = random((16, 16))


@given(
    st.sampled_from(["ND", "DN", "NZ", "ZN"]),
    st.sampled_from(["u8", "u16", "u32"]),
    st.integers(1, 40),
    st.integers(1, 40),
)
def test_each_element_lies_where_its_layout_says(layout, name, rows, columns):
    format = FORMATS[name]
    matrix = random((rows, columns), format.dtype, 0, 256)
    descriptor = Descriptor.fit(format, (rows, columns), 16384, None, layout)
    tile = Tile.of(matrix, descriptor, 16384)
    (height, width), box = descriptor.physical, 32 // format.size
    r, c = np.indices(matrix.shape)
    places = {
        "ND": r * width + c,
        "DN": c * height + r,
        "NZ": c // box * height * box + r * box + c % box,
        "ZN": r // box * width * box + c * box + r % box,
    }
    np.testing.assert_array_equal(tile.data.view(format.dtype)[places[layout]], matrix)
    np.testing.assert_array_equal(tile.matrix(descriptor), matrix)


@pytest.mark.parametrize("generation", [JUNE, AUGUST, LATEST])
def test_a_copy_in_each_generations_unit_of_stride(generation):
    out = np.zeros_like(X)
    text = load("a0", X, generation=generation) + store("a1", out, generation=generation)
    run(text, X, out, generation=generation)
    np.testing.assert_array_equal(out, X)


def test_padding_fills_the_rest_of_the_pitch():
    x, out = random((2, 3), "int16"), np.zeros((4, 8), np.int16)
    run(load("a0", x, layout="NORM", pad="Min", pitch=8) + store("a1", out), x, out)
    np.testing.assert_array_equal(out, np.pad(x, ((0, 2), (0, 5)), constant_values=-(2**15)))


def test_a_column_major_load_transposes():
    out = np.zeros_like(X)
    run(load("a0", X, layout="DN2ND") + store("a1", out), X, out)
    np.testing.assert_array_equal(out, X.T)


def test_names_count_back_within_each_hand():
    tiles = [X + n for n in range(3)]
    out = np.zeros_like(X)
    text = load("a0", X) + load("a1", X, "m<1KB>") + load("a2", X)
    text += f"BSTART.TLSU TMOV\n{bind(['t#2'], ['t<8KB>'])}\n" + store("a3", out, "t#1")
    run(text, *tiles, out)
    np.testing.assert_array_equal(out, tiles[0])


def test_a_tile_survives_a_spill_as_s64():
    spill, out = np.zeros((8, 16), np.int64), np.zeros((16, 1), np.float32)
    text = f"""
        {load("a0", X, "t<1KB>")} {store("a1", spill)} {load("a1", spill, "u<1KB>")}
        BSTART.TEPL TROWMAX, FP32
        {dims(16, 16, 16)}
        {bind(["u#1"], ["u<1KB>"])}
        {store("a1", spill, "u#1")} {load("a1", spill, "u<1KB>")}
        {store("a2", out, "u#1", pitch=16)}
    """
    run(text, X, spill, out)
    np.testing.assert_array_equal(out, X.max(axis=1, keepdims=True))


def test_a_simt_block_without_a_body_or_a_result_pushes_nothing():
    out = np.zeros_like(X)
    placeholder = "BSTART.VPAR VS16\nB.IOT mask=1111, last, ->t<0B>\n"
    text = load("a0", X, generation=AUGUST) + placeholder + store("a1", out, generation=AUGUST)
    run(text, X, out, generation=AUGUST)
    np.testing.assert_array_equal(out, X)


def test_reading_a_tile_that_was_never_written_is_a_warning():
    result = run(store("a0", X, "n#3"), X.copy())
    assert [(f.kind, f.severity) for f in result.findings] == [("uninitialized", "warning")]


def indexed(function, table, *tiles, out=None):
    text = [load(f"a{n + 2}", tile) for n, tile in enumerate(tiles)]
    names = [f"t#{len(tiles) - n}" for n in range(len(tiles))]
    text += [f"BSTART.TLSU {function}, S32", dims(*tiles[0].shape[::-1]), "B.IOR [a0],[]"]
    text += [bind(names, [] if out is None else ["t<1KB>"])]
    text += [] if out is None else [store("a1", out)]
    run("\n".join(text), table, 0 if out is None else out, *tiles)


PICKS = np.array([[5, 0, 9, 5], [2, 7, 1, 3]], np.int32)
VALUES, ENABLED = PICKS * 0 + np.arange(8, dtype="i4").reshape(2, 4), (PICKS % 2).astype("u1")


def test_gathers():
    table, out = np.arange(100, 110, dtype=np.int32), np.zeros_like(PICKS)
    indexed("MGATHER", table, (4 * PICKS).astype("u2"), out=out)
    np.testing.assert_array_equal(out, table[PICKS])
    indexed("MGATHER.MASK", table, np.where(ENABLED, 4 * PICKS, 1 << 30), ENABLED, out=out)
    np.testing.assert_array_equal(out, table[PICKS] * ENABLED)
    with pytest.raises(npusim.KernelError, match="holds 40 bytes"):
        indexed("MGATHER", table, 8 * PICKS, out=out)


def test_scatters_keep_the_last_of_equal_offsets():
    table = np.full(10, -1, np.int32)
    indexed("MSCATTER.MASK", table, VALUES, 4 * PICKS, ENABLED)
    assert table.tolist() == [-1, 6, -1, 7, -1, 3, -1, 5, -1, 2]
    indexed("MSCATTER", table, VALUES, 4 * PICKS)
    assert table.tolist() == [1, 6, 4, 7, -1, 3, -1, 5, -1, 2]


def test_compare_and_swap_sees_its_own_earlier_stores():
    table, old = np.zeros(10, np.int32), np.ones_like(PICKS)
    indexed("MGATHER.CAS", table, 4 * PICKS, 0 * VALUES, VALUES + 50, out=old)
    assert old.tolist() == [[0, 0, 0, 50], [0, 0, 0, 0]]
    assert table[5] == 50


def test_the_padding_of_scales_is_zero_bits_though_no_scale_is_zero():
    scales, out = np.full((1, 8), 127, np.uint8), np.ones((1, 32), np.uint8)
    run(load("a0", scales, dtype="e8m0", pitch=32) + store("a1", out), scales, out)
    assert out.tolist() == [[127] * 8 + [0] * 24]
