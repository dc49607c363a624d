"""Which lines never ran, and which loops made one trip."""

import numpy as np
import pytest

from tests.support import both_modes, line_of, load_text

TEXT = """
func.func private @tail(%x: !pto.ptr<i32>, %v: i32) {
  %c0 = arith.constant 0 : index  // callee
  pto.store_scalar %v, %x[%c0] : !pto.ptr<i32>, i32  // callee
  return  // callee
}
func.func @kernel(%x: !pto.ptr<i32>, %n: index) attributes {pto.entry} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %v = arith.constant 7 : i32
  scf.for %outer = %c0 to %c2 step %c1 {
    scf.for %i = %c0 to %n step %c1 {
      %third = arith.cmpi eq, %i, %c2 : index  // body
      scf.if %third {  // body
        func.call @tail(%x, %v) : (!pto.ptr<i32>, i32) -> ()  // body, then
      } else {  // body
        pto.store_scalar %v, %x[%i] : !pto.ptr<i32>, i32  // body
      }  // body
    }
  }
  scf.for %once = %c0 to %c1 step %c1 {
    pto.store_scalar %v, %x[%c0] : !pto.ptr<i32>, i32
  }
  %never = arith.cmpi slt, %n, %c0 : index
  %size = scf.if %never -> index {
    %twice = arith.addi %n, %n : index
    scf.yield %twice : index
  } else {
    scf.yield %n : index
  }
  return
}
"""


def marked(text, *words):
    lines = enumerate(text.splitlines(), 1)
    return {n for n, line in lines if any(word in line.partition("//")[2] for word in words)}


@both_modes
def test_each_run_of_a_kernel_has_its_own_coverage(mode):
    kernel = load_text(TEXT)
    for n, words, once in [
        (3, [], []),
        (0, ["body", "callee"], []),
        (1, ["then", "callee"], [line_of(TEXT, "scf.for %i")]),
        (2, ["then", "callee"], []),
    ]:
        coverage = kernel.run(np.zeros(4, np.int32), n, **mode).coverage
        assert coverage.unrun_lines == marked(TEXT, *words)
        assert len(coverage.unrun) == len(words)
        assert [each.location.line for each in coverage.single_trip] == once


@pytest.mark.parametrize(("blocks", "words"), [(1, ["body", "callee"]), (4, [])])
def test_a_line_has_run_if_any_block_ran_it(blocks, words):
    by_block = "%b = pto.get_block_idx\n%n = arith.index_cast %b : i64 to index\n%c1 ="
    text = TEXT.replace(", %n: index", "").replace("%c1 =", by_block)
    result = load_text(text).run(np.zeros(4, np.int32), blocks=blocks)
    assert result.coverage.unrun_lines == marked(text, *words)


WHILE_AND_BLOCKS = """
func.func @kernel(%x: !pto.ptr<i32>, %n: index) attributes {pto.entry} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v = arith.constant 7 : i32
  %end = scf.while (%i = %c0) : (index) -> index {
    %more = arith.cmpi slt, %i, %n : index
    scf.condition(%more) %i : index
  } do {
  ^bb0(%j: index):
    pto.store_scalar %v, %x[%j] : !pto.ptr<i32>, i32  // body
    %next = arith.addi %j, %c1 : index  // body
    scf.yield %next : index  // body
  }
  %two = arith.cmpi sgt, %n, %c1 : index
  cf.cond_br %two, ^store, ^done
^store:
  pto.store_scalar %v, %x[%c0] : !pto.ptr<i32>, i32  // block
  cf.br ^done  // block
^done:
  return
}
"""


@pytest.mark.parametrize(
    ("n", "words", "once"), [(0, ["body", "block"], 0), (1, ["block"], 1), (2, [], 0)]
)
def test_while_loops_and_blocks(n, words, once):
    coverage = load_text(WHILE_AND_BLOCKS).run(np.zeros(4, np.int32), n).coverage
    assert coverage.unrun_lines == marked(WHILE_AND_BLOCKS, *words)
    assert len(coverage.single_trip) == once
