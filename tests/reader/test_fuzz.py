"""However a kernel is damaged, reading, checking and running it end in a result or an `Error`."""

import random
import re
from contextlib import suppress

import numpy as np
import pytest

import npusim
from npusim.api.kernel import Kernel
from npusim.isa.pto.program import PtoProgram
from tests.support import load_text

KERNEL = """!tile = !pto.tile_buf<vec, 8x8xf32, valid=?x8>
module attributes {pto.target_arch = "a5"} {
  func.func private @twice(%n: index) -> index {
    %r = "arith.addi"(%n, %n) : (index, index) -> index
    return %r : index
  }
  func.func @kernel(%x: !pto.ptr<f32, gm>) attributes {pto.entry} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index loc("a.py":1:2)
    %c4 = arith.constant 4 : index
    %v = arith.constant dense<[1.0, 2.0]> : vector<2xf32>
    %c8 = call @twice(%c4) : (index) -> index
    %all = pto.make_tensor_view %x, shape = [%c8, %c8], strides = [%c8, %c1] : !pto.tensor_view<?x?xf32>
    %t = pto.alloc_tile valid_row = %c8 : !tile
    %s = pto.declare_struct -> !pto.struct<index, f32>
    %r:2 = scf.for %i = %c0 to %c4 step %c1 iter_args(%a = %c0, %u = %t) -> (index, !tile) {
      %part = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%c8, %c8]
        : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x8xf32>
      pto.tload ins(%part : !pto.partition_tensor_view<8x8xf32>) outs(%u : !tile)
      pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      pto.wait_flag["PIPE_MTE2", "PIPE_V", "EVENT_ID0"]
      %odd = arith.cmpi ult, %i, %a : index
      %n = scf.if %odd -> index { scf.yield %i : index } else { scf.yield %c1 : index }
      scf.yield %n, %u : index, !tile
    }
    %w = scf.while (%k = %r#0) : (index) -> index {
      %e = pto.load_scalar %x[%k] : !pto.ptr<f32, gm> -> f32
      %f = vector.extract %v[1] : f32 from vector<2xf32>
      %go = arith.cmpf ogt, %e, %f : f32
      scf.condition(%go) %k : index
    } do { ^bb0(%j: index): scf.yield %j : index }
    scf.index_switch %w case 1 { pto.struct_set %s[0], %w : !pto.struct<index, f32>, index } default { }
    return
  }
}"""
PIECES = re.findall(r"\s+|[%@^!#]?[\w.]+|.", KERNEL)
STRANGE = [
    "-1",
    "0",
    "1e999",
    "9" * 30,
    "true",
    '"',
    "\0",
    "é",
    "٣",
    "[]",
    "{}",
    "<>",
    "()",
    "unit",
]


def damaged(generator):
    pieces = list(PIECES)
    for _ in range(generator.choice([1, 1, 2, 3])):
        at = generator.randrange(len(pieces))
        alike = [piece for piece in PIECES if piece[0] == pieces[at][0]] or PIECES
        choices = [alike, alike, alike, PIECES, STRANGE]
        if generator.random() < 0.2:
            del pieces[at : at + generator.choice([1, 2, 3, 8, 30])]
        else:
            pieces[at] = generator.choice(generator.choice(choices))
    return "".join(pieces)


def exercise(text, machine):
    with suppress(npusim.Error):
        kernel = Kernel("k.pto", PtoProgram(text, "k.pto"), machine)
        kernel.check()
        kernel.run(np.zeros(64, np.float32), max_steps=2000)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_kernels(seed):
    sound = load_text(KERNEL)
    assert sound.check() == []
    assert sound.run(np.zeros(64, np.float32)).status == "ok"
    generator = random.Random(seed)
    for _ in range(150):
        exercise(damaged(generator), sound.machine)
