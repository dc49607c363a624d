"""The vector examples give NumPy's answers, with no finding from any check."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import npusim
from tests.pto.tile.kernels import random
from tests.support import EXAMPLES, both_modes


@both_modes
def test_vector_add(mode):
    a, b, c = (random((64, 256), np.float32, seed=seed) for seed in range(3))
    result = npusim.load(EXAMPLES / "pto/vector_add.pto").run(a, b, c, sanitize=True, **mode)
    assert_array_equal(c, a + b)
    assert result.findings == []


@both_modes
@pytest.mark.parametrize("blocks", [1, 3])
def test_softmax(blocks, mode):
    x = random((128, 512), np.float32, 90, 110)
    y = np.zeros_like(x)
    result = npusim.load(EXAMPLES / "pto/softmax.pto").run(
        x, y, blocks=blocks, sanitize=True, **mode
    )
    weights = np.exp(x.astype(float))
    assert_allclose(y, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    assert result.findings == []
