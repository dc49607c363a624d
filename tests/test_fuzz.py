"""However a `.pto` kernel is damaged, it soon ends in a result or in an error that a check foresaw."""

import random
import tracemalloc

import pytest

import npusim
from npusim.api.kernel import Kernel
from npusim.base.errors import UnexpectedError
from npusim.isa.pto.program import PtoProgram
from tests.mutation import mutated
from tests.support import EXAMPLES, load_text

EVERY_FORM = """!tile = !pto.tile_buf<vec, 8x8xf32, valid=?x8>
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
KERNELS = {path.stem: path.read_text() for path in sorted(EXAMPLES.glob("**/*.pto"))}
KERNELS["every_form"] = EVERY_FORM
MODES = ({}, {"timing": True}, {"sanitize": True}, {"values": False})
MUTANTS = 16
MAX_STEPS = 3000


def exercise(text, machine, arguments, mode):
    try:
        kernel = Kernel("k.pto", PtoProgram(text, "k.pto"), machine)
        assert not [each for each in kernel.check() if "npusim could not run" in each.message]
        kernel.run(*arguments, max_steps=MAX_STEPS, **mode)
    except UnexpectedError:
        raise
    except npusim.Error:
        pass


@pytest.mark.parametrize("name", KERNELS)
def test_damaged_kernels(name):
    sound = load_text(KERNELS[name])
    arguments = sound.program.default_arguments(sound.machine, npusim.Options())
    generator = random.Random(name)
    for number in range(MUTANTS * (6 if name == "every_form" else 1)):
        text = mutated(KERNELS[name], generator)
        exercise(text, sound.machine, arguments, MODES[number % len(MODES)])


def test_no_constant_makes_a_kernel_allocate_much():
    text = KERNELS["vector_micro"]
    sound = load_text(text)
    arguments = sound.program.default_arguments(sound.machine, npusim.Options())
    pieces = text.split("arith.constant ")
    tracemalloc.start()
    for index in range(1, len(pieces)):
        changed = f"{2**31 - 32} :{pieces[index].partition(':')[2]}"
        mutant = "arith.constant ".join([*pieces[:index], changed, *pieces[index + 1 :]])
        exercise(mutant, sound.machine, arguments, {"sanitize": True})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 << 20
