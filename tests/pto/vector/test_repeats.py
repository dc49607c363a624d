"""The UB-to-UB instructions of A2 and A3 against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pto.vector.kernels import random, text_of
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
