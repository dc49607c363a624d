"""Each op knows its first and last line."""

import pytest

from npusim.base.text import decode
from npusim.isa.pto.syntax.parser import parse

TEXT = """// A comment with an op in it: pto.barrier <PIPE_ALL>
!tile = !pto.tile_buf<vec, 8x32xf32>
module {
  func.func @kernel(%n: index,
                    %yes: i1) {
    %zero = arith.constant 0 : index  // a remark {

    // A remark between two ops.
    %a =
      pto.alloc_tile : !pto.tile_buf<vec,
        8x32xf32>
    pto.tadd ins(%a, %a : !tile, !tile)
      // A remark inside an op.
      outs(%a : !tile)
      loc("model.py":3:4)
    %sum = scf.for %i = %zero to %n step %n iter_args(%s = %zero) -> index {
      scf.if %yes {
        pto.barrier <PIPE_V> pto.mem_bar "VST_VLD"
      } else {
      }
      scf.yield %s : index
    } {unrolled}
    "pto.tabs"(%a, %a)
      : (!tile, !tile) -> ()

    return
  }
}
// The end.
"""
SPANS = {
    "builtin.module": (3, 28),
    "func.func": (4, 27),
    "arith.constant": (6, 6),
    "pto.alloc_tile": (9, 11),
    "pto.tadd": (12, 15),
    "scf.for": (16, 22),
    "scf.if": (17, 20),
    "pto.barrier": (18, 18),
    "pto.mem_bar": (18, 18),
    "scf.yield": (21, 21),
    "pto.tabs": (23, 24),
    "func.return": (26, 26),
}


def spans(text):
    return [(op.name, op.span) for op in parse(text, "kernel.pto").walk()]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "CR"])
def test_spans_cover_results_wrapped_lines_and_regions_but_no_comment_around(line_end):
    assert dict(spans(TEXT.replace("\n", line_end))) == SPANS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_moves_no_line(encoding):
    assert dict(spans(decode(TEXT.replace("\n", "\r\n").encode(encoding)))) == SPANS


def test_ops_that_the_reader_makes_up_cover_what_they_stand_for():
    text = "\nfunc.func @f() {\n  cf.br ^end\n^end:\n  return\n}\nfunc.func private @g()"
    assert spans(text) == [
        ("builtin.module", (2, 7)),
        ("func.func", (2, 6)),
        ("cf.blocks", (3, 5)),
        ("cf.br", (3, 3)),
        ("func.return", (5, 5)),
        ("func.return", (5, 5)),
        ("func.func", (7, 7)),
    ]
