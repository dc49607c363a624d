import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from tests.pto.cube.support import Micro, kinds, nz_offset, small
from tests.support import ELEMENTS, both_modes


def multiplied(m=20, k=48, n=32, dtype=np.float16, target="a5", clauses=""):
    kernel, a, b = Micro(target), small((m, k), dtype), small((k, n), dtype, 1)
    kernel.operands(a, b)
    kernel.do(f"mad %left, %right, %acc, #{m}, #{n}, #{k} disable_gemv {clauses}", not clauses)
    return kernel, a.astype(np.float32) @ b.astype(np.float32)


def l1_image(kernel, name, count, dtype):
    out = kernel.output("image", count, dtype)
    kernel.at("ub", "ub", "ui8")
    kernel.do(f"mte_l1_ub %{name}, %ub, #{out.nbytes // 32} nburst(#1, #0, #0)")
    kernel.do(f"mte_ub_gm %ub, %image, #{out.nbytes} nburst(#1, #0, #0)")
    return out


def bits(number):
    return int(np.float32(number).view(np.uint32))


sizes = st.integers(1, 70)


@settings(max_examples=15)
@given(
    sizes,
    sizes,
    sizes,
    st.sampled_from([np.int8, np.float16, np.float32]),
    st.sampled_from(["a3", "a5"]),
)
def test_products_of_any_shape(m, k, n, dtype, target):
    kernel, expected = multiplied(m, k, n, dtype, target)
    out = kernel.result(m, n, np.int32 if dtype is np.int8 else np.float32)
    kernel.run()
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("order", ["nd2nz", "dn2nz"])
def test_a_fractal_load_zeroes_the_rest_of_the_last_strip(order, raw):
    kernel, values = Micro(), small((20, 21), np.int16)
    kernel.pointer("src", values if order == "nd2nz" else np.ascontiguousarray(values.T))
    kernel.at("l1", "l1", "i16")
    kernel.do("raw_fill_l1 %l1, #0, #7, #1, #64, #0 {fill_word_bits = 16 : i64}")
    pitch = kernel.arrays["src"].strides[0]
    if raw:
        kernel.do(f"set_mte2_nz_para #{1 | 1 << 16 | 32 << 32}")
        kernel.do(f"copy_gm_to_cbuf_multi_{order} %src, %l1, #0, #{pitch}, #0, #20, #21, #0, #0")
    else:
        kernel.do(
            f"mte_gm_l1_frac %src, %l1, {order}, shape(#20, #21), src_layout(#{pitch}), "
            "dst_group(#1, #1, #32, #0), ctrl(#0, #0)"
        )
    image = l1_image(kernel, "l1", 1024, np.int16)
    kernel.run()
    expected = np.full(1024, 7)
    expected[nz_offset(*np.indices((20, 32)), 2, 2) // 2] = np.pad(values, ((0, 0), (0, 11)))
    np.testing.assert_array_equal(image, expected)


def test_small_c0_pads_to_four_channels():
    kernel, values = Micro(), small((6, 3), np.int16)
    kernel.pointer("src", values)
    kernel.at("l1", "l1", "i16")
    kernel.do(
        "mte_gm_l1_frac %src, %l1, nd2nz, shape(#6, #3), src_layout(#6), "
        "dst_group(#1, #0, #0, #0), ctrl(#0, #1)"
    )
    image = l1_image(kernel, "l1", 32, np.int16)
    kernel.run()
    np.testing.assert_array_equal(image.reshape(8, 4), np.pad(values, ((0, 2), (0, 1))))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.float8_e4m3fn])
def test_both_operands_can_be_transposed(dtype):
    kernel, a, b = Micro(), small((64, 32), dtype), small((64, 96), dtype, 1)
    kernel.to_nz("a", a, 0)
    kernel.to_nz("b", b, 65536)
    kernel.at("left", "l0a", ELEMENTS[a.dtype.name])
    kernel.at("right", "l0b", ELEMENTS[a.dtype.name])
    kernel.at("acc", "l0c", "f32")
    kernel.do("mte_l1_l0a %a, %left, #32, #64, #0, #0 {transpose = true}")
    kernel.do(
        f"load_cbuf_to_cb %b, %right, #0, #0, #4, #{3 * b.itemsize}, #4, #6 {{transpose = true}}"
    )
    kernel.do("mad %left, %right, %acc, #32, #96, #64")
    out = kernel.result(32, 96)
    kernel.run()
    np.testing.assert_array_equal(out, a.T.astype(np.float32) @ b.astype(np.float32))


def test_one_row_is_read_flat():
    kernel, a, b = Micro(), small((1, 256), np.float16), small((256, 16), np.float16, 1)
    kernel.operands(a, b)
    kernel.to_l1("row", a, 32768)
    kernel.do(
        "mte_l1_l0a %row, %left, m_step(#1), k_step(#1), m_start(#0), k_start(#0), src_stride(#1), dst_stride(#1)"
    )
    kernel.do("mad %left, %right, %acc, #1, #16, #256")
    out = kernel.result(1, 16)
    kernel.run()
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b)


@pytest.mark.parametrize("raw", [False, True])
def test_bias_and_accumulation(raw):
    (kernel, product), bias = multiplied(), small(32, np.float16, 2)
    kernel.to_l1("staged", bias, 32768)
    kernel.at("bias", "bt", "f32", 64)
    if raw:
        shape = 20 | 48 << 12 | 32 << 24
        kernel.do("copy_cbuf_to_bt %staged, %bias, #1, #2, #1, #0, #0")
        kernel.do(f"mad_bias_raw %left, %right, %acc, %bias, #{shape | 1 << 62}")
        kernel.do(f"mad_raw %left, %right, %acc, #{shape}")
    else:
        kernel.do("mte_l1_bt %staged, %bias, #2 nburst(#1, #0, #0)")
        kernel.do("mad_bias %left, %right, %acc, %bias, #20, #32, #48")
        kernel.do("mad_acc %left, %right, %acc, #20, #32, #48")
    out = kernel.result(20, 32)
    kernel.run()
    np.testing.assert_array_equal(out, 2 * product + bias)


@pytest.mark.parametrize(
    ("clause", "expected"),
    [
        ("", [1 + 2**-11, np.inf, np.nan]),
        ("tf32_mode(round_even)", [1, np.inf, np.nan]),
        ("tf32_mode(round_away)", [1 + 2**-10, np.inf, np.nan]),
        ("sat", [1 + 2**-11, np.finfo(np.float32).max, 0]),
    ],
)
def test_the_cube_rounds_and_saturates_its_inputs(clause, expected):
    kernel = Micro()
    kernel.operands(np.float32([[1 + 2**-11], [np.inf], [np.nan]]), np.float32([[1]]))
    kernel.do(f"mad %left, %right, %acc, #3, #1, #1 {clause}")
    out = kernel.result(3, 1)
    kernel.run()
    np.testing.assert_array_equal(out[:, 0], np.float32(expected))


@both_modes
@pytest.mark.parametrize("raw", [False, True])
def test_the_fixpipe_scales_leaks_and_clips_by_column(mode, raw):
    kernel, product = multiplied()
    scales, slopes = np.resize(np.float32([1, 2, 0.5]), 32), np.resize(np.float32([0.25, 0.5]), 32)
    kernel.to_l1("words", scales.view(np.uint32).astype(np.uint64), 32768)
    kernel.to_l1("slopes", slopes, 40960)
    kernel.at("quant", "fb", "f32", 128)
    kernel.at("relu", "fb", "f32", 65536 + 128)
    kernel.do("mte_l1_fb %words, %quant, #4 nburst(#1, #0, #0)")
    kernel.do("copy_cbuf_to_fbuf %slopes, %relu, #1, #2, #0, #0")
    if raw:
        out = kernel.output("out", (20, 32), np.float16)
        kernel.do(f"set_fpc #{1 << 8 | 2}")
        kernel.do(f"set_fix_clip_relu #{np.float16(40).view(np.uint16)}")
        kernel.do("set_loop3_para #1, #0")
        xm, xt = 32 << 4 | 20 << 16 | 32 << 32, 32 | 1 << 30 | 31 << 34 | 3 << 39 | 1 << 43
        kernel.do(f"copy_matrix_cc_to_gm %acc, %out, #{xm}, #{xt}")
    else:
        kernel.scalar("clip", 40.0, "f16")
        out = kernel.result(
            *(20, 32, np.float16),
            "pre_quant(%quant, mode = qf322f16_pre_vec), "
            "pre_relu(%relu, mode = vector_relu, clip = %clip), nz2nd",
        )
    kernel.run(**mode)
    np.testing.assert_array_equal(
        out, np.minimum(product * scales * np.where(product < 0, slopes, 1), 40)
    )


@pytest.mark.parametrize(("signed", "dtype"), [(0, np.uint8), (1, np.int8)])
def test_the_quantisation_word_chooses_a_bytes_sign(signed, dtype):
    kernel, product = multiplied(dtype=np.int8)
    word = bits(2.5) | 10 << 37 | signed << 46
    out = kernel.result(20, 32, dtype, f"pre_quant(#{word}, mode = req8_scalar), nz2nd")
    kernel.run()
    limits = np.iinfo(dtype)
    np.testing.assert_array_equal(out, np.clip(np.rint(product * 2.5) + 10, limits.min, limits.max))


@pytest.mark.parametrize(
    ("clause", "expected"),
    [("nosat", [np.inf, np.nan]), ("sat", [65504, 0]), ("sat(preserve_nan)", [65504, np.nan])],
)
def test_saturation_on_the_way_out(clause, expected):
    kernel = Micro()
    kernel.operands(np.float32([[1e6], [np.nan]]), np.float32([[1]]))
    kernel.do("mad %left, %right, %acc, #2, #1, #1")
    out = kernel.result(2, 1, np.float16, f"pre_quant(#0, mode = f32_f16), nz2nd, {clause}")
    kernel.run()
    np.testing.assert_array_equal(out[:, 0], expected)


@pytest.mark.parametrize(
    ("n", "stride", "clauses", "arrange"),
    [
        (32, 20, "nz2dn(#1)", lambda c: c.T),
        (32, 320, "nz2nz(#0)", lambda c: np.stack(np.split(c, 2, 1))),
        (32, 160, "nz2nz(#1)", lambda c: np.stack(np.split(c, 4, 1))),
        (16, 16, "nz2nd, loop3(#2, #32, #320)", lambda c: np.stack(np.split(c, 2, 1))),
        (32, 32, "nz2nd, atomic(type = f32, op = max)", lambda c: np.maximum(c, 5)),
    ],
)
def test_writeback_layouts(n, stride, clauses, arrange):
    kernel, product = multiplied()
    out = kernel.output("out", 640, np.float32, fill=5)
    kernel.do(f"mte_l0c_gm %acc, %out, #20, #{n}, #32, #{stride}, #0, #0, {clauses}")
    kernel.run()
    np.testing.assert_array_equal(out, arrange(product).ravel())


@pytest.mark.parametrize(("mode", "cols"), [("split_m", 32), ("split_n", 16)])
def test_the_first_vector_core_gets_the_first_half(mode, cols):
    kernel, product = multiplied()
    kernel.at("ub", "ub", "f32")
    out = kernel.output("out", (320 // cols, cols), np.float32)
    kernel.do(f"mte_l0c_ub %acc, %ub, #20, #32, #32, #{cols}, dst_mode({mode}), nz2nd")
    kernel.do("mte_ub_gm %ub, %out, #1280 nburst(#1, #0, #0)")
    kernel.run()
    np.testing.assert_array_equal(out, product[: len(out), :cols])


@pytest.mark.parametrize(
    ("writer", "reader", "expected"),
    [
        ("unit_flag(check_and_set)", "unit_flag(check_and_clear)", set()),
        ("unit_flag(check_and_set)", "sat", {"race"}),
        ("unit_flag(check_only)", "unit_flag(check_only)", {"race", "unit-flag"}),
    ],
)
def test_unit_flags_order_the_cube_and_the_fixpipe(writer, reader, expected):
    kernel, product = multiplied(clauses=writer)
    out = kernel.result(20, 32, clauses=f"{reader}, nz2nd")
    assert set(kinds(kernel.run(sanitize=True, check=False))) - {"uninitialized"} == expected
    assert np.array_equal(out, product) == (not expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mad %left, %right, %acc, #16, #16, #16 unit_flags(check_only)", "unknown clause"),
        ("mad %left, %right, %acc, #4096, #16, #16", "does not fit its field of 12 bits"),
        ("mte_l1_l0a %a, %left, #0, #0, #1, #256, #1, #1", "k_step is 256"),
        ("mte_l1_l0a %a, %left, m(#16), k(#16), m_step(#0), start_col(#0)", "needs all of"),
        ("mte_l0c_l1 %acc, %a, #1, #1, #1, #1, pre_relu(mode = scalar_relu)", "needs a payload"),
    ],
)
def test_bad_controls_are_refused(text, message):
    kernel, _ = multiplied()
    kernel.do(text)
    with pytest.raises(npusim.Error, match=message):
        kernel.run()


@pytest.mark.parametrize(("saturating", "expected"), [(False, np.inf), (True, 65504)])
def test_the_machine_says_whether_a_kernel_starts_saturating(saturating, expected):
    kernel = Micro()
    kernel.operands(np.full((16, 16), 100, np.float16), np.full((16, 16), 100, np.float16))
    kernel.do("mad %left, %right, %acc, #16, #16, #16")
    out = kernel.result(16, 16, np.float16)
    kernel.run({"cube.starts_saturating": saturating})
    assert (out == expected).all()


@pytest.mark.parametrize(
    ("element", "steps", "expected"),
    [("i8", "#1, #1", ["layout"]), ("i8", "#2, #1", []), ("f32", "#1, #1", ["layout"])],
)
def test_a_transposed_load_takes_whole_squares(element, steps, expected):
    kernel = Micro()
    kernel.at("a", "l1", element)
    kernel.at("left", "l0a", element)
    kernel.do(f"load_cbuf_to_ca %a, %left, #0, #0, {steps}, #2, #2 {{transpose = true}}")
    assert kinds(kernel.run()) == expected
