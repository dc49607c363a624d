"""The UB-to-UB instructions of A2 and A3 against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pto.vector.kernels import PITCH, random, text_of
from tests.support import both_modes, load_text

X, Y = random(512), random(512, seed=1)
INDEX = np.arange(512)
HALF = f"%c{np.float32(0.5).view(np.uint32)}_i64"


def numbers(*values):
    return ", ".join(f"%c{value}_i64" for value in values)


def result(lines, mode):
    arrays = {"x": X.copy(), "y": Y.copy(), "out": np.zeros(512, np.float32)}
    load_text(text_of(lines, arrays, scope=False), "a3").run(*arrays.values(), **mode)
    return arrays["out"]


@both_modes
@pytest.mark.parametrize(
    ("mask", "active"),
    [
        ("", INDEX < 192),
        (f"pto.ub.set_mask {numbers(0x5555_5555_5555_5555, 0)}", (INDEX < 192) & (INDEX % 2 == 0)),
        (f"pto.ub.set_mask {numbers(0, 0)}", INDEX < 0),
        (f"pto.ub.set_mask_count\npto.ub.set_mask {numbers(301, 0)}", INDEX < 301),
    ],
)
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"vsub %out, %x, %y, {numbers(3, 1, 1, 1, 8, 8, 8)}", X - Y),
        (f"vmul %out, %x, %y, {numbers(3, 1, 1, 0, 8, 8, 1)}", X * Y[INDEX // 64 * 8 + INDEX % 8]),
        (f"vabs %out, %x, {numbers(3, 1, 1, 8, 8)}", np.abs(X)),
        (f"vmuls %out, %x, {HALF}, {numbers(3, 1, 1, 8, 8)}", X / 2),
        (f"vdup %out, {HALF}, {numbers(3, 1, 1, 8, 0)}", 0.5),
    ],
)
def test_masks_and_strides(line, expected, mask, active, mode):
    assert_array_equal(result(f"{mask}\npto.ub.{line}", mode), np.where(active, expected, 0))


def test_a_right_shift_is_logical_even_for_signed_elements():
    x, out = random(128, np.int16), np.zeros(128, np.int16)
    line = f"pto.ub.vshr %out, %x, {numbers(3, 1, 1, 1, 8, 8)}"
    load_text(text_of(line, {"x": x, "out": out}, scope=False), "a3").run(x, out)
    assert_array_equal(out, x.view(np.uint16) >> 3)


def run_on_a3(lines, mode, **arrays):
    return load_text(text_of(lines, arrays, scope=False), "a3").run(*arrays.values(), **mode)


@both_modes
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_gather_takes_a_byte_offset_for_each_active_lane(dtype, mode):
    x, picks = random(512, dtype), random(512, np.uint32, high=512)
    out, offsets = np.zeros(512, dtype), picks * np.uint32(x.itemsize)
    lines = f"""pto.ub.set_mask_count
    pto.ub.set_mask {numbers(301, 0)}
    pto.ub.vgather %out, %offsets, {numbers(PITCH, 8, 1)}
    pto.ub.set_mask_norm"""
    run_on_a3(lines, mode, out=out, x=x, offsets=offsets)
    assert_array_equal(out, np.where(INDEX < 301, x[picks], 0))


@both_modes
def test_a_gather_of_blocks_takes_eight_offsets_for_each_repeat(mode):
    picks, out = random(16, np.uint32, high=64), np.zeros((64, 8), np.float32)
    line = f"pto.ub.vgatherb %out, %offsets, %x, {numbers(32, 2, 2)}"
    run_on_a3(line, mode, out=out, x=X.copy(), offsets=picks * np.uint32(32))
    expected = np.zeros_like(out)
    expected[np.r_[0:16:2, 32:48:2]] = X.reshape(64, 8)[picks]
    assert_array_equal(out, expected)


@pytest.mark.parametrize(("offset", "kind"), [(2, "misaligned"), (1 << 20, "out-of-bounds")])
def test_a_gather_checks_its_offsets(offset, kind):
    line = f"pto.ub.vgather %out, %offsets, {numbers(0, 8, 1)}"
    result = run_on_a3(line, {"check": False}, out=X.copy(), offsets=np.full(64, offset, np.uint32))
    assert [finding.kind for finding in result.errors] == [kind]


def test_a_repeat_count_keeps_only_its_low_byte():
    out, line = np.zeros(512, np.float32), f"pto.ub.vabs %out, %x, {numbers(258, 1, 1, 8, 8)}"
    (finding,) = run_on_a3(line, {"check": False}, out=out, x=X.copy()).findings
    assert finding.kind == "device"
    assert "258 acts as 2" in finding.message
    assert_array_equal(out, np.where(INDEX < 128, np.abs(X), 0))
