import numpy as np
import pytest

import npusim
from tests.pto.cube.support import ACC, E2M1, FP4, NZ, ZN, ZZ, Micro, fragments, kinds, pack
from tests.support import EXAMPLES, Builder, both_modes, line_of, load_text

EXAMPLE = EXAMPLES / "pto" / "mx_fp4.pto"


def worked(kernel, *controls, **options):
    """Each value in strip j of A has the code j, and row block i has the scale 2 ** i."""
    a = pack(np.tile(np.arange(512) // 64, (32, 1)))
    a_scales = np.repeat(127 + np.arange(32) // 16, 16).astype(np.uint8)
    b, b_scales = pack(np.full((16, 256), 2)), np.full((16, 8), 127, np.uint8)
    c = np.zeros((32, 16), np.float32)
    result = kernel.run(a, a_scales, b, b_scales, c, *controls, **options)
    return (c[0, 0], c[16, 0]), result


@both_modes
@pytest.mark.parametrize(
    ("k_start", "stride", "expected"),
    [(4, 8, (960, 1920)), (2, 8, (480, 960)), (4, 4, (960, 960)), (2, 4, (480, 480))],
)
def test_the_four_outcomes(mode, k_start, stride, expected):
    assert worked(npusim.load(EXAMPLE), k_start, 0, stride, **mode)[0] == expected


@pytest.mark.parametrize(
    ("controls", "message", "line"),
    [
        ((4, 4, 8), None, None),
        ((0, 0, 4), "src_stride = 4, but this part of L1 was written with a stride of 8", "l0a_mx"),
        ((2, 4, 8), "operand from K 128 with the left operand's scales from K 256", "mad_mx"),
    ],
)
def test_checked_runs_compare_loads_with_how_l1_was_written(controls, message, line):
    kernel = npusim.load(EXAMPLE)
    _, result = worked(kernel, *controls, sanitize=True)
    assert kinds(result) == ["layout"] * bool(message)
    for finding in result.findings:
        assert message in finding.message
        assert finding.locations[0].line == line_of(EXAMPLE.read_text(), line)
    assert kinds(worked(kernel, *controls, timing=True)[1]) == []


def test_a_wrong_data_stride_is_reported_unless_a_flat_copy_came_between():
    for flat in (False, True):
        kernel, values = Micro(), np.ones((32, 32), np.float16)
        kernel.to_nz("a", values, 0)
        if flat:
            kernel.to_l1("again", values, 0)
        kernel.at("left", "l0a", "f16")
        kernel.do("mte_l1_l0a %a, %left, #16, #32, #0, #0")
        assert kinds(kernel.run(sanitize=True)) == ["layout"] * (not flat)


def test_the_four_control_form_halves_its_start_and_says_so():
    text = EXAMPLE.read_text().replace(
        "%c0, %k_start, %c2, %c4, %c2, %c2", "%c32, %c256, %c0, %k_start"
    )
    rows, result = worked(load_text(text), 4, 0, 8)
    assert rows == (480, 960)
    assert kinds(result) == ["layout"]
    assert "reads K 128-383, not K 256-511" in result.findings[0].message
    assert worked(load_text(text), 8, 0, 8)[0] == (960, 1920)
    assert worked(load_text(text), 0, 0, 8)[1].findings == []


def test_the_timeline_decodes_loads_from_pointers_that_are_given_as_addresses():
    text = f"""
    func.func @loads(%from: !pto.ptr<{FP4}, l1>, %to: !pto.ptr<{FP4}, l0a>, %size: i64, %row: i64,
                     %col: i64) attributes {{pto.kernel, pto.kernel_kind = #pto.kernel_kind<cube>}} {{
      pto.mte_l1_l0a %from, %to, %size, %size, %row, %col : i64
      pto.mte_l1_l0a_mx %from, %to, %size, %size, %row, %row : i64
      return
    }}"""
    data, scales = load_text(text).run(0, 1024, 256, 0, 4, trace=True).timeline
    assert data.detail == (
        "m_start=0 k_start=2 m_step=16 k_step=4 src_stride=16 dst_stride=16; "
        "reads L1 [16384, 49152); writes L0A [1024, 33792)"
    )
    assert scales.detail == (
        "x_start=0 y_start=0 x_step=16 y_step=4 src_stride=4 dst_stride=4; "
        "reads L1 [0, 2048); writes L0A_MX [64, 2112)"
    )


def test_raw_fp4_loads_with_a_transpose_match_numpy():
    random, kernel = np.random.default_rng(0), Micro()
    a, b = random.integers(0, 16, (32, 128)), random.integers(0, 16, (128, 64))
    left, right = (random.integers(125, 130, (rows, 4)).astype(np.uint8) for rows in (32, 64))
    kernel.to_nz("a", pack(a), 0, FP4)
    kernel.to_nz("b", pack(b), 8192, FP4)
    kernel.to_l1("as", fragments(left), 16384)
    kernel.to_l1("bs", fragments(right), 17408)
    for name, space, address in (
        *(("left", "l0a", 2048), ("left_scales", "l0a", 128)),
        *(("right", "l0b", 4096), ("right_scales", "l0b", 256)),
    ):
        kernel.at(name, space, FP4, address)
    kernel.at("acc", "l0c", "f32")
    kernel.do("load_cbuf_to_ca_s4 %a, %left, #0, #0, #2, #2, #2, #2, #0")
    kernel.do("load_cbuf_to_cb_s4 %b, %right, #0, #0, #8, #1, #8, #4, #1")
    kernel.do("load_cbuf_to_ca_mx %as, %left_scales, #0, #0, #2, #2, #2, #2")
    kernel.do("load_cbuf_to_cb_mx %bs, %right_scales, #0, #0, #4, #2, #2, #2")
    kernel.do(f"mad_mx_raw %left, %right, %acc, #{32 | 128 << 12 | 64 << 24 | -1 << 63}")
    out = kernel.result(32, 64)
    assert kinds(kernel.run(sanitize=True)) == []
    left, right = (2.0 ** (scales.repeat(32, 1) - 127.0) for scales in (left, right))
    np.testing.assert_array_equal(out, (E2M1[a] * left) @ (E2M1[b] * right.T))


def test_fp4_tiles_are_repacked_along_k_on_their_way_into_l0b():
    random = np.random.default_rng(0)
    a, b = random.integers(0, 16, (16, 128)), random.integers(0, 16, (128, 64))
    kernel = Builder(attributes="pto.entry, pto.kernel_kind = #pto.kernel_kind<cube>")
    for name, codes, space, layout, groups, scale_layout in (
        ("a", a, "left", NZ, (16, 4), ZZ),
        ("b", b, "right", ZN, (4, 64), "blayout=col_major, slayout=col_major"),
    ):
        kernel.load(f"{name}1", pack(codes).view(np.int8), codes.shape, "mat", NZ)
        kernel.tile(name, codes.shape, np.int8, space, layout)
        kernel.op("tmov", [f"{name}1"], [name])
        extra = f"{scale_layout}, fractal=32"
        kernel.load(f"{name}s1", np.full(groups, 128, np.uint8), space="mat", extra=extra)
        kernel.tile(f"{name}s", groups, np.uint8, "scaling", extra)
        kernel.op("tmov", [f"{name}s1"], [f"{name}s"])
    kernel.tile("c", (16, 64), np.float32, "acc", ACC)
    kernel.op("tmatmul.mx", ["a", "as", "b", "bs"], ["c"])
    out = kernel.store("c", (16, 64), np.float32)
    text = kernel.text.replace("xi8", f"x{FP4}").replace("<i8", f"<{FP4}")
    load_text(text).run(*kernel.arrays.values())
    np.testing.assert_array_equal(out, 4 * E2M1[a] @ E2M1[b])


def test_a_constant_halved_start_is_found_by_check_and_by_a_run_with_defaults():
    text = f"""func.func @load(%from: !pto.ptr<{FP4}, l1>, %to: !pto.ptr<{FP4}, l0b>) {{
      %size = arith.constant 128 : i64 %start = arith.constant 2 : i64
      pto.mte_l1_l0b %from, %to, %size, %size, %start, %start : i64
      return }}"""
    kernel = load_text(text)
    arguments = kernel.program.default_arguments(kernel.machine, npusim.Options())
    (checked,), (ran,) = kernel.check(), kernel.run(*arguments).findings
    assert checked.message == ran.message
    assert "reads K 64-191, not K 128-255" in ran.message
