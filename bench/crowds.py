"""Sanitized jobs with many ranks, blocks, racing lines or tasks, for `growth.py`."""

from collections.abc import Callable
from functools import partial

import numpy as np

import npusim

Work = Callable[[], object]

BARRIER = """
!signal = !pto.tensor_view<1xi32>
func.func @barrier(%arrived: !pto.ptr<i32>, %away: !pto.ptr<i64>, %rank: index, %ranks: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1 : i32
  %entry = arith.addi %c4, %rank : index
  %ours = pto.load_scalar %away[%entry] : !pto.ptr<i64> -> i64
  scf.for %round = %c1 to %c4 step %c1 {
    scf.for %peer = %c0 to %ranks step %c1 {
      %their_entry = arith.addi %c4, %peer : index
      %theirs = pto.load_scalar %away[%their_entry] : !pto.ptr<i64> -> i64
      %difference = arith.subi %theirs, %ours : i64
      %bytes = arith.index_cast %difference : i64 to index
      %words = arith.divsi %bytes, %c4 : index
      %counter = pto.addptr %arrived, %words : !pto.ptr<i32> -> !pto.ptr<i32>
      %there = pto.make_tensor_view %counter, shape = [%c1], strides = [%c1] : !signal
      pto.comm.tnotify(%there, %one : !signal, i32) {notifyOp = #pto<notify_op atomic_add>}
    }
    %here = pto.make_tensor_view %arrived, shape = [%c1], strides = [%c1] : !signal
    %total = arith.muli %round, %ranks : index
    %all = arith.index_cast %total : index to i32
    pto.comm.twait(%here, %all : !signal, i32) {cmp = #pto<wait_cmp ge>}
  }
  return
}
"""
COUNTER = """
!signal = !pto.tensor_view<1xi32>
func.func @counter(%arrived: !pto.ptr<i32>, %ranks: index) {
  %c1 = arith.constant 1 : index
  %c21 = arith.constant 21 : index
  %one = arith.constant 1 : i32
  %word = pto.make_tensor_view %arrived, shape = [%c1], strides = [%c1] : !signal
  scf.for %round = %c1 to %c21 step %c1 {
    pto.comm.tnotify(%word, %one : !signal, i32) {notifyOp = #pto<notify_op atomic_add>}
    %total = arith.muli %round, %ranks : index
    %all = arith.index_cast %total : index to i32
    pto.comm.twait(%word, %all : !signal, i32) {cmp = #pto<wait_cmp ge>}
  }
  return
}
"""
ON_ONE_ROW = """
!tile = !pto.tile_buf<vec, 1x64xf32>
!row = !pto.tensor_view<1x64xf32>
!part = !pto.partition_tensor_view<1x64xf32>
module attributes {pto.target_arch = "a3"} {
func.func @crowd(%x: !pto.ptr<f32>) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %one = arith.constant 1.0 : f32
  %all = pto.make_tensor_view %x, shape = [%c1, %c64], strides = [%c64, %c1] : !row
  %row = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%c1, %c64] : !row -> !part
  %tile = pto.alloc_tile : !tile
  BODY
  return
}
}
"""
LOAD = "pto.tload ins(%row : !part) outs(%tile : !tile)\n"
STORE = "pto.tstore ins(%tile : !tile) outs(%row : !part)\n"
ADD = "pto.tadd ins(%tile, %tile : !tile, !tile) outs(%tile : !tile)\n"
INCREMENT = """%old = pto.load_scalar %x[%c0] : !pto.ptr<f32> -> f32
  %new = arith.addf %old, %one : f32
  pto.store_scalar %new, %x[%c0] : !pto.ptr<f32>, f32
"""
ACCUMULATE = STORE.rstrip() + " {atomicType = #pto<atomic_type atomic_add>}\n"


def barrier(ranks: int) -> Work:
    """Three barriers, in each of which every rank signals every other."""
    kernel = npusim.loads(BARRIER, "a3")

    def work() -> None:
        arrived = npusim.Window(np.zeros((ranks, 16), np.int32))
        kernel.run(arrived, npusim.PeerTable(), npusim.RankIndex(), ranks, sanitize=True)

    return work


def counter(ranks: int) -> Work:
    """Twenty barriers, in each of which every rank adds to one word and then polls it."""
    kernel = npusim.loads(COUNTER, "a3")
    zeros = partial(np.zeros, (ranks, 16), np.int32)
    return lambda: kernel.run(npusim.Window(zeros()).on(0), ranks, sanitize=True)


def on_one_row(body: str, blocks: int) -> Work:
    """Many blocks that all do the same to one row of GM."""
    kernel, x = npusim.loads(ON_ONE_ROW.replace("BODY", body)), np.zeros(64, np.float32)
    return partial(kernel.run, x, blocks=blocks, sanitize=True, check=False)


def blocks(body: str) -> Callable[[int], Work]:
    """Choose the body of `on_one_row`."""
    return partial(on_one_row, body)


def racing_lines(lines: int) -> Work:
    """Straight-line code with no sync at all, so that each line races with most others."""
    body = (LOAD + ADD + STORE) * (lines // 3)
    return partial(on_one_row(body, blocks=1), sync="explicit")


def tasks(count: int, *, streams: int) -> Work:
    """Tasks in some streams, each of which doubles its own row. 0 gives each task its own."""
    kernel = npusim.loads(ON_ONE_ROW.replace("BODY", LOAD + ADD + STORE))

    def work() -> None:
        device, launched = npusim.Device("a3"), []
        device.name(rows := np.zeros((streams or count, 64), np.float32), "rows")
        for number in range(count):
            after = launched[-streams:][:1] if 0 < streams <= number else []
            launched.append(device.launch(kernel, rows[number % len(rows)], after=after))
        device.run(sanitize=True, explain=True)

    return work
