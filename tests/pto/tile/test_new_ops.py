"""The tile ops of `ptoas` after 0.60: interleaving and dumps."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import npusim
from tests.pto.tile.kernels import Out, like, random, run
from tests.support import Builder, both_modes


@pytest.mark.parametrize(("dtype", "cols"), [(np.float32, 70), (np.int8, 32)])
def test_interleaving_and_its_inverse(dtype, cols):
    even, odd = random((3, cols), dtype), random((3, cols), dtype, seed=1)
    woven = np.array(
        [[row[j] for j in range(cols) for row in rows] for rows in zip(even, odd, strict=True)]
    )
    halves = run("tinterleave", [even, odd], [like(even)] * 2)
    assert_array_equal(np.hstack(halves), woven)
    assert_array_equal(run("tdeinterleave", halves, [like(even)] * 2), [even, odd])
    assert_array_equal(run("tdeinterleave", [woven], [like(even)] * 2), [even, odd])


def test_an_odd_number_of_columns_cannot_be_interleaved():
    src = np.ones((1, 5), np.float32)
    with pytest.raises(npusim.KernelError, match="needs pairs of columns"):
        run("tinterleave", [src, src], [Out((1, 5), np.float32)] * 2)


def dumping(src, stride):
    """A kernel that dumps a padded tile to the start of a buffer, and that buffer."""
    kernel, (rows, cols) = Builder("a3"), src.shape
    kernel.load("src", src, (4, 16), extra=f"valid={rows}x{cols}")
    kernel.pointer("out", buffer := np.full(64, 7, np.float16))
    shape, strides, origin = (
        f"[{kernel.const(a)}, {kernel.const(b)}]" for a, b in (src.shape, (stride, 1), (0, 0))
    )
    whole = "!pto.tensor_view<?x?xf16>"
    kernel.types["dst"] = f"!pto.partition_tensor_view<{rows}x{cols}xf16>"
    kernel.line(f"%all = pto.make_tensor_view %out, shape = {shape}, strides = {strides} : {whole}")
    kernel.line(
        f"%dst = pto.partition_view %all, offsets = {origin}, sizes = {shape} : {whole} -> {{dst}}"
    )
    kernel.op("tdump", ["src"], ["dst"])
    return kernel, buffer


@both_modes
def test_a_dump_is_a_header_and_then_the_valid_rows(mode):
    src = random((3, 5), np.float16)
    kernel, buffer = dumping(src, stride=5)
    assert [each for each in kernel.run(**mode).findings if each.severity != "note"] == []
    header = struct.pack("<4s9I24x", b"PTD0", 1, 2, 1, 2, 4, 16, 3, 5, 64)
    assert buffer.tobytes() == header + src.tobytes() + np.full(17, 7, np.float16).tobytes()


def test_a_dump_to_padded_rows_is_refused():
    with pytest.raises(npusim.KernelError, match="with no gaps"):
        dumping(random((3, 5), np.float16), stride=8)[0].run()
