"""Gathers and scatters, within UB and to and from GM."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import npusim
from tests.pto.tile.kernels import TILELIB, UNTOUCHED, Out, like, random, run
from tests.support import Builder, both_modes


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
    indices = np.full((1, 32), 33, np.int32)
    assert_array_equal(run("tgather", [src, indices], Out((1, 32), np.float32)), src[1, 1])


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
        random((128, 128), np.int16),
        f'{{maskPattern = #pto.mask_pattern<{pattern}>, axis = "{axis}"}}',
    )
    picked = np.array([digit == "1" for digit in pattern[:0:-1] * 32])
    expected = src[:, picked] if axis == "row" else src[picked]
    assert_array_equal(run("tgather", [src], like(expected), attributes, builder=TILELIB), expected)
    kept = picked if axis == "row" else picked[:, None]
    assert_array_equal(run("tscatter", [expected], like(src), attributes), src * kept)


@pytest.mark.parametrize(("target", "row_step", "warns"), [("a3", 32, ["scratch"]), ("a5", 64, [])])
def test_gathering_the_positions_that_pass_a_comparison(target, row_step, warns):
    src = np.array([[1, 5, 7], [9, 0, 0]], np.float32)
    outs = [Out((2, 3), np.int32), Out((1, 2), np.int32)]
    attributes = "{cmpMode = #pto<cmp gt>, offset = 10 : i32}"
    positions, counts = run(
        "tgather", [src, np.float32(4), src], outs, attributes, warns, target=target
    )
    assert positions.tolist() == [[11, 12, UNTOUCHED], [10 + row_step, UNTOUCHED, UNTOUCHED]]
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


def test_a_scatter_to_a_read_only_array_is_refused():
    table = np.zeros((4, 8), np.int32)
    table.flags.writeable = False
    kernel = Builder()
    kernel.load("src", np.zeros((8, 8), np.int32))
    kernel.view("table", table)
    kernel.op("mscatter", ["src", "src"], ["table"])
    with pytest.raises(npusim.InputError, match="read-only"):
        kernel.run()


def nz_view(kernel, name, matrix):
    """`%name`, a view of a copy of an f32 matrix in strips of 8 columns. Returns the copy."""
    rows, cols = matrix.shape
    strips = np.ascontiguousarray(matrix.reshape(rows, -1, 8).swapaxes(0, 1))
    kernel.pointer(f"{name}_gm", strips)
    shape, strides = (1, cols // 8, rows // 16, 16, 8), (rows * cols, rows * 8, 128, 8, 1)
    sizes, steps, origin = (", ".join(map(kernel.const, ns)) for ns in (shape, strides, [0] * 5))
    whole = "!pto.tensor_view<?x?x?x?x?xf32>"
    kernel.types[name] = f"!pto.partition_tensor_view<{'x'.join(map(str, shape))}xf32>"
    kernel.line(
        f"%{name}_all = pto.make_tensor_view %{name}_gm, shape = [{sizes}], strides = [{steps}] "
        f"{{layout = #pto.layout<nz>}} : {whole}"
    )
    kernel.line(
        f"%{name} = pto.partition_view %{name}_all, offsets = [{origin}], sizes = [{sizes}] "
        f": {whole} -> {{{name}}}"
    )
    return strips


def through_an_nz_tile(target, matrix, indices):
    """A kernel that gathers from one NZ table and scatters to another, and that other table."""
    kernel = Builder(target)
    nz_view(kernel, "table", matrix)
    copy = nz_view(kernel, "copy", np.zeros_like(matrix))
    kernel.load("from", indices)
    kernel.load("to", np.arange(indices.size, dtype=np.int32).reshape(indices.shape))
    kernel.tile("tile", (16, 16), np.float32, extra="blayout=col_major, slayout=row_major")
    kernel.op("mgather", ["table", "from"], ["tile"])
    kernel.op("mscatter", ["tile", "to"], ["copy"])
    return kernel, copy


@both_modes
@pytest.mark.parametrize("by_row", [True, False])
def test_indices_of_an_nz_table_count_its_logical_rows_or_elements(by_row, mode):
    matrix = random((32, 16), np.float32)
    entries = matrix if by_row else matrix.ravel()
    indices = random((1, 16) if by_row else (16, 16), np.int32, 0, len(entries))
    kernel, copy = through_an_nz_tile("a3", matrix, indices)
    kernel.run(**mode)
    assert_array_equal(np.hstack(copy)[:16], entries[indices].reshape(16, 16))


def test_a5_has_no_gather_from_an_nz_table():
    kernel, _ = through_an_nz_tile(
        "a5", np.zeros((16, 16), np.float32), np.zeros((1, 16), np.int32)
    )
    with pytest.raises(npusim.UnsupportedError, match="on A2 and A3"):
        kernel.run()


@pytest.mark.parametrize("valid", [(16, 16), (5, 9), (0, 16), (16, 0)])
@pytest.mark.parametrize("coalesce", ["row", "elem"])
def test_a_gather_takes_as_many_indices_from_gm_as_are_valid(coalesce, valid):
    kernel, table, (rows, cols) = Builder("a3"), random((32, 16), np.float32), valid
    indices = random((1, 16) if coalesce == "row" else (16, 16), np.int32, 0, 32)
    kernel.view("table", table)
    kernel.view("indices", indices)
    layout = "blayout=col_major, slayout=row_major"
    kernel.tile("dst", (16, 16), np.float32, "mat", f"valid={rows}x{cols}, {layout}")
    kernel.op("mgather", ["table", "indices"], ["dst"], f"{{coalesce = #pto<coalesce {coalesce}>}}")
    out = kernel.store("dst", (16, 16), np.float32)
    kernel.run()
    gathered = table[indices[0]] if coalesce == "row" else table.ravel()[indices]
    assert_array_equal(out, np.pad(gathered[:rows, :cols], ((0, 16 - rows), (0, 16 - cols))))
