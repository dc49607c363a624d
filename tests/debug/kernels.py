"""Kernels for the debugger's tests."""

from pathlib import Path

import numpy as np

from tests.support import line_of

SQUARES = """\
// y = 2 * x * x, in strips of four rows that the blocks take in turn. The last strip is ragged.
!tile = !pto.tile_buf<vec, 4x16xf16, valid=?x?>
!whole = !pto.tensor_view<?x?xf16>
!part = !pto.partition_tensor_view<?x?xf16>
module attributes {pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<vector>} {
  func.func private @double(%t: !tile) {
    %two = arith.constant 2.0 : f16
    pto.tmuls ins(%t, %two : !tile, f16) outs(%t : !tile)
    return
  }
  func.func @squares(%x: !pto.ptr<f16>, %y: !pto.ptr<f16>, %m: index) attributes {pto.entry} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c16 = arith.constant 16 : index
    %at0 = arith.constant 0 : i64
    %at256 = arith.constant 256 : i64
    %b64 = pto.get_block_idx
    %n64 = pto.get_block_num
    %b = arith.index_cast %b64 : i64 to index
    %n = arith.index_cast %n64 : i64 to index
    %first = arith.muli %b, %c4 : index
    %stride = arith.muli %n, %c4 : index
    %xs = pto.make_tensor_view %x, shape = [%m, %c16], strides = [%c16, %c1] : !whole
    %ys = pto.make_tensor_view %y, shape = [%m, %c16], strides = [%c16, %c1] : !whole

    scf.for %row = %first to %m step %stride {
      %left = arith.subi %m, %row : index
      %rows = arith.minsi %left, %c4 : index
      %in = pto.alloc_tile addr = %at0 valid_row = %rows valid_col = %c16 : !tile
      %sq = pto.alloc_tile addr = %at256 valid_row = %rows valid_col = %c16 : !tile
      %from = pto.partition_view %xs, offsets = [%row, %c0], sizes = [%rows, %c16] : !whole -> !part
      %to = pto.partition_view %ys, offsets = [%row, %c0], sizes = [%rows, %c16] : !whole -> !part
      pto.tload ins(%from : !part) outs(%in : !tile)
      pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      pto.tmul ins(%in, %in : !tile, !tile)
               outs(%sq : !tile) loc("model/norm.py":12:4)
      func.call @double(%sq) : (!tile) -> ()
      pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.tstore ins(%sq : !tile) outs(%to : !part)
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
    }
    %done = arith.constant 1 : i32
    return
  }
}
"""
LOAD, SQUARE, CALL, DOUBLE, STORE, DONE = (
    line_of(SQUARES, each)
    for each in ("pto.tload", "pto.tmul ", "func.call", "pto.tmuls", "pto.tstore", "%done")
)
ROWS = 14


def inputs():
    """Whole numbers whose doubled squares f16 holds exactly."""
    return (np.arange(ROWS * 16).reshape(ROWS, 16) % 31).astype(np.float16)


def saved_job(x=None, text=SQUARES):
    """Write the kernel and its input here, and give the words that run it on two blocks."""
    Path("k.pto").write_text(text)
    np.save("x.npy", inputs() if x is None else x)
    return [
        "k.pto",
        "--arg",
        "x.npy",
        "--arg",
        f"zeros:{ROWS}x16xf16",
        "--arg",
        ROWS,
        "--blocks",
        2,
    ]


def answers(out):
    """Split a transcript into what each command printed. The first is the opening."""
    first, *rest = out.split("(npusim) ")
    return [first.strip(), *(each.partition("\n")[2].strip() for each in rest)]
