import numpy as np
import pytest

import npusim
from tests.pto.scalar.kernels import P, put, run, source
from tests.support import both_modes, line_of, load_text


def test_loops_carry_values_simultaneously():
    body = f"""%f:2 = scf.for %i = %c0 to %c9 step %c1 iter_args(%a = %c0, %b = %c1) -> (i64, i64) {{
      %sum = arith.addi %a, %b : i64
      scf.yield %b, %sum : i64, i64 }}
    %none = scf.for %i = %c5 to %c5 step %c1 iter_args(%a = %c7) -> i64 {{ scf.yield %i : i64 }}
    {put("%f#0", 0)} {put("%f#1", 1)} {put("%none", 2)}"""
    assert run(body) == [34, 55, 7, 0]


def test_while_if_and_calls_count_collatz_steps():
    helper = """func.func private @next(%n: i64) -> i64 {
      %c1 = arith.constant 1 : i64  %c3 = arith.constant 3 : i64
      %odd = arith.trunci %n : i64 to i1
      %r = scf.if %odd -> i64 {
        %t = arith.muli %n, %c3 : i64  %u = arith.addi %t, %c1 : i64  scf.yield %u : i64
      } else { %h = arith.shrui %n, %c1 : i64  scf.yield %h : i64 }
      return %r : i64 }"""
    body = f"""%start = pto.load_scalar %m[%c0] : {P} -> i64
    %r:2 = scf.while (%n = %start, %k = %c0) : (i64, i64) -> (i64, i64) {{
      %more = arith.cmpi ne, %n, %c1 : i64
      scf.condition(%more) %k, %n : i64, i64
    }} do {{ ^bb0(%k: i64, %n: i64):
      %next = call @next(%n) : (i64) -> i64
      %count = arith.addi %k, %c1 : i64
      scf.yield %next, %count : i64, i64 }}
    {put("%r#0", 1)}"""
    assert run(body, [27, 0], helper) == [27, 111]


@pytest.mark.parametrize(("selector", "expected"), [(2, 7), (5, 8), (3, 9)])
def test_index_switch(selector, expected):
    body = f"""%s = pto.load_scalar %m[%c0] : {P} -> i64
    %r = scf.index_switch %s -> i64
      case 2 {{ scf.yield %c7 : i64 }}
      case 5 {{ %e = scf.execute_region -> i64 {{ scf.yield %c8 : i64 }} scf.yield %e : i64 }}
      default {{ scf.yield %c9 : i64 }}
    {put("%r", 0)}"""
    assert run(body, [selector]) == [expected]


SPIN = f"""%tries = scf.while (%n = %c0) : (i64) -> i64 {{
  %flag = pto.ld_dev %m[%c0] : {P} -> i64
  %unset = arith.cmpi eq, %flag, %c0 : i64
  scf.condition(%unset) %n : i64
}} do {{ ^bb0(%n: i64): %more = arith.addi %n, %c1 : i64  scf.yield %more : i64 }}"""


@both_modes
def test_a_spin_on_memory_that_nobody_writes_is_a_deadlock(mode):
    result = load_text(source(SPIN)).run(np.zeros(1, np.int64), check=False, **mode)
    assert result.status == "deadlock"
    assert result.findings[0].locations[0].line == line_of(source(SPIN), "scf.while")


@both_modes
def test_a_spin_ends_when_another_core_writes(mode):
    body = f"""pto.section.cube {{ {SPIN} {put("%c5", 8)} }}
    pto.section.vector {{ pto.st_dev %c1, %m[%c0] : {P}, i64 }}"""
    assert run(body, [0] * 9, **mode)[8] == 5


def test_a_spin_with_a_bound_on_its_tries_ends():
    bounded = SPIN.replace(
        "scf.condition(%unset)",
        "%early = arith.cmpi slt, %n, %c9 : i64  %go = arith.andi %unset, %early : i1"
        " scf.condition(%go)",
    )
    assert run(bounded + put("%tries", 1), [0, 0]) == [0, 9]


def test_a_loop_that_keeps_writing_is_over_its_budget_and_no_deadlock():
    busy = SPIN.replace("%unset =", put("%n", 1) + " %unset =")
    with pytest.raises(npusim.LimitError):
        run(busy, max_steps=500)


def test_an_unsigned_loop_runs_past_the_sign_bit():
    body = f"""%low = arith.constant 126 : i8  %high = arith.constant 130 : i8
    %one = arith.constant 1 : i8
    %last = scf.for unsigned %i = %low to %high step %one iter_args(%x = %low) -> i8 : i8 {{
      scf.yield %i : i8 }}
    %wide = arith.extui %last : i8 to i64 {put("%wide", 0)}"""
    assert run(body, [0]) == [129]


def test_a_step_of_zero_is_a_fault():
    with pytest.raises(npusim.KernelError, match="step"):
        run("scf.for %i = %c0 to %c1 step %c0 { }")


def test_a_yield_must_match_its_results():
    with pytest.raises(npusim.InputError, match="2 values for 1"):
        run("%r = scf.execute_region -> i64 { scf.yield %c0, %c1 : i64, i64 }")


def test_a_function_without_a_body_is_unsupported_at_its_call():
    with pytest.raises(npusim.UnsupportedError, match=r":3:\d+: .* body"):
        run("call @g() : () -> ()", helpers="func.func private @g()")


@pytest.mark.parametrize(("calls", "regions"), [(300, 0), (14, 60)])
def test_calls_nest_only_so_deep(calls, regions):
    enter, leave = "scf.execute_region {" * regions, "}" * regions
    helpers = "".join(
        f"func.func @f{n}() {{ {enter} call @f{n + 1}() : () -> () {leave} }}" for n in range(calls)
    )
    with pytest.raises(npusim.LimitError):
        run("call @f0() : () -> ()", helpers=helpers + f"func.func @f{calls}() {{ return }}")
