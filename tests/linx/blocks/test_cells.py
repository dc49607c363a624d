"""The M32, M16 and N8 layouts, against each element's own address, and ranges of their cells."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.isa.linx.blocks.ranges import assembled, subview
from npusim.isa.linx.blocks.tiles import Descriptor, Tile
from npusim.isa.numerics.formats import FORMATS
from tests.linx.blocks.kernels import random
from tests.linx.blocks.late import EARLY, Kernel, messages

SIZE = 1 << 14
TYPES = {4: "u4x2", 8: "u8", 16: "u16", 32: "u32", 64: "u64"}


def cell_of(layout, bits):
    """Give a cell's rows and columns of values."""
    return {"M32": (32, 32 // bits), "M16": (16, 64 // bits), "N8": (128 // bits, 8)}[layout]


def by_address(values, layout, bits):
    """Lay values out one at a time, as nibbles."""
    if bits == 64 and layout == "M32":
        return by_address(np.ascontiguousarray(values).view(np.uint32), layout, 32)
    tall, wide = cell_of(layout, bits)
    down, across = -(-values.shape[0] // tall), -(-values.shape[1] // wide)
    nibbles = np.zeros(2 * SIZE, np.uint8)
    for (row, column), value in np.ndenumerate(values):
        r, c = row % tall, column % wide
        if layout == "M16" and bits == 4 and 4 <= c < 12:
            c += 4 if c < 8 else -4
        if layout == "N8":
            index = (column // wide * down + row // tall) * tall * wide + c * tall + r
        else:
            index = (row // tall * across + column // wide) * tall * wide + r * wide + c
        for n in range(bits // 4):
            nibbles[index * bits // 4 + n] = int(value) >> 4 * n & 15
    return nibbles[0::2] | nibbles[1::2] << 4


@st.composite
def matrices(draw, tallest=40):
    layout, bits = draw(st.sampled_from(["M32", "M16", "N8"])), draw(st.sampled_from(list(TYPES)))
    shape = draw(st.integers(1, tallest)), 2 * draw(st.integers(1, 10))
    format = FORMATS[TYPES[bits]]
    values = np.random.default_rng(0).integers(0, 1 << bits, shape, format.dtype)
    stored = values[:, 0::2] | values[:, 1::2] << 4 if bits == 4 else values
    tile = Tile.of(stored, Descriptor.fit(format, stored.shape, SIZE, None, layout), SIZE)
    return layout, bits, values, stored, tile


@given(matrices())
def test_each_element_lies_at_its_own_address_and_is_read_back(case):
    layout, bits, values, stored, tile = case
    np.testing.assert_array_equal(tile.data, by_address(values, layout, bits))
    np.testing.assert_array_equal(tile.matrix(tile.descriptor), stored)


@given(matrices(tallest=16), st.data())
def test_a_view_at_any_cell_is_that_part_of_the_matrix(case, data):
    layout, bits, _, stored, tile = case
    pair = 2 if (layout, bits) == ("M32", 64) else 1
    tall, wide = cell_of(layout, bits // pair)
    wide //= 2 if bits == 4 else 1
    down, across = -(-len(stored) // tall), -(-stored.shape[1] // wide)
    first, count = data.draw(st.integers(0, down * across - 1)), data.draw(st.sampled_from([1, 4]))
    view = subview(tile, first * pair * 128, count * pair * 128)
    if layout == "N8":
        expected = stored[first % down * tall :][: count * tall, first // down * wide :][:, :wide]
    else:
        expected = stored[:, first * wide :][:, : count * wide]
    np.testing.assert_array_equal(view.matrix(view.descriptor), expected)


@given(matrices(tallest=16), st.randoms())
def test_views_assemble_into_their_tile_in_any_order(case, rng):
    layout, _, _, stored, tile = case
    rows, columns = tile.descriptor.physical
    size = rows * stored.itemsize * columns
    step = size // -(-case[2].shape[1] // 8) if layout == "N8" else 256
    whole, starts = Tile.blank(SIZE), list(range(0, size, step))
    for start in rng.sample(starts, len(starts)):
        whole = assembled(whole, subview(tile, start, step), start)
    np.testing.assert_array_equal(whole.matrix(whole.descriptor), stored)


X = random((32, 16), "float32")


def test_a_spill_keeps_the_cells_as_they_are():
    spilled, back = np.zeros((16, 16), np.int64), np.zeros_like(X)
    kernel = Kernel().load(X, "t<2KB>").store(spilled, layout="NORM").load(spilled, layout="NORM")
    kernel.block("TEPL TNEG, FP32", X.shape, ["t#1"], ["t<2KB>"], datr="CUBE_M32, Null")
    assert not kernel.store(back).run().findings
    np.testing.assert_array_equal(spilled.view(np.float32).reshape(16, 32), X.T)
    np.testing.assert_array_equal(back, -X)


@pytest.mark.parametrize(("layout", "rows", "per_cell"), [("M32", 32, 1), ("M16", 16, 2)])
def test_each_source_has_its_own_view(layout, rows, per_cell):
    x, total = X[:rows], np.zeros((rows, 2 * per_cell), np.float32)
    kernel = Kernel().load(x, layout=f"ND2{layout}").set("x1", 3)
    views = "B.SUBVIEW 0, zero, 1, 2\nB.SUBVIEW 1, x1, 2, 2"
    more = {"datr": f"CUBE_{layout}, Null", "after": views}
    kernel.block("TEPL TSUB, FP32", total.shape, ["t#1", "t#1"], ["u<256B>"], **more)
    kernel.store(total, "u#1", f"{layout}2ND").run()
    first, second = (x[:, cell * per_cell :][:, : 2 * per_cell] for cell in (1, 5))
    np.testing.assert_array_equal(total, first - second)


@pytest.mark.parametrize(
    ("view", "message"),
    [("16, 1", "outside the tile's 32 x 16 valid"), ("64, 1", "outside a tile of 64 cells")],
)
def test_a_view_outside_its_tile(view, message):
    kernel = Kernel().load(X)
    kernel.block(
        "TEPL TNEG, FP32", (32, 1), ["t#1"], ["u<128B>"], after=f"B.SUBVIEW 0, zero, {view}"
    )
    with pytest.raises(npusim.KernelError, match=message):
        kernel.run()


def assembly(out, starts=(8, 0, 12, 4), name="u#5"):
    """Negate four columns at a time into one tile, with another push between the parts."""
    kernel = Kernel().load(X)
    for n, start in enumerate(starts):
        ranges = (
            f"B.SUBVIEW 0, zero, {start % 16}, 3\nB.ASSEMBLE {int(n == 0)}, {int(n == 3)}, x1, 0, 3"
        )
        tiles = (["t#1", f"u#{n + 1}"], []) if n else (["t#1"], ["u<2KB>"])
        kernel.set("x1", start).block("TEPL TNEG, FP32", (32, 4), *tiles, after=ranges)
        kernel.block("TEPL TEXPANDS, FP32", (1, 1), [], ["u<128B>"])
    return kernel.store(out, name)


@pytest.mark.parametrize("timing", [False, True])
def test_later_parts_go_into_the_tile_that_the_first_pushed(timing):
    out = np.zeros_like(X)
    assert not assembly(out).run(timing=timing).findings
    np.testing.assert_array_equal(out, -X)


def test_a_reader_waits_for_the_last_part():
    result = assembly(np.zeros_like(X)).run(timing=True, trace=True)
    last = max(span.end for span in result.timeline if span.name == "TNEG")
    assert min(span.start for span in result.timeline if span.name == "TSTORE") >= last


def test_an_assembly_without_its_last_part():
    result = assembly(np.zeros_like(X), (0, 4, 12), "u#4").run()
    assert messages(result) == ["TSTORE reads an assembly that has not had its last part"]


def test_a_part_outside_its_tile():
    with pytest.raises(npusim.KernelError, match="bytes 2048 to 2559 is outside a tile of 2048"):
        assembly(np.zeros_like(X), (0, 4, 8, 16)).run()


def test_early_code_converts_cells_without_naming_their_layout():
    out = np.zeros(X.shape, np.float16)
    kernel = Kernel(EARLY).load(X)
    kernel.block("TEPL TCVT, FP32", X.shape, ["t#1"], ["t<1KB>"], datr="FP16, byte0, Null")
    assert not kernel.store(out).run().findings
    np.testing.assert_array_equal(out, X.astype(np.float16))


def test_rows_that_are_read_as_cells_get_a_note():
    out = np.zeros_like(X)
    result = Kernel().load(X, layout="NORM").store(out).run()
    assert "names the layout M32 for a tile in ND" in messages(result)[0]
    np.testing.assert_array_equal(out, X)
