"""Batched and stepped runs agree bit for bit, and loops are batched exactly when they may be."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from npusim.base.errors import KernelError, UnexpectedError
from npusim.isa.pto.vecscope import batch
from tests.pto.vector.kernels import random, run
from tests.support import both_modes

POINTER = "!pto.ptr<f32, ub>"
ALL = '%all = pto.pset_b32 "PAT_ALL" : !b32'


@pytest.fixture
def attempts(monkeypatch):
    """Whether each loop that could be batched was."""
    outcomes, attempt = [], batch.Batch.attempt

    def spy(*arguments):
        results = attempt(*arguments)
        outcomes.append(results is not None)
        return results

    monkeypatch.setattr(batch.Batch, "attempt", spy)
    return outcomes


def agree(body, options=None):
    outcomes = []
    for batched in (True, False):
        x, y = random(4096), random(4096, seed=1)
        result = run(
            f"{ALL}\n{body}", settings={"vector.batch": batched}, options=options, x=x, y=y
        )
        outcomes.append((x.tobytes(), y.tobytes(), result.cycles))
    assert outcomes[0] == outcomes[1]
    return x, y


def loop(lines):
    return f"""%left = scf.for %i = %c0 to %c2048 step %c64 iter_args(%n = %c2000_i32) -> (i32) {{
      %v = pto.vlds %x[%i] : !f32
      %m, %next = pto.plt_b32 %n : !b32, i32
      {lines}
      scf.yield %next : i32
    }}"""


STORE = "pto.vsts %r, %y[%i], %m"
INDEPENDENT = {
    "tail": loop(f"%r = pto.vexp %v, %m : !f32\n{STORE}"),
    "in place": loop("%r = pto.vmul %v, %v, %m : !f32\npto.vsts %r, %x[%i], %m"),
    "varying scalar": loop(
        f"%s = arith.sitofp %n : i32 to f32\n%r = pto.vaxpy %v, %v, %s, %m : !f32\n{STORE}"
    ),
    "sum to one point": loop(
        '%r = pto.vcadd %v, %m : !f32\n%k = arith.divui %i, %c64 : index\npto.vsts %r, %y[%k], %m {dist = "1PT_B32"}'
    ),
    "arg max": loop(f"%r = pto.vcmax %v, %m : !f32\n{STORE}"),
    "narrow": loop(
        '%r = pto.vcvt %v, %m {rnd = "Z", part = "EVEN"} : !f16\npto.vsts %r, %y[%i], %m {dist = "PK_B32"}'
    ),
    "mask from data": loop(
        '%w = pto.vlds %y[%i] : !f32\n%p = pto.vcmp %v, %w, %m, "gt" : !b32\npto.vsts %v, %y[%i], %p'
    ),
    "gather": loop(
        f'%j = pto.vci %n {{order = "ASC"}} : !i32\n%r = pto.vgather2 %x, %j, %m : !f32\n{STORE}'
    ),
    "scatter": loop(
        "%k = arith.index_cast %i : index to i32\n%j = pto.vci %k : !i32\npto.vscatter %v, %y, %j, %m"
    ),
    "shuffle": loop(
        f"%w = pto.vlds %x[%c0] : !f32\n%l, %r = pto.vintlv %v, %w : !f32, !f32\n{STORE}"
    ),
    "blocks": loop(
        f"%p = pto.addptr %x, %i : {POINTER}\n%r = pto.vsldb %p, %c2_i16, %c1_i16, %m : !f32\n{STORE}"
    ),
    "spill": loop(
        f'pto.vsts %v, %y[%i], %all\npto.mem_bar "VST_VLD"\n%r = pto.vlds %y[%i] {{dist = "BRC_B32"}} : !f32\n{STORE}'
    ),
    "vmi": loop(
        """%a = pto.vmi.vload %x[%i], %c16 {group = 4} : V<32xf32>
        %on = pto.vmi.create_group_mask %i {num_groups = 4, group_size = 8} : M<32>
        %s = pto.vmi.vcadd %a, %on {group = 4, reassoc} : V<4xf32>
        pto.vmi.vstore %s, %y[%i], %c3 {group = 4}"""
    ),
    "post-update": f"""%end:2 = scf.for %i = %c0 to %c32 step %c1 iter_args(%p = %x, %q = %y) -> ({POINTER}, {POINTER}) {{
      %v, %p1 = pto.vlds %p[%c64] : !f32, {POINTER}
      %q1 = pto.vsts %v, %q[%c128], %all : {POINTER}
      scf.yield %p1, %q1 : {POINTER}, {POINTER}
    }}
    %last = pto.vlds %end#0[%c0] : !f32
    pto.vsts %last, %y[%c64], %all""",
    "short rows in place": """%m = pto.pset_b32 "PAT_VL13" : !b32
    scf.for %i = %c0 to %c1024 step %c16 {
      %v = pto.vlds %x[%i] : !f32
      %r = pto.vneg %v, %all : !f32
      pto.vsts %r, %x[%i], %m
    }""",
    "row sums": """scf.for %row = %c0 to %c4096 step %c256 {
      %zero = pto.vbr %c0_i32 : !f32
      %sum = scf.for %col = %c0 to %c256 step %c64 iter_args(%acc = %zero) -> (!f32) {
        %at = arith.addi %row, %col : index
        %v = pto.vlds %x[%at] : !f32
        %more = pto.vadd %acc, %v, %all : !f32
        scf.yield %more : !f32
      }
      pto.vsts %sum, %y[%row], %all
    }""",
}
DEPENDENT = {
    "reads the last store": loop(
        "%j = arith.addi %i, %c64 : index\n%r = pto.vadd %v, %v, %m : !f32\npto.vsts %r, %x[%j], %m"
    ),
    "one place": loop(
        "%w = pto.vlds %y[%c0] : !f32\n%r = pto.vadd %v, %w, %m : !f32\npto.vsts %r, %y[%c0], %m"
    ),
    "overlapping stores": loop("%j = arith.divui %i, %c2 : index\npto.vsts %v, %y[%j], %m"),
    "different paths": loop(
        "%late = arith.cmpi sgt, %i, %c1000 : index\nscf.if %late {\npto.vsts %v, %y[%i], %m\n}"
    ),
}


@both_modes
@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_iterations_are_batched(name, mode, attempts):
    _, y = agree(INDEPENDENT[name], mode)
    assert attempts == [True]
    if name == "tail":
        assert_array_equal(y, np.r_[np.exp(random(4096))[:2000], random(4096, seed=1)[2000:]])


@both_modes
@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_iterations_are_stepped(name, mode, attempts):
    agree(DEPENDENT[name], mode)
    assert attempts == [False]


@both_modes
def test_a_local_counter_is_updated_once_and_in_order(mode):
    _, y = agree(
        """%count = llvm.alloca %c1_i32 x i32 : (i32) -> !llvm.ptr
    scf.for %i = %c0 to %c64 step %c1 {
      %old = llvm.load %count : !llvm.ptr -> i32
      %more = arith.addi %old, %c1_i32 : i32
      llvm.store %more, %count : i32, !llvm.ptr
      %new = llvm.load %count : !llvm.ptr -> i32
      %v = pto.vbr %new : !i32
      pto.vsts %v, %y[%c0], %all
    }""",
        mode,
    )
    assert y.view(np.int32)[0] == 64


def test_an_address_does_not_wrap_round_in_a_batch():
    body = f"""scf.for %i = %c0 to %c2048 step %c64 {{
      %at = arith.addi %i, %c{1 << 62} : index
      %v = pto.vlds %x[%at] : !f32
      pto.vsts %v, %y[%i], %all
    }}"""
    with pytest.raises(KernelError, match="covers bytes"):
        agree(body)


def test_a_batch_of_wide_registers_stays_small(monkeypatch):
    monkeypatch.setattr(batch, "MAX_BYTES", 1 << 20)
    body = """scf.for %i = %c0_i32 to %c1000_i32 step %c1_i32 : i32 {
      %v = pto.vmi.vbrc %i : V<4096xi32>
    }"""
    run("", x=random(8))
    tracemalloc.start()
    run(body, x=random(8))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1000 * 4096 * 4 // 2


@settings(max_examples=25, deadline=None)
@given(
    source=st.tuples(st.integers(0, 16), st.integers(0, 12)),
    target=st.tuples(st.integers(0, 16), st.integers(0, 12)),
    active=st.integers(0, 64),
)
def test_any_overlap_gives_the_stepped_result(source, target, active):
    def address(name, start, stride):
        return f"%{name}0 = arith.muli %i, %c{8 * stride} : index\n%{name} = arith.addi %{name}0, %c{8 * start} : index"

    x, _ = agree(f"""%m = pto.pset_b32 "PAT_VL{active}" : !b32
    scf.for %i = %c0 to %c20 step %c1 {{
      {address("from", *source)}
      {address("to", *target)}
      %v = pto.vlds %x[%from] : !f32
      %r = pto.vadd %v, %v, %all : !f32
      pto.vsts %r, %x[%to], %m
    }}""")
    expected = random(4096)
    for trip in range(20):
        read, write = (8 * (start + trip * stride) for start, stride in (source, target))
        expected[write : write + active] = 2 * expected[read : read + active]
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    "line",
    [
        "%r = arith.select %is_early, %v, %w : !f32",
        "%n = pto.vbitcast %v : !i16\n%u = pto.vsunpack %n, %half : !i32\n%r = pto.vbitcast %u : !f32",
        "pto.vsts %v, %y[%c0], %all\n%r = pto.vabs %w, %all : !f32",
    ],
)
def test_a_loop_whose_controls_vary_is_stepped(line, attempts):
    agree(f"""scf.for %i = %c0 to %c4096 step %c64 {{
      %is_early = arith.cmpi slt, %i, %c1024 : index
      %half = arith.index_castui %is_early : i1 to index
      %v = pto.vlds %x[%i] : !f32
      %w = pto.vneg %v, %all : !f32
      {line}
      pto.vsts %r, %x[%i], %all
    }}""")
    assert attempts == [False]


def test_a_bug_in_a_batch_is_not_hidden_by_stepping(monkeypatch):
    monkeypatch.setattr(batch._Tape, "scalar", lambda self: {}["oops"])
    loop = "scf.for %i = %c0 to %c4096 step %c64 {\n%v = pto.vlds %x[%i] : !f32\n}"
    with pytest.raises(UnexpectedError, match="oops"):
        run(loop, x=random(4096))
