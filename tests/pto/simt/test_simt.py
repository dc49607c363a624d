import numpy as np
import pytest

import npusim
from tests.pto.simt.kernels import P, kernel
from tests.support import both_modes, line_of, load_text


def run(body, x, **options):
    x = np.array(x, np.int32)
    y = np.full_like(x, -1)
    load_text(kernel(body, (x.size, 1, 1))).run(x, y, **options)
    return y.tolist()


def signed(value):
    return (value + 2**31) % 2**32 - 2**31


X = [(37 * i) % 23 - 9 for i in range(40)]
WARPS = [X[:32]] * 32 + [X[32:]] * 8
COLLATZ = """
%n, %y = scf.while (%a = %x, %k = %c0) : (i32, i32) -> (i32, i32) {
  %more = arith.cmpi sgt, %a, %c1 : i32
  scf.condition(%more) %a, %k : i32, i32
} do {
^bb0(%b: i32, %steps: i32):
  %odd = arith.trunci %b : i32 to i1
  %next = scf.if %odd -> i32 {
    %triple = arith.muli %b, %c3 : i32
    %up = arith.addi %triple, %c1 : i32
    scf.yield %up : i32
  } else {
    %down = arith.divsi %b, %c2 : i32
    scf.yield %down : i32
  }
  %counted = arith.addi %steps, %c1 : i32
  scf.yield %next, %counted : i32, i32
}"""
TRIANGLE = """
%y = scf.for %k = %c0 to %tid step %c1 iter_args(%sum = %x) -> (i32) : i32 {
  %more = arith.addi %sum, %k : i32
  scf.yield %more : i32
}"""


def collatz(n):
    return 0 if n <= 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


CASES = {
    "while": (COLLATZ, [collatz(x) for x in X]),
    "for": (TRIANGLE, [x + sum(range(i)) for i, x in enumerate(X)]),
    "lanemask": ("%y = pto.get_lanemask_le : i32", [signed((2 << i % 32) - 1) for i in range(40)]),
    "sum": ("%y = pto.redux_add %x signed : i32 -> i32", [sum(warp) for warp in WARPS]),
    "min": ("%y = pto.redux_min %x signed : i32 -> i32", [min(warp) for warp in WARPS]),
    "umax": (
        "%y = pto.redux_max %x unsigned : i32 -> i32",
        [max(w, key=lambda v: v % 2**32) for w in WARPS],
    ),
    "ballot": (
        "%p = arith.cmpi sgt, %x, %c0 : i32\n%y = pto.vote_ballot %p : i1 -> i32",
        [signed(sum((v > 0) << lane for lane, v in enumerate(warp))) for warp in WARPS],
    ),
    "down": (
        "%y = pto.shuffle_down %x, %c3 {width = 16 : i32} : i32, i32 -> i32",
        [X[i + 3] if i % 16 < 13 and i < 37 else X[i] for i in range(40)],
    ),
    "butterfly": ("%y = pto.shuffle_bfly %x, %c5 : i32, i32 -> i32", [X[i ^ 5] for i in range(40)]),
    "mulhi": (
        "%y = pto.mulhi %x, %c7 unsigned : i32, i32 -> i32",
        [x % 2**32 * 7 >> 32 for x in X],
    ),
    "mulhi64": (
        "%w = arith.extsi %x : i32 to i64\n%big = arith.constant 4611686018427387905 : i64\n"
        "%h = pto.mulhi %w, %big signed : i64, i64 -> i64\n%y = arith.trunci %h : i64 to i32",
        [x * (2**62 + 1) >> 64 for x in X],
    ),
    "square": (
        "%w = pto.mul_i32toi64 %x, %x unsigned : i32, i32 -> i64\n%by = arith.constant 30 : i64\n"
        "%h = arith.shrui %w, %by : i64\n%y = arith.trunci %h : i64 to i32",
        [signed((x % 2**32) ** 2 >> 30) for x in X],
    ),
    "permute": (
        "%y = pto.prmt %c7, %x, %c1 : i32, i32, i32 -> i32",
        [signed((x >> 8 & 255) | (x & 255) * 0x1010100) for x in X],
    ),
    "convert": (
        "%f = pto.convert %x round(r) nosat signed : i32 -> f32\n%a = pto.absf %f : f32 -> f32\n"
        "%r = pto.sqrt %a : f32 -> f32\n%y = pto.convert %r round(c) sat signed : f32 -> i32",
        [int(np.ceil(abs(x) ** 0.5)) for x in X],
    ),
}


@both_modes
@pytest.mark.parametrize(("body", "want"), CASES.values(), ids=CASES)
def test_threads_agree_with_one_at_a_time(body, want, mode):
    assert run(body, X, **mode) == want


@both_modes
def test_colliding_atomics_take_turns_across_threads_and_blocks(mode):
    body = f"""
%bin = arith.remui %tid, %c3 : i32
%at = arith.index_cast %bin : i32 to index
%far = arith.constant 40 : index
%bins = pto.addptr %in, %far : {P} -> {P}
%p = pto.addptr %bins, %at : {P} -> {P}
%y = pto.atomic_add %p, %c2 signed : {P}, i32 -> i32"""
    x, y = np.zeros(43, np.int32), np.zeros(40, np.int32)
    load_text(kernel(body)).run(x, y, **mode)
    assert y.tolist() == [2 * (i // 3) for i in range(40)]
    load_text(kernel(body)).run(x, y, blocks=2, **mode)
    assert x[40:].tolist() == [3 * 28, 3 * 26, 3 * 26]


@both_modes
def test_stored_dimensions_kept_slots_and_inline_sections(mode):
    outer = f"""
pto.section.simt <<<40, 1, 1>>> {{
  %t = pto.get_tid_x : i32
  %scaled = arith.muli %t, %dx : i32
  pto.keep %scaled {{slot = 4 : i64}} : i32
}}
pto.store_vfsimt_info %dz, %dy, %dx : i32, i32, i32
func.call @body(%in, %out) : ({P}, {P}) -> ()"""
    y = np.zeros(40, np.int32)
    load_text(kernel("%y = pto.resume {slot = 4 : i64} : i32", outer=outer)).run(
        y.copy(), y, **mode
    )
    assert y.tolist() == [40 * i for i in range(40)]


@both_modes
def test_the_scalar_unit_runs_atomics_and_maths_alone(mode):
    outer = f"""
%old = pto.atomic_max %in, %dx signed : {P}, i32 -> i32
%high = pto.mulhi %old, %dx unsigned : i32, i32 -> i32
%was = pto.atomic_cas %out, %dy, %high signed : {P}, i32 -> i32"""
    x, y = np.array([-1], np.int32), np.array([1], np.int32)
    load_text(kernel("%y = pto.get_laneid : i32", outer=outer)).run(x, y, **mode)
    assert (x[0], y[0]) == (40, 39)


def test_a_fault_and_a_race_name_the_line_in_the_body():
    text, x = kernel(TRIANGLE), np.zeros(40, np.int32)
    for arrays, options, kind in [
        ((x, x[:39].copy()), {}, "out-of-bounds"),
        ((x, x.copy()), {"blocks": 2, "sanitize": True}, "race"),
    ]:
        (finding,) = load_text(text).run(*arrays, check=False, **options).errors
        assert (finding.kind, finding.locations[0].line) == (kind, line_of(text, "pto.stg"))


def test_cycles_only_agrees_or_refuses():
    x, y = np.array(X, np.int32), np.zeros(40, np.int32)
    steady = load_text(kernel(TRIANGLE))
    cycles = steady.run(x, y, values=False).cycles
    assert not y.any()
    assert cycles == steady.run(x, y, timing=True).cycles
    with pytest.raises(npusim.UnsupportedError, match="cycles-only"):
        load_text(kernel(COLLATZ)).run(x, y, values=False)


def test_an_endless_loop_meets_the_step_limit():
    with pytest.raises(npusim.LimitError):
        run(COLLATZ.replace("sgt, %a, %c1", "sgt, %a, %c0"), X, max_steps=10_000)
