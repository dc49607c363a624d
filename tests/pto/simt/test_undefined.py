"""Unwritten UB that threads read is reported only if it changes a result."""

import numpy as np
import pytest

from tests.pto.simt.kernels import P, kernel
from tests.support import line_of, load_text

U = "!pto.ptr<i32, ub>"
HEAD = f"""%zero = arith.constant 0 : i64
%far = arith.constant 4096 : i64
%ub = pto.castptr %zero : i64 -> {U}
%spill = pto.castptr %far : i64 -> {U}
%few = arith.cmpi slt, %tid, %c5 : i32
scf.if %few {{
  pto.store %x, %ub[%i] : {U}, i32
}}
BARRIER
%seen = pto.load %ub[%i] : {U} -> i32
"""
"""Five threads store their element, and all forty load one."""


def run(rest, barrier=""):
    text = kernel(HEAD.replace("BARRIER", barrier) + rest)
    x, y = np.arange(1, 41, dtype=np.int32), np.full(40, -1, np.int32)
    findings = load_text(text).run(x, y, sanitize=True, sync="explicit").findings
    found = [each for each in findings if each.kind == "uninitialized"]
    assert {each.locations[0].line for each in found} <= {line_of(text, "%seen = ")}
    return [each.message for each in found], y


@pytest.mark.parametrize("barrier", ["", "pto.syncthreads"])
@pytest.mark.parametrize(("kept", "count"), [(5, 0), (7, 1)])
def test_a_select_drops_the_unwritten_lanes(kept, count, barrier):
    rest = f"""%keep = arith.cmpi slt, %tid, %c{kept} : i32
    %y = arith.select %keep, %seen, %c7 : i32"""
    messages, y = run(rest, barrier)
    assert ["reach GM" in each for each in messages] == [True] * count
    assert y[:5].tolist() + y[7:].tolist() == [1, 2, 3, 4, 5] + [7] * 33


def test_a_trial_that_faults_leaves_no_store_behind():
    rest = f"""%is_odd = arith.cmpi ne, %seen, %x : i32
    %is_set = arith.cmpi ne, %seen, %c0 : i32
    %is_garbage = arith.andi %is_odd, %is_set : i1
    scf.if %is_garbage {{
      pto.stg %c7, %in[%i] : {P}, i32
      %wild = arith.index_cast %seen : i32 to index
      pto.stg %c7, %in[%wild] : {P}, i32
    }}
    %y = arith.addi %x, %c0 : i32"""
    text = kernel(HEAD.replace("BARRIER", "") + rest)
    x, y = np.arange(1, 41, dtype=np.int32), np.zeros(40, np.int32)
    findings = load_text(text).run(x, y, sanitize=True, sync="explicit").findings
    assert x.tolist() == y.tolist() == list(range(1, 41))
    assert any(each.kind == "uninitialized" for each in findings)


def test_an_unwritten_trip_count_is_reported_without_being_run_out():
    rest = """scf.for %n = %c0 to %seen step %c1 : i32 {
      %unused = arith.addi %n, %n : i32
    }
    %y = arith.addi %x, %c0 : i32"""
    (message,), _ = run(rest)
    assert "decide" in message
