"""`cf` branches between the blocks of a region."""

import math

import numpy as np
import pytest

from npusim import InputError, LimitError
from tests.pto.scalar.kernels import P, put, run, source
from tests.support import Builder, both_modes, line_of, load_text

A, B = (f"%{name} = pto.load_scalar %m[%c{n}] : {P} -> i64" for n, name in enumerate("ab"))

EUCLID = """func.func private @gcd(%a: i64, %b: i64) -> i64 {
  %zero = arith.constant 0 : i64
  cf.br ^head(%a, %b : i64, i64)
^head(%x: i64, %y: i64):
  %done = arith.cmpi eq, %y, %zero : i64
  cf.cond_br %done, ^exit, ^body
^exit:
  return %x : i64
^body:
  %rest = arith.remsi %x, %y : i64
  cf.br ^head(%y, %rest : i64, i64)
}"""
GENERIC_EUCLID = EUCLID.replace(
    "cf.cond_br %done, ^exit, ^body",
    '"cf.cond_br"(%done)[^exit, ^body] <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (i1) -> ()',
).replace("cf.br ^head(%y, %rest : i64, i64)", '"cf.br"(%y, %rest)[^head] : (i64, i64) -> ()')


@both_modes
@pytest.mark.parametrize("helper", [EUCLID, GENERIC_EUCLID], ids=["custom", "generic"])
def test_a_loop_of_blocks_returns_its_value(helper, mode):
    body = f"{A} {B} %r = call @gcd(%a, %b) : (i64, i64) -> i64 {put('%r', 2)}"
    assert run(body, (1071, 462, 0), helper, **mode)[2] == math.gcd(1071, 462)


@pytest.mark.parametrize(("a", "expected"), [(0, 0), (5, 7)])
def test_a_kernel_may_return_early(a, expected):
    body = f"""{A} %stop = arith.cmpi eq, %a, %c0 : i64
    cf.cond_br %stop, ^early, ^rest ^early: return ^rest: {put("%c7", 1)}"""
    assert run(body, (a, 0))[1] == expected


@pytest.mark.parametrize(("a", "expected"), [(1, 4), (-2, 5), (3, 9)])
def test_a_switch_passes_each_case_its_own_values(a, expected):
    body = f"""{A} cf.switch %a : i64, [default: ^end(%c9 : i64), 1: ^end(%c4 : i64), -2: ^five]
    ^five: cf.br ^end(%c5 : i64) ^end(%r: i64): {put("%r", 1)}"""
    assert run(body, (a, 0))[1] == expected


def test_a_branch_may_change_the_argument_that_it_tests():
    body = f"""%yes = arith.constant true %no = arith.constant false
    cf.br ^head(%yes, %c0 : i1, i64)
    ^head(%again: i1, %n: i64): %next = arith.addi %n, %c1 : i64
    cf.cond_br %again, ^head(%no, %next : i1, i64), ^end
    ^end: {put("%next", 0)}"""
    assert run(body)[0] == 2


def test_tiles_keep_their_bytes_around_a_loop_of_blocks():
    kernel = Builder()
    data = np.ones((96, 256), np.float32)
    kernel.view("x", data)
    kernel.line("cf.br ^start ^start:")
    for name in ("kept", "first", "second"):
        kernel.types[name] = "!pto.tile_buf<vec, 96x256xf32>"
        kernel.line(f"%{name} = pto.alloc_tile : {{{name}}}")
    kernel.line("cf.br ^again ^again:")
    for name in ("kept", "first", "second"):
        kernel.op("tstore", [name], ["x"])
    kernel.line("cf.br ^again ^never:")
    (finding,) = load_text(kernel.text).check()
    assert "are live together" in finding.message


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("\ncf.br ^here\n^a:", "no block"),
        ("cf.br ^a ^a: cf.br ^a\n^a: // here\n", "defined twice"),
        ("cf.br ^a ^a:\n%here = arith.constant 0 : i64\n^b:", "must end with"),
        ("\ncf.br ^here(%c0 : i64)\n^here:", "1 value for 0"),
        (
            f"cf.cond_br %c1, ^a, ^b ^a: {A} cf.br ^b ^b:\n%here = arith.addi %a, %a : i64",
            "not defined on every path",
        ),
    ],
)
def test_a_malformed_graph_is_refused_at_its_line(body, message):
    with pytest.raises(InputError, match=message) as caught:
        run(body)
    assert caught.value.findings[0].locations[0].line == line_of(source(body), "here")


def test_an_endless_loop_of_blocks_meets_the_step_limit():
    with pytest.raises(LimitError):
        run("cf.br ^a ^a: cf.br ^a ^b:", max_steps=1000)
