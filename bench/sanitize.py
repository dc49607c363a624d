"""What the sanitizer costs: its time beside a plain timed run, and its memory as a loop grows."""

import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from measure import QUICK, exit_code, seconds

import npusim

TRIPS = 50 if QUICK else 1000
TIME_LIMIT = 4
"""For the worst case, ops on 256 bytes. On real tiles the checks are a smaller share."""
MEMORY_LIMIT = 1.2
"""The growth of the peak when the loop runs ten times longer."""

KERNEL = """
!tile = !pto.tile_buf<vec, 1x64xf32>
!all = !pto.tensor_view<?x?xf32>
!row = !pto.partition_tensor_view<1x64xf32>
func.func @double(%x: !pto.ptr<f32>, %rows: index) attributes {pto.entry} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  %block_i64 = pto.get_block_idx
  %block = arith.index_cast %block_i64 : i64 to index
  %all = pto.make_tensor_view %x, shape = [%rows, %c64], strides = [%c64, %c1] : !all
  %tile = pto.alloc_tile : !tile
  scf.for %i = %block to %rows step %c2 {
    %row = pto.partition_view %all, offsets = [%i, %c0], sizes = [%c1, %c64] : !all -> !row
    pto.tload ins(%row : !row) outs(%tile : !tile)
    pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.tadd ins(%tile, %tile : !tile, !tile) outs(%tile : !tile)
    pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    pto.tstore ins(%tile : !tile) outs(%row : !row)
    pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  return
}
"""
"""Two cores double alternate rows in place, so every trip touches new bytes of GM."""


def peak_bytes(kernel: npusim.Kernel, trips: int) -> int:
    """The most that a checked run allocates, apart from its argument."""
    x = np.ones((trips, 64), np.float32)
    tracemalloc.start()
    kernel.run(x, trips, blocks=2, sanitize=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main() -> int:
    """Print both ratios, and fail if either is over its limit."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "double.pto")
        path.write_text(KERNEL)
        kernel = npusim.load(path)
    run = partial(kernel.run, np.zeros((TRIPS, 64), np.float32), TRIPS, blocks=2, timing=True)
    slowdown = seconds(partial(run, sanitize=True)) / seconds(run)
    short, long = peak_bytes(kernel, TRIPS), peak_bytes(kernel, 10 * TRIPS)
    print(f"time    {slowdown:.1f} times that of timing alone (limit {TIME_LIMIT})")
    print(f"memory  {short >> 10} KiB for {TRIPS} trips, {long >> 10} KiB for ten times as many")
    return exit_code(within_limits=slowdown <= TIME_LIMIT and long <= MEMORY_LIMIT * short)


if __name__ == "__main__":
    sys.exit(main())
