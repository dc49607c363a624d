"""Tiles as names for bytes, in the ways that PyPTO uses them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import npusim
from tests.pto.cube.support import ACC, NZ, ZN, kinds, small
from tests.support import Builder, both_modes, load_text

DATA = np.arange(128, dtype=np.float32).reshape(8, 16)


@both_modes
@pytest.mark.parametrize("transposed", [False, True])
def test_rows_gathered_into_subviews_of_l1_make_an_operand(mode, transposed):
    kernel, picks = Builder(), [5, 0, 9, 9, 30, 2, 17, 4] * 2
    table, left = small((32, 16), np.float16), small((16, 16), np.float16, 1)
    layout, valid = (ZN, (16, 1)) if transposed else (NZ, (1, 16))
    kernel.pointer("table", table)
    kernel.tile("b1", (16, 16), np.float16, "mat", layout)
    kernel.types["row"] = f"!pto.tile_buf<mat, 16x16xf16, valid={valid[0]}x{valid[1]}, {layout}>"
    sizes, strides = (", ".join(map(kernel.const, pair)) for pair in (valid, (1, 1)))
    for place, pick in enumerate(picks):
        zero = kernel.const(0)
        corner = f"{zero}, %place" if transposed else f"%place, {zero}"
        kernel.line(f"""scf.execute_region {{
          %place = arith.addi {zero}, {kernel.const(place)} : index
          %start = pto.addptr %table, {kernel.const(16 * pick)} : <f16> -> <f16>
          %from = pto.make_tensor_view %start, shape = [{sizes}], strides = [{strides}] : !pto.tensor_view<?x?xf16>
          %row = pto.subview %b1[{corner}] sizes [16, 16] valid [{sizes}] : {{b1}} -> {{row}}
          pto.tload ins(%from : !pto.tensor_view<?x?xf16>) outs(%row : {{row}}) }}""")
    kernel.load("a1", left, space="mat", extra=NZ)
    for name, space, extra in (("a", "left", NZ), ("b", "right", ZN)):
        kernel.tile(name, (16, 16), np.float16, space, extra)
        kernel.op("tmov", [f"{name}1"], [name])
    kernel.tile("c", (16, 16), np.float32, "acc", ACC)
    kernel.op("tmatmul", ["a", "b"], ["c"])
    out = kernel.store("c", (16, 16), np.float32)
    assert kinds(kernel.run(sanitize=True, **mode)) == []
    assert_array_equal(out, left @ (table[picks].T if transposed else table[picks]))


def test_a_declared_tile_names_the_bytes_that_it_is_assigned():
    kernel = Builder()
    kernel.load("whole", DATA)
    kernel.types["late"] = "!pto.tile_buf<vec, 2x16xf32>"
    kernel.line("%late = pto.declare_tile -> {late}")
    kernel.line(f"%same = pto.tassign %late, {kernel.const(192, 'i64')} : {{late}} -> {{late}}")
    out = kernel.store("late", (2, 16), np.float32)
    kernel.run()
    assert_array_equal(out, DATA[3:5])


def test_a_valid_shape_can_be_read_and_has_to_fit():
    kernel = Builder()
    kernel.load("tile", DATA)
    kernel.line("%rows, %cols = pto.get_validshape %tile : {tile}")
    kernel.line("pto.set_validshape %tile, %rows, %rows : {tile}")
    out = kernel.store("tile", DATA.shape, np.float32)
    kernel.run()
    assert_array_equal(out, DATA * (np.arange(16) < 8))
    kernel.line("pto.set_validshape %tile, %cols, %rows : {tile}")
    with pytest.raises(npusim.KernelError, match="16x8 does not fit the 8x16"):
        kernel.run()


@pytest.mark.parametrize("name", ["texpands", "tfillpad"])
def test_l1_tiles_are_filled_whole(name):
    kernel, corner = Builder("a3"), small((3, 5), np.float16)
    kernel.tile("whole", (16, 32), np.float16, "mat", NZ, address=0)
    kernel.scalar("seven", 7.0, "f16")
    kernel.op("texpands", ["seven"], ["whole"])
    expected = np.full((16, 32), 7, np.float16)
    if name == "tfillpad":
        kernel.load("part", corner, (16, 32), "mat", f"valid=3x5, {NZ}, pad=1")
        kernel.op("tfillpad", ["part"], ["part"])
        expected = np.pad(corner, ((0, 13), (0, 27)))
    out = kernel.store("whole", (16, 32), np.float16)
    kernel.run()
    assert_array_equal(out, expected)


def test_a_table_of_one_axis_is_one_row():
    kernel = Builder()
    kernel.pointer("table", DATA[0].copy())
    kernel.types["row"] = "!pto.tensor_view<?xf32>"
    size, one = kernel.const(16), kernel.const(1)
    kernel.line(
        f"%row = pto.make_tensor_view %table, shape = [{size}], strides = [{one}] : {{row}}"
    )
    kernel.load("indices", np.zeros((1, 8), np.int32))
    kernel.tile("rows", (8, 16), np.float32)
    kernel.op("mgather", ["row", "indices"], ["rows"], "{coalesce = #pto<coalesce row>}")
    out = kernel.store("rows", (8, 16), np.float32)
    kernel.run()
    assert_array_equal(out, np.tile(DATA[0], (8, 1)))


@pytest.mark.parametrize(
    ("vector", "fits"),
    [
        ("", True),
        ("%a: i32, %b: i32", False),
        ("%p: !pto.ptr<f32>, %a: i32, %b: i32, %c: i32", False),
    ],
)
def test_a_vector_function_has_to_fit_the_cube_functions_arguments(vector, fits):
    kernel = load_text(f"""
    func.func @c(%p: !pto.ptr<f32>, %a: i32) attributes {{pto.kernel_kind = #pto.kernel_kind<cube>}} {{ return }}
    func.func @v({vector}) attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{ return }}""")
    if fits:
        defaults = kernel.program.default_arguments(kernel.machine, npusim.Options())
        assert kernel.run(*defaults).status == "ok"
    else:
        with pytest.raises(npusim.InputError, match="v cannot run on the arguments of c"):
            kernel.run(DATA, 1)
