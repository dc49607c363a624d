import numpy as np

from tests.pto.simt.kernels import P, kernel
from tests.pto.tracing.log import traced
from tests.support import both_modes

X = np.arange(100, 164, dtype=np.int32)


def run(body, threads=40, **options):
    return traced(kernel(body, (threads, 1, 1)), X.copy(), np.zeros_like(X), **options)


def active(entry):
    return np.flatnonzero(entry.instruction.results[0].active()).tolist()


@both_modes
def test_each_arm_is_reported_for_its_own_threads(mode):
    body = """%low = arith.cmpi slt, %tid, %c3 : i32
    %y = scf.if %low -> i32 {
      %a = arith.addi %x, %c1 : i32
      scf.yield %a : i32
    } else {
      %b = arith.muli %x, %c2 : i32
      scf.yield %b : i32
    }"""
    log = run(body, names=["%x", "%a", "%dx"], **mode)
    (add,), (multiply,) = log["arith.addi"], log["arith.muli"]
    assert (active(add), active(multiply)) == ([0, 1, 2], list(range(3, 40)))
    assert add.depends(2) == {"%x": [2], "%c1": [0]}
    assert add.visible["%x"].tolist() == X[:40].tolist()
    assert [sorted(each.visible) for each in log["scf.yield"]] == [["%a", "%x"], ["%x"]]


def test_threads_leave_a_loop_one_by_one():
    body = """%y = scf.for %n = %c0 to %tid step %c1 iter_args(%sum = %x) -> (i32) : i32 {
      %more = arith.addi %sum, %n : i32
      scf.yield %more : i32
    }"""
    adds = run(body, threads=4)["arith.addi"]
    assert [(e.trips, active(e)) for e in adds] == [([0], [1, 2, 3]), ([1], [2, 3]), ([2], [3])]


def test_a_shuffle_names_the_lane_that_it_reads():
    (shuffle,) = run("%y = pto.shuffle_bfly %x, %c5 : i32, i32 -> i32")["pto.shuffle_bfly"]
    assert shuffle.depends(34) == {"%x": [39], "%c5": [0]}


@both_modes
def test_the_last_thread_of_an_atomic_leaves_the_total(mode):
    body = f"%y = pto.atomic_add %in, %c2 signed : {P}, i32 -> i32"
    (atomic,) = run(body, **mode)["pto.atomic_add"]
    seen, left = atomic.results
    assert seen[:40].tolist() == list(range(100, 180, 2))
    assert left[atomic.instruction.results[1].active()].tolist() == [180]


@both_modes
def test_a_try_at_lockstep_that_is_taken_back_is_not_reported(mode):
    body = """%c32 = arith.constant 32 : i32
    %first = arith.cmpi slt, %tid, %c32 : i32
    %y = arith.addi %x, %c1 : i32
    scf.if %first {
      pto.syncthreads
    } else {
      pto.syncthreads
    }"""
    adds = run(body, threads=64, **mode)["arith.addi"]
    assert [active(each) for each in adds] == [list(range(32)), list(range(32, 64))]


@both_modes
def test_an_atomic_of_the_scalar_unit_gives_its_result_to_the_next_op(mode):
    outer = f"""%old = pto.atomic_add %in, %dx signed : {P}, i32 -> i32
    pto.store_scalar %old, %out[%dy] : {P}, i32"""
    log = traced(kernel("%y = pto.get_laneid : i32", outer=outer), X.copy(), X.copy(), **mode)
    assert log["pto.atomic_add"][0].results[1][0] == 140
    assert log["pto.store_scalar"][0].sources[0] == 100
