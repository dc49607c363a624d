"""TIMG2COL and the TLOAD of weights, against sliding windows and a direct convolution."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import npusim
from tests.linx.blocks.kernels import random
from tests.linx.blocks.late import Kernel

IMAGE = random((11, 9, 5), "float32").round()
WEIGHTS = random((10, 3, 2, 5), "float32", seed=1).round()
PADS, DILATION, STRIDE = (1, 2, 0, 1), (1, 2), (2, 1)
"""The pads are top, left, bottom and right."""
K = 3 * 2 * 8

_PADDED = np.pad(IMAGE, [PADS[0::2], PADS[1::2], (0, 3)])
_WINDOWS = sliding_window_view(_PADDED, (3, 3), (0, 1))[::2, :, :, :, ::2]
PATCHES = _WINDOWS.transpose(0, 1, 3, 4, 2).reshape(-1, K)
FILTERS = np.pad(WEIGHTS, [(0, 0)] * 3 + [(0, 3)]).reshape(-1, K)


def packed(values, widths):
    return sum(value << sum(widths[:n]) for n, value in enumerate(values))


def patches(kernel, layout, shape, first=(0, 0), results=(), after="", steps=STRIDE):
    image = IMAGE if layout in ("NORM", "ND2M32", "ND2M16") else IMAGE.transpose(2, 0, 1).copy()
    scalars = [
        image,
        packed([*IMAGE.shape, 3, 2], [16, 16, 16, 8, 8]),
        packed([*PADS, *DILATION, *steps], [8, 8, 8, 8, 5, 5, 6, 6]),
        packed(first, [32, 32]),
    ]
    more = {"scalars": scalars, "records": [["s0"], ["s1", "s2", "s3"]], "after": after}
    return kernel.block("TLSU TIMG2COL, FP32", shape, [], results, datr=f"{layout}, Zero", **more)


def weights(kernel, layout, shape, first=(0, 0), after="B.IOS mask=0001, ->S1<4KB>"):
    array = WEIGHTS if layout == "OHWI2NK" else WEIGHTS.transpose(0, 3, 1, 2).copy()
    scalars = [array, packed([5, 10, 3, 2], [16, 16, 8, 8]), packed(first, [32, 32])]
    more = {"datr": f"{layout}, Zero", "scalars": scalars, "after": after}
    return kernel.block("TLSU TLOAD, FP32", [*shape[::-1], 64], **more)


@pytest.mark.parametrize("layout", ["NORM", "DN2ND"])
@pytest.mark.parametrize("writers", ["0010", "1111"])
def test_a_crop_of_the_patches_in_a_shared_tile(layout, writers):
    out, binding = np.zeros((37, 16), np.float32), f"B.IOS mask={writers}, ->S0<4KB>"
    binding += "\nB.ASSEMBLE 1, 1, zero, 0, 6" * (writers == "1111")
    kernel = patches(Kernel(), layout, out.shape, (4, 24), after=binding).store(out, "S0")
    assert not kernel.run(timing=True, sanitize=True).findings
    np.testing.assert_array_equal(out, PATCHES[4:41, 24:40])


@pytest.mark.parametrize("layout", ["OHWI2NK", "OIHW2NK"])
@pytest.mark.parametrize("writers", ["1000", "1110"])
def test_a_crop_of_the_weights(layout, writers):
    out, binding = np.zeros((7, 32), np.float32), f"B.IOS mask={writers}, ->S1<2KB>"
    binding += "\nB.ASSEMBLE 1, 1, zero, 0, 3" * (writers == "1110")
    weights(Kernel(), layout, out.shape, (2, 8), binding).store(out, "S1").run()
    np.testing.assert_array_equal(out, FILTERS[2:9, 8:40])


@pytest.mark.parametrize("layout", ["ND2M16", "CUBE_M16"])
def test_their_product_is_the_convolution(layout):
    out, m = np.zeros((64, 10), np.float32), len(PATCHES)
    kernel = weights(patches(Kernel(), layout, (m, K), results=["t<4KB>"]), "OHWI2NK", (10, K))
    kernel.block(
        "CUBE TMATMUL, FP32", [m, 10, K], ["t#1"], ["t<1KB>"], before="B.IOS S1, mask=1111"
    )
    kernel.store(out, layout="M162ND", rows=16).run()
    expected = np.zeros((5, 10, 10))
    for y, x, tap_y, tap_x in np.ndindex(5, 10, 3, 2):
        row, column = 2 * y + tap_y - 1, x + 2 * tap_x - 2
        if 0 <= row < 11 and 0 <= column < 9:
            expected[y, x] += WEIGHTS[:, tap_y, tap_x] @ IMAGE[row, column]
    np.testing.assert_array_equal(out[:m], expected.reshape(m, 10))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"first": (45, 0)}, "rows 45 to 52 are outside the 50"),
        ({"first": (0, 4)}, "columns 4 to 11 are not runs of 8"),
        ({"steps": (0, 1)}, "may not be zero"),
        ({"steps": (1, 65)}, "bits set above bit 53.* knows is 0.59"),
    ],
)
def test_parameters_that_do_not_fit(more, message):
    with pytest.raises(npusim.Error, match=message):
        patches(Kernel(), "ND2M32", (8, 8), results=["t<4KB>"], **more).run()
