"""Ops and clauses that came after ptoas 0.60."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import npusim
from tests.pto.cube.support import ACC, NZ, ZN, Micro, kinds, small
from tests.pto.cube.test_tiles import cube, indices, strided
from tests.support import Builder, both_modes

BYPASS = "cache_policy = #pto.load_cache_policy<l2_bypass>"
CONFIG = """#pto.conv_tile_config<fmap_h=7, fmap_w=6, pad_list=1x0x2x1, filter_h=3, filter_w=2,
    dilation_h=1, dilation_w=2, stride_h=2, stride_w=1, pad_value=3 : i32, channel_size=32,
    repeat_stride=0, repeat_time=1, repeat_mode=0, dst_stride=1, dst_mposition=0, transpose=false>"""
SETTERS = "set_fmatrix", "set_img2col_rpt", "set_img2col_padding"


@pytest.mark.parametrize("generic", [False, True])
def test_a_cache_hint_changes_no_value(generic):
    kernel, data = Builder("a3"), small((4, 64), np.int32)
    kernel.view("v", data)
    kernel.tile("t", data.shape, np.int32)
    kernel.line("%offset = pto.get_l2_cache_offset")
    if generic:
        sizes = "operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0, 1>"
        kernel.line(
            f'"pto.tload"(%v, %t, %offset) <{{{BYPASS}, {sizes}}}> : ({{v}}, {{t}}, i64) -> ()'
        )
    else:
        kernel.op("tload", ["v"], ["t"], f"{{{BYPASS}}} offset = %offset : i64")
    out = kernel.store("t", data.shape, np.int32)
    assert kinds(kernel.run()) == []
    assert_array_equal(out, data)


def convolution(target, mode, setters=(), generic=False, config=CONFIG):
    """A kernel that convolves output pixels 3 to 18 from tap 16 on, its result, and NumPy's."""
    kernel, image = cube(target), small((2, 7, 6, 16), np.float16)
    weights = small((176, 16), np.float16, 1)
    strided(kernel, "v", image, (1, *image.shape), (1344, 672, 96, 16, 1))
    kernel.types["image"] = (
        "!pto.conv_tile_buf<mat, 1x2x7x6x16xf16, layout=#pto.conv_layout<nc1hwc0>>"
    )
    kernel.line(f"%image = pto.alloc_tile {{config = {config}}} : {{image}}")
    kernel.op("tload", ["v"], ["image"])
    kernel.next_address["mat"] = 8192
    kernel.load("w1", weights, space="mat", extra=NZ)
    kernel.tile("w", weights.shape, np.float16, "right", ZN)
    kernel.op("tmov", ["w1"], ["w"])
    kernel.tile("left", (16, 176), np.float16, "left", NZ)
    indices(kernel, m=3, k=16)
    attribute = f"{{fmatrixMode = #pto.fmatrix_mode<{mode}>}}"
    for name in setters:
        kernel.line(f"pto.{name} %image {attribute} : {{image}}")
    if generic:
        kernel.line(
            f'"pto.timg2col"(%left, %image, %m, %k) {attribute} : ({{left}}, {{image}}, index, index) -> ()'
        )
    else:
        kernel.line(
            f"pto.timg2col %left, %image, pos_k = %k, pos_m = %m {attribute} : {{left}}, {{image}}"
        )
    kernel.tile("c", (16, 16), np.float32, "acc", ACC)
    kernel.op("tmatmul", ["left", "w"], ["c"])
    padded = np.pad(image, ((0, 0), (2, 1), (1, 0), (0, 0)), constant_values=3)
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, :, :, :, ::2]
    unfolded = windows.transpose(1, 2, 0, 4, 5, 3).reshape(20, 192).astype(np.float32)
    return kernel, kernel.store("c", (16, 16), np.float32), unfolded[3:19, 16:] @ weights


@both_modes
@pytest.mark.parametrize(
    "form", [("a3", "a_auto"), ("a5", "b_manual", SETTERS), ("a5", "b_auto", (), True)]
)
def test_img2col_and_a_product_make_a_convolution(form, mode):
    kernel, out, expected = convolution(*form)
    assert kinds(kernel.run(**mode)) == []
    assert_array_equal(out, expected)


def test_a_manual_img2col_needs_its_registers_set():
    kernel, _, _ = convolution("a5", "a_manual", SETTERS[:2])
    (finding,) = kernel.run().findings
    assert "put pto.set_img2col_padding before it" in finding.hint


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("dst_stride=1", "dst_stride=2", npusim.KernelError, "for 32 rows, not 16"),
        ("stride_w=1", "stride_w=0", npusim.InputError, "from 1 to 255"),
        ("fmap_h=7,", "", npusim.InputError, "a number as its fmap_h"),
        ("repeat_time=1", "repeat_time=2", npusim.UnsupportedError, "repeat_time=1"),
    ],
)
def test_a_wrong_config_is_named(old, new, error, message):
    kernel, _, _ = convolution("a5", "a_auto", config=CONFIG.replace(old, new))
    with pytest.raises(error, match=message):
        kernel.run()


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(("clears", "copies"), [("true", 1), ("false", 2)])
def test_a_value_decides_whether_mad_accumulates(clears, copies, generic):
    kernel, a, b = Micro(), small((16, 32), np.float16), small((32, 16), np.float16, 1)
    kernel.operands(a, b)
    kernel.do("mad %left, %right, %acc, #16, #16, #32")
    kernel.types["clears"] = "i1"
    kernel.line(f"%clears = arith.constant {clears}")
    if generic:
        sizes = ", ".join(kernel.const(size, "i64") for size in (16, 16, 32))
        kernel.line(
            f'"pto.mad_acc"(%left, %right, %acc, {sizes}, %clears) '
            "<{operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 0, 1, 0, 0>}> "
            ": ({left}, {right}, {acc}, i64, i64, i64, i1) -> ()"
        )
    else:
        kernel.do(
            "mad_acc %left, %right, %acc, #16, #16, #32 unit_flag_value(#0) acc_init(%clears)"
        )
    out = kernel.result(16, 16)
    assert kinds(kernel.run()) == []
    assert_array_equal(out, copies * (a.astype(np.float32) @ b))


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("pto.ctrl_state_guard controlled_bits(448) required_bits(64) {", "}"),
        (
            '"pto.ctrl_state_guard"() <{controlled_bits = 448, required_bits = 64}> ({',
            "}) : () -> ()",
        ),
    ],
)
def test_a_guard_changes_ctrl_for_its_region_alone(opening, closing):
    kernel, data = Builder(), small((2, 8), np.float32)
    kernel.load("t", data)
    kernel.line(opening)
    inside = kernel.store("t", data.shape, np.float32)
    kernel.line(closing)
    kernel.view("after", outside := np.zeros_like(data))
    kernel.op("tstore", ["t"], ["after"])
    inside[...] = outside[...] = 1
    assert kinds(kernel.run()) == []
    assert_array_equal(inside, data + 1)
    assert_array_equal(outside, data)
