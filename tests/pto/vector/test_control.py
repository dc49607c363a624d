"""Loops, branches and scalars inside a scope."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import npusim
from npusim.isa.pto.vecscope import unit
from tests.pto.vector.kernels import random, run
from tests.support import both_modes

ALL = '%all = pto.pset_b32 "PAT_ALL" : !b32'
DOUBLING = f"""{ALL}
%first = pto.vlds %x[%c0] : !f32
%n, %last = scf.while (%k = %c0_i32, %v = %first) : (i32, !f32) -> (i32, !f32) {{
  %more = arith.cmpi slt, %k, %times : i32
  scf.condition(%more) %k, %v : i32, !f32
}} do {{
^bb0(%j: i32, %w: !f32):
  %twice = pto.vadd %w, %w, %all : !f32
  %next = arith.addi %j, %c1_i32 : i32
  scf.yield %next, %twice : i32, !f32
}}
pto.vsts %last, %y[%c0], %all"""


def doubled(times, **options):
    y = np.zeros(64, np.float32)
    body = f"%times = arith.constant {times} : i32\n{DOUBLING}"
    return y, run(body, options=options, x=random(64), y=y)


@both_modes
@pytest.mark.parametrize("times", [0, 5])
def test_a_while_loop_carries_registers(times, mode):
    assert_array_equal(doubled(times, **mode)[0], random(64) * 2**times)


def test_a_while_loop_is_timed_by_its_trips_with_or_without_values():
    short, long = (doubled(times, timing=True)[1].cycles for times in (2, 20))
    assert short < long == doubled(20, values=False)[1].cycles


def test_a_long_while_loop_meets_the_step_limit():
    with pytest.raises(npusim.LimitError):
        doubled(2**31 - 1, max_steps=10_000)


@both_modes
def test_scalars_from_ub_steer_a_scope(mode):
    body = f"{ALL}\n%times = pto.load_scalar %count[%c1] : i32\n" + DOUBLING.removeprefix(ALL)
    arrays = {"x": random(64), "y": np.zeros(64, np.float32), "count": np.arange(3, 11, dtype="i4")}
    run(f"{body}\npto.store_scalar %n, %count[%c7]", options=mode, **arrays)
    assert_array_equal(arrays["y"], random(64) * 16)
    assert arrays["count"][7] == 4
    with pytest.raises(npusim.UnsupportedError, match="cycles-only"):
        run(body, options={"values": False}, **arrays)


@both_modes
def test_switches_and_selects_choose_registers(mode):
    body = f"""{ALL}
    scf.for %i = %c0 to %c256 step %c64 {{
      %v = pto.vlds %x[%i] : !f32
      %r = scf.index_switch %i -> !f32
      case 64 {{
        %negated = pto.vneg %v, %all : !f32
        scf.yield %negated : !f32
      }}
      default {{
        scf.yield %v : !f32
      }}
      %size = pto.vabs %v, %all : !f32
      %late = arith.cmpi eq, %i, %c192 : index
      %chosen = arith.select %late, %size, %r : !f32
      pto.vsts %chosen, %y[%i], %all
    }}"""
    x, y = random((4, 64)), np.zeros((4, 64), np.float32)
    run(body, options=mode, x=x, y=y)
    assert_array_equal(y, [x[0], -x[1], x[2], abs(x[3])])


@pytest.mark.parametrize("log", [unit.MAX_LOG, 1])
def test_ideal_sync_orders_a_scope_however_long_its_log(log, monkeypatch):
    monkeypatch.setattr(unit, "MAX_LOG", log)
    assert_array_equal(doubled(1, timing=True, sync="auto")[0], random(64) * 2)
