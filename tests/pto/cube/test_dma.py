import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from tests.pto.cube.support import Micro, kinds
from tests.support import both_modes

SOURCE = np.random.default_rng(0).integers(1, 255, 4096).astype(np.uint8)


def with_ub(source=SOURCE):
    """A kernel whose first 2 KiB of UB are zero."""
    kernel = Micro(kind="vector")
    kernel.pointer("src", source)
    kernel.output("zeros", 2048, np.uint8)
    kernel.at("ub", "ub", source.dtype.type)
    kernel.do("mte_gm_ub %zeros, %ub, #0, #2048 nburst(#1, #0, #0)")
    return kernel


def ub_after(kernel, dtype=np.uint8, **options):
    out = kernel.output("out", 2048, np.uint8)
    kernel.do("mte_ub_gm %ub, %out, #2048 nburst(#1, #0, #0)")
    kernel.run(**options)
    return out.view(dtype)


@settings(max_examples=15)
@given(
    st.integers(0, 64),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 99)), min_size=3, max_size=3),
    st.booleans(),
)
def test_loops_nest_in_wrapper_and_raw_form(length, loops, raw):
    (bursts, s0), (inner, s1), (outer, s2) = loops
    kernel = with_ub()
    if raw:
        kernel.do(f"set_loop1_stride_outtoub #{s1}, #192")
        kernel.do(f"set_loop2_stride_outtoub #{s2}, #576")
        kernel.do(f"set_loop_size_outtoub #{outer}, #{inner}")
        kernel.do(
            f"copy_gm_to_ubuf %src, %ub, #0, #{bursts}, #{length}, #0, #0, #0, #0, #{s0}, #64"
        )
    else:
        kernel.do(
            f"mte_gm_ub %src, %ub, #0, #{length} nburst(#{bursts}, #{s0}, #64) "
            f"loop(#{inner}, #{s1}, #192) loop(#{outer}, #{s2}, #576)"
        )
    expected = np.zeros(2048, np.uint8)
    for i, j, k in np.ndindex(bursts, inner, outer):
        expected[64 * i + 192 * j + 576 * k :][:length] = SOURCE[s0 * i + s1 * j + s2 * k :][
            :length
        ]
    np.testing.assert_array_equal(ub_after(kernel), expected)


@both_modes
@pytest.mark.parametrize("raw", [False, True])
def test_padding_counts_elements_and_ends_at_a_block(mode, raw):
    source = np.arange(1, 11, dtype=np.float32)
    kernel = with_ub(source)
    kernel.scalar("pad", -1.0, "f32")
    if raw:
        kernel.do("set_mov_pad_val %pad")
        kernel.do("copy_gm_to_ubuf %src, %ub, #0, #2, #20, #1, #4, #1, #0, #20, #96")
    else:
        kernel.do("mte_gm_ub %src, %ub, #0, #20 nburst(#2, #20, #96) pad(%pad, #1, #4)")
    expected = np.zeros((2, 24), np.float32)
    expected[:, :16] = -1
    expected[:, 1:6] = source.reshape(2, 5)
    np.testing.assert_array_equal(ub_after(kernel, np.float32, **mode)[:48], expected.ravel())


def test_a_raw_store_gives_the_target_stride_first_and_spares_the_gaps():
    kernel = with_ub()
    out = kernel.output("out", (3, 7), np.uint8, fill=255)
    kernel.do("mte_gm_ub %src, %ub, #0, #96 nburst(#1, #0, #0)")
    kernel.do("copy_ubuf_to_gm %ub, %out, #0, #3, #5, #0, #7, #32")
    kernel.run()
    np.testing.assert_array_equal(out[:, :5], SOURCE[:96].reshape(3, 32)[:, :5])
    assert (out[:, 5:] == 255).all()


@both_modes
@pytest.mark.parametrize(
    ("word", "combine"), [("add", np.add), ("max", np.maximum), ("min", np.minimum)]
)
def test_atomics_last_until_they_are_turned_off(mode, word, combine):
    source = np.arange(-8, 8, dtype=np.float16)
    kernel = with_ub(source)
    first, second = (kernel.output(name, 16, np.float16, fill=3) for name in ("first", "second"))
    kernel.do("mte_gm_ub %src, %ub, #0, #32 nburst(#1, #0, #0)")
    kernel.do("set_atomic_f16")
    kernel.do(f"set_atomic_{word}")
    kernel.do("mte_ub_gm %ub, %first, #32 nburst(#1, #0, #0) l2_cache_ctl(#0)", barrier=False)
    kernel.do("set_atomic_none")
    kernel.do("mte_ub_gm %ub, %second, #32 nburst(#1, #0, #0)")
    kernel.run(**mode)
    np.testing.assert_array_equal(first, combine(source, 3))
    np.testing.assert_array_equal(second, source)


def test_the_scalar_units_atomic_mode_leaves_stores_plain():
    kernel = Micro(kind="vector")
    kernel.at("ub", "ub", "i32")
    out = kernel.output("out", 8, np.int32, fill=7)
    kernel.do("set_store_atomic_cfg #4")
    kernel.do("mte_ub_gm %ub, %out, #32 nburst(#1, #0, #0)")
    kernel.run()
    assert not out.any()


def test_on_chip_copies_count_blocks_and_gaps():
    kernel = with_ub()
    kernel.at("far", "ub", "ui8", 4096)
    kernel.at("l1", "l1", "ui8")
    kernel.do("mte_gm_ub %src, %far, #0, #256 nburst(#1, #0, #0)")
    kernel.do("mte_ub_l1 %far, %l1, #1 nburst(#4, #1, #0)")
    kernel.do("mte_l1_ub %l1, %far, #4 nburst(#1, #0, #0)")
    kernel.do("mte_ub_ub %far, %ub, #2 nburst(#2, #0, #1)")
    blocks = ub_after(kernel).reshape(-1, 32)
    np.testing.assert_array_equal(blocks[[0, 1, 3, 4]], SOURCE.reshape(-1, 32)[[0, 2, 4, 6]])
    assert not blocks[2].any()


@pytest.mark.parametrize(
    ("address", "length", "kind"), [(8, 32, "misaligned"), (0, 4097, "out-of-bounds")]
)
def test_bad_copies_fault(address, length, kind):
    kernel = with_ub()
    kernel.at("odd", "ub", "ui8", address)
    kernel.do(f"mte_gm_ub %src, %odd, #0, #{length} nburst(#1, #0, #0)")
    assert [finding.kind for finding in kernel.run(check=False).findings] == [kind]


@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize(("stride", "expected"), [(48, ["misaligned"]), (64, []), (40, [])])
def test_bursts_in_ub_start_on_blocks_unless_they_touch(store, stride, expected):
    kernel = Micro(kind="vector")
    kernel.at("ub", "ub", "ui8")
    kernel.output("gm", 256, np.uint8)
    copy = "mte_ub_gm %ub, %gm, #40" if store else "mte_gm_ub %gm, %ub, #0, #40"
    strides = f"#{stride}, #50" if store else f"#50, #{stride}"
    kernel.do(f"{copy} nburst(#3, {strides})")
    assert kinds(kernel.run(check=False)) == expected


def test_a_pointer_into_the_wrong_space_is_refused():
    kernel = with_ub()
    kernel.do("mte_gm_ub %ub, %src, #0, #32 nburst(#1, #0, #0)")
    with pytest.raises(npusim.Error, match="needs %ub in GM, not UB"):
        kernel.run()
