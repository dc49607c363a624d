import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npusim.isa.numerics.formats import FORMATS
from npusim.isa.pto.hardware.values import Tile, layout_of
from npusim.isa.pto.syntax.types import TileType
from npusim.memory.matrix import Sum, ends_of_copy
from npusim.memory.space import Space
from tests.pto.cube.support import nz_offset, scale_offset

counts = st.integers(1, 4)
elements = st.sampled_from([FORMATS[name] for name in ("u8", "u16", "u32")])


def offsets(space, element, rows, cols, blayout, slayout, fractal=512):
    type = TileType(
        space, element, rows, cols, rows, cols, f"{blayout}_major", f"{slayout}_major", fractal
    )
    layout, (row, col) = layout_of(type), np.indices((rows, cols))
    return layout.rows.offset(row) + layout.cols.offset(col), row, col


@given(elements, counts, counts, st.sampled_from(["l1", "l0a", "ub"]))
def test_nz(element, down, across, space):
    found, row, col = offsets(space, element, 16 * down, 32 * across, "col", "row")
    np.testing.assert_array_equal(found, nz_offset(row, col, down, element.size))


@given(elements, counts, counts, st.sampled_from(["l1", "l0b"]))
def test_zn_is_nz_of_the_transpose(element, down, across, space):
    found, k, n = offsets(space, element, 32 * down, 16 * across, "row", "col")
    np.testing.assert_array_equal(found, nz_offset(n, k, across, element.size))


@given(elements, counts, counts)
def test_zz(element, down, across):
    size, width = element.size, 32 // element.size
    found, row, col = offsets("l0a", element, 16 * down, width * across, "row", "row")
    fractal = row // 16 * across + col // width
    np.testing.assert_array_equal(found, fractal * 512 + row % 16 * 32 + col % width * size)


@given(st.integers(1, 50), counts, st.sampled_from([512, 1024]))
def test_an_accumulator_has_square_fractals_whatever_its_type_says(rows, across, fractal):
    found, m, n = offsets("l0c", FORMATS["f32"], rows, 16 * across, "col", "row", fractal)
    expected = (n // 16 * -(-rows // 16) + m // 16) * 1024 + m % 16 * 64 + n % 16 * 4
    np.testing.assert_array_equal(found, expected)


@given(counts, counts)
def test_scales(down, stride):
    left, row, group = offsets("l1", FORMATS["u8"], 16 * down, 2 * stride, "row", "row", 32)
    right, _, _ = offsets("l1", FORMATS["u8"], 2 * stride, 16 * down, "col", "col", 32)
    np.testing.assert_array_equal(left, scale_offset(row, group, stride))
    np.testing.assert_array_equal(right, left.T)


@given(st.integers(0, 24), st.integers(0, 24), st.integers(0, 40), st.integers(0, 40))
def test_a_region_writes_and_declares_exactly_its_bytes(top, left, rows, cols):
    type = TileType("l0a", FORMATS["u16"], 64, 64, 64, 64, "col_major", "row_major")
    space = Space.buffer("l0a", 8192)
    region = Tile(type, space, 0, (64, 64), "%t").region(rows, cols, top, left)
    values = np.arange(rows * cols, dtype=np.uint16).reshape(rows, cols) | 0x8001
    region.store(values)
    row, col = np.indices((rows, cols))
    expected = np.zeros(4096, np.uint16)
    expected[nz_offset(row + top, col + left, 4, 2) // 2] = values
    np.testing.assert_array_equal(space.bytes(0, 8192).view(np.uint16), expected)
    np.testing.assert_array_equal(region.load(), values)
    declared = np.zeros(8192, bool)
    for access in region.accesses("write"):
        declared[access.starts()[:, None] + np.arange(access.size)] = True
    np.testing.assert_array_equal(declared, expected.view(np.uint8) != 0)


orders = st.sampled_from(["row_major", "col_major"])
lengths = st.sampled_from([0, 5, 16, 32])


def tile_of(space, element, values, blayout, slayout):
    type = TileType(space, FORMATS[element], 64, 64, 64, 64, blayout, slayout)
    tile = Tile(type, Space.buffer(space, 16384), 0, (64, 64), "%t")
    tile.whole.store(values)
    return tile


@given(st.tuples(orders, orders, orders, orders), lengths, lengths, lengths, lengths)
def test_a_copy_between_any_fractal_layouts_keeps_the_matrix(layouts, top, left, rows, cols):
    values = np.arange(1, 4097).reshape(64, 64)
    source, target = (
        tile_of("l1", "u16", values, *layouts[:2]),
        tile_of("l0a", "u16", 0, *layouts[2:]),
    )
    read, written = ends_of_copy(source.region(rows, cols, top, left), target.region(rows, cols))
    written.store(read.load())
    expected = np.zeros_like(values)
    expected[:rows, :cols] = values[top : top + rows, left : left + cols]
    np.testing.assert_array_equal(target.whole.load(), expected)


@given(orders, st.integers(0, 64), st.integers(0, 64))
def test_a_sum_reads_and_changes_only_its_region(slayout, rows, cols):
    values = np.arange(4096).reshape(64, 64)
    tile = tile_of("l0c", "i32", values, "col_major", slayout)
    region = tile.region(rows, cols)
    Sum(region).store(2 * values[:rows, :cols])
    values[:rows, :cols] *= 3
    np.testing.assert_array_equal(tile.whole.load(), values)
    assert Sum(region).accesses("write") == region.accesses("read") + region.accesses("write")
